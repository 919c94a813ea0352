"""Verdicts on model calls: first token, tokens and cost."""

import re

import msgspec
import pytest

from driftgate.baselines.validation import decode_baseline
from driftgate.clock import SECOND
from driftgate.config import Settings
from driftgate.report.check import print_check
from driftgate.report.figures import print_figures
from tests.support.calls import FIRST_TOKEN, IN_A_RUN, call
from tests.support.ingest import Ingest
from tests.support.printing import text
from tests.support.spans import request, span

COSTS = ("cost_per_call_usd", "cost_per_request_usd")
STREAMED = {FIRST_TOKEN: 0.2}


@pytest.fixture
def calls(clock, ingest):
    def send(count=100, *arguments, through=ingest, **fields):
        clock.advance(SECOND)
        through.export(request([call(clock.now(), *arguments, **fields) for _ in range(count)]))

    return send


def not_ok(result):
    return {each.metric: each.status for each in result.findings if each.status != "ok"}


def finding(result, metric):
    return next(each for each in result.findings if each.metric == metric)


def gated(pinned):
    return {name for name, figure in pinned.baseline.metrics.items() if figure.gated}


def test_tokens_and_call_latency_are_gated_only_in_place_of_cost_and_first_token(shop, calls):
    always = {"latency_p50_ms", "latency_p95_ms", "error_rate", "llm_error_rate"}
    calls(attributes=STREAMED)
    assert gated(shop.pin(record=False)) == {*always, *COSTS, "llm_ttft_p95_ms"}

    calls(model="unheard-of")
    pinned = shop.pin(period="1s")
    assert gated(pinned) - always == {
        "input_tokens_per_call",
        "output_tokens_per_call",
        "llm_latency_p50_ms",
        "llm_latency_p95_ms",
    }
    assert pinned.baseline.metrics["cost_per_call_usd"].reason == "no price for 'unheard-of'"


def test_a_flag_gates_a_metric_that_another_stood_for(shop, calls):
    calls()
    shop.pin()
    calls(100, (1000, 120))
    assert shop.check().verdict == "pass"
    assert not_ok(shop.check("output_tokens_per_call=on")) == {"output_tokens_per_call": "drift"}


def test_an_agent_that_loops_more_costs_more_a_request_and_the_same_a_call(shop, calls):
    calls(500)
    shop.pin()
    calls(500)
    calls(200, **IN_A_RUN)
    result = shop.check()
    assert not_ok(result) == {"cost_per_request_usd": "drift"}
    assert finding(result, "cost_per_request_usd").delta == 0.4
    assert "rates" not in result.summary


def test_a_failed_call_adds_to_spend_and_not_to_the_calls_that_share_it(shop, calls):
    calls(20)
    calls(10, failed=True)
    assert shop.show().metrics["cost_per_call_usd"].value == 0.00525


def test_a_cost_finding_says_when_rates_changed(shop, calls, database, clock):
    calls()
    baseline = decode_baseline(msgspec.json.encode(shop.pin().baseline).decode())
    dearer = Settings(prices={"gpt-4o": {"input": 5, "output": 10}})
    calls(through=Ingest(database, dearer, clock))
    result = shop.check(baseline=baseline)
    assert finding(result, "cost_per_call_usd").reason.endswith("rates changed for 'gpt-4o'")
    assert result.notes == [
        "Rates changed for 'gpt-4o': input $2.5 to $5, priced by the config, not the library."
    ]


def test_calls_that_move_to_an_unpriced_model_leave_cost_unmeasured(shop, calls):
    calls()
    shop.pin()
    calls(50)
    calls(50, model="unheard-of")
    result = shop.check()
    assert not_ok(result) == dict.fromkeys(COSTS, "unmeasured")
    assert "'unheard-of'" in result.summary
    assert finding(result, "cost_per_call_usd").current == 0.0035  # Of the priced calls.


@pytest.mark.parametrize("tokens", [None, (0, 0)])
@pytest.mark.parametrize("silent", [50, 100])
def test_usage_that_stops_being_reported_is_no_saving(shop, calls, tokens, silent):
    calls()
    shop.pin()
    calls(100 - silent)
    calls(silent, tokens)
    result = shop.check()
    assert (result.exit_code, not_ok(result)) == (2, dict.fromkeys(COSTS, "unmeasured"))


def test_a_fall_in_coverage_that_may_be_chance_is_no_saving_either(shop, calls):
    calls(24)
    shop.pin()
    calls(21)
    calls(3, None)
    assert not_ok(shop.check()) == {"cost_per_request_usd": "insufficient"}


@pytest.mark.parametrize(
    ("missing", "expected"), [(10, {}), (50, {"llm_ttft_p95_ms": "unmeasured"})]
)
def test_a_first_token_time_of_minus_one_is_missing_and_not_fast(shop, calls, missing, expected):
    calls(attributes=STREAMED)
    shop.pin()
    calls(100 - missing, attributes=STREAMED)
    calls(missing, attributes={FIRST_TOKEN: -1})
    assert not_ok(shop.check()) == expected


def test_speech_is_timed_by_its_first_byte_and_not_its_span(shop, clock, ingest):
    def transcribe(seconds):
        clock.advance(SECOND)
        attributes = {"gen_ai.operation.name": "stt", "metrics.ttfb": seconds}
        spans = [span(clock.now(), 0.1, "stt", attributes=attributes) for _ in range(50)]
        ingest.export(request(spans, scope="pipecat"))

    transcribe(0.3)
    shop.pin()
    transcribe(0.9)
    result = shop.check()
    assert not_ok(result) == {"stt_ttfb_p95_ms": "drift"}
    assert finding(result, "stt_ttfb_p95_ms").delta == 2


def test_sampling_weights_scale_values_and_leave_the_evidence(shop, calls):
    calls(40, None, failed=True, trace_state="ot=th:0")
    calls(60, trace_state="vendor=x,ot=rv:1;th:f")
    figures = shop.show()
    rate, totals = figures.metrics["error_rate"], figures.totals
    assert (rate.value, rate.samples) == (0.04, 100)
    assert (totals.requests, totals.llm_calls, totals.llm_errors) == (100, 100, 40)
    assert (totals.input_tokens, totals.cost_usd) == (960_000, 3.36)
    assert "100 spans stand for 1,000" in figures.notes[0]


def test_a_slow_tool_is_named_and_stays_out_of_request_latency(shop, clock, ingest):
    def work(ms):
        shop.send()
        tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}
        spans = [span(clock.now(), ms, attributes=tool, **IN_A_RUN) for _ in range(50)]
        ingest.export(request(spans))

    work(10)
    shop.pin()
    work(30)
    result = shop.check()
    assert not_ok(result) == {}
    moved = {(row.dimension, row.name, row.delta) for row in result.breakdown if row.status != "ok"}
    assert moved == {("tool", "search", 2)}


def test_show_gives_each_models_usage_and_rates(shop, calls):
    calls(30)
    calls(1, (10, 1), "unheard-of")
    lines = [" ".join(line.split()) for line in text(print_figures, shop.show()).splitlines()]
    assert "Spend $0.105; no price for 'unheard-of'" in lines
    assert "gpt-4o 30 30,000 0 0 3,000 $0.105" in lines
    assert "unheard-of 1 10 0 0 1 -" in lines
    assert "gpt-4o: input $2.5, output $10, cache_read $1.25, from the library" in lines


@pytest.mark.parametrize(
    ("later", "said"),
    [
        ({"count": 0}, "no spans"),
        ({"count": 3}, "needs 17 more"),
        ({"model": "m" * 200}, "(exit 2)"),
        ({"failed": True}, "error_rate +100 points"),
        ({"tokens": (9000, 900), "ms": 900, "attributes": {FIRST_TOKEN: 0.8}}, "_usd +800.0%"),
    ],
)
def test_the_closing_line_stays_short(shop, calls, later, said):
    calls(attributes=STREAMED)
    shop.pin()
    calls(**{"attributes": STREAMED} | later)
    closing = text(print_check, shop.check()).splitlines()[-1]
    assert len(re.split(" Fix it| Send it| Check again", closing)[0]) <= 200
    assert said in closing


def test_drift_from_a_file_is_accepted_by_writing_the_file(shop, calls):
    calls()
    baseline = shop.pin().baseline
    calls(ms=900)
    command = "driftgate snapshot -p shop --service-version 1 --since 2027-01-02T12:00:02Z"
    assert shop.check().summary.endswith(f"`{command}`.")
    assert shop.check(baseline=baseline).summary.endswith(f"`{command} -o FILE`.")


@pytest.mark.parametrize("half", [(1000, 0), (1000,), (0, 100)])
def test_usage_that_loses_one_half_is_unmeasured_and_not_cheaper(shop, calls, half):
    calls(100, (1000, 100))
    shop.pin()
    calls(100, half)
    assert not_ok(shop.check()) == dict.fromkeys(COSTS, "unmeasured")


def test_embeddings_need_no_output_tokens(shop, calls):
    calls(100, (1000,), "text-embedding-3-small")
    figures = shop.show().metrics
    assert figures["cost_per_call_usd"].reporting == 100
    assert "output_tokens_per_call" not in figures


def test_a_few_half_reported_calls_do_not_hide_a_dearer_call(shop, calls):
    calls(100, (1000, 1000))
    shop.pin()
    calls(91, (1000, 1190))
    calls(9, (1000,))
    per_call = finding(shop.check(), "cost_per_call_usd")
    assert (per_call.status, per_call.delta, per_call.current_samples) == ("drift", 0.152, 91)


def test_a_cost_that_rose_as_usage_came_to_be_reported_says_so(shop, calls):
    calls(100, (1000,))
    shop.pin()
    calls(100, (1000, 500))
    said = finding(shop.check(), "cost_per_request_usd").explanation
    assert "calls that report all their usage went from 0% to 100%" in said


def test_calls_that_failed_do_not_make_one_call_a_request_look_like_a_loop(shop, calls):
    calls(180)
    calls(20, None, failed=True)
    assert shop.show().metrics["cost_per_call_usd"].effective is None
