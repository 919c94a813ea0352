"""Tells a real fall from a flaky suite's noise.

If nothing changed, any of a case's tries could as well have been a pinned one as a later one. The
tests count the ways to deal them out, so they hold however flaky each case is.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

_MOST_TRIES = 50
"""More tries of one case are scaled down to this many, which bounds the work."""
_NEARLY_NORMAL = 25
"""The variance from which a count of failures is taken to be normal."""
_POWER = 0.9
"""How surely a fall must be caught to be called visible."""

_NORMAL = NormalDist()


class Tally(NamedTuple):
    failures: int
    tries: int

    @property
    def pass_rate(self) -> float:
        return 1 - self.failures / self.tries


TallyPair = tuple[Tally, Tally]
ScorePair = tuple[Sequence[float], Sequence[float]]
"""One case as it was pinned, and as it is now."""


def tally(tries: str) -> Tally:
    kept = min(len(tries), _MOST_TRIES)
    return Tally(round(tries.count("F") * kept / len(tries)), kept)


@lru_cache(maxsize=4096)
def _chances(failures: int, pinned: int, later: int) -> tuple[float, ...]:
    """The chance that 0, 1, 2... of a case's failures fall among its later tries."""
    ways = math.comb(pinned + later, failures)
    return tuple(
        math.comb(later, count) * math.comb(pinned, failures - count) / ways
        for count in range(min(failures, later) + 1)
    )


def chance_of_pass_rate(pairs: Sequence[TallyPair]) -> float:
    """The chance of this many later failures or more in an unchanged suite."""
    varied = [(a, b) for a, b in pairs if 0 < a.failures + b.failures < a.tries + b.tries]
    seen, expected, variance = sum(after.failures for _, after in varied), 0.0, 0.0
    for before, after in varied:
        tries = before.tries + after.tries
        share = (before.failures + after.failures) / tries
        expected += after.tries * share
        variance += share * (1 - share) * before.tries * after.tries / (tries - 1)
    if variance >= _NEARLY_NORMAL:
        return _NORMAL.cdf((expected - seen + 0.5) / math.sqrt(variance))

    totals = {0: 1.0}
    for before, after in varied:
        chances = _chances(before.failures + after.failures, before.tries, after.tries)
        so_far, totals = totals, {}
        for count, chance in enumerate(chances):
            for total, earlier in so_far.items() if chance else ():
                totals[total + count] = totals.get(total + count, 0) + earlier * chance
    return sum(chance for total, chance in totals.items() if total >= seen)


def flaky_cases(pinned: Sequence[Tally]) -> float:
    """Estimates how many cases are flaky, with those whose pinned tries agreed by luck.

    With any pass rate as likely as another, n tries of a flaky case agree 2 times in n + 1.
    """
    return sum((n + 1) / (n - 1) for failures, n in pinned if 0 < failures < n)


@lru_cache(maxsize=4096)
def chance_of_case(before: Tally, after: Tally) -> float:
    """The chance that one unchanged flaky case, of any pass rate, looks this much worse."""
    sizes = before.tries, after.tries
    seen = sum(_chances(before.failures + after.failures, *sizes)[after.failures :])
    total = 0.0
    for failures in range(sum(sizes) + 1):
        tail = 0.0
        for chance in reversed(_chances(failures, *sizes)):
            if tail + chance > seen * (1 + 1e-9):
                break
            tail += chance
        total += tail
    return total / (sum(sizes) + 1)


def failures_to_prove(tries: int, flaky: float, risk: float) -> int | None:
    """How many failures in a row prove that a case broke, if it passed all its pinned tries."""
    counts = range(1, _MOST_TRIES + 1)
    steady = Tally(0, tries)
    return next((n for n in counts if flaky * chance_of_case(steady, Tally(n, n)) <= risk), None)


def visible_pass_rate_fall(pairs: Sequence[TallyPair], risk: float) -> float | None:
    """The share of cases that must break for the pass rate to show it. None if all are too few."""
    pinned, later = (mean([pair[side].tries for pair in pairs]) for side in (0, 1))
    weight = 1 / pinned + 1 / later
    variance = weight * sum(f * (n - f) / (n * (n - 1)) for (f, n), _ in pairs)
    margin = _NORMAL.inv_cdf(_POWER) * math.sqrt(variance) + weight / 2
    z = -_NORMAL.inv_cdf(risk)
    for broken in range(1, math.ceil(sum(before.pass_rate for before, _ in pairs)) + 1):
        # A broken case's tries disagree too, which widens the noise that it is judged against.
        if broken >= z * math.sqrt(variance + broken / (pinned + later - 1)) + margin:
            return broken / len(pairs)
    return None


def mean_score_fell(pairs: Sequence[ScorePair], risk: float) -> bool:
    falls = [mean(before) - mean(after) for before, after in pairs]
    errors = [_deviation([*a, *b]) * math.sqrt(1 / len(a) + 1 / len(b)) for a, b in pairs]
    # Scores often move in steps, so half of the largest is taken off, as it is for a count.
    return sum(falls) - max(0, *falls) / 2 > -_NORMAL.inv_cdf(risk) * math.hypot(*errors)


def visible_score_fall(pairs: Sequence[ScorePair], risk: float) -> float:
    errors = [_deviation(a) * math.sqrt(1 / len(a) + 1 / len(b)) for a, b in pairs]
    freedom = sum(len(before) - 1 for before, _ in pairs)
    return (_student(risk, freedom) + _NORMAL.inv_cdf(_POWER)) * math.hypot(*errors) / len(pairs)


def scores_that_fell(pairs: Sequence[ScorePair], risk: float) -> list[bool]:
    """For each case, whether its own scores prove a fall."""
    risk /= 2 * len(pairs)
    # A few tries that agree do not show that a case is steady, so it may be as noisy as any.
    widest = max(_deviation(before) for before, _ in pairs)
    allowed = widest * _student(risk, sum(len(before) - 1 for before, _ in pairs))

    def fell(before: Sequence[float], after: Sequence[float]) -> bool:
        if mean(before) - mean(after) > allowed * math.sqrt(1 / len(before) + 1 / len(after)):
            return True
        pinned, later = (min(len(side), _MOST_TRIES) for side in (before, after))
        return max(after) < min(before) and math.comb(pinned + later, later) * risk >= 1

    return [fell(*pair) for pair in pairs]


def mean(values: Sequence[float]) -> float:
    return sum(value / len(values) for value in values)


def _deviation(values: Sequence[float]) -> float:
    middle = mean(values)
    return math.hypot(*(value - middle for value in values)) / math.sqrt(len(values) - 1)


def _student(risk: float, freedom: int) -> float:
    """Approximates the value that Student's t exceeds with this chance."""
    return math.sqrt(freedom * math.expm1(_NORMAL.inv_cdf(risk) ** 2 / (freedom - 0.5)))
