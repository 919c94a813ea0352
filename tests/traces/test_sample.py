"""The sample holds whole traces, within its limits."""

from collections import Counter

import numpy as np
import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from sqlalchemy import func, select

from driftgate.clock import DAY, HOUR, MINUTE, TimeRange
from driftgate.grant import Grant
from driftgate.ingest.upkeep import Upkeep
from driftgate.measure.rows import FAILED, LLM, REQUEST
from driftgate.measure.settings import Limits, SampleSettings
from driftgate.store.schema import case_hours, sampled_spans, stretches
from driftgate.traces.reading import NONE
from tests.support.calls import call
from tests.support.ingest import Ingest
from tests.support.spans import request, span
from tests.traces.test_cases import ONE_TRY, one_try, suite_of, under

pytestmark = pytest.mark.parametrize("backend", ["sqlite", "postgresql"])


@pytest.fixture
def settings(settings):
    sample = SampleSettings(spans_an_hour=200, spans=1000)
    return settings.model_copy(update={"sample": sample, "limits": Limits(steps=20)})


@pytest.fixture
def stored(database):
    def stored():
        with database.read() as connection:
            return connection.scalar(select(func.sum(sampled_spans.c.spans))) or 0

    return stored


def visits(end, count):
    """The two spans that each request has in the shop, and the one that it has in the cart."""
    roots = [span(end) for _ in range(count)]
    clients = [span(end, 50, "GET", **under(root)) for root in roots]
    served = [
        span(end, 40, "GET /cart", kind=Span.SPAN_KIND_SERVER, **under(each)) for each in clients
    ]
    return roots + clients, served


def sizes(traces):
    return Counter(np.bincount(traces.trace).tolist())


def test_a_span_keeps_what_causes_need(ingest, upkeep, clock, traces):
    root = span(clock.now(), name="GET /orders/17", failed=True, trace_id=bytes(range(240, 256)))
    chat = call(clock.now(), kind=Span.SPAN_KIND_CLIENT, **under(root))
    place = {"cloud.region": "north", "k8s.pod.name": "web-7"}
    ingest.export(request([root, chat], resource=place | {"host.name": "unlisted"}))
    for _ in range(2):
        found = traces()
        spans, labels = found.spans, found.labels
        assert found.trace_id(0) == root.trace_id.hex()
        assert spans["span_id"][1].tobytes() == chat.span_id
        assert found.parent.tolist() == [NONE, 0]
        assert [labels[step].detail.step for step in spans["step"]] == ["GET /orders/{id}", "chat"]
        first, second = (labels[label] for label in spans["label"])
        assert (first.detail.operation, second.detail.model) == ("GET /orders/{id}", "gpt-4o")
        assert first.stream.version == "1"
        assert spans["flags"].tolist() == [REQUEST | FAILED, LLM]
        assert spans["kind"].tolist() == [Span.SPAN_KIND_INTERNAL, Span.SPAN_KIND_CLIENT]
        assert (spans["end"] - spans["start"]).tolist() == [100e6, 500e6]
        assert found.calls.column("cost").tolist() == pytest.approx([0.0035])
        assert (found.place(spans["place"][1]), found.share) == (place, 1)
        upkeep.run()


def test_each_resource_in_a_request_has_its_own_place(ingest, clock, traces):
    pods = [{"k8s.pod.name": "a"}, {}, {"k8s.pod.name": "b"}, {"cloud.region": "b"}]
    for scope in ("app", ""):
        parts = [request([span(clock.now())], scope=scope, resource=pod) for pod in pods]
        ingest.export(b"".join(parts))
    found = traces()
    assert [found.place(key) for key in found.spans["place"]] == pods * 2


def test_traces_are_whole_across_projects_replicas_and_hours(
    ingest, upkeep, database, settings, clock, traces
):
    replica, late = Ingest(database, settings, clock), []
    clock.advance(HOUR - clock.now() % HOUR)
    for count in (50, 300, 200, 20):
        shop, cart = visits(clock.now(), count)
        ingest.export(request(shop[:count]))
        replica.export(request(cart, "cart"))
        late += shop[count:]
        upkeep.run()
        clock.advance(25 * MINUTE)
    replica.export(request(late))
    for _ in range(2):
        found = traces("shop", "cart")
        assert list(sizes(found)) == [3]
        assert not found.is_orphan.any()
        assert sizes(found)[3] > 30
        upkeep.run()
    assert (found.share, traces("cart").share) == (1 / 8, 1 / 4)


def test_a_thinned_stretch_is_not_written_in_full_again(ingest, upkeep, clock):
    end = clock.now()
    ingest.export(request([span(end) for _ in range(2000)]))
    upkeep.run()
    clock.advance(MINUTE)
    ingest.export(request([span(end)]))
    batch = ingest.measure(request([span(end) for _ in range(2000)]))
    assert 50 < len(batch.sampled.spans) < 250


def test_repeats_are_sampled_once_and_do_not_use_up_the_limit(
    upkeep, database, settings, clock, traces
):
    spans = [span(clock.now()) for _ in range(150)]
    replicas = [Ingest(database, settings, clock) for _ in range(3)]
    for number, replica in enumerate(replicas):
        replica.export(request(spans[number:]))
    for _ in range(2):
        assert (sizes(traces()), traces().share) == ({1: 150}, 1)
        upkeep.run()


def test_a_flood_leaves_other_projects_and_versions_whole(ingest, upkeep, clock, traces, cases):
    ingest.export(request(visits(clock.now(), 50)[0], "quiet"))
    ingest.export(request(suite_of(clock.now(), 100), version="ci"))
    ingest.export(request([span(clock.now()) for _ in range(5000)]))
    upkeep.run()
    clock.advance(HOUR)
    upkeep.run()
    assert sizes(traces("quiet")) == {2: 50}
    assert list(cases(versions=["ci"]).values()) == [ONE_TRY] * 100


def test_busy_projects_share_the_servers_limit(
    database, settings, clock, traces, cases, monkeypatch
):
    monkeypatch.setattr("driftgate.traces.stretches.QUIET_SPANS", 50)
    sample = SampleSettings(spans_an_hour=1000, server_spans_an_hour=600)
    settings = settings.model_copy(update={"sample": sample})
    ingest, upkeep = Ingest(database, settings, clock), Upkeep(database, settings, clock)

    def send(counts):
        for project, count in counts.items():
            ingest.export(request([span(clock.now()) for _ in range(count)], project))
        upkeep.fold()
        return [len(traces(project)) for project in counts]

    quiet = {f"quiet{number}": 50 for number in range(12)}
    *others, flood, busy = send(quiet | {"flood": 6400, "busy": 300})
    assert (others, busy) == ([50] * 12, 300)
    assert 100 < flood <= 300

    ingest.export(request(suite_of(clock.now(), 100), version="ci"))
    late, *crowd = send({"late": 50} | {f"busy{number}": 280 for number in range(12)})
    assert late == 50
    assert 5 < min(crowd) <= max(crowd) <= 50
    assert list(cases(versions=["ci"]).values()) == [ONE_TRY] * 100

    clock.advance(3 * HOUR)
    assert send({"alone": 600}) == [600]


def test_thinning_drops_whole_tries(ingest, upkeep, clock, cases):
    hour = clock.now() // HOUR * HOUR
    tries = [one_try(hour + 1, f"q{number}x") for number in range(400)]
    ingest.export(request([each for spans in tries for each in spans]))
    upkeep.run()
    kept = list(cases().values())
    assert 100 < len(kept) < 400
    assert kept == [ONE_TRY] * len(kept)


def test_the_sample_levels_off_and_keeps_most_of_recent_hours(
    ingest, upkeep, clock, traces, stored
):
    for _ in range(30):
        clock.advance(HOUR)
        ingest.export(request([span(clock.now()) for _ in range(150)]))
        upkeep.run()
        assert stored() <= 1000 + 150
    assert stored() > 800
    assert sizes(traces(window=TimeRange(clock.now(), clock.now() + 1))) == {1: 150}
    assert 0 < traces().share < 0.5


def test_the_sample_follows_the_retention(ingest, upkeep, database, settings, clock, stored):
    ingest.export(request(one_try(clock.now(), "a")))
    upkeep.run()
    clock.advance(settings.retention - DAY)
    upkeep.run()
    assert stored() == 4
    clock.advance(3 * DAY)
    upkeep.run()
    with database.read() as connection:
        for table in (sampled_spans, stretches, case_hours):
            assert connection.execute(select(table)).all() == []


def test_a_read_stops_at_the_grant(ingest, upkeep, clock, traces):
    shop, cart = visits(clock.now(), 5)
    ingest.export(request(shop) + request(cart, "cart"))
    grant = Grant("team", frozenset(["read"]), frozenset(["shop"]))
    for _ in range(2):
        found = traces("shop", "cart", grant=grant)
        assert sizes(found) == {2: 5}
        assert {label.stream.project for label in found.labels.values()} == {"shop"}
        upkeep.run()


def test_steps_past_the_limit_share_a_name(ingest, clock, traces):
    ingest.export(request([span(clock.now(), name=f"step{number}") for number in range(30)]))
    found = traces()
    steps = Counter(found.labels[step].detail.step for step in found.spans["step"])
    assert (len(steps), steps["(overflow)"]) == (21, 10)


def test_a_cycle_of_parents_is_read(ingest, clock, cases):
    one, other = (span(clock.now(), trace_id=b"t" * 16) for _ in range(2))
    one.parent_span_id, other.parent_span_id = other.span_id, one.span_id
    ingest.export(request([one, other, *one_try(clock.now(), "a")]))
    assert cases() == {"a": ONE_TRY}
