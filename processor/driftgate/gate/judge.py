"""The fourth step of a check: a baseline, a window's figures and a policy give a judgement."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import ABSENT, OVERFLOW, Figure, Figures, Row, Window
from driftgate.documents.reasons import Reason, because
from driftgate.documents.result import Finding, RowFinding, Verdict
from driftgate.gate.absence import gone_operations
from driftgate.gate.evidence import of_row
from driftgate.gate.explaining import explain, rate_changes
from driftgate.gate.findings import Judged, judge_metric, unknown_metric, with_unpriced
from driftgate.gate.gating import baseline_of, mark_gated, why_incomparable
from driftgate.gate.intervals import METRICS_RISK, ROWS_RISK, risk_of_each
from driftgate.gate.mix import at_one_mix, operations
from driftgate.gate.policy import Policy, Rule

_FEWEST_IN_A_ROW = 10
"""A row with this many samples on each side blocks if its own interval says so."""


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """Everything that a check found about the metrics, with its reasons as data."""

    figures: Figures
    baseline_window: Window
    totals: list[Judged]
    rows: list[Judged]
    """The findings of each operation, model and tool."""
    new_rows: list[Row]
    not_gated: dict[str, Reason]
    doubts: list[Reason] = field(default_factory=list)
    """Why it cannot be a pass, whatever the findings are."""
    notes: list[Reason] = field(default_factory=list)
    age: int | None = None
    """How long ago the last span was, if that is long."""
    is_against_control: bool = False

    @property
    def decisive(self) -> list[Judged]:
        return [*self.totals, *(each for each in self.rows if _row(each).blocks)]

    @property
    def verdict(self) -> Verdict:
        statuses = {each.finding.status for each in self.decisive}
        if "drift" in statuses:
            return "drift"
        return "pass" if statuses == {"ok"} and not self.doubts else "inconclusive"

    @property
    def more_data_could_help(self) -> bool:
        def could_help(finding: Finding) -> bool:
            # Unlike a pin, a control grows too.
            both_grow = self.is_against_control and finding.status == "insufficient"
            return bool(finding.samples_needed) or both_grow

        could = bool(self.doubts) or any(could_help(each.finding) for each in self.decisive)
        return self.verdict == "inconclusive" and could


def judge(
    baseline: Baseline, figures: Figures, policy: Policy, obstacle: Reason | None = None
) -> Judgement:
    """`obstacle` says why the window has nothing to judge."""
    if obstacle:
        figures = replace(figures, metrics={}, breakdown=[], sketches={})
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
    rows = [] if obstacle else _judge_rows(baseline, figures, compared, policy)
    repriced = rate_changes(baseline.breakdown, figures.breakdown)
    mix_note = None
    for rule in compared:
        metric = rule.metric
        apart = {name for name, own in policy.operations.items() if metric.name in own}
        if apart and not operations(metric, baseline.breakdown).keys() - apart:
            not_gated[metric.name] = because("only_by_operation")
            continue
        sides = at_one_mix(metric, baseline, figures, apart)
        mix_note = mix_note or sides.note
        judged = judge_metric(rule, sides.pinned, sides.current, policy, risk)
        if obstacle and judged.reason == because("unreported"):
            judged = replace(judged, reason=obstacle)
        if judged.finding.status == "drift":
            lines = explain(judged.finding, rule, baseline, figures, [*map(_row, rows)])
            judged = replace(judged, explanation=lines)
            if repriced and metric.unit == "usd":
                reason = because("repriced", move=judged.reason, models=list(repriced))
                judged = replace(judged, reason=reason)
        elif metric.unit == "usd" and not obstacle:
            judged = with_unpriced(
                judged, sides.pinned.figure, sides.current.figure, figures.totals.unpriced_models
            )
        totals.append(judged)

    known = {(row.dimension, row.name) for row in baseline.breakdown}
    new_rows = [row for row in figures.breakdown if (row.dimension, row.name) not in known]
    notes = [because("rates_changed", model=name, how=how) for name, how in repriced.items()]
    names = {row.name for side in (baseline, figures) for row in side.breakdown}
    if not obstacle and (unknown := policy.operations.keys() - names):
        notes.append(because("unknown_operations", names=unknown))
    return Judgement(
        figures=figures,
        baseline_window=baseline.window,
        totals=totals,
        rows=rows,
        new_rows=sorted(new_rows, key=lambda row: -row.count),
        not_gated=not_gated,
        notes=[*filter(None, [mix_note]), *notes],
    )


def with_recent(whole: Judgement, recent: Judgement) -> Judgement:
    """The judgement that counts, of a long window and its end. A thin end blocks nothing."""
    is_lost = any(
        each.finding.status == "unmeasured" and not each.finding.samples_needed
        for each in recent.decisive
    )
    if recent.verdict != "drift" and (whole.verdict != "pass" or not is_lost):
        return whole
    note = because("recent_only", start=whole.figures.window.range.start, verdict=whole.verdict)
    return replace(recent, new_rows=whole.new_rows, notes=[note, *recent.notes])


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
    edges = figures.window.range
    gone = gone_operations(baseline, figures, edges.end - edges.start, policy.ignored)
    thin = replace(policy, min_samples=min(policy.min_samples, _FEWEST_IN_A_ROW))
    thin = replace(thin, min_samples_is_final=True)
    by_name = {rule.metric.name: rule for rule in rules}
    found = []
    for row in baseline.breakdown:
        current_row = current_rows.get((row.dimension, row.name))
        current = current_row.metrics if current_row else {}
        is_operation = row.dimension == "operation"
        own = policy.operations.get(row.name, {}) if is_operation else {}
        for name, rule in (by_name | own).items():
            if name not in row.metrics or rule.off:
                continue
            before = of_row(rule.metric, row.metrics[name], row)
            after = of_row(rule.metric, current.get(name, ABSENT), current_row)
            judged = judge_metric(rule, before, after, thin, risk, in_row=True)
            finding, reason = judged.finding, judged.reason
            if is_operation and row.name in gone:
                finding, reason = replace(finding, status="unmeasured"), gone[row.name]
                blocks = True
            elif name in own:  # It is no part of the total, so it is judged as a total is.
                is_judged = finding.current_samples >= thin.min_samples
                blocks = is_judged and before.figure.value is not None
            else:
                # The overflow row holds other names from one window to the next.
                may_drift = policy.confidence and row.name != OVERFLOW
                blocks = may_drift and _is_surely_worse(rule, finding)
            named = RowFinding(
                **vars(finding), dimension=row.dimension, name=row.name, blocks=blocks
            )
            found.append(Judged(named, reason, judged.advice))
    return found


def _row(judged: Judged) -> RowFinding:
    assert isinstance(judged.finding, RowFinding)
    return judged.finding


def _is_surely_worse(rule: Rule, finding: Finding) -> bool:
    """Rows hold only built-in metrics, for which higher is worse."""
    least, _ = finding.absolute_interval or (None, None)
    return finding.status == "drift" and (least or 0) > rule.allowance(finding.baseline or 0)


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
