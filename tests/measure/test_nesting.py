"""A SERVER span inside another of the same service is no second request."""

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tests.support.requests import GRPC_CODE, HTTP_CODE, counts, served
from tests.support.spans import request

UNSAID, LOCAL, REMOTE = 0, 0x101, 0x301
SERVER, CLIENT, INTERNAL = Span.SPAN_KIND_SERVER, Span.SPAN_KIND_CLIENT, Span.SPAN_KIND_INTERNAL


def under(parent, now, **fields):
    return served(now, 50, trace_id=parent.trace_id, parent_span_id=parent.span_id, **fields)


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize(
    ("chain", "requests"),
    [
        ([(SERVER, UNSAID)], 1),
        ([(SERVER, LOCAL), (SERVER, LOCAL)], 1),
        ([(INTERNAL, UNSAID), (SERVER, UNSAID)], 1),
        ([(SERVER, REMOTE)], 2),
        ([(CLIENT, UNSAID), (SERVER, UNSAID)], 2),
        ([(CLIENT, LOCAL), (SERVER, REMOTE), (SERVER, LOCAL)], 2),
    ],
)
def test_only_a_call_over_the_network_makes_another_request(read, clock, order, chain, requests):
    spans = [served(clock.now())]
    for kind, flags in chain:
        spans.append(under(spans[-1], clock.now(), kind=kind, flags=flags))
    totals = read(*order(spans)).totals
    assert (totals.requests, totals.spans) == (requests, len(spans))


@pytest.mark.parametrize(("flags", "requests"), [(LOCAL, 1), (REMOTE, 2), (UNSAID, 2)])
def test_in_separate_batches_the_flags_decide(read, clock, flags, requests):
    outer = served(clock.now())
    read(under(outer, clock.now(), flags=flags))
    assert read(outer).totals.requests == requests


def test_a_span_inside_another_services_is_a_request(ingest, show, clock):
    outer = served(clock.now())
    ingest.export(request([outer], "gateway") + request([under(outer, clock.now())]))
    assert show().totals.requests == 1


def test_the_outer_span_gives_the_time_and_the_inner_one_the_route(read, clock):
    outer = served(clock.now(), name="POST")
    figures = read(outer, under(outer, clock.now(), name="POST /cart"))
    assert (counts(figures), figures.metrics["latency_p50_ms"].value) == ({"POST /cart": 1}, 100)


@pytest.mark.parametrize("fault", [{"failed": True}, {"attributes": {GRPC_CODE: 13}}])
def test_an_inner_failure_fails_the_request(read, clock, fault):
    outer = served(clock.now(), attributes={HTTP_CODE: 200})
    assert read(outer, under(outer, clock.now(), **fault)).metrics["error_rate"].value == 1


def test_spans_that_are_their_own_ancestors_stay_requests(read, clock):
    one = served(clock.now())
    other = under(one, clock.now())
    one.parent_span_id = other.span_id
    assert read(one, other).totals.requests == 2
