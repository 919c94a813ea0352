"""Why a metric drifted: the rows that carry it, a changed mix of them, or a changed unit."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import ABSENT, Figures, Row
from driftgate.documents.result import Finding, RowFinding
from driftgate.gate.evidence import of_row
from driftgate.gate.metrics import Metric, Quantile
from driftgate.gate.policy import Rule
from driftgate.gate.spending import split_cost, usage_move
from driftgate.gate.terms import Terms
from driftgate.wording import amount, change, first_few, share_move

_MOST_NAMED = 3
_UNIT_FACTORS = (1e3, 1e6, 1e9)
_UNIT_SLACK = 2
_LEAST_MIX_MOVE = 0.01
_LEAST_STILL_SEEN = 0.9
_LEAST_NEW_SHARE = 0.02


def explained(
    finding: Finding,
    rule: Rule,
    baseline: Baseline,
    figures: Figures,
    rows: Sequence[RowFinding],
    terms: Terms,
) -> Finding:
    if finding.status != "drift":
        return finding
    own = [row for row in rows if row.metric == finding.metric]
    alike = [row for row in own if row.status == "drift" and row.improved == finding.improved]
    # A tool's samples are no part of the totals, though it may be why they moved.
    tools = [row for row in alike if row.dimension == "tool"]
    carriers = [row for row in alike if row.dimension != "tool"]
    lines = [*_unit_hint(finding)]
    if finding.unit == "usd":
        lines += split_cost(finding.metric, baseline, figures)
        lines += usage_move(baseline.metrics[finding.metric], figures.metrics[finding.metric])
    if carriers and sum(row.dimension != "tool" for row in own) > 1:
        lines.append(f"carried by {_largest(carriers)}")
    if tools:
        lines.append(f"it moved with {_largest(tools)}")
    if newcomers := _newcomers(rule.metric, finding, baseline.breakdown, figures.breakdown):
        lines.append(f"{terms.new}: {first_few(newcomers, _MOST_NAMED)}")
    if not carriers:
        lines += _mix(rule, finding, baseline.breakdown, figures.breakdown, terms)
    return replace(finding, explanation=lines)


def unit_factor(finding: Finding) -> float | None:
    """The power of a thousand that it moved by, if it did."""
    before, after = finding.baseline or 0, finding.current or 0
    if finding.unit == "rate" or min(before, after) <= 0:
        return None
    ratio = max(before, after) / min(before, after)
    return next((f for f in _UNIT_FACTORS if f / _UNIT_SLACK <= ratio <= f * _UNIT_SLACK), None)


def _unit_hint(finding: Finding) -> Iterator[str]:
    if factor := unit_factor(finding):
        yield f"it moved about {factor:,.0f}-fold, which suggests a changed unit"


def _largest(carriers: Sequence[RowFinding]) -> str:
    def weight(row: RowFinding) -> float:
        return abs((row.current or 0) - (row.baseline or 0)) * row.current_samples

    return first_few(
        [
            f"{row.dimension} {row.name!r} ({change(row.baseline, row.current, row.unit)})"
            for row in sorted(carriers, key=weight, reverse=True)
        ],
        _MOST_NAMED,
    )


def _newcomers(
    metric: Metric, finding: Finding, pinned: Sequence[Row], current: Sequence[Row]
) -> list[str]:
    """Rows with no pinned figure to compare, that pull the total the way it went."""
    known = {(row.dimension, row.name) for row in pinned}
    before, after = finding.baseline or 0, finding.current or 0
    shares = _shares(metric, current)
    new = [r for r in current if _is_part(metric, r) and (r.dimension, r.name) not in known]
    return [
        f"{row.dimension} {row.name!r} ({amount(value, metric.unit)}, {share:.0%} of samples)"
        for row in sorted(new, key=lambda row: -shares[row.name])
        if (share := shares[row.name]) >= _LEAST_NEW_SHARE
        if (value := row.metrics[metric.name].value) is not None
        if (value - before) / (after - before) >= 0.5
    ]


def _mix(
    rule: Rule, finding: Finding, pinned: Sequence[Row], current: Sequence[Row], terms: Terms
) -> Iterator[str]:
    """Whether the window's rows, in the pinned proportions, would be within tolerance."""
    metric = rule.metric
    if not isinstance(metric.statistic, Quantile):
        return
    before, after = _shares(metric, pinned), _shares(metric, current)
    still_seen = [row for row in current if row.name in before and _is_part(metric, row)]
    if sum(before[row.name] for row in still_seen) < _LEAST_STILL_SEEN:
        return
    points = sorted(p for row in still_seen for p in _weighted(metric, row, before[row.name]))
    if not points:
        return
    ends = list(accumulate(weight for _, weight in points))
    at_pinned_mix = points[bisect_left(ends, metric.statistic.rank * ends[-1])][0]
    grown = max(after, key=lambda name: after[name] - before.get(name, 0))
    was, now = before.get(grown, 0), after[grown]
    if now - was >= _LEAST_MIX_MOVE and rule.allows(finding.baseline or 0, at_pinned_mix):
        yield (
            f"only the mix of {still_seen[0].dimension}s moved ({grown!r} {share_move(was, now)}); "
            f"at {terms.baselines} mix it is within tolerance"
        )


def _is_part(metric: Metric, row: Row) -> bool:
    return row.dimension != "tool" and row.metrics.get(metric.name, ABSENT).samples > 0


def _shares(metric: Metric, rows: Sequence[Row]) -> dict[str, float]:
    counts = {row.name: row.metrics[metric.name].samples for row in rows if _is_part(metric, row)}
    total = sum(counts.values())
    return {name: count / total for name, count in counts.items()}


def _weighted(metric: Metric, row: Row, weight: float) -> Iterator[tuple[float, float]]:
    """Each kept sample stands for those that are nearer to it than to another."""
    evidence = of_row(metric, row.metrics[metric.name], row)
    edges = [0, *((a + b) / 2 for a, b in pairwise(evidence.shares)), 1]
    for value, (start, end) in zip(evidence.values, pairwise(edges), strict=False):
        yield value, weight * (end - start)
