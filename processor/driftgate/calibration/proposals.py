"""Tolerances that a project's unchanged traffic stays within, from replays of its history."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, Context
from statistics import median_low

from driftgate.calibration.replay import (
    Pair,
    Replay,
    gather,
    has_trend,
    limit,
    moves_by_amount,
    real_changes,
    replay,
    spread_of_levels,
    stretches,
)
from driftgate.documents.calibration import Alarms, Calibration, Proposal
from driftgate.documents.figures import Window
from driftgate.documents.result import CheckResult, Finding, Tolerance
from driftgate.documents.wording import by_reason, counted
from driftgate.gate.judge import judge
from driftgate.gate.policy import Policy, ProjectPolicyConfig
from driftgate.report.calibration import policy_yaml, setting
from driftgate.report.result import describe

FEWEST_CHECKS = 7
ACCEPTED_ALARMS = 0.05
RISK = ACCEPTED_ALARMS / 2
"""Across all metrics. It is halved because real tails are heavier than a normal one."""

_FEWEST_MOVES = 3
_WIDE = 0.5
_ROUND_UP = Context(prec=2, rounding=ROUND_CEILING)


def calibrate(
    pairs: Sequence[Pair], window: str | None, policy: Policy, configured: ProjectPolicyConfig
) -> Calibration:
    """`pairs` are in order of time. `configured` is the project's section of the config."""
    replays = [replay(pair, policy) for pair in pairs]
    changes, frequent_jumps = real_changes(replays)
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
        notes=[*_doubts(usual, proposals, frequent_jumps), *_limits(proposals, held_out)],
    )


def _propose(replays: Sequence[Replay]) -> list[Proposal]:
    gathered = gather(replays)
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
        spread = spread_of_levels([s.levels for s in stretches(dict(enumerate(replays)), metric)])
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
    return describe(
        judge(check.baseline, check.figures, replace(policy, rules=policy.rules | rules))
    )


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


def _doubts(usual: Sequence[Replay], proposals: Sequence[Proposal], jumps: int) -> Iterable[str]:
    """Where a tolerance was widened for what may have been a regression."""
    widened = [each.metric for each in proposals if each.proposed != each.current]
    if not widened:
        return
    advice = "If that was a regression, leave it out with --since or --until."
    moves = gather(usual)
    if trending := [metric for metric in widened if has_trend(moves[metric, None])]:
        yield (
            f"The history ends at another level of {', '.join(trending)} than it began at, and "
            f"the proposal was widened to cover the trend. {advice}"
        )
    if jumps:
        yield (
            f"{counted(jumps, 'check')} jumped far beyond the usual. That is too many to set "
            f"aside, so the proposal was widened to cover them. {advice}"
        )
    if any(each.crosses_release for each in usual):
        yield (
            "Versions were compared with each other, and the proposal covers any change between "
            f"them that was near the usual wander. {advice}"
        )


def _limits(proposals: Sequence[Proposal], held_out: Sequence[CheckResult]) -> Iterable[str]:
    if wide := [
        p.metric
        for p in proposals
        if p.proposed != p.current and (p.proposed.relative or 0) > _WIDE
    ]:
        yield (
            f"Only a gross regression of {', '.join(wide)} would be caught. More history narrows "
            "the margin, and a longer window often wanders less."
        )
    if _alarms(held_out).drift_rate > ACCEPTED_ALARMS:
        yield (
            f"The proposal leaves drift in over {ACCEPTED_ALARMS:.0%} of the checks. A real change "
            "within one version counts among them, since it may have been a false alarm."
        )
    if undecided := [each for each in held_out if each.verdict == "inconclusive"]:
        findings = undecided[-1].decisive
        reasons = by_reason((each.metric, each.reason) for each in findings if each.status != "ok")
        yield (
            f"{counted(len(undecided), 'check')} stayed inconclusive. "
            f"The latest: {next(iter(reasons), 'nothing was compared')}."
        )
    if len(held_out) * ACCEPTED_ALARMS < 1:
        yield (
            f"{counted(len(held_out), 'check')} cannot show a rate as low as "
            f"{ACCEPTED_ALARMS:.0%}, so the margin is wide. Calibrate again later."
        )
