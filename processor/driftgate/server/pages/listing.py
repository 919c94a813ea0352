"""What the list of projects shows: the worst first, a page at a time."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from driftgate.clock import to_datetime
from driftgate.documents.figures import Project
from driftgate.documents.result import CheckResult
from driftgate.server.pages.query import ListQuery, State
from driftgate.service.service import Service
from driftgate.service.standings import Standing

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
    standings = service.verdicts()
    by_scope = {(each.record.project, each.record.environment): each for each in standings}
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
    checks = (to_datetime(each.checked_at) for each in standings if each.checked_at)
    checked_at = min(checks, default=None)
    return ListView(shown, counts, page, pages, checked_at, is_empty=not projects)


def _entry(project: Project, standing: Standing | None) -> Entry:
    if standing:
        result = standing.result
        state: State = result.verdict if standing.checked_at else "pending"
        return Entry(project, state, result, has_cases=bool(standing.record.cases))
    return Entry(project, "not_judged" if project.pinned_at else "no_baseline", None)
