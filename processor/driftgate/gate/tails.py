"""Tail probabilities. A discrete tail is bounded from above, so it is never too hopeful.

The terms of these tails shrink ever faster, so a geometric series from the first one bounds the
sum. Far out, where a check reads them, that is within a tenth of the truth, in constant time.
"""

from functools import lru_cache
from math import exp, expm1, inf, lgamma, log, log1p, sqrt
from statistics import NormalDist

_HALVINGS = 22
_LARGEST_EXPONENT = 700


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
