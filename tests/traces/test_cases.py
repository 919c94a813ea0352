"""A case is one request, and has figures for each of its tries."""

import random
import sys

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from driftgate.clock import HOUR, MINUTE, SECOND, TimeRange
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.errors import ForbiddenError
from driftgate.grant import Grant
from driftgate.traces import cases as reading
from tests.support.calls import FIRST_TOKEN, call
from tests.support.spans import request, span

NAME = "test.case.name"
MS = 1_000_000


def under(parent):
    return {"trace_id": parent.trace_id, "parent_span_id": parent.span_id} if parent else {}


def one_try(end, name, suite=None, *, ms=2000, key=NAME, copied=False, kind=1, **fields):
    """A case, whose agent makes two calls. Spans are in the order in which they end."""
    marker = {key: name}
    inner = marker if copied else {}
    case = span(end, ms, f"run {name}", attributes=marker, **under(suite), **fields)
    agent = span(end - MS, ms - 2, "agent", attributes=inner, kind=kind, **under(case))
    calls = [
        call(end - 900 * MS, (1000, 100), ms=400, attributes=inner, **under(agent)),
        call(
            end - 2 * MS,
            (3000, 300),
            ms=800,
            attributes=inner | {FIRST_TOKEN: 0.25},
            **under(agent),
        ),
    ]
    return [*calls, agent, case]


def suite_of(end, count, *, one_trace=True, **options):
    root = span(end, 3000 * count, "all of it") if one_trace else None
    spans = [
        each
        for number in range(count)
        for each in one_try(end - (count - 1 - number) * 3 * SECOND, f"q{number}x", root, **options)
    ]
    return [*spans, root] if root else spans


ONE_TRY = {
    "latency": [2000.0],
    "llm_latency": [600.0],
    "llm_ttft": [250.0],
    "cost_per_call_usd": [0.007],
    "cost_per_request_usd": [0.014],
    "input_tokens_per_call": [2000.0],
    "output_tokens_per_call": [200.0],
    "calls": [2.0],
}


@pytest.mark.parametrize("backend", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def test_figures_are_the_same_before_and_after_a_fold(ingest, upkeep, clock, cases, requests):
    ingest.export(request(suite_of(clock.now(), 3)))
    for _ in range(3):
        assert cases() == {"q0x": ONE_TRY, "q1x": ONE_TRY, "q2x": ONE_TRY}
        assert requests() == {"{case}": 3}
        upkeep.run()
        clock.advance(HOUR)


@pytest.mark.parametrize("one_trace", [True, False])
@pytest.mark.parametrize("copied", [True, False])
@pytest.mark.parametrize("size", [1, 3, 100])
def test_each_case_is_one_request_however_it_is_batched(
    ingest, upkeep, clock, cases, requests, one_trace, copied, size
):
    spans = suite_of(clock.now(), 4, one_trace=one_trace, copied=copied)
    for first in range(0, len(spans), size):
        ingest.export(request(spans[first : first + size]))
        clock.advance(20 * SECOND)
        upkeep.run()
    assert requests() == {"{case}": 4}
    assert list(cases().values()) == [ONE_TRY] * 4


def test_spans_may_come_in_any_order_and_twice(ingest, clock, cases, requests):
    spans = suite_of(clock.now(), 5, copied=True)
    root = spans.pop()
    spans *= 2
    random.Random(1).shuffle(spans)
    spans.insert(10, root)
    for first in range(0, len(spans), 3):
        ingest.export(request(spans[first : first + 3]))
    assert requests() == {"{case}": 5}
    assert list(cases().values()) == [ONE_TRY] * 5


@pytest.mark.parametrize("kind", [Span.SPAN_KIND_SERVER, Span.SPAN_KIND_CONSUMER])
def test_a_request_inside_a_case_is_not_counted_again(ingest, upkeep, clock, requests, kind):
    spans = suite_of(clock.now(), 3, one_trace=False, kind=kind)
    for part in (spans[:7], spans[7:11], spans[11:]):
        ingest.export(request(part))
        clock.advance(MINUTE)
        upkeep.run()
    assert requests() == {"{case}": 3}


def test_a_service_that_a_case_calls_keeps_its_request(ingest, clock, requests):
    *_, case = spans = one_try(clock.now(), "a")
    ingest.export(request(spans))
    served = span(clock.now(), kind=Span.SPAN_KIND_SERVER, attributes={NAME: "a"}, **under(case))
    ingest.export(request([served], "cart"))
    assert (requests(), requests("cart")) == ({"{case}": 1}, {"GET /items": 1})


def test_requests_that_name_a_suite_and_no_case_still_count(ingest, clock, requests, cases):
    ingest.export(request([span(clock.now(), attributes={"test.suite.name": "all"})]))
    assert (requests(), cases()) == ({"GET /items": 1}, {})


def test_a_case_around_other_cases_is_a_suite(ingest, clock, requests, cases):
    outer = span(clock.now(), 5000, "test", attributes={NAME: "outer"})
    ingest.export(
        request([*one_try(clock.now(), "a", outer), *one_try(clock.now(), "b", outer), outer])
    )
    assert (requests(), cases()) == ({"{case}": 2}, {"a": ONE_TRY, "b": ONE_TRY})


@pytest.mark.parametrize(
    ("key", "value", "name"),
    [
        ("gen_ai.evaluation.case.name", "größe", "größe"),
        ("langfuse.experiment.item.id", "3f2b8c1e9a", "3f2b8c1e9a"),
        ("pytest.nodeid", "a.py::test[1]", "a.py::test[1]"),
        ("promptfoo.test.index", 0, "0"),
        ("promptfoo.test.index", 120, "120"),
    ],
)
def test_each_marker_names_a_case(ingest, clock, cases, key, value, name):
    ingest.export(request(one_try(clock.now(), value, key=key)))
    assert cases() == {name: ONE_TRY}


def test_long_names_are_cut_and_stay_apart(ingest, clock, cases):
    ingest.export(
        request([*one_try(clock.now(), "x" * 300 + "a"), *one_try(clock.now(), "x" * 301)])
    )
    assert [len(name) for name in cases()] == [256, 256]


def test_the_last_tries_are_kept_in_order_without_failures(ingest, clock, cases):
    for number in range(14):
        clock.advance(MINUTE)
        ingest.export(request(one_try(clock.now(), "a", ms=2000.26 + number, failed=number == 12)))
    assert cases()["a"]["latency"] == [*range(2003, 2012), 2013]


def test_the_same_cases_are_kept_when_there_are_too_many(ingest, clock, cases, monkeypatch):
    monkeypatch.setattr(reading, "MAX_CASES", 3)
    ingest.export(request(suite_of(clock.now(), 8)))
    ingest.export(request(suite_of(clock.now(), 8)[::-1], version="2"))
    assert len(cases()) == 3
    assert cases() == cases(versions=["2"])


def test_a_try_that_lost_a_span_is_left_out(ingest, clock, cases):
    spans = suite_of(clock.now(), 3)
    agent = spans.pop(6)
    ingest.export(request(spans))
    assert list(cases()) == ["q0x", "q2x"]
    ingest.export(request([agent]))
    assert cases()["q1x"] == ONE_TRY


def test_a_copied_marker_is_no_try_while_its_case_still_runs(ingest, clock, cases):
    ingest.export(request(suite_of(clock.now(), 2, copied=True)[:-2]))
    assert cases() == {"q0x": ONE_TRY}


def test_a_program_that_repeats_its_ids_has_separate_tries(ingest, clock, cases):
    spans = one_try(clock.now() - MINUTE, "a")
    for _ in range(2):
        ingest.export(request(spans))
        for each in spans:
            each.start_time_unix_nano += 10 * SECOND
            each.end_time_unix_nano += 10 * SECOND
    assert cases() == {"a": {key: values * 2 for key, values in ONE_TRY.items()}}


def test_copies_of_a_call_count_once(ingest, clock, cases):
    spans = one_try(clock.now(), "a")
    ingest.export(request(spans))
    copy = call(spans[0].end_time_unix_nano, ms=400, **under(spans[0]))
    ingest.export(request([copy], scope="another"))
    assert cases() == {"a": ONE_TRY}


def test_turns_in_a_case_give_its_response_speed(ingest, clock, cases, requests, service):
    case = span(clock.now(), 9000, attributes={NAME: "a"})
    ingest.export(request([case]))
    turns = [
        span(
            clock.now(),
            name="turn",
            attributes={"turn.user_bot_latency_seconds": seconds},
            **under(case),
        )
        for seconds in (0.5, 0.7)
    ]
    ingest.export(request(turns, scope="pipecat.turn"))
    assert cases() == {"a": {"latency": [9000.0], "response_speed": [600.0]}}
    assert requests() == {"{case}": 1, "turn": 2}
    figures = service.figures(Selection(project="shop"))
    assert (figures.totals.requests, figures.metrics["response_speed_p50_ms"].value) == (1, 600)


def test_a_try_belongs_to_the_window_and_version_in_which_it_ended(ingest, upkeep, clock, cases):
    hour = clock.now() // HOUR * HOUR
    ingest.export(request(one_try(hour + 100 * MS, "a")))
    ingest.export(request(one_try(clock.now() + MINUTE, "ahead"), version="2"))
    upkeep.run()
    assert cases(window=TimeRange(hour, hour + SECOND)) == {"a": ONE_TRY}
    assert cases(window=TimeRange(0, hour)) == {}
    assert cases(versions=["2"]) == {"ahead": ONE_TRY}
    assert cases("another") == {}
    with pytest.raises(ForbiddenError):
        cases(grant=Grant("ci", frozenset(["read"]), frozenset(["another"])))


def test_several_large_suites_in_one_trace_each_are_kept_whole(ingest, upkeep, clock, cases):
    for _ in range(7):
        clock.advance(MINUTE)
        root = span(clock.now(), 3000, "all of it")
        tries = [one_try(clock.now(), f"q{number}x", root) for number in range(2000)]
        ingest.export(request([*(each for spans in tries for each in spans), root]))
        upkeep.run()
    assert list(cases().values()) == [{key: values * 7 for key, values in ONE_TRY.items()}] * 2000


def test_python_does_not_run_for_each_case(ingest, upkeep, clock):
    def calls_made(names):
        spans = [each for name in names for each in one_try(clock.now(), name, copied=True)]
        body, events = request(spans), []
        sys.setprofile(lambda *event: events.append(None))
        try:
            ingest.export(body)
        finally:
            sys.setprofile(None)
        return len(events)

    calls_made(["first"])
    assert calls_made([f"many{number}x" for number in range(500)]) < 1.2 * calls_made(["few"])


def test_a_suite_of_voice_cases_can_be_pinned_and_checked(ingest, clock, service):
    def run(version, seconds):
        clock.advance(MINUTE)
        marked = [span(clock.now(), 9000, attributes={NAME: f"q{n}x"}) for n in range(60)]
        said = {"turn.user_bot_latency_seconds": seconds}
        turns = [span(clock.now(), name="turn", attributes=said, **under(each)) for each in marked]
        ingest.export(
            request(turns, version=version, scope="pipecat") + request(marked, version=version)
        )
        clock.advance(2 * SECOND)

    shop = Selection(project="shop")
    run("1", 0.5)
    service.snapshot(shop, SnapshotOptions())
    for version, seconds, exit_code in (("2", 0.5, 0), ("3", 1.0, 1)):
        run(version, seconds)
        assert service.check(shop, CheckOptions()).exit_code == exit_code
