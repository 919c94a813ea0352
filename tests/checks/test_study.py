"""The study measures the product, and can fail."""

import numpy as np
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.study import draws, regressions, runs, service
from benchmarks.study.deployment import MONDAY, deployed, generator
from benchmarks.study.outcomes import UNCHANGED, Outcome, Outcomes, outcome
from benchmarks.study.traffic import Traffic, encode
from benchmarks.study.windows import baseline_of

SUITE = Traffic(
    {"latency": np.array([500.0, 900.0]), "case": np.array([7, 163])},
    {
        "request": np.array([0, 1, 1]),
        "latency": np.array([400.0, 300.0, 200.0]),
        "input_tokens": np.array([5, 300, 70_000]),
        "output_tokens": np.array([1, 2, 3]),
        "cost": np.array([0.25, 0.5, 1.0]),
    },
)


def test_the_study_pins_what_the_service_pins(shop):
    latencies = np.random.default_rng(1).lognormal(5, 1, 300).round(3)
    shop.send(ms=list(latencies), name="route0")
    served = shop.pin().baseline
    studied = baseline_of({"latency": latencies, "operation": np.zeros(300, int)})
    assert studied.metrics == served.metrics
    assert studied.breakdown == served.breakdown
    assert studied.sketches == served.sketches


def test_each_case_is_a_trace_with_its_calls_in_turn():
    sent = encode(SUITE.scaled(["cost"], 2), "app", "1", MONDAY, generator())
    spans = ExportTraceServiceRequest.FromString(sent).resource_spans[0].scope_spans[0].spans
    roots = {span.span_id: span for span in spans if not span.parent_span_id}
    calls = []
    for span in (each for each in spans if each.parent_span_id):
        root, values = roots[span.parent_span_id], {a.key: a.value for a in span.attributes}
        assert span.trace_id == root.trace_id
        calls.append(
            (
                root.attributes[0].value.string_value,
                (span.start_time_unix_nano - root.start_time_unix_nano) / 1e6,
                (span.end_time_unix_nano - root.start_time_unix_nano) / 1e6,
                values["gen_ai.usage.input_tokens"].int_value,
                values["gen_ai.usage.cost"].double_value,
            )
        )
    assert calls == [
        ("case-0007", 0, 400, 5, 0.5),
        ("case-0163", 0, 300, 300, 1.0),
        ("case-0163", 300, 500, 70_000, 2.0),
    ]


def test_the_service_judges_what_the_study_sends():
    traffic = Traffic({"latency": generator().lognormal(5, 0.1, 200)})
    with deployed() as deployment:
        deployment.send(traffic, "1")
        deployment.pin()
        same = deployment.release(traffic, "2")
        slower = deployment.release(traffic.scaled(["latency"], 2), "3")
    assert (same.verdict, slower.verdict) == ("pass", "drift")
    median = next(each for each in slower.findings if each.metric == "latency_p50_ms")
    assert (median.current_samples, median.delta) == (200, pytest.approx(1, abs=0.02))
    assert "latency_p50_ms drift" in outcome("row", "slower", slower).blockers


def test_an_inconclusive_check_is_red_and_misses_a_target():
    row = "300 requests an hour, 1-hour checks"
    good = [Outcome(row, UNCHANGED, "pass")] * 18 + [Outcome(row, "+40%", "drift")] * 20
    assert [*service.misses(Outcomes(good))] == []
    thin = Outcome(row, UNCHANGED, "inconclusive", frozenset({"latency_p95_ms insufficient"}))
    bad = Outcomes([*good, thin, thin, Outcome(row, "+40%", "pass")])
    assert [*service.misses(bad)] == [
        f"{row}, unchanged: red in 10.0% of checks; the target is at most 5%",
        f"{row}, +40%: pass in 4.8% of checks; the target is at most 2%",
    ]
    assert f"| {row} | 20 | 10.0 | 0.0 | 10.0 | 95.2 | 4.8 |" in service.report(bad)
    assert [*bad.why()][1].split() == ["2", "latency_p95_ms", "insufficient"]


@pytest.mark.parametrize(
    ("part", "jobs"),
    [(runs, slice(1)), (service, slice(4, 5)), (draws, slice(1)), (regressions, slice(None))],
    ids=["runs", "service", "draws", "regressions"],
)
def test_each_part_runs_and_fills_its_table(part, jobs):
    if not (chosen := part.jobs(1)[jobs]):
        pytest.skip("The recording is absent.")
    outcomes = Outcomes(each for job in chosen for each in job())
    assert outcomes.count(outcomes.rows[0], UNCHANGED) > 0
    assert all(f"| {row}" in part.report(outcomes) for row in outcomes.rows)
    assert all("the target is" in miss for miss in part.misses(outcomes))
