"""Loading saved traces straight into a store, with no server."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from driftgate.clock import Clock
from driftgate.config import Settings
from driftgate.documents.loading import Load, Outcome
from driftgate.ingest.pipeline import Ingest
from driftgate.ingest.saved import commit_saved
from driftgate.ingest.upkeep import STEP_BYTES, Upkeep
from driftgate.ingest.warm_up import warm_up
from driftgate.store.database import Database


@contextmanager
def loading_into(database: Database, settings: Settings, clock: Clock) -> Iterator[Load]:
    """Takes spans of any age, and folds as it goes. It expires nothing: that is `serve`'s job."""
    if database.kind == "database":
        warm_up()  # A process that compiled while holding the write lock would be taken for frozen.
    appended: list[int] = []
    ingest = Ingest(database, settings, clock, appended.append)
    upkeep = Upkeep(database, settings, clock)

    def fold() -> None:
        appended.clear()
        while upkeep.step():
            pass

    def load(records: Sequence[bytes]) -> list[Outcome]:
        outcomes = commit_saved(ingest, records, any_age=True)
        if sum(appended) >= STEP_BYTES // 2:
            fold()
        return outcomes

    yield load
    fold()
