"""One window of history checked against the one before, and how far everything moved."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import NormalDist, fmean, median
from typing import NamedTuple

from driftgate.documents.baseline import Baseline
from driftgate.documents.calibration import Change
from driftgate.documents.figures import Figures
from driftgate.documents.result import CheckResult, Finding, RowFinding
from driftgate.documents.wording import movement
from driftgate.gate.intervals import student_score
from driftgate.gate.judge import judge
from driftgate.gate.policy import Policy
from driftgate.report.result import describe

Pair = tuple[Baseline, Figures]
Series = tuple[str, str | None]
"""A metric, and a breakdown row or None for the total."""


@dataclass(frozen=True)
class Move:
    """Sizes are differences where `moves_by_amount`, and otherwise logarithms of ratios.

    They have no sign, since the two windows might as well have come in the other order.
    """

    size: float
    judged: float
    """What a tolerance must cover: for a row, only the part that sampling cannot explain."""
    drifted: bool
    finding: Finding

    @property
    def signed(self) -> float:
        return -self.size if self.finding.improved else self.size


@dataclass(frozen=True)
class Replay:
    baseline: Baseline
    figures: Figures
    result: CheckResult
    moves: dict[Series, Move]

    @property
    def crosses_release(self) -> bool:
        return self.baseline.window.service_versions != self.figures.window.service_versions

    def shares_window(self, other: "Replay") -> bool:
        theirs = other.baseline.window, other.figures.window
        return self.baseline.window in theirs or self.figures.window in theirs

    def describe(self, series: Series) -> str:
        (metric, row), finding = series, self.moves[series].finding
        moved = movement(finding.baseline or 0, finding.current or 0, finding.unit)
        return f"{metric}{f' of {row}' if row else ''} {moved}"


class Levels(NamedTuple):
    """A metric in consecutive windows, from zero, and the positions of the checks between them."""

    positions: list[int]
    levels: list[float]


def replay(pair: Pair, policy: Policy) -> Replay:
    result = describe(judge(*pair, policy))
    moves: dict[Series, Move] = {}
    for finding in (*result.findings, *result.breakdown):
        if move := _move(finding, policy):
            row = (
                f"{finding.dimension} {finding.name!r}" if isinstance(finding, RowFinding) else None
            )
            moves[finding.metric, row] = move
    return Replay(*pair, result, moves)


def gather(replays: Iterable[Replay]) -> dict[Series, list[Move]]:
    gathered = defaultdict(list)
    for each in replays:
        for series, move in each.moves.items():
            gathered[series].append(move)
    return gathered


def stretches(replays: Mapping[int, Replay], metric: str) -> list[Levels]:
    """Each unbroken stretch of one version. Any of its windows might have been the pin."""
    found: list[Levels] = []
    open_ends: dict[tuple[object, ...], Levels] = {}
    for at, each in replays.items():
        if move := each.moves.get((metric, None)):
            before, after = each.baseline.window, each.figures.window
            stretch = open_ends.pop((before.end, *before.service_versions), None)
            if stretch is None:
                found.append(stretch := Levels([], [0.0]))
            stretch.positions.append(at)
            stretch.levels.append(stretch.levels[-1] + move.signed)
            if not each.crosses_release:
                open_ends[after.end, *after.service_versions] = stretch
    return found


def moves_by_amount(finding: Finding) -> bool:
    """A rate is often zero, where a ratio says nothing."""
    return finding.unit == "rate" or finding.tolerance.relative is None


def _move(finding: Finding, policy: Policy) -> Move | None:
    before, after = finding.baseline, finding.current
    if before is None or after is None or finding.status == "unmeasured":
        return None
    is_thin = finding.current_samples < policy.min_samples
    drifted = finding.status == "drift" and (not isinstance(finding, RowFinding) or finding.blocks)
    size = _size(finding, before, after)
    if size is None or (not drifted and (is_thin or finding.baseline_samples < policy.min_samples)):
        return None
    if not isinstance(finding, RowFinding):
        return Move(size, size, drifted, finding)
    low, high = finding.absolute_interval or (None, None)
    proven = _size(finding, before, before + max(low or 0, 0) + min(high or 0, 0))
    return Move(size, proven or 0.0, drifted, finding)


def _size(finding: Finding, before: float, after: float) -> float | None:
    if moves_by_amount(finding) or before == after:
        return abs(after - before)
    smaller = min(abs(before), abs(after))
    return math.log1p(abs(after - before) / smaller) if smaller else None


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


LASTING, PASSING, TREND = 4, 6, 2
"""How many usual moves make a real change: a release or a step, one jump, and a slow trend."""
MOST_JUMPS = 0.25
"""Jumps in more than this share of the checks are how the project behaves."""

_FEWEST_LEVELS = 3


def real_changes(replays: Sequence[Replay]) -> tuple[dict[int, Change], int]:
    """The changes by position, and the number of jumps that were too many to set aside."""
    changes = dict(_far_moves(replays))
    jumps = {at for at in changes if not replays[at].crosses_release}
    if len(jumps) > max(2, MOST_JUMPS * len(replays)):  # One bad window spoils two checks.
        return {at: change for at, change in changes.items() if at not in jumps}, len(jumps)
    changes |= dict(_steps(replays, set(changes)))
    return dict(sorted(changes.items())), 0


def has_trend(moves: Sequence[Move]) -> bool:
    """Whether the last third of the history lies well to one side of the first."""
    levels = list(accumulate((move.signed for move in moves), initial=0.0))
    third = len(levels) // 3
    shift = abs(median(levels[-third:]) - median(levels[:third]))
    usual = usual_move([move.size for move in moves])
    return _is_sizeable(moves[0].finding, shift) and shift > TREND * usual


def _far_moves(replays: Sequence[Replay]) -> Iterator[tuple[int, Change]]:
    """The checks in which a metric or a row moved far more than it usually does."""
    usual = {key: usual_move([m.size for m in moves]) for key, moves in gather(replays).items()}
    for at, each in enumerate(replays):
        times = LASTING if each.crosses_release else PASSING
        for series, move in each.moves.items():
            is_felt = move.drifted or (series[1] is None and _is_sizeable(move.finding, move.size))
            if is_felt and move.size > times * usual[series]:
                yield at, _change(each, each.describe(series))
                break


def _steps(replays: Sequence[Replay], known: set[int]) -> Iterator[tuple[int, Change]]:
    """Where a level changed and stayed, as after a release that set no `service.version`."""
    for metric in [metric for metric, row in gather(replays) if row is None]:
        rest = {at: each for at, each in enumerate(replays) if at not in known}
        for positions, levels in stretches(rest, metric):
            splits = range(_FEWEST_LEVELS, len(levels) - _FEWEST_LEVELS + 1)
            if not splits:
                continue
            spread, split = min((spread_of_levels([levels[:n], levels[n:]]), n) for n in splits)
            shift = abs(fmean(levels[split:]) - fmean(levels[:split]))
            at = positions[split - 1]
            finding = replays[at].moves[metric, None].finding
            if _is_sizeable(finding, shift) and shift > LASTING * spread:
                known.add(at)
                description = f"{replays[at].describe((metric, None))}, and it stayed there"
                yield at, _change(replays[at], description)


def _is_sizeable(finding: Finding, size: float) -> bool:
    """A change that stayed within tolerance could still widen it, once the margin is added."""
    tolerance = finding.tolerance
    allowed = tolerance.absolute if moves_by_amount(finding) else tolerance.relative
    return size > (allowed or 0) / 3


def _change(check: Replay, description: str) -> Change:
    return Change(before=check.baseline.window, after=check.figures.window, description=description)
