"""The gate: a baseline, a window's figures and a policy give a verdict."""

from dataclasses import replace

from driftgate.baselines.pinning import why_incomparable
from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import ABSENT, Figure, Figures
from driftgate.documents.result import VERDICTS, CheckResult, Finding, Verdict
from driftgate.gate.breakdown import compare_rows
from driftgate.gate.evidence import of_window
from driftgate.gate.explaining import explained
from driftgate.gate.findings import judge, unknown_metric
from driftgate.gate.intervals import METRICS_RISK, risk_of_each
from driftgate.gate.policy import Policy, Rule
from driftgate.gate.rates import rate_changes, with_rate_changes
from driftgate.gate.summary import summarise


def compare(
    baseline: Baseline, figures: Figures, policy: Policy, *, unusable: str | None = None
) -> CheckResult:
    """`unusable` says why the window can vouch for nothing, as when it is empty or stale."""
    current = {} if unusable else figures.metrics
    absent = replace(ABSENT, reason=unusable)
    required = {name: ABSENT for name, rule in policy.rules.items() if rule.required}
    findings: list[Finding] = []
    compared: list[Rule] = []
    not_gated: dict[str, str] = {}
    for name in baseline.metrics | required:
        pinned = baseline.metrics.get(name, ABSENT)
        rule = policy.rules.get(name)
        if reason := _why_left_out(pinned, rule, policy):
            not_gated[name] = reason
        elif rule is None:
            findings.append(unknown_metric(name, pinned))
        else:
            compared.append(rule)

    risk = risk_of_each(METRICS_RISK, len(compared), policy.looks)
    rows = [] if unusable else compare_rows(baseline, figures, compared, policy)
    for rule in compared:
        metric = rule.metric
        before = of_window(metric, baseline.metrics.get(metric.name, ABSENT), baseline.sketches)
        after = of_window(metric, current.get(metric.name, absent), figures.sketches)
        finding = judge(rule, before, after, policy, risk)
        findings.append(explained(finding, rule, baseline, figures, rows, policy.terms))

    repriced = {} if unusable else rate_changes(baseline.breakdown, figures.breakdown)
    findings = [with_rate_changes(finding, repriced) for finding in findings]
    decisive = [*findings, *(row for row in rows if row.blocks)]
    verdict = _verdict(decisive)
    return CheckResult(
        verdict=verdict,
        exit_code=VERDICTS.index(verdict),
        summary=summarise(verdict, decisive, figures.window, policy.terms),
        source=figures.source,
        window=figures.window,
        baseline_window=baseline.window,
        findings=findings,
        breakdown=rows,
        not_gated=not_gated,
        more_data_could_help=verdict == "inconclusive"
        and any(each.samples_needed for each in decisive),
        notes=[
            *figures.notes,
            *(f"Rates changed for {model!r}: {how}." for model, how in repriced.items()),
        ],
    )


def _why_left_out(pinned: Figure, rule: Rule | None, policy: Policy) -> str | None:
    if rule and rule.off:
        return "off in the policy"
    if pinned.gated or (rule and rule.required):
        return None
    if rule and rule.named and not why_incomparable(pinned, policy):
        return None
    return f"{pinned.reason or 'not gated'}{policy.terms.as_pinned}"


def _verdict(decisive: list[Finding]) -> Verdict:
    statuses = {finding.status for finding in decisive}
    if "drift" in statuses:
        return "drift"
    return "pass" if statuses == {"ok"} else "inconclusive"
