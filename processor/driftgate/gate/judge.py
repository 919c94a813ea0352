"""The fourth step of a check: a baseline, a window's figures and a policy give a judgement."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from driftgate.clock import TimeRange
from driftgate.documents.baseline import Baseline, History
from driftgate.documents.figures import ABSENT, OVERFLOW, Figure, Figures, Row, Window
from driftgate.documents.reasons import Reason, because
from driftgate.documents.result import PASSING, Finding, RowFinding, Verdict
from driftgate.gate.absence import gone_operations
from driftgate.gate.evidence import of_row
from driftgate.gate.explaining import explain, rate_changes
from driftgate.gate.findings import Judged, judge_metric, unknown_metric, with_unpriced
from driftgate.gate.gating import baseline_of, mark_gated, why_incomparable
from driftgate.gate.intervals import METRICS_RISK, ROWS_RISK, risk_of_each
from driftgate.gate.metrics import typical_holder
from driftgate.gate.mix import at_one_mix, operations, requests_by_operation, usage_factor
from driftgate.gate.noise import Noise
from driftgate.gate.policy import Policy, Rule
from driftgate.gate.quantities import with_evidence, with_typical
from driftgate.gate.slow_cases import judge_slow_cases
from driftgate.gate.typical import typical_change

_NOTABLE_CYCLE = 0.02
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
    active: TimeRange
    """From the window's first span to its last."""
    is_against_control: bool = False

    @property
    def decisive(self) -> list[Judged]:
        return [*self.totals, *(each for each in self.rows if _row(each).blocks)]

    @property
    def verdict(self) -> Verdict:
        statuses = {each.finding.status for each in self.decisive}
        if "drift" in statuses:
            return "drift"
        return "pass" if statuses and statuses <= {*PASSING} and not self.doubts else "inconclusive"

    @property
    def is_borderline(self) -> bool:
        cases = [each for each in self.rows if _row(each).dimension == "case"]
        is_noise = any(each.finding.status == "noise" for each in (*self.totals, *cases))
        return self.verdict == "pass" and is_noise

    @property
    def more_data_could_help(self) -> bool:
        def could_help(finding: Finding) -> bool:
            # Unlike a pin, a control grows too.
            both_grow = self.is_against_control and finding.status == "insufficient"
            return bool(finding.samples_needed) or both_grow

        could = bool(self.doubts) or any(could_help(each.finding) for each in self.decisive)
        return self.verdict == "inconclusive" and could


def judge(
    baseline: Baseline,
    figures: Figures,
    policy: Policy,
    noise: Noise | None = None,
    obstacle: Reason | None = None,
) -> Judgement:
    """`obstacle` says why the window has nothing to judge."""
    noise = noise or Noise()
    if not policy.confidence:
        noise = replace(noise, history=History())
    baseline = noise.at_these_hours(baseline)
    if obstacle:
        figures = replace(figures, metrics={}, breakdown=[], sketches={}, case_figures={})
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

    rows = [] if obstacle else _judge_rows(baseline, figures, compared, policy, noise)
    by_quantity: dict[str, list[Rule]] = {}
    for rule in compared:
        apart = policy.apart(rule.metric)
        if apart and not operations(rule.metric, baseline.breakdown).keys() - apart:
            not_gated[rule.metric.name] = because("only_by_operation")
        else:
            by_quantity.setdefault(rule.metric.quantity, []).append(rule)
    if policy.confidence:
        firsts = {quantity: rules[0] for quantity, rules in by_quantity.items()}
        rows += judge_slow_cases(baseline.case_figures, figures.case_figures, firsts)

    risk = risk_of_each(METRICS_RISK, len(compared), policy.looks)
    repriced = rate_changes(baseline.breakdown, figures.breakdown)
    adjustments: dict[str, Reason] = {}
    for rules in by_quantity.values():
        found, notes = _judge_quantity(rules, baseline, figures, policy, noise, risk)
        adjustments = {note.code: note for note in notes} | adjustments
        for rule, judged in zip(rules, found, strict=True):
            if obstacle and judged.reason == because("unreported"):
                judged = replace(judged, reason=obstacle)
            if judged.finding.status == "drift":
                lines = explain(judged.finding, rule, baseline, figures, [*map(_row, rows)])
                judged = replace(judged, explanation=lines)
                if repriced and rule.metric.unit == "usd":
                    reason = because("repriced", move=judged.reason, models=list(repriced))
                    judged = replace(judged, reason=reason)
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
        notes=[*adjustments.values(), *notes],
        active=noise.active,
    )


def _judge_quantity(
    rules: Sequence[Rule],
    baseline: Baseline,
    figures: Figures,
    policy: Policy,
    noise: Noise,
    risk: float,
) -> tuple[list[Judged], list[Reason]]:
    """The findings of one quantity's figures, and notes on how the two sides were made alike."""
    found, sides = [], []
    notes: list[Reason] = []
    for rule in rules:
        metric = rule.metric
        mixed = at_one_mix(metric, baseline, figures, policy.apart(metric))
        sides.append(both := replace(mixed, pinned=noise.with_wander(metric, mixed.pinned)))
        judged = judge_metric(
            rule, both.pinned, both.current, policy, risk, pin_grows=noise.pin_grows
        )
        if metric.unit == "usd" and judged.finding.status != "drift" and figures.metrics:
            models = figures.totals.unpriced_models
            judged = with_unpriced(judged, both.pinned.figure, both.current.figure, models)
        found.append(judged)
        notes += filter(None, [mixed.note])
    first = rules[0]
    if abs(moved := noise.levels.get(first.metric.quantity, 1) - 1) > _NOTABLE_CYCLE:
        notes.append(because("like_hours", metric=first.metric.quantity, change=moved))
    if policy.confidence and first.metric.unit != "rate":
        change = typical_change(first.metric, baseline, figures, policy.apart(first.metric), noise)
        has_drifted = any(each.finding.status == "drift" for each in found)
        found[0] = with_typical(found[0], first, change, policy.looks, may_rule=not has_drifted)
        if all(each.finding.status != "drift" for each in found):
            found[0] = with_evidence(
                found[0], first, sides[0], change, policy.looks, pin_grows=noise.pin_grows
            )
    return found, notes


def with_recent(whole: Judgement, recent: Judgement) -> Judgement:
    """The judgement that counts, of a long window and its end. A thin end blocks nothing."""
    is_lost = any(
        each.finding.status == "unmeasured" and (not each.finding.samples_needed or each.is_gone)
        for each in recent.decisive
    )
    if recent.verdict != "drift" and (whole.verdict != "pass" or not is_lost):
        return whole
    note = because("recent_only", start=whole.figures.window.range.start, verdict=whole.verdict)
    return replace(recent, new_rows=whole.new_rows, notes=[note, *recent.notes])


def judge_against_control(
    control: Figures, candidate: Figures, policy: Policy, active: TimeRange
) -> Judgement:
    """The control stands where a pin would."""
    baseline = baseline_of(mark_gated(control, policy), control.window.end)
    # A pin names what it is too thin to gate, and a person accepts that. Nobody saw this control.
    thin = _too_thin(baseline, policy)
    required = {name: replace(policy.rules[name], required=True) for name in thin}
    policy = replace(policy, rules=policy.rules | required)
    judgement = judge(baseline, candidate, policy, Noise(active=active, pin_grows=True))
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
    baseline: Baseline, figures: Figures, rules: Sequence[Rule], policy: Policy, noise: Noise
) -> list[Judged]:
    """Repeats the comparison for each row, so that none can hide in the total."""
    current_rows = {(row.dimension, row.name): row for row in figures.breakdown}
    intervals = sum(rule.metric.name in row.metrics for row in baseline.breakdown for rule in rules)
    risk = risk_of_each(ROWS_RISK, intervals, policy.looks)
    gone = gone_operations(baseline, figures, noise.active.end - noise.active.start, policy.ignored)
    thin = replace(policy, min_samples=min(policy.min_samples, _FEWEST_IN_A_ROW))
    by_name = {rule.metric.name: rule for rule in rules}
    requests = requests_by_operation(figures)
    # More of a dear operation makes its model's calls dearer, with no change to any request.
    by_mix = {
        n: usage_factor(rule.metric, baseline.breakdown, requests) for n, rule in by_name.items()
    }
    found = []
    for row in baseline.breakdown:
        current_row = current_rows.get((row.dimension, row.name))
        current = current_row.metrics if current_row else {}
        is_operation = row.dimension == "operation"
        own = policy.operations.get(row.name, {}) if is_operation else {}
        for name, rule in (by_name | own).items():
            if name not in row.metrics or rule.off:
                continue
            own_wander = row.metrics.get(typical_holder(rule.metric).name, ABSENT).wander or 0
            before = noise.with_wander(
                rule.metric, of_row(rule.metric, row.metrics[name], row), own_wander
            )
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
                blocks = may_drift and _is_surely_worse(rule, finding, by_mix[name])
            named = RowFinding(
                **vars(finding), dimension=row.dimension, name=row.name, blocks=blocks
            )
            flag = "ignore" if is_operation and row.name in gone else judged.flag
            found.append(Judged(named, reason, flag))
    return found


def _row(judged: Judged) -> RowFinding:
    assert isinstance(judged.finding, RowFinding)
    return judged.finding


def _is_surely_worse(rule: Rule, finding: Finding, by_mix: float) -> bool:
    """Rows hold only built-in metrics, for which higher is worse."""
    least, _ = finding.absolute_interval or (None, None)
    pinned = finding.baseline or 0
    expected = pinned * max(by_mix, 1)
    return finding.status == "drift" and pinned + (least or 0) > expected + rule.allowance(expected)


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
