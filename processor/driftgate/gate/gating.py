"""Decides which of a window's figures can be gated, and so stand as a baseline."""

from dataclasses import replace
from datetime import datetime

from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import ABSENT, Figure, Figures
from driftgate.documents.wording import counted
from driftgate.gate.policy import Policy, Rule


def mark_gated(figures: Figures, policy: Policy) -> Figures:
    """Says of every figure whether a pin would gate it, and if not, why."""

    def mark(metrics: dict[str, Figure]) -> dict[str, Figure]:
        reasons = {
            name: _why_not_gated(figure, policy.rules[name], policy)
            for name, figure in metrics.items()
        }
        gated = {name for name, reason in reasons.items() if reason is None}
        has_unpriced = any(each.unpriced for each in metrics.values())
        for name in gated:
            rule = policy.rules[name]
            # Tokens stand in for the cost of the calls that have no price.
            is_needed = rule.named or (rule.metric.unit == "tokens" and has_unpriced)
            if not is_needed and (better := sorted(gated.intersection(rule.metric.stands_in_for))):
                reasons[name] = f"{better[0]} is gated instead"
        return {
            name: replace(figure, gated=reasons[name] is None, reason=reasons[name])
            for name, figure in metrics.items()
        }

    unreported = {
        name: replace(ABSENT, reason="no span reports it", definition=rule.metric.definition)
        for name, rule in policy.rules.items()
        if rule.metric.definition and name not in figures.metrics and figures.metrics
    }
    return replace(
        figures,
        metrics=mark(figures.metrics | unreported),
        breakdown=[replace(row, metrics=mark(row.metrics)) for row in figures.breakdown],
    )


def why_incomparable(figure: Figure, policy: Policy) -> str | None:
    """Why no later window could be judged against this figure."""
    if figure.value is None:
        return figure.reason or "it has no value"
    if figure.samples < policy.min_samples:
        return f"only {counted(figure.samples, 'sample')}, of the {policy.min_samples:,} needed"
    return None


def baseline_of(marked: Figures, at: datetime) -> Baseline:
    return Baseline(
        version=2,
        at=at,
        source=marked.source,
        window=marked.window,
        metrics=marked.metrics,
        breakdown=marked.breakdown,
        sketches=marked.sketches,
        case_figures=marked.case_figures,
    )


def _why_not_gated(figure: Figure, rule: Rule, policy: Policy) -> str | None:
    if rule.off:
        return "off in the policy"
    if rule.metric.on_request and not rule.named:
        return "gated only on request"
    return why_incomparable(figure, policy)
