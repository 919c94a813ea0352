"""Backtests the gate: pins the earlier part of a history, and judges the windows that follow."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from driftgate.clock import DAY, MINUTE, to_datetime
from driftgate.documents.baseline import Baseline
from driftgate.documents.calibration import Alarms, Calibration, Catch, Cause, Change
from driftgate.documents.figures import ADDS_TO_TOTALS, Centroid, Figure, Figures, Row, Sketch
from driftgate.documents.requests import Selection, SnapshotOptions
from driftgate.documents.result import PASSING, Finding, RowFinding
from driftgate.documents.wording import duration, listed
from driftgate.errors import DriftgateError, NotPinnedError
from driftgate.gate.evidence import sketch_name
from driftgate.gate.judge import Judgement, judge
from driftgate.gate.metrics import metric_of
from driftgate.gate.noise import Noise, scaled_figure
from driftgate.gate.policy import Policy, ProjectPolicyConfig, resolve_policy
from driftgate.gate.quantities import MUST_RULE_OUT
from driftgate.gate.typical import tries_in
from driftgate.releases.activity import Activity
from driftgate.releases.choose import Choice, Question, choose
from driftgate.releases.replay import Trial, as_of, plan_replay, read_history
from driftgate.releases.scopes import choose_scope
from driftgate.releases.selectors import named_version, required_project
from driftgate.report.calibration import policy_yaml, setting
from driftgate.report.result import describe
from driftgate.series.reading import Reader
from driftgate.service.context import Context, with_case_figures
from driftgate.service.snapshot import pin_window

WORSE_BY = (0.2, MUST_RULE_OUT, 1.0)
MOST_RED = 0.05
MOST_MISSED = 0.05
ENOUGH_CHECKS = 20
"""Fewer cannot show that a policy misses only one regression in twenty."""
MOST_CHECKS = 168

_MOST_ROWS = 4_000
"""About how many breakdown rows are judged over all windows, which bounds the time taken."""
_MOST_CAUSES = 10
_ENOUGH_PINNED = 6 * DAY
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class _Check:
    """One window, read once and judged many times."""

    choice: Choice
    figures: Figures
    noise: Noise


@dataclass(frozen=True)
class _Replay:
    """Some windows, judged against one baseline under one policy."""

    baseline: Baseline
    policy: Policy
    checks: Sequence[_Check]

    def _judge(self, check: _Check, figures: Figures) -> Judgement:
        found = judge(self.baseline, figures, self.policy, check.noise, check.choice.obstacle)
        return replace(found, doubts=[*check.choice.doubts, *found.doubts])

    @cached_property
    def judgements(self) -> list[Judgement]:
        return [self._judge(check, check.figures) for check in self.checks]

    @property
    def red(self) -> list[Judgement]:
        return [each for each in self.judgements if each.verdict != "pass"]

    @property
    def alarms(self) -> Alarms:
        verdicts, checks = Counter(each.verdict for each in self.red), len(self.checks)
        return Alarms(
            checks=checks,
            drift=verdicts["drift"],
            inconclusive=verdicts["inconclusive"],
            drift_rate=verdicts["drift"] / max(checks, 1),
            inconclusive_rate=verdicts["inconclusive"] / max(checks, 1),
        )

    @property
    def causes(self) -> list[Cause]:
        counts = Counter(
            (f.metric, f.dimension, f.name) if isinstance(f, RowFinding) else (f.metric, None, None)
            for judgement in self.red
            for f in _blocking(judgement)
        )
        return [
            Cause(metric=metric, dimension=dimension, name=name, checks=checks)
            for (metric, dimension, name), checks in counts.most_common(_MOST_CAUSES)
        ]

    def catches(self, worse_by: float) -> Iterator[Catch]:
        """Quantities are judged apart, so one judgement with all of them worse serves for each."""
        rules = self.policy.rules
        quantity_of = {
            name: rules[name].metric.quantity
            for name, figure in self.baseline.metrics.items()
            if figure.gated and rules[name].metric.unit != "rate"
        }
        drifts, blocks = Counter[str | None](), Counter[str | None]()
        for check in self.checks:
            found = _blocking(self._judge(check, _made_worse(check.figures, worse_by)))
            blocks.update({quantity_of.get(f.metric) for f in found})
            drifts.update(
                {quantity_of.get(f.metric) for f in found if f.status == "drift" and not f.improved}
            )
        for quantity in dict.fromkeys(quantity_of.values()):
            yield Catch(
                quantity=quantity,
                worse_by=worse_by,
                drift_rate=drifts[quantity] / len(self.checks),
                pass_rate=(len(self.checks) - blocks[quantity]) / len(self.checks),
            )


def backtest(context: Context, selection: Selection, window: str | None) -> Calibration:
    now, project = context.admit(selection), required_project(selection)
    with context.reader() as reader:
        scope, period = choose_scope(reader, project, selection, now, "all")
        source, version = context.address.source(scope), named_version(selection)
        activity = read_history(reader, scope, period, now)
        plan = plan_replay(reader, activity, period, version, window, now, context.grant)
        try:
            baseline, _ = pin_window(
                context,
                reader,
                as_of(activity, plan.pin.end),
                Selection(project=project, service_version=plan.pinned_version),
                SnapshotOptions(run_ends=plan.run_ends),
                plan.pin,
                plan.pin.end,
            )
        except NotPinnedError as why:
            raise DriftgateError(f"The earlier part of the history is too thin. {why}") from None
        rows = len(baseline.breakdown) + len(baseline.case_figures)
        most = min(max(_MOST_ROWS // max(rows, 1), ENOUGH_CHECKS), MOST_CHECKS)
        trials = _spread(plan.trials, most)
        checks = [_read(context, reader, activity, baseline, each) for each in trials]

    policy, pinned = context.policy(project, baseline.metrics), baseline.window.service_versions
    same = _Replay(baseline, policy, [c for c in checks if c.choice.versions[0] in pinned])
    other = _Replay(baseline, policy, [c for c in checks if c.choice.versions[0] not in pinned])
    telling = same if len(same.checks) >= min(len(other.checks), ENOUGH_CHECKS) else other
    notes = []
    if len(trials) < len(plan.trials):
        notes.append(f"Of {len(plan.trials):,} windows, a spread of {len(trials)} was checked.")
    if telling is other:
        notes.append("The catches and causes come from other versions, which may really differ.")
    result = Calibration(
        source=source,
        pinned=baseline.window,
        history=replace(
            checks[0].figures.window,
            end=checks[-1].figures.window.end,
            service_versions=list(dict.fromkeys(each.version for each in trials)),
        ),
        window=plan.window,
        current=same.alarms,
        other_versions=other.alarms,
        catches=[catch for worse_by in WORSE_BY for catch in telling.catches(worse_by)],
        causes=telling.causes,
        changes=[
            Change(before=baseline.window, after=e.figures.window, description=describe(e).summary)
            for e in other.red
        ],
        advice=list(_advice(telling, is_suite=plan.window is None)),
        notes=notes,
    )
    if same.alarms.red_rate <= MOST_RED or len(same.checks) < ENOUGH_CHECKS:
        return result
    return _with_policy(context, result, same, activity.other_environments(period))


def _spread(trials: Sequence[Trial], most: int) -> list[Trial]:
    """Picks by the golden ratio, because an even stride can land on the same hours every day."""
    chosen = sorted(range(len(trials)), key=lambda at: at * _GOLDEN % 1)[:most]
    return [trials[at] for at in sorted(chosen)]


def _read(
    context: Context, reader: Reader, activity: Activity, baseline: Baseline, trial: Trial
) -> _Check:
    """Reads what `check --since --until --service-version` would have, as the window ended."""
    since, until = (to_datetime(at).isoformat() for at in (trial.window.start, trial.window.end))
    selection = Selection(service_version=trial.version, since=since, until=until)
    choice = choose(
        activity, Question(selection=selection, now=trial.window.end, pin=baseline.window)
    )
    assert isinstance(choice, Choice)  # A version that is named with its times is never refused.
    figures = reader.figures(baseline.source, choice.window, choice.versions)
    if baseline.case_figures:
        figures = with_case_figures(context, reader, figures)
    active = activity.extent(figures.window.range, choice.versions)
    return _Check(choice, figures, Noise(baseline.history, active, tries_in(figures.case_figures)))


def _blocking(judgement: Judgement) -> list[Finding]:
    return [each.finding for each in judgement.decisive if each.finding.status not in PASSING]


def _made_worse(figures: Figures, share: float) -> Figures:
    """The window, had every sample of every quantity but the rates been worse by this share."""
    factors: dict[str, float] = {}
    for name, figure in figures.metrics.items():
        metric = metric_of(name, figure)
        if metric and metric.unit != "rate" and figure.value is not None:
            grows = (metric.worse == "higher") == (figure.value >= 0)
            for key in (name, metric.quantity, sketch_name(metric)):
                factors[key] = 1 + share if grows else 1 - share

    def of_metrics(metrics: Mapping[str, Figure]) -> dict[str, Figure]:
        return {name: scaled_figure(each, factors.get(name, 1)) for name, each in metrics.items()}

    def of_samples(samples: Mapping[str, list[float]]) -> dict[str, list[float]]:
        return {key: [v * factors.get(key, 1) for v in values] for key, values in samples.items()}

    def of_sketch(sketch: Sketch, factor: float) -> Sketch:
        return Sketch(centroids=[Centroid(m=e.m * factor, c=e.c) for e in sketch.centroids])

    def of_row(row: Row) -> Row:
        return replace(row, metrics=of_metrics(row.metrics), ladders=of_samples(row.ladders))

    return replace(
        figures,
        metrics=of_metrics(figures.metrics),
        breakdown=[of_row(r) if ADDS_TO_TOTALS[r.dimension] else r for r in figures.breakdown],
        sketches={key: of_sketch(e, factors.get(key, 1)) for key, e in figures.sketches.items()},
        case_figures={name: of_samples(tries) for name, tries in figures.case_figures.items()},
    )


def _advice(replay: _Replay, *, is_suite: bool) -> Iterator[str]:
    alarms, baseline = replay.alarms, replay.baseline
    if alarms.red_rate <= MOST_RED:
        return
    if is_suite:
        yield "Pin more runs, with `driftgate run --repeat`, so that the pin knows how they vary."
        return
    if baseline.history.minutes * MINUTE < _ENOUGH_PINNED:
        yield (
            f"Pin longer: this pin held {duration(baseline.history.minutes * MINUTE)} of traffic, "
            "and it takes several days to learn the wander and the daily cycle."
        )
    if alarms.inconclusive:
        yield "Check a longer window, which has more samples. Try one here with --window."
    if alarms.drift:
        yield "Look at the causes: a lasting change without a new version is real, and needs a pin."


def _with_policy(
    context: Context, result: Calibration, replay: _Replay, environments: set[str]
) -> Calibration:
    """Adds the first policy that halves the red checks and still stops a regression."""
    project, config, refused = result.source.project, context.settings.policy, []
    for summary, section in _policies(replay, config.projects.get(project, ProjectPolicyConfig())):
        policy = resolve_policy(
            config.model_copy(update={"projects": {project: section}}),
            project,
            configured=context.settings.definitions,
            figures=replay.baseline.metrics,
        )
        tried = replace(replay, policy=policy)
        if tried.alarms.red_rate > replay.alarms.red_rate / 2:
            continue
        missed = max((each.pass_rate for each in tried.catches(MUST_RULE_OUT)), default=0)
        outcome = f"a change of {MUST_RULE_OUT:.0%} for the worse passed {missed:.0%} of checks"
        if missed > MOST_MISSED:
            refused.append(f"Do not {summary}: replayed with that, {outcome}.")
            continue
        advice = f"You can {summary}, with the policy below. Replayed with it, {outcome}."
        reach = f"A policy covers the whole project, so it also applies to {listed(environments)}."
        return replace(
            result,
            advice=[*result.advice, advice],
            policy=policy_yaml(project, section),
            proposed=tried.alarms,
            notes=[*result.notes, *[reach] * bool(environments)],
        )
    return replace(result, advice=[*result.advice, *refused])


def _policies(
    replay: _Replay, section: ProjectPolicyConfig
) -> Iterator[tuple[str, ProjectPolicyConfig]]:
    """The project's section with its worst operation ignored, and then with wider tolerances."""
    operations = [e.name for e in replay.causes if e.dimension == "operation" and e.name]
    if operations:
        ignored = {**section.operations, operations[0]: "ignore"}
        summary = f"stop gating the operation {operations[0]}"
        yield summary, section.model_copy(update={"operations": ignored})

    wider = {}
    for name in dict.fromkeys(each.metric for each in replay.causes):
        rule = replay.policy.rules[name]
        moves = [
            max(abs(f.delta), abs(f.typical.delta) if f.typical else 0)
            for judgement in replay.judgements
            for f in (each.finding for each in judgement.totals)
            if f.metric == name and f.delta is not None
        ]
        needed = math.ceil(20 * np.quantile(moves or [0], 1 - MOST_RED)) / 20
        if rule.metric.unit != "rate" and needed > (rule.tolerance.relative or 0):
            wider[name] = setting(replace(rule.tolerance, relative=needed), rule.metric.unit)
    if wider:
        summary = "widen " + " and ".join(f"{name} to {each}" for name, each in wider.items())
        yield summary, section.model_copy(update={"tolerances": section.tolerances | wider})
