"""What every operation works with: the store, the settings, the clock, and who is asking."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from driftgate.baselines.records import Address, Records
from driftgate.clock import Clock
from driftgate.config import Settings
from driftgate.documents.figures import Figure, Figures
from driftgate.documents.requests import Selection
from driftgate.gate.policy import Policy, resolve_policy
from driftgate.grant import Grant
from driftgate.releases.selectors import validate_selection
from driftgate.series.reading import Reader
from driftgate.store.database import Database
from driftgate.traces.cases import read_case_figures


@dataclass(frozen=True)
class Context:
    database: Database
    settings: Settings
    clock: Clock
    address: Address
    grant: Grant
    store_trouble: bool = False
    """Whether a server knows that its store is refusing writes."""

    @property
    def url(self) -> str | None:
        """The server's `public_url`, else the one that the caller used. None without a server."""
        place = self.address.place
        return place.url if place.kind == "collector" else None

    def admit(self, selection: Selection) -> int:
        """Refuses bad selectors, and projects that the caller may not read. Returns the time."""
        now = self.clock.now()
        validate_selection(selection, now)
        self.grant.require_project(selection.project)
        return now

    def policy(
        self,
        project: str,
        figures: Mapping[str, Figure],
        tolerances: Sequence[str] = (),
        min_samples: int | None = None,
        looks: int = 1,
    ) -> Policy:
        return resolve_policy(
            self.settings.policy,
            project,
            tolerances,
            min_samples,
            configured=self.settings.definitions,
            figures=figures,
            looks=looks,
        )

    @contextmanager
    def reader(self) -> Iterator[Reader]:
        with self.database.read_windows() as connection:
            yield Reader(connection, self.clock.now(), self.grant)

    @contextmanager
    def records(self, *, write: bool = False) -> Iterator[Records]:
        if write:
            self.grant.require_role("pin")
        with self.database.write() if write else self.database.read() as connection:
            yield Records(connection, self.address, self.clock.now(), self.grant)


def with_case_figures(context: Context, reader: Reader, figures: Figures) -> Figures:
    """Adds the cases that the window's spans name, from the trace sample."""
    scope, window = figures.source.scope, figures.window
    found = read_case_figures(
        reader.connection, scope, window.service_versions, window.range, context.grant
    )
    return replace(figures, case_figures=found) if found else figures
