"""Which projects and environments are sending spans, and which one a user means."""

from collections import defaultdict
from collections.abc import Iterable

from driftgate.clock import to_datetime
from driftgate.documents.baseline import Revision
from driftgate.documents.figures import OVERFLOW, UNSET, Project, Scope
from driftgate.errors import DriftgateError
from driftgate.releases.selectors import TimeRange, only_environment
from driftgate.series.reading import Activity, Reader
from driftgate.store.rejections import Rejection
from driftgate.wording import listed, moment


class UnknownScopeError(DriftgateError):
    """No span has ever come from it."""


def sending_scopes(reading: Reader, project: str | None = None) -> set[Scope]:
    """Includes a scope whose every span was rejected, so that it can be told why."""
    counted = {Scope(each.project, each.environment) for each in reading.activity(project)}
    return counted | {Scope(each.project, each.environment) for each in reading.rejections(project)}


def past_limit(rejections: Iterable[Rejection], limit: str, since: int = 0) -> str | None:
    times = [each.last_at for each in rejections if each.reason == f"too_many_{limit}"]
    if not times or max(times) < since:
        return None
    last = moment(to_datetime(max(times)))
    return f"spans of new {limit} were refused, last at {last} (raise the config's limits.{limit})"


def sending_projects(reading: Reader) -> str:
    names = listed(each.project for each in sending_scopes(reading))
    refused = past_limit(reading.rejections(OVERFLOW), "projects")
    return f"Projects with spans: {names}{f'; {refused}' if refused else ''}."


def choose_scope(
    reading: Reader, project: str, environment: str | None, stretch: TimeRange
) -> Scope:
    known = {scope.environment for scope in sending_scopes(reading, project)}
    if not known:
        raise UnknownScopeError(f"Unknown project {project!r}. {sending_projects(reading)}")
    if environment is None:
        active = reading.activity(project, stretch.start, stretch.end)
        candidates = {each.environment for each in active} or known
        environment = only_environment(candidates, f"Project {project!r} has spans")
    if environment is None or environment not in known:
        refused = past_limit(reading.rejections(project), "environments")
        raise UnknownScopeError(
            f"Project {project!r} has no environment {environment!r}. "
            f"It has {listed(known)}{f'; {refused}' if refused else ''}."
        )
    return Scope(project, environment)


def list_projects(reading: Reader, records: list[Revision]) -> list[Project]:
    activity: dict[Scope, list[Activity]] = defaultdict(list)
    for each in sorted(reading.activity(None), key=lambda each: -each.last_span):
        activity[Scope(each.project, each.environment)].append(each)
    rejected: dict[Scope, dict[str, int]] = defaultdict(dict)
    for rejection in reading.rejections(None):
        scope = Scope(rejection.project, rejection.environment)
        rejected[scope][rejection.reason] = rejection.count
    pinned = {Scope(each.project, each.environment or UNSET): each.recorded_at for each in records}
    return [
        Project(
            project=scope.project,
            environment=scope.stated_environment,
            spans=sum(each.spans for each in activity[scope]),
            last_span_at=to_datetime(activity[scope][0].last_span) if activity[scope] else None,
            service_versions=[each.version for each in activity[scope]],
            rejected=rejected[scope],
            pinned_at=pinned.get(scope),
        )
        for scope in sorted({*activity, *rejected, *pinned})
    ]
