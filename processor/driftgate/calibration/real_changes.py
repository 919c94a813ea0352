"""What in a replayed history was a real change, and so must not be taken for wander."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from statistics import fmean, median

from driftgate.calibration.replay import Move, Replay, gather, moves_by_amount, stretches
from driftgate.calibration.wander import spread_of_levels, usual_move
from driftgate.documents.calibration import Change
from driftgate.documents.result import Finding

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
