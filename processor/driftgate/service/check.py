"""A check, from its selectors to its result: activity, choose, read, judge and report."""

from dataclasses import replace

from driftgate.baselines.records import document_scope
from driftgate.baselines.validation import validate_baseline
from driftgate.cases.comparing import judge_cases
from driftgate.clock import DEFAULT_PERIOD, TimeRange
from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import Figures, Source
from driftgate.documents.reasons import because
from driftgate.documents.requests import CheckOptions, Selection
from driftgate.documents.result import CheckResult, as_check_result
from driftgate.documents.source import require_same_source
from driftgate.errors import DriftgateError, NoBaselineError, SourceMismatchError
from driftgate.gate.judge import judge, judge_against_control
from driftgate.releases.activity import read_activity
from driftgate.releases.choose import Choice, Question, Refusal, choose
from driftgate.releases.scopes import UnknownScopeError, choose_scope
from driftgate.releases.selectors import required_project, validate_check
from driftgate.report.result import describe, nothing_compared, page_url, with_cases
from driftgate.report.sentences import OF_BASELINE, OF_CONTROL, Terms, say
from driftgate.series.reading import Reader
from driftgate.service.context import Context


def run_check(
    context: Context, selection: Selection, options: CheckOptions, *, is_rollout: bool = False
) -> CheckResult:
    now = context.admit(selection)
    validate_check(selection, options)
    question = Question(selection=selection, now=now, is_rollout=is_rollout, waited=options.waited)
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
) -> CheckResult:
    """The five steps, against a baseline or else against the question's control."""
    activity = read_activity(reader, source.scope, question.now)

    choice = choose(activity, replace(question, pin=baseline.window if baseline else None))
    if isinstance(choice, Refusal):
        if choice.is_usage_error:
            raise DriftgateError(say(choice.reason))
        return nothing_compared(say(choice.reason))

    if baseline:
        control, figures = None, reader.figures(source, choice.window, choice.versions)
    elif sides := _read_together(reader, source, choice, question.control or ""):
        control, figures = sides
    else:
        versions = [question.control, *choice.versions]
        return nothing_compared(say(because("never_together", versions=versions)))

    reference = baseline or control
    assert reference
    policy = context.policy(
        source.project, reference.metrics, options.tolerances, options.min_samples, options.looks
    )
    if isinstance(reference, Baseline):
        judgement = judge(reference, figures, policy, choice.doubt)
    else:
        judgement = judge_against_control(reference, figures, policy)

    judgement = replace(judgement, notes=[*choice.notes, *judgement.notes])
    return describe(judgement, _terms(options))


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
        cases = judge_cases(baseline.cases, options.cases)
    return with_cases(metrics, cases, baseline, source, options.only)


def _with_control(context: Context, question: Question, options: CheckOptions) -> CheckResult:
    selection = question.selection
    project = required_project(selection)
    with context.reader() as reader:
        scope, _ = choose_scope(reader, project, selection, question.now, DEFAULT_PERIOD)
        source = context.address.source(scope)
        return check_metrics(context, reader, source, question, options, None)


def _read_together(
    reader: Reader, source: Source, choice: Choice, control: str
) -> tuple[Figures, Figures] | None:
    """Both sides, with the same edges. Old edges round inward, and may differ by version."""
    window = choice.window
    while window.start < window.end:
        before = reader.figures(source, window, [control])
        after = reader.figures(source, window, choice.versions)
        one, other = before.window.range, after.window.range
        if one == other:
            return (before, after) if before.totals.spans and after.totals.spans else None
        window = TimeRange(max(one.start, other.start), min(one.end, other.end))
    return None


def _terms(options: CheckOptions) -> Terms:
    if options.against_version:
        return OF_CONTROL
    if options.baseline:
        return Terms(accept=f"driftgate {'run' if options.under_run else 'snapshot'} -o FILE")
    return OF_BASELINE
