"""The operations that describe traffic, and judge nothing."""

from dataclasses import replace

from driftgate.baselines.pinning import mark_gated
from driftgate.baselines.records import Records
from driftgate.calibration.history import History
from driftgate.clock import DEFAULT_PERIOD
from driftgate.documents.calibration import Calibration
from driftgate.documents.figures import UNSET, Figures, Project, Scope
from driftgate.documents.requests import Selection
from driftgate.documents.result import CheckResult
from driftgate.releases.scopes import choose_scope, list_projects, sending_scopes
from driftgate.releases.selectors import named_version, open_end, required_project, resolve_window
from driftgate.releases.timeline import Timeline, make_timeline
from driftgate.series.reading import Reader
from driftgate.service.base import ServiceBase
from driftgate.service.traffic import Traffic


class Views(ServiceBase):
    def projects(self) -> list[Project]:
        now = self._clock.now()
        with self._database.read_windows() as connection:
            records = Records(connection, self._address, now, self._grant).current()
            return list_projects(Reader(connection, now, self._grant), records)

    def figures(self, selection: Selection) -> Figures:
        now = self._clock.now()
        self._vet(selection, now)
        project = required_project(selection)
        with self._reading() as reading:
            end = open_end(now, reading.activity(project))
            stretch = resolve_window(selection, now, end, DEFAULT_PERIOD)
            scope = choose_scope(reading, project, selection.environment, stretch)
            figures, why_empty = self._measure(reading, scope, stretch, selection)
        if why_empty:
            figures = replace(figures, notes=[f"Nothing to show: {why_empty}."])
        return mark_gated(figures, self._resolve_policy(project, figures=figures.metrics))

    def now(self) -> int:
        return self._clock.now()

    def environments(self, selection: Selection) -> list[str]:
        """Those of a project that have spans or a baseline."""
        now = self._clock.now()
        self._vet(selection, now)
        project = required_project(selection)
        with self._database.read_windows() as connection:
            scopes = sending_scopes(Reader(connection, now, self._grant), project)
            records = Records(connection, self._address, now, self._grant).current(project)
        pinned = {each.environment or UNSET for each in records}
        return sorted(pinned | {scope.environment for scope in scopes})

    def timeline(self, selection: Selection, result: CheckResult) -> Timeline:
        """The traffic around a check of `selection`, which must name its environment."""
        now = self._clock.now()
        self._vet(selection, now)
        scope = Scope(required_project(selection), selection.environment or UNSET)
        with self._reading() as reading:
            source = self._address.source(scope)
            return make_timeline(Traffic(reading, scope), source, selection, result, now)

    def calibrate(self, selection: Selection, window: str | None) -> Calibration:
        now = self._clock.now()
        self._vet(selection, now)
        project = required_project(selection)
        with self._reading() as reading:
            end = open_end(now, reading.activity(project))
            stretch = resolve_window(selection, now, end, "all")
            scope = choose_scope(reading, project, selection.environment, stretch)
            history = History(
                Traffic(reading, scope),
                self._address.source(scope),
                stretch,
                named_version(selection),
                lambda figures: self._resolve_policy(project, figures=figures),
            )
            return history.calibrate(window, self._project_policies.get(project))
