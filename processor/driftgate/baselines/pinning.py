"""A window's figures become a baseline, and one baseline replaces another."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from driftgate.cases.comparing import describe_change, passing
from driftgate.documents.baseline import Baseline
from driftgate.documents.cases import Case
from driftgate.documents.figures import ABSENT, Figure, Figures
from driftgate.documents.source import describe_source, normalise_source
from driftgate.errors import NotPinnedError
from driftgate.gate.evidence import of_window
from driftgate.gate.intervals import METRICS_RISK, risk_of_each, smallest_detectable
from driftgate.gate.metrics import unit_of
from driftgate.gate.policy import Policy, Rule
from driftgate.wording import by_reason, counted, listed, movement


def mark_gated(figures: Figures, policy: Policy) -> Figures:
    """Says of every figure whether a pin would gate it, and if not, why."""

    def mark(metrics: dict[str, Figure]) -> dict[str, Figure]:
        reasons = {
            name: _why_not_gated(figure, policy.rules[name], policy)
            for name, figure in metrics.items()
        }
        gated = {name for name, reason in reasons.items() if reason is None}
        for name in gated:
            rule = policy.rules[name]
            if not rule.named and (better := sorted(gated.intersection(rule.metric.stands_in_for))):
                reasons[name] = f"{better[0]} is gated instead"
        return {
            name: replace(figure, gated=reasons[name] is None, reason=reasons[name])
            for name, figure in metrics.items()
        }

    return replace(
        figures,
        metrics=_with_detectable(mark(figures.metrics), figures, policy),
        breakdown=[replace(row, metrics=mark(row.metrics)) for row in figures.breakdown],
    )


def _with_detectable(
    metrics: dict[str, Figure], figures: Figures, policy: Policy
) -> dict[str, Figure]:
    gated = {name: policy.rules[name].metric for name, each in metrics.items() if each.gated}
    risk = risk_of_each(METRICS_RISK, len(gated), looks=1)

    def detectable(name: str) -> float | None:
        evidence = of_window(gated[name], metrics[name], figures.sketches)
        rise = smallest_detectable(gated[name], evidence, risk)
        return None if rise is None else float(f"{rise:.3g}")

    return metrics | {name: replace(metrics[name], detectable=detectable(name)) for name in gated}


def why_incomparable(figure: Figure, policy: Policy) -> str | None:
    """Why no later window could be judged against this figure."""
    if figure.value is None:
        return figure.reason or "it has no value"
    if figure.samples < policy.min_samples:
        return f"only {counted(figure.samples, 'sample')}, of the {policy.min_samples:,} needed"
    return None


def pin(
    figures: Figures, policy: Policy, at: datetime, cases: Mapping[str, Case] | None = None
) -> Baseline:
    marked = mark_gated(figures, policy)
    if not (passing(cases or {}) or any(figure.gated for figure in marked.metrics.values())):
        reasons = "; ".join(by_reason((name, each.reason) for name, each in marked.metrics.items()))
        raise NotPinnedError(
            f"Nothing was pinned, because no metric could be gated "
            f"({reasons or 'none of the spans is a request'}). "
            "Send more traffic, or widen the window."
        )
    return replace(baseline_of(marked, at), cases=dict(cases or {}))


def baseline_of(marked: Figures, at: datetime) -> Baseline:
    return Baseline(
        version=1,
        at=at,
        source=marked.source,
        window=marked.window,
        metrics=marked.metrics,
        breakdown=marked.breakdown,
        sketches=marked.sketches,
    )


def gated_names(baseline: Baseline) -> list[str]:
    return [name for name, figure in baseline.metrics.items() if figure.gated]


def losses(old: Baseline, new: Baseline) -> list[str]:
    """What would stop being checked."""
    kept = gated_names(new)
    lost = [
        f"{name} ({_why_ungated_in(new, name)})" for name in gated_names(old) if name not in kept
    ]
    if old.cases and not new.cases:
        lost.append(counted(len(old.cases), "case"))
    elif passing(old.cases) and not passing(new.cases):
        lost.append(f"{counted(passing(old.cases), 'case')} (none passes now)")
    return lost


def changes(old: Baseline, new: Baseline) -> list[str]:
    lines = []
    before, after = normalise_source(old.source), normalise_source(new.source)
    if before != after:
        lines.append(f"source: from {describe_source(before)} to {describe_source(after)}")
    if set(old.window.service_versions) != set(new.window.service_versions):
        lines.append(
            f"service versions: from {listed(old.window.service_versions)} "
            f"to {listed(new.window.service_versions)}"
        )
    for name in old.metrics | new.metrics:
        if change := _metric_change(name, old, new):
            lines.append(f"{name}: {change}")
    if old.cases != new.cases:
        lines.append(f"cases: {describe_change(old.cases, new.cases)}")
    return lines


def _why_not_gated(figure: Figure, rule: Rule, policy: Policy) -> str | None:
    if rule.off:
        return "off in the policy"
    if rule.metric.on_request and not rule.named:
        return "gated only on request"
    return why_incomparable(figure, policy)


def _why_ungated_in(baseline: Baseline, name: str) -> str:
    figure = baseline.metrics.get(name)
    return "not measured" if figure is None else figure.reason or "no reason is given"


def _metric_change(name: str, old: Baseline, new: Baseline) -> str:
    before, after = old.metrics.get(name, ABSENT), new.metrics.get(name, ABSENT)
    parts = []
    if before.definition and after.definition and before.definition != after.definition:
        parts.append("its definition changed")
    elif before.value is not None and after.value is not None and before.value != after.value:
        parts.append(movement(before.value, after.value, unit_of(name, after)))
    if before.gated and not after.gated:
        parts.append(f"no longer gated ({_why_ungated_in(new, name)})")
    if after.gated and not before.gated:
        parts.append("now gated")
    return ", ".join(parts)
