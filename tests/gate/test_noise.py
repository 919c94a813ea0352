"""What statistics may and may not do to a verdict."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks.study.series import all_series
from benchmarks.study.windows import baseline_of, compare, figures_of, policy
from driftgate.gate.policy import PolicyConfig, resolve_policy


def latencies(count, median=100.0, sigma=0.8):
    """Evenly spread over a lognormal, so that a test depends on no lucky draw."""
    scores = np.quantile(np.random.default_rng(0).normal(size=50_000), _middles(count))
    return {"latency": median * np.exp(sigma * scores)}


def _middles(count):
    return (np.arange(count) + 0.5) / count


def errors(failed, count):
    return {"failed": 1.0 * (np.arange(count) < failed)}


def judged(before, after, *flags, metric="latency_p50_ms", **options):
    result = compare(baseline_of(before), figures_of(after), policy(*flags, **options))
    return result, next(each for each in result.findings if each.metric == metric)


def traffic(seed, count, factor, sigma, error_rate, is_sampled):
    random = np.random.default_rng(seed)
    return {
        "latency": np.round(factor * random.lognormal(3, sigma, count)),
        "cost": factor * random.lognormal(-6, sigma, count),
        "failed": 1.0 * (random.random(count) < error_rate),
        "operation": random.integers(3, size=count),
        "weight": random.choice([1.0, 16.0 if is_sampled else 1.0], count),
    }


windows = st.tuples(
    st.integers(0, 99),
    st.sampled_from([20, 50, 300]),
    st.sampled_from([1, 1, 1.05, 0.88, 1.12, 1.3, 0, 1000]),
    st.sampled_from([0, 0.05, 1]),
    st.sampled_from([0, 0, 0.02, 0.3]),
    st.booleans(),
)
tolerances = st.sampled_from(
    [(), ("error_rate=25%",), ("latency_p95_ms=5ms,worse",), ("latency_p99_ms=on",)]
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(windows, windows, tolerances, st.sampled_from([1, 10, 1000]))
@example((0, 50, 1, 1, 0, False), (0, 50, 1.12, 1, 0, False), (), 1)
def test_a_breach_passes_only_as_noise_within_a_default_tolerance(before, after, flags, looks):
    baseline, figures = baseline_of(traffic(*before)), figures_of(traffic(*after))
    gate = compare(baseline, figures, policy(*flags, looks=looks))
    plain = compare(baseline, figures, policy(*flags, confidence=False))

    has_noise = any(each.status == "noise" for each in gate.findings)
    assert gate.verdict != "pass" or plain.verdict == "pass" or has_noise
    for finding, plainly in zip(gate.findings, plain.findings, strict=True):
        if finding.status == "ok":
            limit, moved = finding.tolerance, finding.current - finding.baseline
            allowed = max((limit.relative or 0) * finding.baseline, limit.absolute or 0)
            assert (moved if limit.direction == "worse" else abs(moved)) <= allowed * (1 + 1e-9)
            assert plainly.status == "ok"
        if finding.status == "noise":
            assert not any(f.startswith(finding.metric) and "=on" not in f for f in flags)
    if gate.verdict == "pass" and (typical := gate.findings[0].typical):
        assert typical.delta < 0.4


@pytest.mark.parametrize(
    ("flags", "options", "status", "verdict"),
    [
        ((), {}, "noise", "pass"),
        (("latency_p50_ms=15%",), {}, "insufficient", "inconclusive"),
        (("latency_p50_ms=worse",), {}, "noise", "pass"),
        ((), {"confidence": False}, "drift", "drift"),
    ],
)
def test_a_breach_within_noise_blocks_only_a_users_own_limit(flags, options, status, verdict):
    result, finding = judged(latencies(200), latencies(200, 117), *flags, **options)
    assert (finding.status, result.verdict) == (status, verdict)
    assert finding.interval[0] < 0 < finding.delta < finding.interval[1]
    if status != "drift":
        assert finding.reason == "+17.0% could be noise"
        assert 17 < finding.detectable < 40


@pytest.mark.parametrize(
    ("flags", "verdict"), [((), "inconclusive"), (("latency_p50_ms=40%",), "pass")]
)
def test_a_pass_must_rule_out_two_fifths_worse_or_twice_the_tolerance(flags, verdict):
    result, finding = judged(latencies(25), latencies(25), *flags)
    assert (finding.delta, result.verdict) == (0, verdict)
    assert ("cannot rule out 40% worse" in result.summary) == (verdict != "pass")


def test_the_typical_change_sees_what_no_percentile_can():
    result, finding = judged(latencies(200), latencies(200, 128))
    assert finding.interval[0] < 0 < finding.typical.interval[0]
    assert (finding.status, finding.typical.drifted, finding.improved) == ("drift", True, False)
    assert "latency_p50_ms typically +28.0%" in result.summary


def test_confidence_is_set_for_all_projects_or_for_one():
    config = PolicyConfig(confidence="off", projects={"shop": {"confidence": "on"}})
    assert [resolve_policy(config, name).confidence for name in ("shop", "bot")] == [True, False]


def test_the_samples_that_are_asked_for_decide_and_a_quarter_of_them_do_not():
    before = latencies(2000)
    result, finding = judged(before, latencies(40, 125))
    more = finding.samples_needed
    assert result.more_data_could_help
    assert judged(before, latencies(40 + round(1.2 * more), 125))[1].status == "drift"
    assert judged(before, latencies(40 + more // 4, 125))[1].status == "insufficient"


def test_a_baseline_too_thin_for_any_window_says_so():
    result, finding = judged(latencies(25), latencies(5000, 140), "latency_p95_ms=off")
    assert (finding.status, finding.samples_needed) == ("insufficient", None)
    assert "cannot rule out 40% worse" in finding.reason
    assert not result.more_data_could_help
    assert judged(latencies(250), latencies(5000, 140))[1].status == "drift"


@pytest.mark.parametrize("metric", ["latency_p50_ms", "latency_p95_ms"])
def test_the_detectable_change_is_where_drift_begins(metric):
    before = latencies(200)
    figure = baseline_of(before).metrics[metric]
    least = figure.detectable / figure.value
    statuses = [
        judged(before, latencies(200, 100 * (1 + least * share)), metric=metric)[1].status
        for share in (0.9, 1.1)
    ]
    assert [status == "drift" for status in statuses] == [False, True]


def test_the_detectable_rise_of_a_rate_is_where_drift_begins():
    least = baseline_of(errors(100, 1000)).metrics["error_rate"].detectable
    sides = (errors(100 + 1000 * least * share, 1000) for share in (0.9, 1.1))
    statuses = [judged(errors(100, 1000), side, metric="error_rate")[1].status for side in sides]
    assert statuses == ["insufficient", "drift"]


def test_more_looks_ask_for_more_evidence():
    sides = latencies(200), latencies(200, 126)
    assert [judged(*sides, looks=n)[1].status for n in (1, 10)] == ["drift", "insufficient"]


@pytest.mark.parametrize(
    ("failed", "flags", "verdict"),
    [
        (100, (), "drift"),
        (20, (), "pass"),
        (100, ("error_rate=5pt",), "pass"),
        (100, ("error_rate=2000%",), "pass"),
        (100, ("error_rate=300%,2pt",), "drift"),
    ],
)
def test_a_rare_error_that_surely_multiplied_drifts_within_tolerance(failed, flags, verdict):
    sides = errors(5, 10_000), errors(failed, 10_000)
    assert judged(*sides, *flags, metric="error_rate")[0].verdict == verdict


def test_a_baseline_without_sketches_never_calls_drift_or_passes_a_breach():
    baseline = replace(baseline_of(latencies(500)), sketches={})
    result = compare(baseline, figures_of(latencies(500, 300)), policy())
    assert result.verdict == "inconclusive"
    assert "pin again" in result.findings[0].reason


@pytest.mark.parametrize(
    ("requests", "calls", "worth"), [(100, 3, 100), (1, 50, 20), (2, 500, 100)]
)
def test_the_calls_of_a_request_are_one_sample_unless_it_is_a_batch(requests, calls, worth):
    figure = figures_of({"cost": np.ones((requests, calls))}).metrics["cost_per_call_usd"]
    assert (figure.samples, figure.effective) == (requests * calls, worth)


@pytest.mark.parametrize(
    ("series", "size"), [("Agent in 1 request of 5", 200), ("One call a request, by chance", 2000)]
)
def test_an_agent_among_other_requests_raises_no_false_drift(series, size):
    draw = next(each.draw for each in all_series() if each.name == series)
    random = np.random.default_rng(1)
    verdicts = [
        compare(baseline_of(draw(random, size)), figures_of(draw(random, size)), policy()).verdict
        for _ in range(400)
    ]
    assert verdicts.count("drift") <= 6
