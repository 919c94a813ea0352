"""One project's charts and breakdown, arranged for reading: whatever is wrong comes first."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import Figures
from driftgate.documents.result import PASSING, CheckResult, Finding, RowFinding, Status
from driftgate.gate.evidence import sketch_name
from driftgate.gate.metrics import Metric, metric_of
from driftgate.gate.policy import Rule
from driftgate.releases.timeline import Point, Timeline
from driftgate.report.result import advice as drift_advice
from driftgate.report.sentences import OF_BASELINE, OF_CONTROL
from driftgate.server.pages import charts

_MOST_ROWS = 5

Reference = Baseline | Figures
"""What the window was compared with: a baseline, or a control version's figures."""


@dataclass(frozen=True)
class Panel:
    metric: Metric
    finding: Finding | None
    pinned: float | None
    current: float | None
    not_gated: str | None
    chart: charts.Json | None


@dataclass(frozen=True)
class SharedReason:
    status: Status
    subjects: list[str]
    words: str
    explanation: list[str]


def reasons(result: CheckResult) -> list[SharedReason]:
    """Why it is not a pass. A reason that several metrics share is said once."""
    wrong = [(each.metric, each) for each in result.findings if each.status not in PASSING]
    drifted = {each.metric for each in result.findings if each.status == "drift"}
    rows = [row for row in result.breakdown if row.blocks and row.metric not in drifted]
    wrong += [(f"{row.metric} of {row.name}", row) for row in rows[:_MOST_ROWS]]
    found: dict[tuple[str, ...], SharedReason] = {}
    for subject, each in sorted(wrong, key=lambda pair: _worst_first(pair[1])):
        reason = SharedReason(each.status, [], each.reason or "", each.explanation)
        key = (reason.status, reason.words, *reason.explanation)
        found.setdefault(key, reason).subjects.append(subject)
    return list(found.values())


def advice(result: CheckResult) -> str | None:
    return drift_advice(result, OF_CONTROL if result.against_version else OF_BASELINE)


def gravity(finding: Finding | None) -> int:
    return 3 if finding is None else {"drift": 0, "ok": 2, "noise": 2}.get(finding.status, 1)


def _worst_first(finding: Finding | None) -> tuple[int, float]:
    size = abs(finding.delta or 0) if finding and finding.status == "drift" else 0
    return gravity(finding), -size


def metric_panels(
    result: CheckResult, timeline: Timeline, reference: Reference | None
) -> list[Panel]:
    findings = {finding.metric: finding for finding in result.findings}
    pinned, current = reference.metrics if reference else {}, timeline.current.metrics
    panels = []
    for name, metric in _metrics(timeline, reference).items():
        finding = findings.get(name)
        before = pinned[name].value if name in pinned else None
        after = current[name].value if name in current else None
        if finding:
            before, after = finding.baseline, finding.current
        band = _band(metric, finding) if finding else None
        chart = charts.over_time(name, metric.unit, timeline, before, band, result.window)
        if chart or finding:
            panels.append(Panel(metric, finding, before, after, result.not_gated.get(name), chart))
    return sorted(panels, key=lambda panel: _worst_first(panel.finding))


def distribution_panels(
    timeline: Timeline, reference: Reference | None
) -> Iterator[tuple[str, charts.Json]]:
    pinned, current = reference.sketches if reference else {}, timeline.current.sketches
    measures = {sketch_name(metric): metric for metric in _metrics(timeline, reference).values()}
    for name, metric in measures.items():
        sides = pinned.get(name), current.get(name)
        if any(side and side.centroids for side in sides):
            yield name.removeprefix("metrics."), charts.distributions(metric.unit, *sides)


def breakdown_groups(result: CheckResult) -> list[list[RowFinding]]:
    """Each operation, model or tool with its findings: those that block, then by size."""

    def order(row: RowFinding) -> tuple[bool, int, int]:
        return not row.blocks, gravity(row), -max(row.current_samples, row.baseline_samples)

    groups: dict[tuple[str, str], list[RowFinding]] = {}
    for row in sorted(result.breakdown, key=lambda row: order(row)[:2]):
        groups.setdefault((row.dimension, row.name), []).append(row)
    return sorted(groups.values(), key=lambda rows: order(rows[0]))


def _metrics(timeline: Timeline, reference: Reference | None) -> Mapping[str, Metric]:
    holders: list[Reference | Point] = [
        *filter(None, [reference]),
        timeline.current,
        *timeline.points,
        *timeline.others,
    ]
    figures = {name: figure for holder in holders for name, figure in holder.metrics.items()}
    return {name: metric for name, figure in figures.items() if (metric := metric_of(name, figure))}


def _band(metric: Metric, finding: Finding) -> charts.Band | None:
    if (pinned := finding.baseline) is None:
        return None
    allowed = Rule(metric, finding.tolerance).allowance(pinned)
    low, high = pinned - allowed, pinned + allowed
    if finding.tolerance.direction == "worse":
        return (None, high) if finding.worse == "higher" else (low, None)
    return max(low, 0) if metric.unit else low, high
