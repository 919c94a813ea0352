"""A finding says why, from real spans to the printed page."""

import numpy as np
import pytest

from driftgate.clock import SECOND
from driftgate.report.check import print_check
from driftgate.report.figures import print_metrics
from tests.support.calls import CACHE_READ, IN_A_RUN, call
from tests.support.printing import text
from tests.support.spans import request, span


@pytest.fixture
def spread():
    random = np.random.default_rng(1)
    return lambda count, median, sigma=0.2: list(median * random.lognormal(0, sigma, count))


@pytest.fixture
def agent(shop, clock, ingest):
    def send(calls=1, tokens=(1000, 100), model="gpt-4o", attributes=None):
        shop.send(50)
        made = [call(clock.now(), tokens, model, attributes, **IN_A_RUN) for _ in range(50 * calls)]
        ingest.export(request(made))

    return send


def finding(result, metric="latency_p50_ms"):
    return next(each for each in result.findings if each.metric == metric)


@pytest.mark.parametrize("failed", [0, 1])
def test_five_requests_say_nothing_of_an_error_rate(shop, failed):
    shop.send(990)
    shop.send(10, failed=True)
    shop.pin()
    shop.send(5 - failed)
    shop.send(failed, failed=True)
    result = shop.check()
    assert result.exit_code == 2
    assert finding(result, "error_rate").samples_needed == 15
    assert "needs 15 more" in result.summary


@pytest.mark.parametrize(("ms", "hinted"), [(0.4, True), (400_000, True), (4, False)])
def test_a_thousandfold_move_hints_at_a_changed_unit(shop, spread, ms, hinted):
    shop.send(ms=spread(100, 400))
    shop.pin()
    shop.send(ms=spread(100, ms))
    result = shop.check()
    assert result.exit_code == 1
    assert ("suggests a changed unit" in text(print_check, result)) == hinted
    assert ("Did a unit change?" in result.summary) == hinted


def test_the_operation_that_carries_a_drift_is_named(shop, spread):
    for search_ms in (100, 300):
        shop.send(ms=spread(100, 100), name="GET /items")
        shop.send(ms=spread(200, search_ms), name="GET /search")
        if search_ms == 100:
            shop.pin()
    (line,) = finding(shop.check()).explanation
    assert line.startswith("carried by operation 'GET /search' (+")
    assert "items" not in line


def test_a_new_operation_is_named_only_if_it_pulls_the_total(pinned_shop):
    pinned_shop.send()
    pinned_shop.send(50, 100, name="GET /help")
    pinned_shop.send(50, 900, name="GET /export")
    explanation = finding(pinned_shop.check(), "latency_p95_ms").explanation
    assert explanation[0] == "new since the pin: operation 'GET /export' (900 ms, 25% of samples)"


def test_a_tool_that_slowed_with_the_requests_is_named(shop, clock, ingest):
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "lookup"}
    for tool_ms in (50, 250):
        shop.send(ms=100 + tool_ms)
        uses = [span(clock.now(), tool_ms, "tool", attributes=tool, **IN_A_RUN) for _ in range(100)]
        ingest.export(request(uses))
        clock.advance(SECOND)
        if tool_ms == 50:
            shop.pin()
    assert finding(shop.check()).explanation == ["it moved with tool 'lookup' (+400.0%)"]


@pytest.mark.parametrize(("slow_ms", "is_only_mix"), [(900, True), (2000, False)])
def test_a_changed_mix_is_told_from_a_slower_operation(shop, spread, slow_ms, is_only_mix):
    shop.send(ms=spread(450, 100), name="GET /items")
    shop.send(ms=spread(50, 900), name="GET /export")
    shop.pin()
    shop.send(ms=spread(200, 100), name="GET /items")
    shop.send(ms=spread(300, slow_ms), name="GET /export")
    result = shop.check()
    assert result.verdict == ("pass" if is_only_mix else "drift")
    assert "The mix of operations moved ('GET /export' 10% to 60%)" in text(print_check, result)


@pytest.mark.parametrize(
    ("change", "split"),
    [
        ({"calls": 2}, "+100.0%, tokens per call unchanged, price per token unchanged"),
        ({"tokens": (1500, 150)}, "unchanged, tokens per call +50.0%, price per token unchanged"),
        (
            {"model": "gpt-4o-mini"},
            "unchanged, tokens per call unchanged, price per token -94.0% "
            "(calls to 'gpt-4o-mini' 0% to 100%)",
        ),
        (
            {"attributes": {CACHE_READ: 700}},
            "unchanged, tokens per call unchanged, price per token -25.0% (cache hits 0% to 70%)",
        ),
    ],
)
def test_a_cost_change_is_split_into_calls_tokens_and_price(shop, agent, change, split):
    agent()
    shop.pin()
    agent(**change)
    cost = finding(shop.check(), "cost_per_request_usd")
    assert cost.explanation[0] == f"calls per request {split}"


def test_a_row_that_got_faster_is_shown_and_does_not_block(shop):
    for rare_ms in (100, 20):
        shop.send(1000)
        shop.send(30, rare_ms, name="GET /rare")
        if rare_ms == 100:
            shop.pin()
    result = shop.check()
    assert result.verdict == "pass"
    assert "Operation GET /rare (not blocking)" in text(print_check, result)


def test_a_row_raises_no_drift_under_the_plain_rule(shop, reach):
    for rare_ms in (100, 500):
        shop.send(1000)
        shop.send(30, rare_ms, name="GET /rare")
        if rare_ms == 100:
            shop.pin()
    assert shop.check().verdict == "drift"
    assert reach(policy={"confidence": False}).check().verdict == "pass"


def test_the_only_operation_does_not_repeat_the_totals(pinned_shop):
    pinned_shop.send(ms=140)
    page = text(print_check, pinned_shop.check())
    assert "GET /items" not in page
    assert "Drift in latency_p50_ms\n  up by at least 40.0%, allowing for noise" in page


def test_a_snapshot_shows_what_it_can_detect(shop, spread):
    shop.send(ms=spread(200, 100, 0.5))
    metrics = shop.pin().baseline.metrics
    p50 = metrics["latency_p50_ms"]
    share = p50.detectable / p50.value
    assert 0.1 < share < 0.35
    assert f"{share:+.1%}" in text(print_metrics, metrics)
