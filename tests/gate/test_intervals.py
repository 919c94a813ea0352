"""Intervals are wrong no more often than they claim, and no wider than is of use."""

from fractions import Fraction
from math import comb, exp, inf

import numpy as np
import pytest

from benchmarks.study.windows import figures_of
from driftgate.gate.evidence import of_window
from driftgate.gate.intervals import chance_above, change_interval, share_bounds, student_score
from driftgate.gate.metrics import METRICS

RISK = 0.025
TRIALS = 400
MOST_MISSES = 28
"""20 are expected of an exact interval, and this is two standard deviations more."""


def interval(name, before, after, risk=RISK):
    metric = METRICS[name]
    sides = (figures_of(requests) for requests in (before, after))
    evidence = [of_window(metric, each.metrics[name], each.sketches) for each in sides]
    low, high = change_interval(metric, *evidence, risk)
    return low, high, evidence[0].figure.value


def skewed(measure):
    return lambda random, count, factor: {measure: factor * random.lognormal(5, 1, count)}


def bimodal(random, count, factor):
    modes = np.where(random.random(count) < 0.05, 1000, 100)
    return {"latency": factor * modes * random.lognormal(0, 0.2, count)}


def sampled(random, count, factor):
    weight = np.where(random.random(count) < 0.2, 16.0, 1.0)
    return {"latency": factor * random.lognormal(5, 1, count), "weight": weight}


def agent(random, count, factor):
    """The calls of one request are dear or cheap together."""
    cost = factor * random.lognormal(-6, 0.6, (count, 1)) * random.lognormal(0, 0.4, (count, 12))
    made = np.arange(12) < random.integers(2, 7, (count, 1))
    return {"cost": np.where(made, cost, np.nan)}


@pytest.mark.parametrize(
    ("name", "draw", "pinned", "current"),
    [
        ("latency_p50_ms", skewed("latency"), 50, 50),
        ("latency_p50_ms", sampled, 200, 200),
        ("latency_p95_ms", skewed("latency"), 2000, 100),
        ("latency_p95_ms", bimodal, 200, 200),
        ("input_tokens_per_call", skewed("input_tokens"), 50, 500),
        ("cost_per_call_usd", agent, 100, 100),
        ("cost_per_request_usd", agent, 100, 100),
    ],
)
def test_an_interval_covers_the_true_ratio(name, draw, pinned, current):
    random, misses = np.random.default_rng(1), 0
    for _ in range(TRIALS):
        low, high, before = interval(name, draw(random, pinned, 1), draw(random, current, 1.3))
        misses += not low <= 0.3 * before <= high
    assert misses <= MOST_MISSES


@pytest.mark.parametrize(("rate", "pinned", "current"), [(0.005, 2000, 200), (0.1, 50, 500)])
def test_an_interval_covers_the_true_change_of_a_rate(rate, pinned, current):
    random, misses = np.random.default_rng(2), 0
    for _ in range(TRIALS):
        before = {"failed": 1.0 * (random.random(pinned) < rate)}
        after = {"failed": 1.0 * (random.random(current) < 2 * rate)}
        low, high, _ = interval("error_rate", before, after)
        misses += not low <= rate <= high
    assert misses <= MOST_MISSES


@pytest.mark.parametrize(
    ("name", "measure", "spread"),
    [
        ("latency_p50_ms", "latency", 1.253),
        ("latency_p95_ms", "latency", 2.113),
        ("input_tokens_per_call", "input_tokens", 1.311),
    ],
)
def test_an_interval_is_about_as_wide_as_theory_says(name, measure, spread):
    """`spread` is the statistic's relative standard error on a lognormal, times root n."""
    random, count = np.random.default_rng(3), 20_000
    low, high, before = interval(name, *(skewed(measure)(random, count, 1) for _ in range(2)))
    assert (high - low) / before == pytest.approx(2 * 1.96 * spread * (2 / count) ** 0.5, rel=0.3)


def test_a_tail_that_few_samples_reach_has_no_upper_end():
    random = np.random.default_rng(4)
    sides = (skewed("latency")(random, count, 1) for count in (2000, 30))
    assert interval("latency_p95_ms", *sides)[1] == inf


@pytest.mark.parametrize(
    ("rank", "count", "other", "others"), [(18, 50, 33, 50), (170, 200, 49, 50)]
)
def test_the_chance_of_a_rank_is_bounded_closely_from_above(rank, count, other, others):
    drawn = rank + other - 1
    ways = sum(comb(others, k) * comb(count, drawn - k) for k in range(other, others + 1))
    exact = float(Fraction(ways, comb(count + others, drawn)))
    assert exact <= chance_above(rank, count, other, others) <= 1.1 * exact


@pytest.mark.parametrize(("hits", "count"), [(1, 5), (10, 1000), (45, 50)])
def test_bounds_of_a_share_leave_the_binomial_tail_that_they_claim(hits, count):
    def chance(share, outcomes):
        return sum(comb(count, k) * share**k * (1 - share) ** (count - k) for k in outcomes)

    low, high = share_bounds(hits / count, count, 0.001)
    assert 0.0009 <= chance(low, range(hits, count + 1)) <= 0.001
    assert 0.0009 <= chance(high, range(hits + 1)) <= 0.001


def test_no_failures_give_the_rule_of_three():
    assert share_bounds(0, 1000, exp(-3)) == (0, pytest.approx(0.003, rel=0.01))


@pytest.mark.parametrize(("freedom", "tabulated"), [(5, 5.893), (19, 3.579), (120, 3.160)])
def test_students_t_matches_its_table(freedom, tabulated):
    assert student_score(0.001, freedom) == pytest.approx(tabulated, rel=0.01)
