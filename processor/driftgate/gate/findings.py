"""One metric's pinned figure against its current one."""

import math
from typing import NamedTuple

from driftgate.baselines.pinning import why_incomparable
from driftgate.documents.figures import ABSENT, Figure
from driftgate.documents.result import Finding, Status, Tolerance
from driftgate.gate.coverage import coverage_fall
from driftgate.gate.deciding import what_would_decide
from driftgate.gate.evidence import Evidence
from driftgate.gate.intervals import Interval, change_interval, excludes_no_change, rate_multiplied
from driftgate.gate.metrics import Rate
from driftgate.gate.policy import Policy, Rule
from driftgate.gate.terms import Terms
from driftgate.wording import amount, change, counted, movement


class _Outcome(NamedTuple):
    status: Status
    reason: str | None = None
    samples_needed: int | None = None


def judge(
    rule: Rule,
    pinned: Evidence,
    current: Evidence,
    policy: Policy,
    risk: float,
    *,
    in_row: bool = False,
) -> Finding:
    """`risk` is this finding's part of the check's, for each end of its interval."""
    before, after = pinned.figure, current.figure
    redefined = None not in (before.value, after.value) and before.definition != after.definition
    if redefined:
        after, interval = ABSENT, None
        outcome = _Outcome("unmeasured", policy.terms.redefined)
    else:
        interval = change_interval(rule.metric, pinned, current, risk)
        outcome = _obstacle(before, after, policy) or _plain_rule(rule, before, after, policy.terms)
        if policy.confidence:
            outcome = _weighed(outcome, rule, pinned, current, interval, risk, policy.terms, in_row)
    return Finding(
        metric=rule.metric.name,
        status=outcome.status,
        unit=rule.metric.unit,
        baseline=before.value,
        current=after.value,
        delta=_delta(before.value, after.value),
        interval=interval and _ends(interval, abs(before.value or 0)),
        absolute_interval=interval and _ends(interval, 1),
        tolerance=rule.tolerance,
        worse=rule.metric.worse,
        baseline_samples=before.samples,
        current_samples=after.samples,
        samples_needed=outcome.samples_needed,
        reason=outcome.reason,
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


def _obstacle(pinned: Figure, current: Figure, policy: Policy) -> _Outcome | None:
    terms = policy.terms
    if pinned.value is None:
        why = pinned.reason or "it was not reported"
        return _Outcome("unmeasured", f"{terms.baseline} has no value for it: {why}")
    if not pinned.gated and (reason := why_incomparable(pinned, policy)):
        return _Outcome("insufficient", f"{terms.baseline} has {reason}{terms.again_with_more}")
    needed = policy.samples_needed(pinned.samples)
    if current.value is None:
        # Once plenty of spans could have reported it, more of them will not.
        is_early = (current.eligible or 0) < needed
        reason = current.reason or "no span in the window reports it"
        return _Outcome("unmeasured", reason, needed if is_early else None)
    if fall := coverage_fall(pinned, current):
        return _Outcome("unmeasured", fall)
    if (more := needed - current.samples) > 0:
        reason = f"{terms.window} has {counted(current.samples, 'sample')} and needs {more:,} more"
        return _Outcome("insufficient", reason, more)
    return None


def _plain_rule(rule: Rule, pinned: Figure, current: Figure, terms: Terms) -> _Outcome:
    before, after, unit = pinned.value or 0, current.value or 0, rule.metric.unit
    if rule.allows(before, after):
        return _Outcome("ok")
    if before == 0 and rule.tolerance.absolute is None:
        advice = f"give it an absolute tolerance{terms.or_again}"
        return _Outcome("zero_baseline", f"{terms.from_zero.format(amount(after, unit))}; {advice}")
    # Spend is a sum, so calls that go unreported lower it, even if that is by chance.
    is_lower_sum = current.reported is not None and after < before
    if is_lower_sum and (fall := coverage_fall(pinned, current, beyond_chance=False)):
        return _Outcome("insufficient", f"{fall}, which may be chance", current.samples)
    return _Outcome("drift", movement(before, after, unit))


def _weighed(
    plain: _Outcome,
    rule: Rule,
    pinned: Evidence,
    current: Evidence,
    interval: Interval | None,
    risk: float,
    terms: Terms,
    in_row: bool,
) -> _Outcome:
    """No path here leads to `ok`, so statistics never turn a breach into a pass."""
    before, after, unit = pinned.figure.value or 0, current.figure.value or 0, rule.metric.unit
    is_watched = plain.status in ("ok", "zero_baseline") and not in_row
    if is_watched and _watches_rate(rule, before, after) and rate_multiplied(pinned, current, risk):
        return _Outcome("drift", f"{movement(before, after, unit)}, surely more than double")
    if plain.status != "drift" or excludes_no_change(interval):
        return plain
    doubt = f"{change(before, after, unit)} could be noise"
    if interval is None:
        return _Outcome(
            "insufficient", f"{doubt}; {terms.baseline} holds no spread{terms.again_with_more}"
        )
    if in_row:
        return _Outcome("insufficient", doubt)
    more, advice = what_would_decide(rule, pinned, current, risk, terms)
    return _Outcome("insufficient", f"{doubt}; {advice}", more)


def _watches_rate(rule: Rule, before: float, after: float) -> bool:
    """The default's points would hide a rare error that multiplied. A wider limit is a choice."""
    points, default = rule.tolerance.absolute or 0, rule.metric.tolerance.absolute or 0
    is_beyond_share = after > before * (1 + (rule.tolerance.relative or 0))
    return isinstance(rule.metric.statistic, Rate) and points <= default and is_beyond_share


def _ends(interval: Interval, scale: float) -> tuple[float | None, float | None]:
    low, high = (end / scale if scale else math.inf for end in interval)
    return _finite(low), _finite(high)


def _finite(number: float) -> float | None:
    return float(f"{number:.6g}") if math.isfinite(number) else None


def _delta(pinned: float | None, current: float | None) -> float | None:
    if pinned is None or current is None:
        return None
    if pinned == 0:
        return 0.0 if current == 0 else None
    return _finite((current - pinned) / abs(pinned))
