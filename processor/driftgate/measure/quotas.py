"""Limits on names, so that free text in them cannot grow memory or the store without bound."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from driftgate.documents.figures import MAX_NAME_LENGTH, OVERFLOW
from driftgate.measure.labels import Detail, Stream, stable_id
from driftgate.measure.settings import Limits

_MAX_REPORTERS = 32
_WHOLE_PROJECT = ""  # No environment has this name.

InUse = tuple[Iterable[Stream], Iterable[tuple[str, Detail]]]
"""A project's streams, and its details, each with its environment."""
_Names = dict[tuple[str, str], set[str]]
"""A project's names, by environment and kind."""


def shortened(name: str, longest: int = MAX_NAME_LENGTH) -> str:
    """Cuts a long name and appends a hash of the whole, so that different names stay different."""
    if len(name) <= longest:
        return name
    return f"{name[: longest - 9]}…{stable_id(name) & 0xFFFFFFFF:08x}"


class Quotas:
    """The names in use, starting from those that the store holds. Each environment has its own."""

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
            "step": limits.steps,
            "reporter": _MAX_REPORTERS,
        }
        self._max_projects = limits.projects
        self._projects = set(projects)
        self._in_use = in_use
        self._names: dict[str, _Names] = {}

    def refusal(self, stream: Stream) -> str | None:
        """Admits a stream and returns None, or names the limit that it would exceed."""
        if stream.project not in self._projects:
            if len(self._projects) >= self._max_projects:
                return "projects"
            self._projects.add(stream.project)
            self._names[stream.project] = defaultdict(set)  # The store holds none of its names.
        if not self._admit(stream.project, _WHOLE_PROJECT, "environment", stream.environment):
            return "environments"
        is_admitted = self._admit(stream.project, stream.environment, "version", stream.version)
        return None if is_admitted else "versions"

    def name(self, project: str, environment: str, kind: str, name: str) -> str:
        """The name to store: this one, shortened, or OVERFLOW if the environment has too many."""
        name = shortened(name)
        return name if not name or self._admit(project, environment, kind, name) else OVERFLOW

    def _admit(self, project: str, environment: str, kind: str, name: str) -> bool:
        if project not in self._names:
            self._names[project] = self._stored_names(project)
        names = self._names[project][environment, kind]
        if len(names) < self._limits[kind]:
            names.add(name)
        return name in names

    def _stored_names(self, project: str) -> _Names:
        streams, details = self._in_use(project)
        names: _Names = defaultdict(set)
        for stream in streams:
            names[_WHOLE_PROJECT, "environment"].add(stream.environment)
            names[stream.environment, "version"].add(stream.version)
        for environment, detail in details:
            for kind in self._limits:
                if (name := getattr(detail, kind, "")) not in ("", OVERFLOW):
                    names[environment, kind].add(name)
        return names
