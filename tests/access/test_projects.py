"""A token that is limited to projects neither learns of the others nor changes them."""

from functools import partial

import msgspec
import pytest

from driftgate.client import Client
from driftgate.clock import HOUR
from driftgate.config import Settings
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.documents.source import describe_source
from driftgate.errors import DriftgateError
from driftgate.service.verdicts import AT_ONCE
from tests.access.tokens import bearer, secret
from tests.support.ingest import Ingest
from tests.support.postgres import backend  # noqa: F401
from tests.support.spans import request, span


@pytest.fixture
def as_(server):
    return lambda name: Client(server.url, secret(name))


def test_hints_name_only_its_own_projects(release, service, http, ingest, clock):
    release(project="payroll")
    service.snapshot(Selection(project="payroll"), SnapshotOptions())
    ingest.export(request([span(clock.now() + HOUR)], "payroll-rejected"))
    for path in (
        "/api/v1/check?project=shop",
        "/api/v1/figures?project=shop",
        "/api/v1/calibration?project=shop",
        "/api/v1/baselines/export?project=shop",
        "/api/v1/baselines/history?project=shop",
        "/api/v1/check?project=shop&against_version=1",
        "/api/v1/check",
        "/api/v1/projects",
        "/",
    ):
        assert "payroll" in http.get(path, headers=bearer("admin")).text, path
        assert "payroll" not in http.get(path, headers=bearer("shop-team")).text, path


def test_a_refusal_does_not_tell_whether_the_project_exists(pinned, http):
    real, unreal = (
        http.get(f"/api/v1/check?project={name}", headers=bearer("shop-team")).text.replace(
            name, ""
        )
        for name in ("payroll", "nothing")
    )
    assert real == unreal


def test_a_check_without_a_project_means_its_only_one(pinned, as_):
    assert as_("shop-team").check().source.project == "shop"


def test_a_posted_baseline_cannot_name_another_project(pinned, as_, service):
    theirs, shop = as_("admin").baseline("payroll"), as_("shop-team")
    for attempt in (
        partial(shop.check, options=CheckOptions(baseline=theirs)),
        partial(shop.import_baseline, theirs),
        partial(shop.import_baseline, shop.baseline("shop"), "payroll", rebind=True),
    ):
        with pytest.raises(DriftgateError, match="not for project 'payroll'"):
            attempt()
    assert len(service.history("payroll", None)) == 1


def test_the_history_keeps_quiet_about_where_a_rebind_came_from(pinned, as_, service):
    admin = as_("admin")
    own = service.baseline("shop", None, None)
    admin.import_baseline(own, rebind=True)
    admin.import_baseline(admin.baseline("payroll"), "shop", rebind=True)
    assert "payroll" in admin.history("shop")[0].note
    assert [each.note for each in as_("shop-team").history("shop")] == [
        "from another project",
        f"from {describe_source(own.source)}",
        None,
    ]
    assert b"payroll" not in msgspec.json.encode(as_("shop-team").baselines())


def test_verdicts_that_are_kept_for_one_caller_are_not_shown_to_another(release, service, http):
    for project in ("shop", *(f"payroll-{index}" for index in range(AT_ONCE))):
        release(project=project)
        service.snapshot(Selection(project=project), SnapshotOptions())
    assert "payroll-1" in http.get("/metrics", headers=bearer("admin")).text
    limited = http.get("/metrics", headers=bearer("shop-team")).text
    assert 'project="shop"' in limited
    assert "payroll" not in limited


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("order", [("shop", None), ("shop", "payroll"), (None, "shop", None)])
def test_spans_that_one_token_may_not_send_count_once_from_another(
    order, restart, database, settings, clock, ingest, service, upkeep
):
    body = b"".join(request([span(clock.now())], name) for name in ("shop", "payroll"))
    for project in order:
        batch = ingest.measure(body, projects=project and frozenset([project]))
        (receipt,) = ingest.commit([batch], saved=True)
        assert receipt.rejected == ({"forbidden_project": 1} if project else {})
        if restart:  # And later than spans are remembered one by one.
            clock.advance(HOUR)
            upkeep.step()
            upkeep.expire()
            ingest = Ingest(database, settings, clock)
    counted = {each.project: each.spans for each in service.projects() if each.spans}
    assert counted == {"shop": 1, "payroll": 1}


def test_forbidden_spans_use_up_no_quota(database, store, clock):
    ingest = Ingest(database, Settings(store=store, limits={"projects": 1, "versions": 1}), clock)
    for project, version in (("other", "1"), ("payroll", "made-up")):
        body = request([span(clock.now())], project, version)
        ingest.commit([ingest.measure(body, projects=frozenset(["shop"]))], saved=False)
    assert ingest.export(request([span(clock.now())], "payroll")).accepted == 1
