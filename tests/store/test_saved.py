import pytest

from driftgate.clock import HOUR
from driftgate.config import Settings
from driftgate.ingest.saved import commit_saved
from tests.support.calls import call
from tests.support.reading import span_count
from tests.support.spans import request, span


@pytest.fixture
def settings(store):
    return Settings(store=store, metrics={"items": {"span": "GET /items"}})


def test_spans_that_were_committed_as_one_each_have_a_receipt(
    database, ingest, upkeep, clock, monkeypatch
):
    records = [request([make(clock.now())]) for make in (span, call) for _ in range(20)]
    commits, commit = [], ingest.commit
    monkeypatch.setattr(
        ingest,
        "commit",
        lambda batches, **how: commits.append(len(batches)) or commit(batches, **how),
    )

    def load(records):
        return [each.accepted for each in commit_saved(ingest, records, any_age=True)]

    assert load(records[5:]) == [1] * 35
    assert commits == [1]
    upkeep.run()
    clock.advance(5 * HOUR)  # Their fingerprints are forgotten.
    upkeep.run()
    assert load(records) == [1] * 5 + [0] * 35
    assert span_count(database, clock) == 40
