"""The sample stops growing under steady traffic, however long that lasts."""

import pytest
from sqlalchemy import func, select

from driftgate.clock import DAY, HOUR
from driftgate.measure.settings import SampleSettings
from driftgate.store.schema import sampled_spans, stretches
from tests.support.spans import request, span

DAYS_KEPT, MOST_SPANS = 3, 5_000


@pytest.fixture
def settings(settings):
    sample = SampleSettings(spans_an_hour=200, spans=MOST_SPANS)
    return settings.model_copy(update={"sample": sample, "retention": DAYS_KEPT * DAY})


def test_stored_bytes_and_rows_level_off_while_pods_and_versions_come_and_go(
    ingest, upkeep, database, clock
):
    sizes, rows = [], []
    for day in range(DAYS_KEPT + 5):
        for hour in range(24):
            clock.advance(HOUR)
            spans = [span(clock.now()) for _ in range(300)]
            pod = {"k8s.pod.name": f"shop-{day}-{hour}"}
            ingest.export(request(spans, version=str(day), resource=pod))
            upkeep.run()
        with database.read() as connection:
            sizes.append(connection.scalar(select(func.sum(func.length(sampled_spans.c.packed)))))
            rows.append(connection.scalar(select(func.count()).select_from(stretches)))
    assert sizes[0] < 0.9 * MOST_SPANS * 96 < min(sizes[1:])
    assert max(sizes) < 1.1 * MOST_SPANS * 96
    assert len(set(rows[DAYS_KEPT:])) == 1
