import json
from dataclasses import asdict, replace

import pytest

from driftgate.documents.figures import Figure
from driftgate.errors import DriftgateError

SLOW_TAIL = [100.0] * 97 + [900.0] * 3


def statuses(result):
    return {finding.metric: finding.status for finding in result.findings}


def finding(result, metric):
    return next(each for each in result.findings if each.metric == metric)


def test_unchanged_traffic_passes_and_names_what_was_left_out(pinned_shop):
    pinned_shop.send()
    result = pinned_shop.check()
    assert (result.verdict, result.exit_code) == ("pass", 0)
    assert statuses(result) == {"latency_p50_ms": "ok", "latency_p95_ms": "ok", "error_rate": "ok"}
    assert "on request" in result.not_gated["latency_p99_ms"]


def test_drift_names_each_metric_with_its_delta_and_the_next_step(pinned_shop):
    pinned_shop.send(ms=140, version="2")
    result = pinned_shop.check()
    assert (result.verdict, result.exit_code) == ("drift", 1)
    assert finding(result, "latency_p95_ms").delta == 0.4
    assert result.summary == (
        "Beyond tolerance for version '2': latency_p50_ms +40.0% (100 ms to 140 ms); "
        "latency_p95_ms +40.0% (100 ms to 140 ms). "
        "Fix it, or accept it with `driftgate snapshot -p shop --service-version 2`."
    )


@pytest.mark.parametrize(("ms", "verdict"), [(115, "pass"), (115.1, "drift"), (85, "pass")])
def test_exactly_at_the_tolerance_is_within_it(pinned_shop, ms, verdict):
    pinned_shop.send(ms=ms)
    assert pinned_shop.check().verdict == verdict


def test_an_improvement_drifts_unless_only_worse_is_gated(pinned_shop):
    pinned_shop.send(ms=50)
    assert pinned_shop.check().verdict == "drift"
    assert "improvement" in pinned_shop.check().summary
    assert pinned_shop.check("latency_p50_ms=worse", "latency_p95_ms=worse").verdict == "pass"


def test_an_absolute_tolerance_and_off_apply_per_metric(pinned_shop):
    pinned_shop.send(ms=140)
    result = pinned_shop.check("latency_p50_ms=50ms", "latency_p95_ms=off")
    assert result.verdict == "pass"
    assert result.not_gated["latency_p95_ms"] == "off in the policy"
    assert pinned_shop.check("latency_p50_ms=30ms", "latency_p95_ms=off").verdict == "drift"


def test_turning_every_metric_off_is_not_a_pass(pinned_shop):
    pinned_shop.send()
    result = pinned_shop.check("latency_p50_ms=off", "latency_p95_ms=off", "error_rate=off")
    assert result.exit_code == 2
    assert "nothing was compared" in result.summary


def test_a_slow_tail_drifts_p95_and_not_p50(shop):
    shop.send(1000)
    shop.pin()
    shop.send(ms=[100.0] * 900 + [2000.0] * 100)
    found = statuses(shop.check())
    assert (found["latency_p50_ms"], found["latency_p95_ms"]) == ("ok", "drift")


@pytest.mark.parametrize(("before", "after"), [(5100, 9900), (20_000, 60_000)])
def test_long_requests_drift_by_their_true_ratio(shop, before, after):
    shop.send(ms=[before + jitter for jitter in range(-50, 50)])
    shop.pin()
    shop.send(ms=[after + jitter for jitter in range(-50, 50)])
    p50 = finding(shop.check(), "latency_p50_ms")
    assert p50.status == "drift"
    assert p50.delta == pytest.approx(after / before - 1, abs=0.001)


@pytest.mark.parametrize(("failures", "verdict"), [(50, "drift"), (20, "pass"), (0, "pass")])
def test_errors_are_judged_against_a_baseline_that_had_none(shop, failures, verdict):
    shop.send(1000)
    shop.pin()
    shop.send(1000 - failures)
    shop.send(failures, failed=True)
    result = shop.check()
    assert result.verdict == verdict
    assert finding(result, "error_rate").current == failures / 1000


def test_a_pinned_zero_is_never_divided_by(pinned_shop):
    pinned_shop.send()
    assert pinned_shop.check("error_rate=25%").verdict == "pass"
    pinned_shop.send(1, failed=True)
    result = pinned_shop.check("error_rate=25%")
    assert result.exit_code == 2
    assert statuses(result)["error_rate"] == "zero_baseline"
    assert finding(result, "error_rate").delta is None


def test_a_zero_baseline_and_an_empty_window_give_strict_json(shop):
    shop.send(ms=0)
    shop.pin()
    empty = shop.check()
    shop.send(ms=5)
    moved = shop.check()
    assert statuses(moved)["latency_p50_ms"] == "zero_baseline"
    for result in (empty, moved):
        document = json.loads(json.dumps(asdict(result), allow_nan=False, default=str))
        assert document["verdict"] == "inconclusive"


def test_no_data_thin_data_and_no_project_each_have_their_own_reason(shop):
    shop.send(500)
    shop.pin()
    empty = shop.check()
    shop.send(3)
    thin, unknown = shop.check(), shop.check(project="shpo")
    assert [each.exit_code for each in (empty, thin, unknown)] == [2, 2, 4]
    assert set(statuses(empty).values()) == {"unmeasured"}
    assert "no spans" in empty.summary
    assert set(statuses(thin).values()) == {"insufficient"}
    assert "has 3 samples and needs 17 more" in thin.summary
    assert "'shpo'" in unknown.summary
    assert "'shop'" in unknown.summary


def test_a_window_needs_min_samples_however_long_the_pin_was(pinned_shop):
    pinned_shop.send(5)
    assert pinned_shop.check(min_samples=5).verdict == "pass"
    pinned_shop.send(14)
    assert pinned_shop.check().verdict == "inconclusive"
    pinned_shop.send(1)
    assert pinned_shop.check().verdict == "pass"
    assert pinned_shop.check(min_samples=21).verdict == "inconclusive"


def test_a_metric_without_samples_is_named_while_the_others_have_plenty(pinned_shop):
    pinned_shop.send(500, failed=True)
    result = pinned_shop.check("error_rate=100pt")
    assert result.exit_code == 2
    assert statuses(result)["error_rate"] == "ok"
    assert statuses(result)["latency_p95_ms"] == "unmeasured"
    assert "latency_p95_ms" in result.summary


def test_drift_outranks_what_could_not_be_compared(pinned_shop):
    pinned_shop.send(500, failed=True)
    result = pinned_shop.check()
    assert result.exit_code == 1
    assert "error_rate +100 points (0% to 100%)" in result.summary
    assert "Not compared: latency_p50_ms, latency_p95_ms" in result.summary


def test_p99_is_gated_on_request_against_a_baseline_pinned_without_it(shop, reach):
    shop.send(1000)
    shop.pin()
    shop.send(ms=SLOW_TAIL * 10)
    assert shop.check().verdict == "pass"
    assert statuses(shop.check("latency_p99_ms=25%"))["latency_p99_ms"] == "drift"
    configured = reach(policy={"projects": {"shop": {"tolerances": {"latency_p99_ms": "on"}}}})
    assert statuses(configured.check())["latency_p99_ms"] == "drift"


def test_a_thin_metric_is_never_red_from_birth_unless_it_is_asked_for(shop, reach):
    def mostly_failing():
        shop.send(5)
        shop.send(95, failed=True)

    mostly_failing()
    p50 = shop.pin().baseline.metrics["latency_p50_ms"]
    assert (p50.gated, p50.reason) == (False, "only 5 samples, of the 20 needed")
    mostly_failing()
    result = reach(policy={"tolerances": {"latency_p50_ms": "30%"}}).check()
    assert result.verdict == "pass"
    assert "only 5 samples" in result.not_gated["latency_p50_ms"]

    asked = shop.check("latency_p99_ms=25%")
    assert asked.exit_code == 2
    assert "the baseline has only 5 samples" in finding(asked, "latency_p99_ms").reason


def test_a_requested_metric_that_the_baseline_lacks_is_not_a_pass(shop):
    shop.send()
    baseline = shop.pin(record=False).baseline
    del baseline.metrics["latency_p99_ms"]
    shop.send()
    assert shop.check(baseline=baseline).verdict == "pass"
    assert shop.check("latency_p99_ms=25%", baseline=baseline).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"metrics": {"smell": Figure(value=1, samples=50)}}, "smell"),
        ({"metrics": {}}, "nothing was compared"),
        ({"cases": {"greets": {"pass": True}}}, "1 passing case"),
    ],
)
def test_what_a_baseline_pins_but_nothing_compares_is_not_a_pass(shop, change, named):
    shop.send()
    baseline = replace(shop.pin(record=False).baseline, **change)
    shop.send()
    result = shop.check(baseline=baseline)
    assert result.exit_code == 2
    assert named in result.summary


def test_a_misspelt_tolerance_is_an_error_even_without_a_baseline(shop):
    with pytest.raises(DriftgateError, match="'latncy_p50_ms'"):
        shop.check("latncy_p50_ms=5%")


def test_a_slow_operation_cannot_hide_in_the_total(shop):
    shop.send(1000)
    shop.send(20, name="GET /rare")
    shop.pin()
    shop.send(1000)
    shop.send(20, 500, name="GET /rare")
    result = shop.check()
    assert (result.verdict, set(statuses(result).values())) == ("drift", {"ok"})
    assert "latency_p50_ms of operation 'GET /rare' +400.0%" in result.summary
    assert {row.name for row in result.breakdown if row.status == "drift"} == {"GET /rare"}


@pytest.mark.parametrize(("held", "verdict"), [(10, "inconclusive"), (9, "pass")])
def test_an_operation_with_a_tenth_of_the_requests_may_not_vanish(shop, held, verdict):
    shop.send(100 - held)
    shop.send(held, name="POST\n/pay")
    shop.pin()
    shop.send()
    result = shop.check()
    assert result.verdict == verdict
    assert ("operation 'POST\\n/pay'" in result.summary) == (verdict == "inconclusive")
    assert "POST\n/pay" in {row.name for row in result.breakdown}
