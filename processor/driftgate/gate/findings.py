"""Judges one metric: its pinned figure against its current one."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from statistics import NormalDist
from typing import NamedTuple

from driftgate.documents.figures import ABSENT, Figure
from driftgate.documents.reasons import Reason, because
from driftgate.documents.result import PASSING, Finding, Status, Tolerance
from driftgate.gate.evidence import MOST_EVIDENCE, Evidence
from driftgate.gate.gating import why_incomparable
from driftgate.gate.intervals import (
    Interval,
    change_interval,
    excludes_no_change,
    rate_multiplied,
    smallest_detectable,
)
from driftgate.gate.metrics import Rate
from driftgate.gate.policy import Policy, Rule

LARGEST_COVERAGE_FALL = 0.10
_BEYOND_CHANCE = NormalDist().inv_cdf(0.99)
_GROWTH = [1.2**step for step in range(1, 27)]
"""The multiples of a window's samples that are tried, up to about a hundred."""
_MARGIN = 1.2
_NEARLY = 16
_LEAST_UNPRICED_RISE = 0.005


@dataclass(frozen=True)
class Judged:
    """A finding before it is put into words."""

    finding: Finding
    reason: Reason | None = None
    flag: str | None = None
    """Of an undecided one: the `--tolerance` setting that would settle it."""
    explanation: list[Reason] = field(default_factory=list)

    @property
    def is_gone(self) -> bool:
        """Whether it is of an operation that the window would surely have had."""
        return self.reason is not None and self.reason.code == "vanished"


class _Ruling(NamedTuple):
    status: Status
    reason: Reason | None = None
    samples_needed: int | None = None


def judge_metric(
    rule: Rule,
    pinned: Evidence,
    current: Evidence,
    policy: Policy,
    risk: float,
    *,
    in_row: bool = False,
    pin_grows: bool = False,
) -> Judged:
    """`risk` is the chance allowed for each end of this finding's interval to be wrong."""
    metric, before, after = rule.metric, pinned.figure, current.figure
    interval = detectable = None
    if None not in (before.value, after.value) and before.definition != after.definition:
        after, ruling = ABSENT, _Ruling("unmeasured", because("redefined"))
    else:
        ruling = _obstacle(before, after, policy) or _plain_rule(rule, before, after)
        # Most rows are within tolerance, and their intervals would take most of a check's time.
        if not in_row or ruling.status == "drift":
            interval = change_interval(metric, pinned, current, risk)
        if policy.confidence:
            ruling = _with_noise(ruling, rule, pinned, current, interval, risk, in_row)
        if ruling.status == "insufficient" and not in_row and not ruling.samples_needed:
            ruling = ruling._replace(
                samples_needed=_to_decide(rule, pinned, current, risk, pin_grows)
            )
        if interval and not in_row and not isinstance(metric.statistic, Rate):
            detectable = smallest_detectable(metric, pinned, current.count, risk)
    finding = Finding(
        metric=rule.metric.name,
        status=ruling.status,
        unit=rule.metric.unit,
        baseline=before.value,
        current=after.value,
        delta=_delta(before.value, after.value),
        interval=interval and _ends(interval, abs(before.value or 0)),
        absolute_interval=interval and _ends(interval, 1),
        detectable=detectable and float(f"{detectable:.3g}"),
        tolerance=rule.tolerance,
        worse=rule.metric.worse,
        baseline_samples=before.samples,
        current_samples=after.samples,
        samples_needed=ruling.samples_needed,
    )
    return Judged(finding, ruling.reason, _flag(finding))


def _flag(finding: Finding) -> str | None:
    """A tolerance that covers an undecided change, or `off` for what cannot be compared."""
    if finding.status in (*PASSING, "drift"):
        return None
    if finding.status == "unmeasured" or finding.baseline is None or finding.current is None:
        return "off"
    moved = _MARGIN * abs(finding.current - finding.baseline)
    if finding.unit == "rate":
        return f"{rounded_up(moved * 100):g}pt" if moved else None
    if finding.baseline == 0:
        return f"{Decimal(f'{rounded_up(moved):.2g}'):f}{finding.unit}" if moved else None
    return f"{math.ceil(100 * moved / abs(finding.baseline))}%" if moved else None


def with_unpriced(judged: Judged, pinned: Figure, current: Figure, models: list[str]) -> Judged:
    """A cost is unmeasured if a growing share of the calls has no price, and so is left out."""
    counts = [each.unpriced or 0 for each in (pinned, current)]
    calls = [max(each.eligible or 0, each.unpriced or 1) for each in (pinned, current)]
    before, after = counts[0] / calls[0], counts[1] / calls[1]
    pooled = sum(counts) / sum(calls)
    chance = _BEYOND_CHANCE * math.sqrt(pooled * (1 - pooled) * (1 / calls[0] + 1 / calls[1]))
    if pinned.value is None or after - before <= max(chance, _LEAST_UNPRICED_RISE):
        return judged
    finding = replace(judged.finding, status="unmeasured", samples_needed=None)
    return Judged(finding, because("unpriced_grew", shares=(before, after), models=models), "off")


def unknown_metric(name: str, pinned: Figure) -> Judged:
    finding = Finding(
        metric=name,
        status="unmeasured",
        unit="",
        baseline=pinned.value,
        current=None,
        delta=None,
        tolerance=Tolerance(),
        baseline_samples=pinned.samples,
        current_samples=0,
    )
    return Judged(finding, because("unknown_metric"))


def _obstacle(pinned: Figure, current: Figure, policy: Policy) -> _Ruling | None:
    """Whatever keeps the two figures from being compared at all."""
    if pinned.value is None:
        why = pinned.reason or because("not_reported")
        return _Ruling("unmeasured", because("no_pinned_value", why=why))
    if not pinned.gated and (thin := why_incomparable(pinned, policy)):
        return _Ruling("insufficient", because("thin_pin", why=thin))
    needed = policy.min_samples
    if current.value is None:
        # Once plenty of spans could have reported it, more of them will not.
        is_early = (current.eligible or 0) < needed
        reason = because("stated", why=current.reason) if current.reason else because("unreported")
        return _Ruling("unmeasured", reason, needed if is_early else None)
    if fall := _coverage_fall(pinned, current):
        # The calls that have a price can be dearer, whatever the others cost.
        if current.unpriced and current.value > 2 * pinned.value and current.samples >= needed:
            return None
        return _Ruling("unmeasured", fall)
    if (more := needed - current.samples) > 0:
        reason = because("thin_window", samples=current.samples, more=more)
        return _Ruling("insufficient", reason, more)
    return None


def _coverage_fall(pinned: Figure, current: Figure, *, beyond_chance: bool = True) -> Reason | None:
    """Whether fewer of the spans report the metric, which could otherwise read as a gain."""
    if not (pinned.eligible and current.eligible):
        return None
    before, after = pinned.reporting / pinned.eligible, current.reporting / current.eligible
    if round(before - after, 9) <= LARGEST_COVERAGE_FALL:
        return None
    pooled = min(1, (pinned.reporting + current.reporting) / (pinned.eligible + current.eligible))
    variance = pooled * (1 - pooled) * (1 / pinned.eligible + 1 / current.eligible)
    if beyond_chance and before - after <= _BEYOND_CHANCE * math.sqrt(variance):
        return None
    return because("coverage_fell", before=before, after=after)


def _plain_rule(rule: Rule, pinned: Figure, current: Figure) -> _Ruling:
    """Beyond tolerance is drift, with no regard to noise."""
    before, after, unit = pinned.value or 0, current.value or 0, rule.metric.unit
    if rule.allows(before, after):
        return _Ruling("ok")
    if before == 0 and rule.tolerance.absolute is None:
        return _Ruling("zero_baseline", because("from_zero", now=(after, unit)))
    # Spend is a sum, so calls that go unreported lower it, even if that is by chance.
    is_lower_sum = current.reported is not None and after < before
    if is_lower_sum and (fall := _coverage_fall(pinned, current, beyond_chance=False)):
        return _Ruling("insufficient", because("may_be_chance", why=fall), current.samples)
    return _Ruling("drift", because("moved", move=(before, after, unit)))


def _with_noise(
    plain: _Ruling,
    rule: Rule,
    pinned: Evidence,
    current: Evidence,
    interval: Interval | None,
    risk: float,
    in_row: bool,
) -> _Ruling:
    """A breach that could be noise is no drift. It blocks if it is of a rate or a user's limit."""
    before, after = pinned.figure.value or 0, current.figure.value or 0
    move = before, after, rule.metric.unit
    is_watched = plain.status in ("ok", "zero_baseline") and not in_row
    if is_watched and _watches_rate(rule, before, after) and rate_multiplied(pinned, current, risk):
        return _Ruling("drift", because("doubled", move=move))
    if plain.status != "drift" or excludes_no_change(interval):
        return plain
    if interval is None:
        return _Ruling("insufficient", because("no_spread", move=move))
    has_worsened = (after > before) == (rule.metric.worse == "higher")
    must_be_sure = rule.is_users or (has_worsened and isinstance(rule.metric.statistic, Rate))
    # No typical change speaks for a tail, so one that is nearly proven worse needs another look.
    if has_worsened and not (must_be_sure or in_row) and rule.metric.is_tail:
        must_be_sure = excludes_no_change(
            change_interval(rule.metric, pinned, current, risk * _NEARLY)
        )
    return _Ruling(
        "insufficient" if must_be_sure else "noise", because("could_be_noise", move=move)
    )


def _watches_rate(rule: Rule, before: float, after: float) -> bool:
    """The default 2 points would hide a rare error that multiplied. A wider limit is a choice."""
    points, default = rule.tolerance.absolute or 0, rule.metric.tolerance.absolute or 0
    is_beyond_share = after > before * (1 + (rule.tolerance.relative or 0))
    return isinstance(rule.metric.statistic, Rate) and points <= default and is_beyond_share


def _to_decide(
    rule: Rule, pinned: Evidence, current: Evidence, risk: float, pin_grows: bool
) -> int | None:
    """How many more samples would show whether a breach is real. None if no number would."""

    def decides(factor: float) -> bool:
        before = pinned.grown(factor) if pin_grows else pinned
        return excludes_no_change(change_interval(rule.metric, before, current.grown(factor), risk))

    if not pinned.figure.gated and not pin_grows:
        return None
    samples = current.figure.samples
    if more := samples_until(decides, samples):
        return more
    # More samples may yet bring it back within tolerance, if the window's own noise reaches there.
    own = change_interval(rule.metric, pinned.grown(MOST_EVIDENCE), current, 0.05)
    allowed = rule.allowance(pinned.figure.value or 0)
    could_settle = own and own[0] <= allowed and own[1] >= -allowed and samples < pinned.count
    return samples if could_settle else None


def samples_until(is_enough: Callable[[float], bool], samples: int) -> int | None:
    """How many more samples make a window large enough, which is asked of multiples of it."""
    index = bisect_left(_GROWTH, True, key=is_enough)
    return math.ceil(rounded_up(samples * (_GROWTH[index] - 1))) if index < len(_GROWTH) else None


def rounded_up(number: float) -> float:
    """To two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(number)) - 1) if number else 1
    return float(f"{math.ceil(number / unit - 1e-9) * unit:.2g}")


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
