"""How far a metric may really have moved, in its own unit. See docs/method.md.

`risk` is the chance that one end of one interval is wrong.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from math import exp, expm1, hypot, inf, lgamma, log, log1p, sqrt
from statistics import NormalDist

from driftgate.gate.evidence import Evidence
from driftgate.gate.metrics import Metric, Quantile, Rate

Interval = tuple[float, float]

METRICS_RISK = 0.007
ROWS_RISK = 0.003
"""Together, the 1% of a check."""

_HALVINGS = 22
_LARGEST_EXPONENT = 700
_LEAST_RATE_RISE = 0.001
_WIDEST_LOG_RATIO = 50


def risk_of_each(risk: float, intervals: int, looks: int) -> float:
    return risk / (2 * max(intervals, 1) * max(looks, 1))


def change_interval(
    metric: Metric, pinned: Evidence, current: Evidence, risk: float, *, open_ended: bool = True
) -> Interval | None:
    """None when a side has no value, or lacks what an interval is made from."""
    before, after = pinned.figure.value, current.figure.value
    if before is None or after is None or min(pinned.count, current.count) < 1:
        return None
    statistic = metric.statistic
    if isinstance(statistic, Rate):
        low, high = _of_rates(before, pinned.count, after, current.count, risk)
    elif not isinstance(statistic, Quantile):
        if pinned.figure.deviation is None or current.figure.deviation is None:
            return None
        low, high = _of_means(metric, before, pinned, after, current, risk)
    elif pinned.values and current.values:
        low, high = _of_percentiles(statistic.rank, before, pinned, current, risk)
        # With too few samples above a percentile, they can rule out "no change" but not cap it.
        if open_ended and low <= 0 and statistic.rank**pinned.count > risk:
            low = -inf
        if open_ended and high >= 0 and statistic.rank**current.count > risk:
            high = inf
    else:
        return None
    floor = -inf if metric.definition else -before
    low, high = min(max(low, floor), after - before), max(high, after - before)
    if not pinned.wander:
        return low, high
    margin, change = normal_score(risk) * pinned.wander, after - before
    if not metric.is_on_log_scale or min(before, after) <= 0:
        margin *= max(before, after) if metric.is_on_log_scale else 1
        return change - hypot(change - low, margin), change + hypot(high - change, margin)
    down = hypot(log(after / (before + low)), margin) if before + low > 0 else inf
    up = hypot(log((before + high) / after), margin)
    return after * exp(-down) - before, after * exp(up) - before if up < _WIDEST_LOG_RATIO else inf


def excludes_no_change(interval: Interval | None) -> bool:
    return interval is not None and (interval[0] > 0 or interval[1] < 0)


def rate_multiplied(pinned: Evidence, current: Evidence, risk: float) -> bool:
    """Whether an error rate has surely more than doubled, and by over a tenth of a point."""
    before, after = pinned.figure.value or 0, current.figure.value or 0
    if after <= 2 * before:
        return False
    most = share_bounds(before, pinned.count, risk)[1] + normal_score(risk) * pinned.wander
    return share_bounds(after, current.count, risk)[0] > max(2 * most, most + _LEAST_RATE_RISE)


def smallest_detectable(
    metric: Metric, pinned: Evidence, count: float, risk: float
) -> float | None:
    """The rise that a window like the baseline, of `count` samples, would tell from noise."""
    before = pinned.figure.value
    if before is not None and isinstance(metric.statistic, Rate):
        return _least(
            lambda rise: (
                rise
                > hypot(
                    rise - _of_rates(before, pinned.count, before + rise, count, risk)[0],
                    normal_score(risk) * pinned.wander,
                )
            ),
            most=1 - before,
        )
    interval = change_interval(metric, pinned, replace(pinned, count=count), risk, open_ended=False)
    return None if interval is None or interval[1] == inf else interval[1]


def _least(is_enough: Callable[[float], bool], most: float) -> float | None:
    steps = 2**24
    step = bisect_left(range(steps), True, key=lambda step: is_enough(most * step / steps))
    return most * step / steps if step < steps else None


def _of_rates(before: float, pinned: float, after: float, current: float, risk: float) -> Interval:
    """Newcombe's way of joining two proportions' bounds, with exact bounds."""
    least_before, most_before = share_bounds(before, pinned, risk)
    least_after, most_after = share_bounds(after, current, risk)
    return (
        after - before - hypot(after - least_after, most_before - before),
        after - before + hypot(most_after - after, before - least_before),
    )


def _of_means(
    metric: Metric, before: float, pinned: Evidence, after: float, current: Evidence, risk: float
) -> Interval:
    as_ratio = before > 0 and after > 0 and not metric.definition
    counts = pinned.count, current.count
    spreads = [
        (side.figure.deviation or 0) / (mean if as_ratio else 1)
        for side, mean in ((pinned, before), (current, after))
    ]
    # A thin sample of skewed values often misses the tail, and then looks steadier than it is.
    pooled = hypot(*(s * sqrt(n / sum(counts)) for s, n in zip(spreads, counts, strict=True)))
    error = hypot(*(max(s, pooled) / sqrt(n) for s, n in zip(spreads, counts, strict=True)))
    score = student_score(risk, min(counts) - 1)
    margin = inf if score == inf else score * error
    if not as_ratio:
        return after - before - margin, after - before + margin
    if margin > _WIDEST_LOG_RATIO:
        return -before, inf
    return after * exp(-margin) - before, after * exp(margin) - before


def _of_percentiles(
    share: float, before: float, pinned: Evidence, current: Evidence, risk: float
) -> Interval:
    def change(old: float, new: float) -> float:
        return before * (new / old - 1) if min(before, old, new) > 0 else new - old

    rise, fall = _apart(share, pinned, current, risk), _apart(share, current, pinned, risk)
    return change(*rise) if rise else -inf, change(*reversed(fall)) if fall else inf


def _apart(share: float, lower: Evidence, upper: Evidence, risk: float) -> Interval | None:
    """A sample of each, around the percentile, such that `upper`'s is rarely the larger by chance.

    Only counts choose the ranks, so the chance holds for any distribution. Ties only lower it.
    """
    step = normal_score(risk) * sqrt(share * (1 - share) / (1 / lower.count + 1 / upper.count))
    # At most halfway to the top, so that one outlier does not blind a thin tail.
    wanted = share + min(step / lower.count, (1 - share) / 2)
    top = len(lower.values) - 1
    for index in (min(bisect_left(lower.shares, wanted), top), top):
        if rare := _how_many_rarely_exceed(upper, lower.rank(index), lower.count, risk):
            return lower.values[index], upper.values[rare - 1]
    return None


def _how_many_rarely_exceed(side: Evidence, rank: float, count: float, risk: float) -> int:
    return bisect_left(
        range(len(side.values)),
        True,
        key=lambda index: chance_above(side.rank(index), side.count, rank, count) > risk,
    )


# A discrete tail below is bounded from above by a geometric series, so it is never too hopeful.
# Far out, where a check reads it, that is within a tenth of the truth, and takes constant time.


@lru_cache(maxsize=64)
def normal_score(risk: float) -> float:
    return -NormalDist().inv_cdf(risk)


def student_score(risk: float, freedom: float) -> float:
    """Student's t, in closed form. Below three degrees of freedom nothing is claimed."""
    if freedom < 3:
        return inf
    exponent = normal_score(risk) ** 2 * (freedom - 1.5) / (freedom - 1) ** 2
    return sqrt(freedom * expm1(min(exponent, _LARGEST_EXPONENT)))


def chance_above(rank: float, count: float, other_rank: float, other_count: float) -> float:
    """That one sample's order statistic exceeds another's, when both have the same distribution."""
    below = rank - 1
    shrink = (other_count - other_rank) * below / ((other_rank + 1) * (count - below + 1))
    if shrink >= 1:
        return 1.0
    ways = _log_choose(other_count, other_rank) + _log_choose(count, below)
    return exp(ways - _log_choose(count + other_count, other_rank + below)) / (1 - shrink)


def share_bounds(share: float, count: float, risk: float) -> tuple[float, float]:
    """Clopper-Pearson bounds of a proportion, each wrong with a chance of at most `risk`."""
    return _least_share(share, count, risk), 1 - _least_share(1 - share, count, risk)


def _least_share(share: float, count: float, risk: float) -> float:
    hits = share * count
    misses = count - hits
    if hits < 0.5:
        return 0.0
    if share == 1:
        return exp(log(risk) / count)
    allowed = log(risk) - _log_choose(count, hits)
    # Searched by odds, which resolves a share near one as finely as a share near zero.
    likeliest = log(hits / misses)
    low, high = likeliest + 2 * log(risk) - log1p(1 / misses) - 2, likeliest
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        odds = exp(middle)
        if hits * middle - count * log1p(odds) - log1p(-odds * misses / (hits + 1)) > allowed:
            high = middle
        else:
            low = middle
    return 1 / (1 + exp(-low))


def _log_choose(count: float, chosen: float) -> float:
    return lgamma(count + 1) - lgamma(chosen + 1) - lgamma(count - chosen + 1)
