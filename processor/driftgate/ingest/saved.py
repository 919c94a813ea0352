"""Commits the records of saved trace files. Each has its own receipt, so a file may grow."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import compress

from driftgate.clock import Clock
from driftgate.config import Settings
from driftgate.documents.loading import Load, LoadedRecord
from driftgate.errors import MalformedError, TooLargeError
from driftgate.ingest.pipeline import Ingest, NotNewError
from driftgate.ingest.receipts import hold_one_span, one_span_digests
from driftgate.ingest.upkeep import STEP_BYTES, Upkeep
from driftgate.ingest.warm_up import warm_up
from driftgate.measure.measurer import Batch
from driftgate.store.database import Database

_SMALL_BYTES = 16 << 10
_WORTH_JOINING = 16  # Fewer one-span records than this are committed one by one.

_Measure = Callable[[bytes], Batch]


def commit_saved(
    ingest: Ingest,
    records: Sequence[bytes],
    *,
    any_age: bool,
    projects: frozenset[str] | None = None,
) -> list[LoadedRecord]:
    """Commits the records and says what became of each. A bad one does not hold up the others."""
    measure = partial(ingest.measure, any_age=any_age, projects=projects)
    outcomes = dict.fromkeys(_commit_joined(ingest, measure, records), LoadedRecord(1, 0, {}))
    batches = {}
    for index, record in enumerate(records):
        try:
            if index not in outcomes:
                batches[index] = measure(record)
        except (MalformedError, TooLargeError) as error:
            outcomes[index] = LoadedRecord(0, 0, {}, str(error))
    receipts = ingest.commit(list(batches.values()), saved=True) if batches else []
    for index, receipt in zip(batches, receipts, strict=True):
        new = receipt.accepted - receipt.repeated
        outcomes[index] = LoadedRecord(new, receipt.repeated, receipt.rejected)
    return [outcomes[index] for index in range(len(records))]


def _commit_joined(ingest: Ingest, measure: _Measure, records: Sequence[bytes]) -> list[int]:
    """Commits all the one-span records as one request, which is much faster than one by one.

    Returns their indexes. If any is malformed, rejected or already loaded, it commits none.
    """
    small = [index for index, record in enumerate(records) if len(record) <= _SMALL_BYTES]
    with suppress(MalformedError, NotNewError):
        joinable = list(compress(small, hold_one_span([records[index] for index in small])))
        if len(joinable) >= _WORTH_JOINING:
            batch = measure(b"".join([records[index] for index in joinable]))
            if not batch.rejected:
                ingest.commit([batch], saved=True, joined=one_span_digests(batch.rows))
                return joinable
    return []


@contextmanager
def loading_into(database: Database, settings: Settings, clock: Clock) -> Iterator[Load]:
    """Yields a function that loads records straight into a store, with no server.

    It takes spans of any age and folds as it goes. Only `serve` expires data.
    """
    if database.kind == "database":
        warm_up()  # A process that compiled while holding the write lock would be taken for frozen.
    appended: list[int] = []
    ingest = Ingest(database, settings, clock, appended.append)
    upkeep = Upkeep(database, settings, clock)

    def fold() -> None:
        appended.clear()
        while upkeep.step():
            pass

    def load(records: Sequence[bytes]) -> list[LoadedRecord]:
        outcomes = commit_saved(ingest, records, any_age=True)
        if sum(appended) >= STEP_BYTES // 2:
            fold()
        return outcomes

    yield load
    fold()
    while upkeep.tidy_sample(early=True):
        pass
