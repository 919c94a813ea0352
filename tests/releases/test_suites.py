"""A suite's cases on spans, and an agent's operations, are compared like with like."""

from dataclasses import replace

import numpy as np
import pytest

from driftgate.clock import MINUTE, SECOND
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from tests.support.calls import call
from tests.support.spans import request, span

CASES = 30


def under(parent):
    return {"trace_id": parent.trace_id, "parent_span_id": parent.span_id}


class Suite:
    """Cases differ a hundredfold, and each try of one varies by a quarter."""

    def __init__(self, days):
        self.days = days
        self.sizes = dict(enumerate(np.geomspace(0.1, 10, CASES)))

    def run(self, version, time=1, tokens=1, looping=None, only=None, named=True):
        self.days.clock.advance(MINUTE)
        spans = []
        for number in only or self.sizes:
            size, end = self.sizes[number], self.days.clock.now() - number * SECOND
            loops = 3 if number == looping else 1
            slowness, wordiness = self.days.random.lognormal(0, 0.25, 2)
            marker = {"test.case.name": f"case {number}"} if named else {}
            case = span(end, 900 * size * slowness * time * loops, "ask", attributes=marker)
            used = round(2000 * size * wordiness * tokens), 50
            spans += [case, *(call(end - n, used, ms=20, **under(case)) for n in range(loops))]
        self.days.ingest.export(request(spans, version=version))
        self.days.clock.advance(SECOND)
        return self.days.clock.now()

    def pin(self, **how):
        options = SnapshotOptions(run_ends=[self.run("1", **how) for _ in range(3)])
        return self.days.service.snapshot(Selection(project="shop"), options).baseline

    def check(self, runs=1, **how):
        version = f"at {self.days.clock.now()}"
        for _ in range(runs):
            self.run(version, **how)
        options = CheckOptions(runs=runs, run_command=["./suite"])
        return self.days.service.check(Selection(project="shop", service_version=version), options)


@pytest.fixture
def suite(days):
    return Suite(days)


def finding(result, metric):
    return next(each for each in result.findings if each.metric == metric)


def test_cases_are_paired_so_their_spread_is_not_noise(suite):
    assert len(suite.pin().case_figures["case 7"]["latency"]) == 3
    assert [suite.check().verdict for _ in range(5)] == ["pass"] * 5

    result = suite.check(time=1.4)
    typical = finding(result, "latency_p50_ms").typical
    assert (result.verdict, typical.by) == ("drift", "case")
    assert typical.delta == pytest.approx(0.4, abs=0.15)


def test_a_dearer_prompt_is_drift(suite):
    suite.pin()
    cost = finding(suite.check(runs=3, tokens=1.2), "cost_per_request_usd")
    assert (cost.status, cost.typical.by) == ("drift", "case")


def test_a_case_that_loops_is_named(suite):
    suite.pin()
    result = suite.check(runs=2, looping=4)
    assert {row.name for row in result.breakdown if row.blocks} == {"case 4"}
    assert (result.verdict, "case 4" in result.summary) == ("drift", True)


def test_a_run_of_under_half_the_suite_is_no_pass(suite):
    suite.pin()
    result = suite.check(runs=3, only=range(0, CASES, 3))
    assert (result.verdict, len(result.doubts)) == ("inconclusive", 1)
    assert "10 requests" in result.doubts[0]


def test_the_repeats_that_an_undecided_run_names_decide_it(suite):
    suite.sizes = dict(enumerate(np.geomspace(0.4, 2.5, CASES)))
    suite.pin(named=False)
    flag, repeats = suite.check(named=False, time=1.1).next_flags
    assert flag == "--repeat"
    assert suite.check(runs=int(repeats), named=False).verdict == "pass"


def ask(days, version, dear_share, tokens=1):
    """An hour of two operations, one of which spends twenty times what the other does."""
    days.clock.advance(60 * MINUTE)
    spans = []
    for number in range(600):
        is_dear, end = number % 10 < 10 * dear_share, days.clock.now() - number * 5 * SECOND
        root = span(end, 900, "POST /report" if is_dear else "POST /title")
        used = (20_000 if is_dear else 1000) * tokens * days.random.lognormal(0, 0.2)
        spans += [root, call(end, (round(used), 50), **under(root))]
    days.ingest.export(request(spans, version=version))


def test_more_of_a_dear_operation_is_a_note_and_fewer_of_it_hide_no_rise(days):
    ask(days, "1", 0.2)
    baseline = days.pin().baseline
    ask(days, "2", 0.5)
    result = days.check()
    assert result.verdict == "pass"
    assert any("POST /report" in note for note in result.notes)
    rows = [replace(row, per_request={}) for row in baseline.breakdown]
    blind = CheckOptions(baseline=replace(baseline, breakdown=rows))
    assert days.service.check(Selection(), blind).verdict == "drift"

    ask(days, "3", 0.1, tokens=1.4)
    cost = finding(days.check(), "cost_per_request_usd")
    assert cost.current < baseline.metrics["cost_per_request_usd"].value
    assert (cost.status, cost.delta) == ("drift", pytest.approx(0.35, abs=0.08))
