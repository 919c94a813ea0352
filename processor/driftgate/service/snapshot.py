"""Pinning a baseline: from a window of spans, from a suite's results, or from both."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise

from driftgate.baselines.history import FINE_REACH, FINE_WIDTH, measure_history, with_traffic
from driftgate.baselines.noise import with_run_noise, with_time_noise
from driftgate.baselines.pinning import pin, with_request_usage
from driftgate.baselines.records import replacement_changes
from driftgate.baselines.validation import validate_baseline
from driftgate.cases.comparing import passing, pinnable
from driftgate.causes.profiles import read_profiles
from driftgate.causes.sample import Sample, Subject
from driftgate.clock import (
    DAY,
    DEFAULT_PERIOD,
    HOUR,
    MINUTE,
    SECOND,
    TimeRange,
    next_second,
    to_datetime,
)
from driftgate.documents.baseline import Baseline, History, Pinned
from driftgate.documents.cases import Suite, validate_cases
from driftgate.documents.figures import Figures, Source, Totals, Window
from driftgate.documents.reasons import because
from driftgate.documents.requests import Selection, SnapshotOptions
from driftgate.errors import NotPinnedError
from driftgate.gate.gating import baseline_of
from driftgate.gate.quantities import with_detectable
from driftgate.gate.typical import FEWEST_CASES
from driftgate.releases.activity import Activity, read_activity
from driftgate.releases.choose import choose_to_pin
from driftgate.releases.scopes import UnknownScopeError, choose_scope
from driftgate.releases.selectors import required_project, resolve_window
from driftgate.report.sentences import say
from driftgate.series.bucket_table import mark_end
from driftgate.series.reading import Reader
from driftgate.service.context import Context, with_case_figures
from driftgate.traces.usage import read_request_usage

_HISTORY = ((HOUR, 7 * DAY), (FINE_WIDTH, FINE_REACH), (MINUTE, HOUR))
"""The widths of block in which a service's history is read, and how far back."""


class _EmptyWindowError(NotPinnedError):
    pass


def take_snapshot(context: Context, selection: Selection, options: SnapshotOptions) -> Pinned:
    now = context.admit(selection)
    project = required_project(selection)
    context.policy(project, {}, (), options.min_samples)  # A bad flag is reported before any wait.
    if options.replaces:
        validate_baseline(options.replaces)
    validate_cases(options.cases)
    cases = pinnable(options.cases or {})
    if options.cases is not None and not cases:
        raise NotPinnedError(
            "Nothing was pinned, because the results hold no case that ran. "
            "Run the suite, and give its results."
        )
    window = resolve_window(selection, now, next_second(now), DEFAULT_PERIOD)
    # Once the pin's last second is over, whatever is sent next lies on the check's side.
    context.clock.sleep_until(window.end)

    try:
        baseline, notes = _pin_spans(context, selection, options, window, now)
    except (UnknownScopeError, _EmptyWindowError) as why:
        if not passing(cases):
            also = " No case passes, either." if cases else ""
            raise NotPinnedError(f"Nothing was pinned. {why}{also}") from None
        figures = _no_figures(context, project, selection.environment, window.end)
        history = History(runs=len(options.run_ends or ()))
        baseline = replace(
            baseline_of(figures, _this_second(context)), cases=cases, history=history
        )
        notes = [f"Only cases were pinned, and no metric. {why}"]
    if not options.record:
        changed = replacement_changes(options.replaces, baseline, "snapshot", force=options.force)
        return Pinned(baseline=baseline, revision=None, changes=changed, notes=notes)
    with context.records(write=True) as records:
        return replace(records.put(baseline, "snapshot", force=options.force), notes=notes)


def _this_second(context: Context) -> datetime:
    return to_datetime(context.clock.now() // SECOND * SECOND)


def import_cases(
    context: Context, suite: Suite, project: str, environment: str | None, *, force: bool
) -> Pinned:
    validate_cases(suite.cases)
    figures = _no_figures(context, project, environment, context.clock.now() // SECOND * SECOND)
    baseline = baseline_of(figures, suite.at or figures.window.end)
    baseline = replace(baseline, cases=pinnable(suite.cases))
    validate_baseline(baseline)
    with context.records(write=True) as records:
        pinned = records.put(baseline, "import", force=force)
    if passing(baseline.cases):
        return pinned
    return replace(pinned, notes=["No case passes, so every check will be inconclusive."])


def read_figures(
    reader: Reader, activity: Activity, source: Source, versions: list[str], window: TimeRange
) -> tuple[Figures, str | None]:
    """A window's figures, and why it has no spans if it has none."""
    figures = reader.figures(source, window, versions)
    if not figures.totals.spans:
        return figures, say(activity.why_empty(window, versions[0] if len(versions) == 1 else None))
    losses = [f"Some {say(each)}." for each in activity.losses(window)]
    return replace(figures, notes=[*figures.notes, *losses]), None


def _pin_spans(
    context: Context, selection: Selection, options: SnapshotOptions, window: TimeRange, now: int
) -> tuple[Baseline, list[str]]:
    project = required_project(selection)
    with context.reader() as reader:
        scope, _ = choose_scope(reader, project, selection, now, DEFAULT_PERIOD)
    window = replace(window, end=mark_end(context.database, project, scope.environment, window.end))
    with context.reader() as reader:
        activity = read_activity(reader, scope, now)
        baseline, notes = pin_window(context, reader, activity, selection, options, window, now)
        subject = Subject(scope, baseline.window.service_versions, baseline.window.range)
        profiles = read_profiles(Sample(reader.connection, context.grant), subject)
    return replace(baseline, profiles=profiles), notes


def pin_window(
    context: Context,
    reader: Reader,
    activity: Activity,
    selection: Selection,
    options: SnapshotOptions,
    window: TimeRange,
    now: int,
) -> tuple[Baseline, list[str]]:
    """A window's baseline, with notes. It writes nothing, and reads nothing after the window."""
    scope = activity.scope
    versions, own = choose_to_pin(activity, selection, window, now)
    figures, why_empty = read_figures(
        reader, activity, context.address.source(scope), versions, own
    )
    if why_empty:
        raise _EmptyWindowError(f"There is no traffic: {why_empty}.")
    figures = with_case_figures(context, reader, figures)
    notes = list(figures.notes)
    if not selection.service_version and (others := activity.during(window).keys() - versions):
        notes.append(say(because("one_release", version=versions[0], others=others)))
    policy = context.policy(scope.project, figures.metrics, (), options.min_samples)
    baseline = pin(figures, policy, _this_second(context), pinnable(options.cases or {}))
    if figures.totals.llm_calls or figures.totals.cost_usd:
        active = activity.extent(own, versions)
        last_day = TimeRange(max(active.start, active.end - DAY), own.end)
        usage = read_request_usage(reader.connection, scope, versions, last_day, context.grant)
        baseline = with_request_usage(baseline, *usage)
    baseline, more = with_history(reader, activity, baseline, window, options.run_ends or ())
    return with_detectable(baseline, policy), notes + more


def with_history(
    reader: Reader,
    activity: Activity,
    baseline: Baseline,
    selected: TimeRange,
    run_ends: Sequence[int],
) -> tuple[Baseline, list[str]]:
    """Adds how the scope behaved: between the pinned runs, or else over its last week."""
    pinned, scope = baseline.window, activity.scope
    active = activity.extent(pinned.range, pinned.service_versions)
    minutes = (active.end - active.start) // MINUTE
    if run_ends or len(baseline.case_figures) >= FEWEST_CASES:
        edges = pairwise([pinned.range.start, *run_ends])
        runs = [reader.tallies(scope, pinned.service_versions, TimeRange(*each)) for each in edges]
        baseline, odd = with_run_noise(replace(baseline, history=History(minutes=minutes)), runs)
        return baseline, [say(because("odd_run", run=run)) for run in odd]

    by_width = {}
    for width, reach in _HISTORY:
        window = TimeRange(max(0, selected.end - reach), selected.end)
        # Minutes only help a scope that is too young to have longer blocks.
        if width > MINUTE or activity.slots[0].first > window.start:
            versions = list(activity.during(window))
            by_width[width] = list(reader.blocks(scope, versions, window, width, row_digests=False))
    hours, fine = by_width[HOUR], by_width[FINE_WIDTH]
    history = replace(measure_history(hours, fine, active.start), minutes=minutes)
    # Only the selected time, so that pinning since a fall in traffic accepts that fall.
    hours, fine = ([b for b in each if b.end > selected.start] for each in (hours, fine))
    baseline = replace(baseline, history=with_traffic(history, hours, fine))
    return with_time_noise(baseline, by_width), []


def _no_figures(context: Context, project: str, environment: str | None, end: int) -> Figures:
    with context.records() as records:
        source = context.address.source(records.scope_for_cases(project, environment))
    window = Window(start=to_datetime(end), end=to_datetime(end))
    return Figures(source=source, window=window, metrics={}, totals=Totals())
