"""Limits on names, so that ids in span names cannot grow memory or the store without bound."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from driftgate.documents.figures import MAX_NAME_LENGTH, OVERFLOW
from driftgate.measure.labels import Detail, Stream, stable_id
from driftgate.measure.settings import Limits

_MAX_REPORTERS = 32

InUse = tuple[Iterable[Stream], Iterable[Detail]]


def shortened(name: str, longest: int = MAX_NAME_LENGTH) -> str:
    """Cuts a long name and appends a hash of the whole, so that different names stay different."""
    if len(name) <= longest:
        return name
    return f"{name[: longest - 9]}…{stable_id(name) & 0xFFFFFFFF:08x}"


class Quotas:
    """The names in use, starting from those that the store holds."""

    def __init__(
        self, limits: Limits, projects: Iterable[str], in_use: Callable[[str], InUse]
    ) -> None:
        self._limits = {
            "environment": limits.environments,
            "version": limits.versions,
            "operation": limits.operations,
            "model": limits.models,
            "served_model": limits.models,
            "tool": limits.tools,
            "reporter": _MAX_REPORTERS,
        }
        self._max_projects = limits.projects
        self._projects = set(projects)
        self._in_use = in_use
        self._names: dict[str, dict[str, set[str]]] = {}

    def refusal(self, stream: Stream) -> str | None:
        """Admits a stream and returns None, or names the limit that it would exceed."""
        if stream.project not in self._projects:
            if len(self._projects) >= self._max_projects:
                return "projects"
            self._projects.add(stream.project)
            self._names[stream.project] = defaultdict(set)  # The store holds none of its names.
        if not self._admit(stream.project, "environment", stream.environment):
            return "environments"
        return None if self._admit(stream.project, "version", stream.version) else "versions"

    def name(self, project: str, kind: str, name: str) -> str:
        """The name to store: this one, shortened, or OVERFLOW if the project has too many."""
        name = shortened(name)
        return name if not name or self._admit(project, kind, name) else OVERFLOW

    def _admit(self, project: str, kind: str, name: str) -> bool:
        if project not in self._names:
            self._names[project] = self._stored_names(project)
        names = self._names[project][kind]
        if len(names) < self._limits[kind]:
            names.add(name)
        return name in names

    def _stored_names(self, project: str) -> dict[str, set[str]]:
        streams, details = self._in_use(project)
        names: dict[str, set[str]] = defaultdict(set)
        for holder in (*streams, *details):
            for kind in self._limits:
                if (name := getattr(holder, kind, "")) not in ("", OVERFLOW):
                    names[kind].add(name)
        return names
