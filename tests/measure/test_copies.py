"""A call counts once, however many spans report it."""

import pytest

from driftgate.clock import SECOND
from tests.support.calls import FIRST_TOKEN, IN_A_RUN, INPUT, OUTPUT, call
from tests.support.spans import request, span

MS = SECOND // 1000
both_orders = pytest.mark.parametrize("order", [list, reversed])


@pytest.fixture
def deliver(ingest, upkeep, clock, show):
    """Sends each request some seconds after the last, folding throughout."""

    def deliver(requests, apart=9):
        for message in requests:
            ingest.export(message)
            for _ in range(apart):
                clock.advance(SECOND)
                upkeep.run()
        clock.advance(30 * SECOND)
        upkeep.run()
        return show()

    return deliver


@both_orders
def test_a_run_that_repeats_its_calls_tokens_adds_none(deliver, clock, order):
    now, inside = clock.now(), {"parent_span_id": b"the run."}
    repeated = {"gen_ai.operation.name": "invoke_agent", "gen_ai.request.model": "gpt-4o"}
    run = span(now, 2000, attributes=repeated | {INPUT: 113, OUTPUT: 11}, span_id=b"the run.")
    calls = [call(now - SECOND, (56, 5), **inside), call(now, (57, 6), **inside)]
    totals = deliver(order([request([run]), request(calls)])).totals
    assert (totals.llm_calls, totals.input_tokens + totals.output_tokens) == (2, 124)


@both_orders
@pytest.mark.parametrize("response_id", ["chatcmpl-1", None])
def test_copies_nine_seconds_apart_merge_what_each_knows(deliver, clock, order, response_id):
    shared = {"gen_ai.response.id": response_id}
    outer = call(clock.now(), attributes=shared | {"operation.cost": 0.25})
    inner = call(clock.now() - MS, attributes=shared | {FIRST_TOKEN: 0.125}, ms=497)
    figures = deliver(order([request([outer], scope="agent"), request([inner], scope="sdk")]))
    totals = figures.totals
    assert (totals.spans, totals.requests, totals.llm_calls) == (2, 1, 1)
    assert (totals.input_tokens, totals.cost_usd) == (1000, 0.25)
    assert figures.metrics["llm_ttft_p95_ms"].value == 125


def test_a_call_that_waits_for_its_copy_is_visible_at_once(ingest, upkeep, clock, show):
    ingest.export(request([call(clock.now())]))
    upkeep.run()
    assert show().totals.llm_calls == 1


def test_parallel_calls_of_one_instrumentation_stay_apart(deliver, clock):
    totals = deliver([request([call(clock.now(), **IN_A_RUN) for _ in range(2)])]).totals
    assert (totals.llm_calls, totals.input_tokens) == (2, 2000)


def test_calls_with_different_response_ids_stay_apart(deliver, clock):
    requests = [
        request([call(clock.now(), attributes={"gen_ai.response.id": scope})], scope=scope)
        for scope in ("one", "other")
    ]
    assert deliver(requests).totals.llm_calls == 2


@both_orders
@pytest.mark.parametrize("stagger", [0, MS, 7 * MS])
@pytest.mark.parametrize("failed", [False, True])
def test_stacked_identical_parallel_calls_pair_up(deliver, clock, order, stagger, failed):
    def reported(scope, lag):
        ends = [clock.now() - each * stagger - lag for each in range(25)]
        tokens = None if failed else (1000, 100)
        calls = [call(end, tokens, failed=failed, ms=500 - 2 * lag / MS) for end in ends]
        return request(calls, scope=scope)

    totals = deliver(order([reported("agent", 0), reported("sdk", 2 * MS)])).totals
    assert (totals.llm_calls, totals.requests) == (25, 25)
    assert (totals.llm_errors, totals.input_tokens) == ((25, 0) if failed else (0, 25_000))


@both_orders
def test_a_run_that_names_only_its_model_adds_no_tokens_to_its_calls(deliver, clock, order):
    now, trace = clock.now(), {"trace_id": b"sixteen bytes..."}
    repeated = {"gen_ai.request.model": "gpt-4o", INPUT: 113, OUTPUT: 11}
    run = span(now, 2000, attributes=repeated, span_id=b"the run.", **trace)
    inside = {"parent_span_id": b"the run.", **trace}
    calls = [call(now - SECOND, (56, 5), **inside), call(now, (57, 6), **inside)]
    totals = deliver(order([request([run]), request(calls)])).totals
    assert (totals.requests, totals.llm_calls, totals.input_tokens) == (1, 2, 113)


def test_a_span_that_names_only_its_model_is_otherwise_a_call(deliver, clock):
    described = {"gen_ai.request.model": "gpt-4o", INPUT: 113, OUTPUT: 11}
    assert deliver([request([span(clock.now(), attributes=described)])]).totals.llm_calls == 1


@both_orders
def test_a_copy_that_knows_only_an_alias_is_merged(deliver, clock, order):
    outer = call(clock.now(), model="my-deployment")
    served = {"gen_ai.response.model": "gpt-4o-2024-08-06"}
    inner = call(clock.now() - MS, model="my-deployment", attributes=served, ms=497)
    totals = deliver(order([request([outer], scope="agent"), request([inner], scope="sdk")])).totals
    assert (totals.llm_calls, totals.input_tokens) == (1, 1000)


@pytest.mark.parametrize(("inner_trace", "calls"), [(b"a" * 16, 1), (b"b" * 16, 2)])
def test_a_wrapper_without_usage_is_a_copy_of_the_call_within_it(
    deliver, clock, inner_trace, calls
):
    outer = call(clock.now(), None, ms=2000, trace_id=b"a" * 16)
    inner = call(clock.now() - 10 * MS, ms=500, trace_id=inner_trace, parent_span_id=b"a retry.")
    requests = [request([outer], scope="agent"), request([inner], scope="sdk")]
    assert deliver(requests).totals.llm_calls == calls
