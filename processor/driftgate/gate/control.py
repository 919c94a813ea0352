"""A candidate against a control that ran beside it, which stands where a pin would."""

from dataclasses import replace

from driftgate.baselines.pinning import baseline_of, mark_gated, why_incomparable
from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import Figures
from driftgate.documents.result import CheckResult, Finding
from driftgate.gate.compare import compare
from driftgate.gate.policy import Policy
from driftgate.gate.terms import OF_CONTROL


def compare_with_control(control: Figures, candidate: Figures, policy: Policy) -> CheckResult:
    baseline = baseline_of(mark_gated(control, policy), control.window.end)
    # A pin names what it is too thin to gate, and a person accepts that. Nobody saw this control.
    thin = _too_thin(baseline, policy)
    required = {name: replace(policy.rules[name], required=True) for name in thin}
    policy = replace(policy, rules=policy.rules | required, terms=OF_CONTROL)
    result = compare(baseline, candidate, policy)
    findings = [
        replace(each, samples_needed=_shortfall(each, policy)) if each.metric in thin else each
        for each in result.findings
    ]
    return replace(
        result,
        findings=findings,
        # Unlike a pin, a control grows too.
        more_data_could_help=result.verdict == "inconclusive"
        and (result.more_data_could_help or any(f.status == "insufficient" for f in findings)),
    )


def _too_thin(baseline: Baseline, policy: Policy) -> list[str]:
    """The metrics that only the control's count keeps from being gated."""
    gated = {name for name, figure in baseline.metrics.items() if figure.gated}
    return [
        name
        for name, figure in baseline.metrics.items()
        if figure.value is not None and why_incomparable(figure, policy)
        if not (rule := policy.rules[name]).off
        if rule.named or not (rule.metric.on_request or gated & set(rule.metric.stands_in_for))
    ]


def _shortfall(finding: Finding, policy: Policy) -> int:
    """The candidate's share of the traffic that would fill the thinner side."""
    fewest = max(1, min(finding.baseline_samples, finding.current_samples))
    return max(1, finding.current_samples * policy.min_samples // fewest - finding.current_samples)
