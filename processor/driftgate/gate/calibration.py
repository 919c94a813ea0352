"""Tolerances that a project's unchanged traffic stays within, from replays of its history."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, Context
from statistics import median_low

from driftgate.documents.calibration import Alarms, Calibration, Change, Proposal
from driftgate.documents.figures import Window
from driftgate.documents.result import CheckResult, Finding, Tolerance
from driftgate.gate.compare import compare
from driftgate.gate.policy import Policy, ProjectPolicyConfig
from driftgate.gate.policy_text import policy_yaml, setting
from driftgate.gate.replay import Move, Pair, Replay, Series, moves_by_amount, replay
from driftgate.gate.wander import limit, spread_of_levels, usual_move
from driftgate.gate.wording import counted

FEWEST_CHECKS = 7
ACCEPTED_ALARMS = 0.05
RISK = ACCEPTED_ALARMS / 2
"""Across all metrics. It is halved because real tails are heavier than a normal one."""

RELEASE_MOVE, INCIDENT_MOVE = 4, 6
"""How many usual moves make a real change: between two versions, and within one."""
MOST_INCIDENTS = 0.25
"""Jumps in more than this share of the checks are how the project behaves."""

_FEWEST_MOVES = 3
_WIDE = 0.5
_ROUND_UP = Context(prec=2, rounding=ROUND_CEILING)


def calibrate(
    pairs: Sequence[Pair], window: str | None, policy: Policy, configured: ProjectPolicyConfig
) -> Calibration:
    """`pairs` are in order of time. `configured` is the project's section of the config."""
    replays = [replay(pair, policy) for pair in pairs]
    changes = _real_changes(replays)
    usual = [each for at, each in enumerate(replays) if at not in changes]
    # A jump within one version may yet have been a false alarm, so it counts against both rates.
    unchanged = [
        each for at, each in enumerate(replays) if not (at in changes and each.crosses_release)
    ]
    proposals = _propose(usual)
    held_out = [_check_held_out(each, usual, policy) for each in unchanged]
    drifts = Counter(
        metric
        for each in unchanged
        for metric in {metric for (metric, _), move in each.moves.items() if move.drifted}
    )
    widened = {p.metric: setting(p.proposed, p.unit) for p in proposals if p.proposed != p.current}
    source = pairs[0][1].source
    return Calibration(
        source=source,
        history=_history(pairs),
        window=window,
        current=_alarms([each.result for each in unchanged]),
        proposed=_alarms(held_out),
        metrics=[replace(each, drifts=drifts[each.metric]) for each in proposals],
        changes=list(changes.values()),
        policy=policy_yaml(source.project, configured, widened) if widened else None,
        notes=list(_notes(replays, proposals, held_out)),
    )


def _real_changes(replays: Sequence[Replay]) -> dict[int, Change]:
    """By position: the checks in which a metric or a row moved far more than it usually does."""
    usual = {
        series: usual_move([m.size for m in moves]) for series, moves in _gather(replays).items()
    }
    changes = {}
    for at, each in enumerate(replays):
        times = RELEASE_MOVE if each.crosses_release else INCIDENT_MOVE
        for series, move in each.moves.items():
            is_felt = move.drifted or (each.crosses_release and _is_sizeable(series, move))
            if is_felt and move.size > times * usual[series]:
                before, after = each.baseline.window, each.figures.window
                changes[at] = Change(before=before, after=after, description=each.describe(series))
                break
    incidents = {at for at in changes if not replays[at].crosses_release}
    if len(incidents) > max(2, MOST_INCIDENTS * len(replays)):  # One bad window spoils two checks.
        return {at: change for at, change in changes.items() if at not in incidents}
    return changes


def _is_sizeable(series: Series, move: Move) -> bool:
    """A release that stayed within tolerance could still widen it, once the margin is added."""
    relative = move.finding.tolerance.relative or 0
    return series[1] is None and not moves_by_amount(move.finding) and move.size > relative / 3


def _gather(replays: Iterable[Replay]) -> dict[Series, list[Move]]:
    gathered = defaultdict(list)
    for each in replays:
        for series, move in each.moves.items():
            gathered[series].append(move)
    return gathered


def _propose(replays: Sequence[Replay]) -> list[Proposal]:
    gathered = _gather(replays)
    totals = {
        metric: moves
        for (metric, row), moves in gathered.items()
        if row is None and len(moves) >= _FEWEST_MOVES
    }
    worst_rows = [_worst_rows(each) for each in replays]
    proposals = []
    for metric, moves in totals.items():
        risk, finding = RISK / len(totals), moves[0].finding
        rows = [worst.get(metric, (0.0, "")) for worst in worst_rows]
        spread = spread_of_levels(_levels(replays, metric))
        for_total = _widen(finding, limit([move.size for move in moves], risk, spread))
        for_all = _widen(replace(finding, tolerance=for_total), limit([r[0] for r in rows], risk))
        proposals.append(
            Proposal(
                metric=metric,
                unit=finding.unit,
                samples=median_low(move.finding.current_samples for move in moves),
                current=finding.tolerance,
                proposed=for_all,
                drifts=0,
                widened_for=None if for_all == for_total else max(rows)[1],
            )
        )
    return proposals


def _levels(replays: Sequence[Replay], metric: str) -> list[list[float]]:
    """For each unbroken stretch of one version. Any of its windows might have been the pin."""
    stretches: list[list[float]] = []
    open_ends: dict[tuple[object, ...], list[float]] = {}
    for each in replays:
        if move := each.moves.get((metric, None)):
            before, after = each.baseline.window, each.figures.window
            levels = open_ends.pop((before.end, *before.service_versions), None)
            if levels is None:
                stretches.append(levels := [0.0])
            levels.append(levels[-1] + move.signed)
            if not each.crosses_release:
                open_ends[after.end, *after.service_versions] = levels
    return stretches


def _worst_rows(check: Replay) -> dict[str, tuple[float, str]]:
    """By metric. Its rows share its tolerance, so the one that moved most is the one to cover."""
    worst: dict[str, tuple[float, str]] = {}
    for (metric, row), move in check.moves.items():
        if row and move.judged:
            worst[metric] = max(worst.get(metric, (0.0, "")), (move.judged, row))
    return worst


def _widen(finding: Finding, size: float) -> Tolerance:
    tolerance = finding.tolerance
    if moves_by_amount(finding):
        if size <= (tolerance.absolute or 0):
            return tolerance
        return replace(tolerance, absolute=_round_up(size))
    # The cap keeps the share within the digits that a config takes.
    share = math.expm1(min(size, 20))
    return (
        tolerance
        if share <= (tolerance.relative or 0)
        else replace(tolerance, relative=_round_up(share))
    )


def _round_up(number: float) -> float:
    return float(_ROUND_UP.create_decimal(f"{number:.9g}"))


def _check_held_out(check: Replay, usual: Sequence[Replay], policy: Policy) -> CheckResult:
    if check.result.verdict == "pass":  # No proposal is tighter.
        return check.result
    proposals = _propose([each for each in usual if not each.shares_window(check)])
    rules = {p.metric: replace(policy.rules[p.metric], tolerance=p.proposed) for p in proposals}
    return compare(check.baseline, check.figures, replace(policy, rules=policy.rules | rules))


def _alarms(results: Sequence[CheckResult]) -> Alarms:
    verdicts = Counter(result.verdict for result in results)
    return Alarms(
        checks=len(results),
        drift=verdicts["drift"],
        inconclusive=verdicts["inconclusive"],
        drift_rate=round(verdicts["drift"] / len(results), 4),
        inconclusive_rate=round(verdicts["inconclusive"] / len(results), 4),
    )


def _history(pairs: Sequence[Pair]) -> Window:
    windows = [document.window for pair in pairs for document in pair]
    return Window(
        start=min((window.start for window in windows if window.start), default=None),
        end=max(window.end for window in windows),
        service_versions=sorted({name for window in windows for name in window.service_versions}),
    )


def _notes(
    replays: Sequence[Replay], proposals: Sequence[Proposal], held_out: Sequence[CheckResult]
) -> Iterable[str]:
    if any(each.crosses_release for each in replays):
        yield (
            "Versions were compared with each other, so a real change that was no larger than the "
            "usual wander was taken for it. Leave a known one out with --since or --until."
        )
    if wide := [
        p.metric
        for p in proposals
        if p.proposed != p.current and (p.proposed.relative or 0) > _WIDE
    ]:
        yield (
            f"Only a gross regression of {', '.join(wide)} would be caught. More history narrows "
            "the margin, and a longer window often wanders less."
        )
    if unmeasured := [r for r in held_out if r.verdict == "inconclusive"]:
        yield (
            f"{counted(len(unmeasured), 'check')} stayed inconclusive. "
            f"The latest: {unmeasured[-1].summary}"
        )
    if len(held_out) * ACCEPTED_ALARMS < 1:
        yield (
            f"{counted(len(held_out), 'check')} cannot show a rate as low as "
            f"{ACCEPTED_ALARMS:.0%}, so the proposal has a wide margin. Calibrate again later."
        )
