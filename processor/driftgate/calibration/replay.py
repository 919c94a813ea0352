"""One window of history checked against the one before, and how far everything moved."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import Figures
from driftgate.documents.result import CheckResult, Finding, RowFinding
from driftgate.gate.compare import compare
from driftgate.gate.policy import Policy
from driftgate.gate.wording import movement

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
    result = compare(*pair, policy)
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
    is_thin = finding.current_samples < policy.samples_needed(finding.baseline_samples)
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
