"""The same comparison for each operation, model and tool, to explain a finding."""

from collections.abc import Sequence
from dataclasses import replace

from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import ABSENT, OVERFLOW, Figure, Figures, Row
from driftgate.documents.result import RowFinding
from driftgate.gate.findings import judge
from driftgate.gate.metrics import PER_REQUEST
from driftgate.gate.policy import Policy, Rule

MAJOR_SHARE = 0.1
"""An operation with this share of the pinned requests may not vanish."""


def compare_rows(
    baseline: Baseline, figures: Figures, rules: Sequence[Rule], policy: Policy
) -> list[RowFinding]:
    current_rows = {(row.dimension, row.name): row.metrics for row in figures.breakdown}
    findings = []
    for row in baseline.breakdown:
        current = current_rows.get((row.dimension, row.name), {})
        share = _request_share(row, baseline)
        vanished = share >= MAJOR_SHARE and _requests(current) == 0
        for rule in rules:
            name = rule.metric.name
            if name not in row.metrics:
                continue
            finding = judge(rule, row.metrics[name], current.get(name, ABSENT), policy)
            if vanished:
                reason = f"it held {share:.0%} of the pinned requests, and has none now"
                finding = replace(finding, status="unmeasured", reason=reason)
            findings.append(
                RowFinding(**vars(finding), dimension=row.dimension, name=row.name, blocks=vanished)
            )
    return findings


def _requests(metrics: dict[str, Figure]) -> int:
    return metrics.get(PER_REQUEST.name, ABSENT).samples


def _request_share(row: Row, baseline: Baseline) -> float:
    total = _requests(baseline.metrics)
    if row.dimension != "operation" or row.name == OVERFLOW or total == 0:
        return 0.0
    return _requests(row.metrics) / total
