"""One metric's pinned figure against its current one."""

import math
from dataclasses import replace

from driftgate.documents.figures import ABSENT, Figure
from driftgate.documents.result import Finding, Status, Tolerance
from driftgate.gate.coverage import coverage_fall
from driftgate.gate.pinning import why_incomparable
from driftgate.gate.policy import Policy, Rule
from driftgate.gate.wording import amount, counted, movement


def judge(rule: Rule, pinned: Figure, current: Figure, policy: Policy) -> Finding:
    if (
        current.value is not None
        and pinned.value is not None
        and current.definition != pinned.definition
    ):
        current = replace(ABSENT, reason="its definition has changed since it was pinned")
    status, reason = _status(rule, pinned, current, policy)
    missing = max(0, policy.samples_needed(pinned.samples) - current.samples)
    return Finding(
        metric=rule.metric.name,
        status=status,
        unit=rule.metric.unit,
        baseline=pinned.value,
        current=current.value,
        delta=_delta(pinned.value, current.value),
        tolerance=rule.tolerance,
        worse=rule.metric.worse,
        baseline_samples=pinned.samples,
        current_samples=current.samples,
        samples_needed=missing if status in ("insufficient", "unmeasured") and missing else None,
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
        return (
            "unmeasured",
            f"the baseline has no value for it: {pinned.reason or 'it was not reported'}",
        )
    if not pinned.gated and (reason := why_incomparable(pinned, policy)):
        return "insufficient", f"the baseline has {reason}; pin again with more traffic"
    if current.value is None:
        return "unmeasured", current.reason or "no span in the window reports it"
    if fall := coverage_fall(pinned, current):
        return "unmeasured", fall
    needed = policy.samples_needed(pinned.samples)
    if current.samples < needed:
        return "insufficient", (
            f"the window has {counted(current.samples, 'sample')} and needs "
            f"{needed - current.samples:,} more"
        )
    if _within(rule, pinned.value, current.value):
        return "ok", None
    if pinned.value == 0 and rule.tolerance.absolute is None:
        return "zero_baseline", (
            f"pinned at zero, and now {amount(current.value, rule.metric.unit)}; "
            "give it an absolute tolerance, or pin again"
        )
    # Spend is a sum, so calls that go unreported lower it, even if that is by chance.
    is_lower_sum = current.reported is not None and current.value < pinned.value
    if is_lower_sum and (fall := coverage_fall(pinned, current, beyond_chance=False)):
        return "insufficient", f"{fall}, which may be chance"
    return "drift", movement(pinned.value, current.value, rule.metric.unit)


def _within(rule: Rule, pinned: float, current: float) -> bool:
    tolerance = rule.tolerance
    allowed = max((tolerance.relative or 0) * abs(pinned), tolerance.absolute or 0)
    worsened = current - pinned if rule.metric.worse == "higher" else pinned - current
    moved = worsened if tolerance.direction == "worse" else abs(worsened)
    # Exactly at the tolerance is within it, whichever way the floats round.
    return moved <= allowed or math.isclose(moved, allowed)


def _delta(pinned: float | None, current: float | None) -> float | None:
    if pinned is None or current is None:
        return None
    if pinned == 0:
        return 0.0 if current == 0 else None
    delta = (current - pinned) / abs(pinned)
    return round(delta, 6) if math.isfinite(delta) else None
