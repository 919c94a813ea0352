"""Judges a quantity as a whole: its typical change may be drift, and a pass needs evidence."""

import math
from dataclasses import replace

from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import Figures, Totals
from driftgate.documents.reasons import because
from driftgate.documents.result import PASSING, Typical
from driftgate.gate.findings import Judged, samples_until
from driftgate.gate.intervals import (
    METRICS_RISK,
    change_interval,
    risk_of_each,
    smallest_detectable,
)
from driftgate.gate.mix import Sides, at_one_mix
from driftgate.gate.noise import Noise
from driftgate.gate.policy import Policy, Rule
from driftgate.gate.typical import Change, typical_change

MUST_RULE_OUT = 0.4
"""A pass needs evidence that the quantity is not this much worse."""
TYPICAL_RISK, _GAIN_RISK = 0.005, 0.001
"""The chances that noise alone makes a typical change read as worse, and as better."""

_PASS_RISK = 0.035
_LARGEST_LOG = 50


def with_typical(
    judged: Judged, rule: Rule, change: Change | None, looks: int, *, may_rule: bool
) -> Judged:
    """Adds the typical change to a quantity's first finding. With `may_rule`, it can be a drift."""
    finding = judged.finding
    if change is None or finding.baseline is None or finding.status == "unmeasured":
        return judged
    margin = change.margin(TYPICAL_RISK / looks)
    gain_margin = change.margin(_GAIN_RISK / looks)
    low, delta, high = (_relative(change.size + each) for each in (-margin, 0, gain_margin))
    is_comparable = may_rule and (judged.reason is None or judged.reason.code == "could_be_noise")
    is_beyond = is_comparable and not rule.allows(finding.baseline, finding.baseline * (1 + delta))
    drifted = is_beyond and not low <= 0 <= high
    seen = float(f"{finding.baseline * _relative(margin):.3g}")
    finding = replace(
        finding,
        typical=Typical(delta=delta, interval=(low, high), by=change.by, drifted=drifted),
        detectable=min(seen, finding.detectable or math.inf),
    )
    if drifted:
        reason = because("typical_moved", delta=delta, by=change.by)
        return Judged(replace(finding, status="drift", samples_needed=None), reason)
    if not is_beyond or finding.status != "ok":
        return replace(judged, finding=finding)
    reason = because("typical_noise", delta=delta)
    if not rule.is_users:
        return Judged(replace(finding, status="noise"), reason)
    more = samples_until(
        lambda factor: abs(change.size) > change.grown(1, factor).margin(_GAIN_RISK / looks),
        finding.current_samples,
    )
    finding = replace(finding, status="insufficient", samples_needed=more)
    return Judged(finding, reason, _percent(abs(delta)))


def with_evidence(
    judged: Judged, rule: Rule, sides: Sides, change: Change | None, looks: int, *, pin_grows: bool
) -> Judged:
    """Holds back a pass if the quantity could still be far worse."""
    finding, pinned = judged.finding, abs(judged.finding.baseline or 0)
    if not pinned or finding.status not in (*PASSING, "insufficient"):
        return judged
    # Each look is another chance to pass, though they share most of their samples.
    risk = _PASS_RISK / math.sqrt(looks)
    allowed = rule.allowance(pinned) / pinned
    limit = max(MUST_RULE_OUT, 2 * allowed)

    def worst(factor: float) -> float:
        """How much worse it may be, had the window that many times its samples."""
        sign, pin_factor = 1 if rule.metric.worse == "higher" else -1, factor if pin_grows else 1
        if change:
            return sign * _relative(
                change.size + sign * change.grown(pin_factor, factor).margin(risk)
            )
        before, after = sides.pinned.grown(pin_factor), sides.current.grown(factor)
        interval = change_interval(rule.metric, before, after, risk, open_ended=False)
        # What a version 1 baseline cannot bound is judged by its tolerance alone.
        return max(sign * end for end in interval) / pinned if interval else 0

    if (bound := worst(1)) <= limit:
        return judged
    more = samples_until(lambda factor: worst(factor) <= limit, finding.current_samples)
    moves = [abs(finding.delta or 0), abs(finding.typical.delta) if finding.typical else 0]
    flag = _percent(max(bound / 2, *moves)) if bound < math.inf else "off"
    if finding.status == "insufficient":
        more = finding.samples_needed and max(finding.samples_needed, more or 0)
        return Judged(replace(finding, samples_needed=more), judged.reason, flag)
    reason = because("cannot_rule_out", limit=limit)
    return Judged(replace(finding, status="insufficient", samples_needed=more), reason, flag)


def _relative(log_ratio: float) -> float:
    return float(f"{math.expm1(min(log_ratio, _LARGEST_LOG)):.6g}")


def _percent(share: float) -> str:
    """A tolerance with some room above this share."""
    return f"{min(math.ceil(120 * share), 10**9)}%"


def with_detectable(baseline: Baseline, policy: Policy) -> Baseline:
    """Adds to each gated figure the smallest rise that one run, or one hour, would show."""
    history = baseline.history
    share = 1 / history.runs if history.runs else min(1, 60 / max(history.minutes, 1))
    noise = Noise(history)
    # The last pinned try of each case stands for a later run.
    later = {
        n: {q: v[-1:] for q, v in t.items() if v[1:]} for n, t in baseline.case_figures.items()
    }
    earlier = {n: {q: v[:-1] for q, v in t.items()} for n, t in baseline.case_figures.items()}
    window = Figures(
        source=baseline.source,
        window=baseline.window,
        metrics=baseline.metrics,
        totals=Totals(),
        breakdown=baseline.breakdown,
        sketches=baseline.sketches,
        case_figures=later,
    )
    gated = {name: figure for name, figure in baseline.metrics.items() if figure.gated}
    risk, metrics, seen = risk_of_each(METRICS_RISK, len(gated), 1), dict(baseline.metrics), set()
    for name, figure in gated.items():
        metric = policy.rules[name].metric
        pinned = at_one_mix(metric, baseline, window, ()).pinned
        pinned = replace(pinned, wander=noise.with_wander(metric, pinned).wander)
        rises = [smallest_detectable(metric, pinned, max(1, pinned.count * share), risk)]
        if metric.quantity not in seen:
            seen.add(metric.quantity)
            change = typical_change(
                metric, replace(baseline, case_figures=earlier), window, (), noise
            )
            if change and figure.value:
                change = change if change.by == "case" else change.grown(1, share)
                rises.append(figure.value * _relative(change.margin(TYPICAL_RISK)))
        rise = min((each for each in rises if each is not None), default=None)
        metrics[name] = replace(figure, detectable=rise and float(f"{rise:.3g}"))
    return replace(baseline, metrics=metrics)
