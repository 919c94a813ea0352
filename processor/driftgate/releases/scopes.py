"""Which projects and environments are sending spans, and which one a user means."""

from collections import defaultdict

from driftgate.clock import TimeRange, next_second, to_datetime
from driftgate.documents.baseline import Revision
from driftgate.documents.figures import OVERFLOW, UNSET, Project, Scope
from driftgate.documents.reasons import Reason
from driftgate.documents.requests import Selection
from driftgate.documents.source import only_environment
from driftgate.documents.wording import listed
from driftgate.errors import DriftgateError
from driftgate.releases.activity import past_limit
from driftgate.releases.selectors import resolve_window
from driftgate.report.sentences import say
from driftgate.series.reading import Reader, Slot
from driftgate.store.rejections import Rejection, by_reason


class UnknownScopeError(DriftgateError):
    """No span has ever come from it."""


def sending_scopes(reader: Reader, project: str | None = None) -> set[Scope]:
    """Includes a scope whose spans were all rejected, so that its user can be told why."""
    counted = {each.scope for each in reader.senders(project)}
    return counted | {Scope(each.project, each.environment) for each in reader.rejections(project)}


def sending_projects(reader: Reader) -> str:
    names = listed(each.project for each in sending_scopes(reader))
    refused = past_limit(reader.rejections(OVERFLOW), "projects")
    return f"Projects with spans: {names}{_also(refused)}."


def choose_scope(
    reader: Reader, project: str, selection: Selection, now: int, default_period: str
) -> tuple[Scope, TimeRange]:
    """The scope and the window that a user's selectors mean."""
    # A replica's clock may run ahead of this one, and its spans must be included.
    end = next_second(max([now, *(each.last for each in reader.senders(project))]))
    window, environment = resolve_window(selection, now, end, default_period), selection.environment
    known = {scope.environment for scope in sending_scopes(reader, project)}
    if not known:
        raise UnknownScopeError(f"Unknown project {project!r}. {sending_projects(reader)}")
    if environment is None:
        active = reader.senders(project, window.start, window.end)
        candidates = {each.stream.environment for each in active} or known
        environment = only_environment(candidates, f"Project {project!r} has spans")
    if environment is None or environment not in known:
        refused = past_limit(reader.rejections(project), "environments")
        raise UnknownScopeError(
            f"Project {project!r} has no environment {environment!r}. "
            f"It has {listed(known)}{_also(refused)}."
        )
    return Scope(project, environment), window


def list_projects(reader: Reader, records: list[Revision]) -> list[Project]:
    activity: dict[Scope, list[Slot]] = defaultdict(list)
    for each in sorted(reader.senders(None), key=lambda each: -each.last):
        activity[each.scope].append(each)
    rejected: dict[Scope, list[Rejection]] = defaultdict(list)
    for rejection in reader.rejections(None):
        rejected[Scope(rejection.project, rejection.environment)].append(rejection)
    pinned = {Scope(each.project, each.environment or UNSET): each.recorded_at for each in records}
    return [
        Project(
            project=scope.project,
            environment=scope.stated_environment,
            spans=sum(each.spans for each in activity[scope]),
            last_span_at=to_datetime(activity[scope][0].last) if activity[scope] else None,
            service_versions=[each.version for each in activity[scope]],
            rejected=by_reason(rejected[scope]),
            pinned_at=pinned.get(scope),
        )
        for scope in sorted({*activity, *rejected, *pinned})
    ]


def _also(refused: Reason | None) -> str:
    return f"; {say(refused)}" if refused else ""
