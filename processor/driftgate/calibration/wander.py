"""How far a metric moves between windows when nothing changed, from a few such moves."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, median

from driftgate.gate.tails import student_score

_LEAST_FREEDOM = 3
_MEDIAN_MOVE = NormalDist().inv_cdf(0.75)
_INDEPENDENT_SHARE = 2 / 3
"""Neighbouring moves share a window, so they hold less evidence than their number."""


def usual_move(moves: Sequence[float]) -> float:
    """A standard deviation that a few real changes do not inflate."""
    return median(moves) / _MEDIAN_MOVE


def spread_of_levels(stretches: Sequence[Sequence[float]]) -> float:
    """The typical move between any two levels of one stretch, however far apart they are."""
    squares = sum(len(levels) * _variance(levels) for levels in stretches)
    return math.sqrt(2 * squares / sum(len(levels) - 1 for levels in stretches))


def limit(moves: Sequence[float], risk: float, least_spread: float = 0) -> float:
    """The size that the next move exceeds with about this chance. Fewer moves, more margin."""
    spread = max(least_spread, math.sqrt(fmean(move * move for move in moves)))
    freedom = max(_LEAST_FREEDOM, len(moves) * _INDEPENDENT_SHARE)
    return max(spread * student_score(risk / 2, freedom), *moves)


def _variance(levels: Sequence[float]) -> float:
    mean = fmean(levels)
    return fmean((level - mean) ** 2 for level in levels)
