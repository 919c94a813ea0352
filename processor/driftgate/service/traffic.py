"""What one scope sent: its figures over a stretch of time, or why there are none."""

from dataclasses import replace
from functools import cached_property

from driftgate.clock import to_datetime
from driftgate.documents.figures import OVERFLOW, Figure, Figures, Scope, Source, Window
from driftgate.releases.scopes import past_limit
from driftgate.releases.selectors import TimeRange
from driftgate.series.figures import make_figures, make_totals, overall_metrics
from driftgate.series.reading import Activity, Reader
from driftgate.series.tallies import Tallies
from driftgate.store.rejections import Rejection
from driftgate.wording import listed, moment, scope_name


class Traffic:
    def __init__(self, reading: Reader, scope: Scope) -> None:
        self._reading = reading
        self._scope = scope
        self.name = scope_name(scope.project, scope.environment)

    @cached_property
    def ever(self) -> list[Activity]:
        return self._own(self._reading.activity(self._scope.project))

    @property
    def last_span(self) -> int | None:
        return max((each.last_span for each in self.ever), default=None)

    @property
    def last_work(self) -> int | None:
        return max((each.last for each in self.ever if each.works), default=None)

    @property
    def rejected(self) -> dict[str, int]:
        """Spans, by reason."""
        return {each.reason: each.count for each in self._own_rejections}

    def during(self, stretch: TimeRange) -> list[Activity]:
        return self._own(self._project_activity(stretch))

    def at_work(self, start: int, end: int) -> dict[str, Activity]:
        """By version, without those that only answered health probes."""
        return {
            each.version: each for each in self.during(TimeRange(None, start, end)) if each.works
        }

    def other_environments(self, stretch: TimeRange) -> set[str]:
        active = {each.environment for each in self._project_activity(stretch)}
        return active - {self._scope.environment}

    def figures(self, source: Source, stretch: TimeRange, versions: list[str]) -> Figures:
        start, end, tallies = min(stretch.start, stretch.end), stretch.end, Tallies()
        if start < end:
            scope = self._scope
            measured = self._reading.tallies(scope.project, scope.environment, versions, start, end)
            start, end, tallies = measured.start, measured.end, measured.tallies
        window = Window(
            period=stretch.period,
            start=to_datetime(min(start, end)) if stretch.start else None,
            end=to_datetime(end),
            service_versions=versions,
        )
        figures = make_figures(tallies, source, window)
        if figures.totals.spans and (lost := self._lost(stretch)):
            return replace(figures, notes=[*figures.notes, *(f"Some {each}." for each in lost)])
        return figures

    def metrics(self, stretch: TimeRange, versions: list[str]) -> dict[str, Figure]:
        """Those of `figures`, without the cost of its breakdown and sketches."""
        names = self._scope.project, self._scope.environment, versions
        tallies = self._reading.tallies(
            *names, stretch.start, stretch.end, row_digests=False
        ).tallies
        return overall_metrics(tallies, make_totals(tallies))

    def why_empty(self, stretch: TimeRange, version: str | None) -> str:
        versions = {each.version for each in self.ever}
        clauses = [f"the window has no spans{f' of version {version!r}' if version else ''}"]
        clauses += self._lost(stretch)
        if self.last_span is None:
            clauses.append(f"none has been received for {self.name}")
        else:
            ended = moment(to_datetime(self.last_span))
            clauses.append(f"the project's latest ended at {ended}")
        if version and versions - {version}:
            clauses.append(f"its versions are {listed(versions)}")
        if others := self.other_environments(stretch):
            clauses.append(f"other environments have spans: {listed(others)}")
        return "; ".join(clauses)

    def clock_skew(self, stretch: TimeRange) -> str | None:
        for rejection in self._own_rejections:
            if rejection.reason == "future" and stretch.start <= rejection.last_at < stretch.end:
                return (
                    "spans were rejected for clock skew (dated in the future), last at "
                    f"{moment(to_datetime(rejection.last_at))}"
                )
        return None

    def refused_versions(self, since: int) -> str | None:
        """One of them may be the release that the caller means, and then no other can stand in."""
        return past_limit(self._own_rejections, "versions", since)

    @cached_property
    def _rejections(self) -> list[Rejection]:
        return self._reading.rejections(self._scope.project)

    @property
    def _own_rejections(self) -> list[Rejection]:
        return [each for each in self._rejections if each.environment == self._scope.environment]

    def _lost(self, stretch: TimeRange) -> list[str]:
        clauses = [self.clock_skew(stretch), self.refused_versions(stretch.start)]
        if not self.ever:
            clauses.append(past_limit(self._rejections, "environments", stretch.start))
            clauses.append(
                past_limit(self._reading.rejections(OVERFLOW), "projects", stretch.start)
            )
        return list(filter(None, clauses))

    def _project_activity(self, stretch: TimeRange) -> list[Activity]:
        if stretch.start >= stretch.end:
            return []
        return self._reading.activity(self._scope.project, stretch.start, stretch.end)

    def _own(self, activity: list[Activity]) -> list[Activity]:
        return [each for each in activity if each.environment == self._scope.environment]
