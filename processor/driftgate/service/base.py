"""What every operation starts from: the store, the policy, and who is asking."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from driftgate.baselines.records import Address, Records
from driftgate.clock import Clock
from driftgate.config import Settings
from driftgate.documents.figures import Figures, Scope, Source
from driftgate.documents.requests import Selection
from driftgate.documents.source import normalise_url
from driftgate.gate.policy import resolve_policy
from driftgate.grant import EVERYTHING, Grant
from driftgate.releases.selectors import (
    ALL_VERSIONS,
    TimeRange,
    choose_versions,
    named_version,
    validate_names,
    validate_selection,
)
from driftgate.series.reading import Reader
from driftgate.service.traffic import Traffic
from driftgate.service.verdicts import Standings
from driftgate.store.database import Database


class ServiceBase:
    """`caller_url` is the URL that an HTTP caller used, and `grant` what its token allows."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        clock: Clock,
        *,
        caller_url: str | None = None,
        standings: Standings | None = None,
        grant: Grant = EVERYTHING,
    ) -> None:
        self._grant = grant
        self._standings = standings
        self._database = database
        self._resolve_policy = partial(
            resolve_policy, settings.policy, configured=settings.definitions
        )
        self._project_policies = settings.policy.projects
        self._clock = clock
        if caller_url is None:
            place = Source(kind=database.kind, url=database.url, project="")
            self._address = Address(place, public_url=None)
        else:
            url = normalise_url(settings.public_url or caller_url)
            place = Source(kind="collector", url=url, project="")
            self._address = Address(place, public_url=url if settings.public_url else None)

    @property
    def url(self) -> str | None:
        """The server's `public_url`, else the one that the caller used."""
        place = self._address.place
        return place.url if place.kind == "collector" else None

    def _vet(self, selection: Selection, now: int) -> None:
        validate_selection(selection, now)
        self._grant.require_project(selection.project)

    def _vet_scope(self, project: str | None, environment: str | None) -> None:
        validate_names(project=project, environment=environment)
        self._grant.require_project(project)

    def _measure(
        self, reading: Reader, scope: Scope, stretch: TimeRange, selection: Selection
    ) -> tuple[Figures, str | None]:
        """A window's figures, over all versions unless one is named, and why it has no spans."""
        traffic = Traffic(reading, scope)
        asked = selection.service_version or ALL_VERSIONS
        versions = choose_versions(traffic.during(stretch), asked)
        figures = traffic.figures(self._address.source(scope), stretch, versions)
        if figures.totals.spans:
            return figures, None
        return figures, traffic.why_empty(stretch, named_version(selection))

    @contextmanager
    def _reading(self) -> Iterator[Reader]:
        with self._database.read_windows() as connection:
            yield Reader(connection, self._clock.now(), self._grant)

    @contextmanager
    def _records(self, *, write: bool = False) -> Iterator[Records]:
        if write:
            self._grant.require_role("pin")
        with self._database.write() if write else self._database.read() as connection:
            yield Records(connection, self._address, self._clock.now(), self._grant)
