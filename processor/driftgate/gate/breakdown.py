"""The same comparison for each operation, model and tool, so that none can hide in the total."""

from collections.abc import Sequence
from dataclasses import replace

from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import ABSENT, OVERFLOW, Figure, Figures, Row
from driftgate.documents.result import Finding, RowFinding
from driftgate.gate.evidence import of_row
from driftgate.gate.findings import judge
from driftgate.gate.intervals import ROWS_RISK, risk_of_each
from driftgate.gate.metrics import PER_REQUEST
from driftgate.gate.policy import Policy, Rule

MAJOR_SHARE = 0.1
"""An operation with this share of the pinned requests may not vanish."""


def compare_rows(
    baseline: Baseline, figures: Figures, rules: Sequence[Rule], policy: Policy
) -> list[RowFinding]:
    current_rows = {(row.dimension, row.name): row for row in figures.breakdown}
    intervals = sum(rule.metric.name in row.metrics for row in baseline.breakdown for rule in rules)
    risk = risk_of_each(ROWS_RISK, intervals, policy.looks)
    findings = []
    for row in baseline.breakdown:
        current_row = current_rows.get((row.dimension, row.name))
        current = current_row.metrics if current_row else {}
        share = _request_share(row, baseline)
        vanished = share >= MAJOR_SHARE and _requests(current) == 0
        # The overflow row holds other names from one window to the next.
        may_drift = policy.confidence and row.name != OVERFLOW
        for rule in rules:
            metric = rule.metric
            if metric.name not in row.metrics:
                continue
            before = of_row(metric, row.metrics[metric.name], row)
            after = of_row(metric, current.get(metric.name, ABSENT), current_row)
            finding = judge(rule, before, after, policy, risk, in_row=True)
            if vanished:
                reason = (
                    f"it held {share:.0%} of {policy.terms.baselines} requests, and has none now"
                )
                finding = replace(finding, status="unmeasured", reason=reason)
            blocks = vanished or (may_drift and _is_surely_worse(rule, finding))
            findings.append(
                RowFinding(**vars(finding), dimension=row.dimension, name=row.name, blocks=blocks)
            )
    return findings


def _is_surely_worse(rule: Rule, finding: Finding) -> bool:
    """Rows hold only built-in metrics, for which higher is worse."""
    least, _ = finding.absolute_interval or (None, None)
    return finding.status == "drift" and (least or 0) > rule.allowance(finding.baseline or 0)


def _requests(metrics: dict[str, Figure]) -> int:
    return metrics.get(PER_REQUEST.name, ABSENT).samples


def _request_share(row: Row, baseline: Baseline) -> float:
    total = _requests(baseline.metrics)
    if row.dimension != "operation" or row.name == OVERFLOW or total == 0:
        return 0.0
    return _requests(row.metrics) / total
