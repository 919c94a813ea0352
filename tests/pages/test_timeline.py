"""A timeline holds every span once, in a bounded number of steps."""

import pytest

from driftgate.clock import DAY, HOUR, MINUTE, SECOND
from driftgate.documents.requests import CheckOptions, Selection
from driftgate.releases.timeline import MOST_STEPS
from tests.support.spans import request, span


def timeline_of(service, **selectors):
    selection = Selection(project="shop", **selectors)
    return service.timeline(selection, service.check(selection, CheckOptions()))


def values(points, field):
    return [getattr(p.metrics["latency_p50_ms"], field) for p in points if p.metrics]


@pytest.mark.parametrize("gap", [SECOND, 7 * SECOND, 41 * SECOND, 11 * MINUTE, 5 * HOUR])
@pytest.mark.parametrize("age", [0, 20 * MINUTE, 9 * HOUR, 3 * DAY])
def test_no_span_is_lost_as_edges_coarsen(clock, ingest, upkeep, service, gap, age):
    for _ in range(60):
        clock.advance(gap)
        ingest.export(request([span(clock.now())]))
    upkeep.run()
    clock.advance(age)
    upkeep.run()
    upkeep.expire()
    points = timeline_of(service, period="month").points
    assert sum(values(points, "samples")) == 60
    assert len(points) <= MOST_STEPS + 1


def test_the_judged_version_is_kept_apart_from_the_others(clock, ingest, service):
    for version, ms in (("1", 100), ("2", 300)):
        ingest.export(request([span(clock.now(), ms)], version=version))
    timeline = timeline_of(service, service_version="2")
    assert (values(timeline.points, "value"), values(timeline.others, "value")) == ([300], [100])
