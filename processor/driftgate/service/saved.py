"""Records from files into the store. Each is remembered on its own, so a file may grow."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from driftgate.clock import Clock
from driftgate.config import Settings
from driftgate.documents.loading import Load, Outcome
from driftgate.errors import MalformedError, TooLargeError
from driftgate.service.ingest import Ingest
from driftgate.service.upkeep import STEP_BYTES, Upkeep
from driftgate.service.warm_up import warm_up
from driftgate.store.database import Database


def commit_saved(
    ingest: Ingest,
    records: Sequence[bytes],
    *,
    any_age: bool,
    projects: frozenset[str] | None = None,
) -> list[Outcome]:
    """One commit, which a bad record does not hold up."""
    batches, outcomes = {}, {}
    for index, record in enumerate(records):
        try:
            batches[index] = ingest.measure(record, any_age=any_age, projects=projects)
        except (MalformedError, TooLargeError) as error:
            outcomes[index] = Outcome(0, 0, {}, str(error))
    receipts = ingest.commit(list(batches.values()), saved=True)
    for index, receipt in zip(batches, receipts, strict=True):
        new = receipt.accepted - receipt.repeated
        outcomes[index] = Outcome(new, receipt.repeated, receipt.rejected)
    return [outcomes[index] for index in range(len(records))]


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
