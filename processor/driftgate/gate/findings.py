"""One metric's pinned figure against its current one."""

import math

from driftgate.documents.figures import Figure
from driftgate.documents.result import Finding, Status, Tolerance
from driftgate.gate.pinning import why_incomparable
from driftgate.gate.policy import Policy, Rule
from driftgate.gate.wording import amount, counted, movement


def judge(rule: Rule, pinned: Figure, current: Figure, policy: Policy) -> Finding:
    status, reason = _status(rule, pinned, current, policy)
    return Finding(
        metric=rule.metric.name,
        status=status,
        unit=rule.metric.unit,
        baseline=pinned.value,
        current=current.value,
        delta=_delta(pinned.value, current.value),
        tolerance=rule.tolerance,
        baseline_samples=pinned.samples,
        current_samples=current.samples,
        reason=reason,
    )


def unknown_metric(name: str, pinned: Figure) -> Finding:
    return Finding(
        metric=name,
        status="unmeasured",
        unit="",
        baseline=pinned.value,
        current=None,
        delta=None,
        tolerance=Tolerance(),
        baseline_samples=pinned.samples,
        current_samples=0,
        reason="this driftgate has no such metric; upgrade it, or pin again",
    )


def _status(
    rule: Rule, pinned: Figure, current: Figure, policy: Policy
) -> tuple[Status, str | None]:
    if pinned.value is None:
        return "unmeasured", "the baseline has no value for it; pin again once it is reported"
    if not pinned.gated and (reason := why_incomparable(pinned, policy)):
        return "insufficient", f"the baseline has {reason}; pin again with more traffic"
    if current.value is None:
        return "unmeasured", current.reason or "no span in the window reports it"
    needed = policy.samples_needed(pinned.samples)
    if current.samples < needed:
        return "insufficient", (
            f"the window has {counted(current.samples, 'sample')} and needs "
            f"{needed - current.samples:,} more"
        )
    if _within(rule.tolerance, pinned.value, current.value):
        return "ok", None
    if pinned.value == 0 and rule.tolerance.absolute is None:
        return "zero_baseline", (
            f"pinned at zero, and now {amount(current.value, rule.metric.unit)}; "
            "give it an absolute tolerance, or pin again"
        )
    return "drift", movement(pinned.value, current.value, rule.metric.unit)


def _within(tolerance: Tolerance, pinned: float, current: float) -> bool:
    allowed = max((tolerance.relative or 0) * pinned, tolerance.absolute or 0)
    moved = current - pinned if tolerance.direction == "worse" else abs(current - pinned)
    # Exactly at the tolerance is within it, whichever way the floats round.
    return moved <= allowed or math.isclose(moved, allowed)


def _delta(pinned: float | None, current: float | None) -> float | None:
    if pinned is None or current is None:
        return None
    if pinned == 0:
        return 0.0 if current == 0 else None
    delta = current / pinned - 1
    return round(delta, 6) if math.isfinite(delta) else None
