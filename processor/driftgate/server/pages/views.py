"""What the list of projects shows, and what the page of one project shows."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime

from driftgate.clock import to_datetime
from driftgate.documents.baseline import Baseline, Revision
from driftgate.documents.figures import Project
from driftgate.documents.requests import CheckOptions
from driftgate.documents.result import CheckResult, as_check_result
from driftgate.documents.wording import moment
from driftgate.errors import DriftgateError, NoBaselineError, UnavailableError
from driftgate.releases.timeline import Timeline
from driftgate.server.pages.query import ListQuery, ProjectQuery, State
from driftgate.service.service import Service
from driftgate.service.verdicts import ScopeVerdict

PAGE_SIZE = 100

_WORST_FIRST: tuple[State, ...] = (
    "drift",
    "error",
    "source_mismatch",
    "inconclusive",
    "pending",
    "pass",
    "not_judged",
    "no_baseline",
)


@dataclass(frozen=True)
class Entry:
    project: Project
    state: State
    result: CheckResult | None
    has_cases: bool = False


@dataclass(frozen=True)
class ListView:
    entries: list[Entry]
    counts: dict[State, int]
    """Of those whose name matches."""
    page: int
    pages: int
    checked_at: datetime | None
    """Of the oldest verdict, since they are kept for a while."""
    is_empty: bool
    """Whether there is no project at all."""


def view_list(service: Service, query: ListQuery) -> ListView:
    projects = service.projects()
    verdicts = service.verdicts()
    by_scope = {(each.record.project, each.record.environment): each for each in verdicts}
    wanted = query.name.strip().casefold()
    entries = [
        _entry(each, by_scope.get((each.project, each.environment)))
        for each in projects
        if wanted in f"{each.project} {each.environment or ''}".casefold()
    ]
    entries.sort(key=lambda entry: _WORST_FIRST.index(entry.state))
    counts = Counter(entry.state for entry in entries)
    entries = [entry for entry in entries if query.verdict in (None, entry.state)]
    pages = max(1, -(-len(entries) // PAGE_SIZE))
    page = min(query.page, pages)
    shown = entries[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    checks = (to_datetime(each.checked_at) for each in verdicts if each.checked_at)
    checked_at = min(checks, default=None)
    return ListView(shown, counts, page, pages, checked_at, is_empty=not projects)


def _entry(project: Project, verdict: ScopeVerdict | None) -> Entry:
    if verdict:
        result = verdict.result
        state: State = result.verdict if verdict.checked_at else "pending"
        return Entry(project, state, result, has_cases=bool(verdict.record.cases))
    return Entry(project, "not_judged" if project.pinned_at else "no_baseline", None)


_FROM_A_FILE = (
    "The check that linked here read its baseline from a file, which this server does not keep. "
    "These are the figures of the window that it judged; its verdict is in its own output."
)
_ONLY_CASES = (
    "This baseline gates no metric, and pages judge metrics only. "
    "Its cases are judged by `driftgate check --cases FILE`."
)


@dataclass(frozen=True)
class ProjectView:
    state: State
    result: CheckResult
    environment: str | None = None
    """None while there are several to choose from."""
    timeline: Timeline | None = None
    baseline: Baseline | None = None
    revision: int | None = None
    """Of `baseline`."""
    history: tuple[Revision, ...] = ()
    """The latest first."""


def view_project(service: Service, query: ProjectQuery, environments: list[str]) -> ProjectView:
    environment = query.environment or (environments[0] if len(environments) == 1 else None)
    if environment is None:
        several = "This project has several environments, which are never blended. Choose one."
        return ProjectView("error", as_check_result(DriftgateError(several)))
    selection = replace(query.selection(), environment=environment)
    history = _history(service, query.project, environment)
    record = _record_asked_for(query, history)
    baseline = service.baseline(query.project, environment, record.revision) if record else None

    why_not = _why_not_judged(query, record)
    is_not_the_record = record and (record.cases or record is not history[0])
    options = CheckOptions(
        # A page judges no cases, and says so itself.
        baseline=replace(baseline, cases={}) if baseline and is_not_the_record else None,
        min_samples=query.min_samples,
        tolerances=query.tolerance,
        against_version=query.against_version,
        looks=query.looks or 1,
        pin_flags=["--url", service.url or ""],
    )
    try:
        result = as_check_result(DriftgateError(why_not)) if why_not else None
        result = result or service.watch(selection, options)
    except UnavailableError:
        raise
    except DriftgateError as error:
        result = as_check_result(error)
    return ProjectView(
        state="not_judged" if why_not else result.verdict,
        result=result,
        environment=environment,
        timeline=service.timeline(selection, result),
        baseline=baseline,
        revision=record.revision if record else None,
        history=tuple(history),
    )


def _record_asked_for(query: ProjectQuery, history: list[Revision]) -> Revision | None:
    """A check's link keeps to the baseline that the check read, even after another is pinned."""
    if query.against_version or query.baseline == "file":
        return None
    if query.baseline is None:
        return history[0] if history and history[0].action != "delete" else None
    kept = (each for each in history if each.action != "delete")
    return next((each for each in kept if each.window and each.window.end == query.baseline), None)


def _why_not_judged(query: ProjectQuery, record: Revision | None) -> str | None:
    if query.baseline == "file":
        return _FROM_A_FILE
    if record is None and query.baseline and not query.against_version:
        return f"This link is to a baseline that ended at {moment(query.baseline)}; none here does."
    if record and record.cases and not record.gated_metrics and not query.tolerance:
        return _ONLY_CASES
    return None


def _history(service: Service, project: str, environment: str) -> list[Revision]:
    try:
        return sorted(service.history(project, environment), key=lambda each: -each.revision)
    except NoBaselineError:
        return []
