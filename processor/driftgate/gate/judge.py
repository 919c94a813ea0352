"""The fourth step of a check: a baseline, a window's figures and a policy give a judgement."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import ABSENT, OVERFLOW, Figure, Figures, Row, Window
from driftgate.documents.reasons import Reason, because
from driftgate.documents.result import Finding, RowFinding, Verdict
from driftgate.gate.evidence import of_row, of_window
from driftgate.gate.explaining import explain, rate_changes
from driftgate.gate.findings import Judged, judge_metric, unknown_metric
from driftgate.gate.gating import baseline_of, mark_gated, why_incomparable
from driftgate.gate.intervals import METRICS_RISK, ROWS_RISK, risk_of_each
from driftgate.gate.metrics import PER_REQUEST
from driftgate.gate.policy import Policy, Rule

MAJOR_SHARE = 0.1
"""An operation with this share of the pinned requests may not vanish."""


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """Everything that a check found about the metrics, with its reasons as data."""

    figures: Figures
    baseline_window: Window
    totals: list[Judged]
    rows: list[Judged]
    """The findings of each operation, model and tool."""
    not_gated: dict[str, Reason]
    notes: list[Reason] = field(default_factory=list)
    is_against_control: bool = False

    @property
    def decisive(self) -> list[Judged]:
        return [*self.totals, *(each for each in self.rows if _row(each).blocks)]

    @property
    def verdict(self) -> Verdict:
        statuses = {each.finding.status for each in self.decisive}
        if "drift" in statuses:
            return "drift"
        return "pass" if statuses == {"ok"} else "inconclusive"

    @property
    def more_data_could_help(self) -> bool:
        def could_help(finding: Finding) -> bool:
            # Unlike a pin, a control grows too.
            both_grow = self.is_against_control and finding.status == "insufficient"
            return bool(finding.samples_needed) or both_grow

        return self.verdict == "inconclusive" and any(could_help(e.finding) for e in self.decisive)


def judge(
    baseline: Baseline, figures: Figures, policy: Policy, doubt: Reason | None = None
) -> Judgement:
    """`doubt` says why the window can vouch for nothing, as when it is empty or stale."""
    required = {name: ABSENT for name, rule in policy.rules.items() if rule.required}
    totals: list[Judged] = []
    compared: list[Rule] = []
    not_gated: dict[str, Reason] = {}
    for name in baseline.metrics | required:
        pinned, rule = baseline.metrics.get(name, ABSENT), policy.rules.get(name)
        if reason := _why_left_out(pinned, rule, policy):
            not_gated[name] = reason
        elif rule is None:
            totals.append(unknown_metric(name, pinned))
        else:
            compared.append(rule)

    risk = risk_of_each(METRICS_RISK, len(compared), policy.looks)
    rows = [] if doubt else _judge_rows(baseline, figures, compared, policy)
    repriced = {} if doubt else rate_changes(baseline.breakdown, figures.breakdown)
    for rule in compared:
        metric = rule.metric
        current = ABSENT if doubt else figures.metrics.get(metric.name, ABSENT)
        before = of_window(metric, baseline.metrics.get(metric.name, ABSENT), baseline.sketches)
        after = of_window(metric, current, figures.sketches)
        judged = judge_metric(rule, before, after, policy, risk)
        if doubt and judged.reason == because("unreported"):
            judged = replace(judged, reason=doubt)
        if judged.finding.status == "drift":
            lines = explain(judged.finding, rule, baseline, figures, [*map(_row, rows)])
            judged = replace(judged, explanation=lines)
            if repriced and metric.unit == "usd":
                reason = because("repriced", move=judged.reason, models=list(repriced))
                judged = replace(judged, reason=reason)
        totals.append(judged)
    return Judgement(
        figures=figures,
        baseline_window=baseline.window,
        totals=totals,
        rows=rows,
        not_gated=not_gated,
        notes=[because("rates_changed", model=name, how=how) for name, how in repriced.items()],
    )


def judge_against_control(control: Figures, candidate: Figures, policy: Policy) -> Judgement:
    """The control stands where a pin would."""
    baseline = baseline_of(mark_gated(control, policy), control.window.end)
    # A pin names what it is too thin to gate, and a person accepts that. Nobody saw this control.
    thin = _too_thin(baseline, policy)
    required = {name: replace(policy.rules[name], required=True) for name in thin}
    judgement = judge(baseline, candidate, replace(policy, rules=policy.rules | required))
    totals = [
        _with_shortfall(each, policy) if each.finding.metric in thin else each
        for each in judgement.totals
    ]
    return replace(judgement, totals=totals, is_against_control=True)


def _why_left_out(pinned: Figure, rule: Rule | None, policy: Policy) -> Reason | None:
    if rule and rule.off:
        return because("turned_off")
    if pinned.gated or (rule and rule.required):
        return None
    if rule and rule.named and not why_incomparable(pinned, policy):
        return None
    return because("not_gated", why=pinned.reason or "not gated")


def _judge_rows(
    baseline: Baseline, figures: Figures, rules: Sequence[Rule], policy: Policy
) -> list[Judged]:
    """Repeats the comparison for each row, so that none can hide in the total."""
    current_rows = {(row.dimension, row.name): row for row in figures.breakdown}
    intervals = sum(rule.metric.name in row.metrics for row in baseline.breakdown for rule in rules)
    risk = risk_of_each(ROWS_RISK, intervals, policy.looks)
    found = []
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
            judged = judge_metric(rule, before, after, policy, risk, in_row=True)
            finding, reason = judged.finding, judged.reason
            if vanished:
                finding = replace(finding, status="unmeasured")
                reason = because("vanished", share=share)
            blocks = vanished or (may_drift and _is_surely_worse(rule, finding))
            own = RowFinding(**vars(finding), dimension=row.dimension, name=row.name, blocks=blocks)
            found.append(Judged(own, reason, judged.advice))
    return found


def _row(judged: Judged) -> RowFinding:
    assert isinstance(judged.finding, RowFinding)
    return judged.finding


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


def _with_shortfall(judged: Judged, policy: Policy) -> Judged:
    """Adds how many more samples the candidate will have by the time both sides have enough."""
    samples = judged.finding.current_samples
    fewest = max(1, min(judged.finding.baseline_samples, samples))
    more = max(1, samples * policy.min_samples // fewest - samples)
    return replace(judged, finding=replace(judged.finding, samples_needed=more))
