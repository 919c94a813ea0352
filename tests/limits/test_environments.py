"""Each environment has its own limits on names, so that staging cannot use up production's."""

from itertools import product
from string import ascii_lowercase

import pytest

from driftgate.clock import SECOND
from driftgate.config import Settings
from driftgate.documents.figures import OVERFLOW
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from tests.support.ingest import Ingest
from tests.support.postgres import backend  # noqa: F401
from tests.support.requests import counts, drifted, served
from tests.support.spans import request

PRODUCTION = Selection(project="shop", environment="production")


@pytest.mark.parametrize("restarts", [False, True])
def test_a_flood_of_names_from_staging_hides_no_slow_route_in_production(
    database, settings, ingest, service, clock, restarts
):
    slugs = ["".join(letters) for letters in product(ascii_lowercase[:11], repeat=3)]
    flood = [served(clock.now(), name=f"GET /posts/{slug}") for slug in slugs]
    ingest.export(request(flood, environment="staging"))
    assert OVERFLOW in counts(service.figures(Selection(project="shop", environment="staging")))
    if restarts:
        ingest = Ingest(database, settings, clock)

    def release(version, ms):
        spans = [served(clock.now()) for _ in range(960)]
        spans += [served(clock.now(), ms, "POST /pay") for _ in range(100)]
        ingest.export(request(spans, version=version, environment="production"))
        clock.advance(2 * SECOND)

    release("1", 100)
    service.snapshot(PRODUCTION, SnapshotOptions())
    clock.advance(2 * SECOND)
    release("2", 30_000)
    result = service.check(PRODUCTION, CheckOptions())
    assert result.verdict == "drift"
    assert "POST /pay" in drifted(result)


def test_the_versions_of_previews_do_not_keep_a_release_out(database, clock):
    def rejected(version, environment):
        ingest = Ingest(database, Settings(limits={"versions": 1}), clock)
        return ingest.export(request([served(clock.now())], "shop", version, environment)).rejected

    assert [rejected(version, "preview") for version in "ab"] == [{}, {"too_many_versions": 1}]
    assert rejected("c", "production") == {}
