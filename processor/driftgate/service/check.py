"""A check, from its selectors to its result: activity, choose, read, judge and report."""

import math
from dataclasses import replace
from functools import reduce

from driftgate.baselines.pinning import with_todays_names
from driftgate.baselines.records import document_scope
from driftgate.baselines.validation import validate_baseline
from driftgate.cases.comparing import judge_cases
from driftgate.causes.tracing import with_causes
from driftgate.clock import DEFAULT_PERIOD, TimeRange, to_datetime
from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import ABSENT, Figures, Source
from driftgate.documents.reasons import Reason, because
from driftgate.documents.requests import CheckOptions, Selection
from driftgate.documents.result import CheckResult, RowFinding, as_check_result
from driftgate.documents.source import require_same_source
from driftgate.errors import DriftgateError, NoBaselineError, SourceMismatchError
from driftgate.gate.absence import collapse, short_run, traffic_window
from driftgate.gate.judge import Judgement, judge, judge_against_control, with_recent
from driftgate.gate.metrics import PER_REQUEST
from driftgate.gate.noise import Noise
from driftgate.gate.onset import onset
from driftgate.gate.typical import tries_in
from driftgate.releases.activity import Activity, read_activity
from driftgate.releases.choose import Asker, Choice, Question, Refusal, choose
from driftgate.releases.scopes import UnknownScopeError, choose_scope
from driftgate.releases.selectors import required_project, validate_check
from driftgate.report.cases import with_cases_advice
from driftgate.report.result import (
    accept_command,
    describe,
    nothing_compared,
    page_url,
    with_advice,
    with_cases,
)
from driftgate.report.sentences import OF_BASELINE, OF_CONTROL, say
from driftgate.report.steps import next_step
from driftgate.series.buckets import WIDTHS
from driftgate.series.figures import block_metrics
from driftgate.series.reading import Reader
from driftgate.service.context import Context, with_case_figures

_MOST_BLOCKS = 64


def run_check(
    context: Context, selection: Selection, options: CheckOptions, asker: Asker
) -> CheckResult:
    now = context.admit(selection)
    validate_check(selection, options)
    question = Question(selection=selection, now=now, asker=asker, waited=options.waited)
    try:
        if control := options.against_version:
            result = _with_control(context, replace(question, control=control), options)
        else:
            result = _with_baseline(context, question, options)
    except (NoBaselineError, SourceMismatchError, UnknownScopeError) as error:
        is_early = isinstance(error, UnknownScopeError)
        result = nothing_compared(str(error)) if is_early else as_check_result(error)
    if result.window is None:  # A bad flag is an error, even when there was nothing to apply it to.
        pinned = options.baseline.metrics if options.baseline else {}
        context.policy(selection.project or "", pinned, options.tolerances, options.min_samples)
    result = replace(result, against_version=options.against_version)
    return replace(result, page_url=page_url(context.url, selection, options, result))


def check_metrics(
    context: Context,
    reader: Reader,
    source: Source,
    question: Question,
    options: CheckOptions,
    baseline: Baseline | None,
    *,
    find_causes: bool = True,
) -> CheckResult:
    """The five steps, against a baseline or else against the question's control."""
    activity = read_activity(reader, source.scope, question.now, context.store_trouble)

    choice = choose(activity, replace(question, pin=baseline.window if baseline else None))
    if isinstance(choice, Refusal):
        if choice.is_usage_error:
            raise DriftgateError(say(choice.reason))
        return nothing_compared(say(choice.reason), source)

    windows = [choice.window, *filter(None, [choice.recent])]
    sides = [
        _read(context, reader, source, window, choice, baseline, question) for window in windows
    ]
    if sides[0] is None:
        versions = [question.control, *choice.versions]
        return nothing_compared(say(because("never_together", versions=versions)), source)
    traffic = _read_traffic(reader, activity, baseline, question.now) if choice.is_live else None

    looks = options.looks * len(windows)
    policy = context.policy(
        source.project, sides[0][0].metrics, options.tolerances, options.min_samples, looks
    )
    judgements = []
    for reference, figures in filter(None, sides):
        active = activity.extent(figures.window.range, choice.versions)
        if isinstance(reference, Baseline):
            noise = Noise(reference.history, active, options.runs or tries_in(figures.case_figures))
            judgements.append(judge(reference, figures, policy, noise, choice.obstacle))
        else:
            judgements.append(judge_against_control(reference, figures, policy, active))
    judgement = reduce(with_recent, judgements)
    collapsed = collapse(baseline.history, *traffic) if baseline and traffic else None
    if baseline and options.run_command:
        collapsed = short_run(baseline, judgement.figures, options.runs or 1)
    judgement = replace(
        judgement,
        doubts=[*choice.doubts, *filter(None, [collapsed]), *judgement.doubts],
        notes=[*choice.notes, *judgement.notes, *_outdated(baseline)],
        age=choice.age,
    )

    step = next_step(judgement, options, question.selection)
    since = _when_it_began(reader, activity, judgement, policy.min_samples) if baseline else None
    if find_causes:
        pinned = baseline.profiles if baseline else None
        judgement = with_causes(judgement, pinned, since, reader, context.grant, context.settings)
    if baseline is None:
        return replace(describe(judgement, OF_CONTROL), **step._asdict())
    began_at = to_datetime(since) if since else None
    if since is None and not (choice.is_whole and judgement.figures is sides[0][1]):
        since = judgement.figures.window.range.start
    accept = accept_command(question.selection, options, judgement, since)
    return replace(describe(judgement), accept_command=accept, began_at=began_at, **step._asdict())


def _with_baseline(context: Context, question: Question, options: CheckOptions) -> CheckResult:
    selection, baseline = question.selection, options.baseline
    if baseline is None:
        with context.records() as records:
            baseline = records.for_check(selection.project, selection.environment)
    else:
        validate_baseline(baseline)
    scope = document_scope(baseline, selection.project, selection.environment)
    context.grant.require_project(scope.project)
    source = context.address.source(scope)
    require_same_source(baseline.source, source)

    metrics = cases = None
    if options.only != "cases" and (baseline.metrics or options.tolerances or options.only):
        with context.reader() as reader:
            metrics = check_metrics(context, reader, source, question, options, baseline)
    if options.cases is not None and options.only != "metrics":
        cases = judge_cases(baseline.cases, options.cases, options.runs, options.looks)
    result = with_cases(metrics, cases, baseline, source, options.only)
    return with_cases_advice(with_advice(result, OF_BASELINE), baseline, options)


def _with_control(context: Context, question: Question, options: CheckOptions) -> CheckResult:
    selection = question.selection
    project = required_project(selection)
    with context.reader() as reader:
        scope, _ = choose_scope(reader, project, selection, question.now, DEFAULT_PERIOD)
        source = context.address.source(scope)
        return with_advice(
            check_metrics(context, reader, source, question, options, None), OF_CONTROL
        )


def _read(
    context: Context,
    reader: Reader,
    source: Source,
    window: TimeRange,
    choice: Choice,
    baseline: Baseline | None,
    question: Question,
) -> tuple[Baseline | Figures, Figures] | None:
    """The two sides to compare. None if a control and its candidate share no time."""
    if baseline:
        figures = reader.figures(source, window, choice.versions)
        if baseline.case_figures:
            figures = with_case_figures(context, reader, figures)
        return with_todays_names(baseline, figures), figures
    # Old edges round inward, and may do so further for one version than for the other.
    while window.start < window.end:
        before = reader.figures(source, window, [question.control or ""])
        after = reader.figures(source, window, choice.versions)
        one, other = before.window.range, after.window.range
        if one == other:
            if not (before.totals.spans and after.totals.spans):
                return None
            return with_case_figures(context, reader, before), with_case_figures(
                context, reader, after
            )
        window = TimeRange(max(one.start, other.start), min(one.end, other.end))
    return None


def _read_traffic(
    reader: Reader, activity: Activity, baseline: Baseline | None, now: int
) -> tuple[TimeRange, int] | None:
    """The latest stretch, and how many requests all the scope's versions had in it."""
    if baseline is None or (window := traffic_window(baseline.history, now)) is None:
        return None
    metrics = reader.metrics(activity.scope, window, list(activity.during(window)))
    return window, metrics.get(PER_REQUEST.name, ABSENT).samples


def _outdated(baseline: Baseline | None) -> list[Reason]:
    return [because("old_baseline")] if baseline and baseline.version == 1 else []


def _when_it_began(
    reader: Reader, activity: Activity, judgement: Judgement, fewest: int
) -> int | None:
    """When the worst drift began, if that was partway through the window."""
    drifted = [each.finding for each in judgement.decisive if each.finding.status == "drift"]
    if not drifted:
        return None
    if judgement.figures.case_figures:
        return None
    worst = max(drifted, key=lambda each: abs(each.delta or math.inf))
    row = (worst.dimension, worst.name) if isinstance(worst, RowFinding) else None
    window = judgement.figures.window
    length = judgement.active.end - judgement.active.start
    width = next((each for each in WIDTHS if length <= _MOST_BLOCKS * each), WIDTHS[-1])
    blocks = reader.blocks(
        activity.scope, window.service_versions, window.range, width, row_digests=bool(row)
    )
    figures = [
        (each.start, block_metrics(each.tallies, row).get(worst.metric, ABSENT)) for each in blocks
    ]
    return onset(worst, figures, fewest)
