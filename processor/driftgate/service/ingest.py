"""The one path by which spans come in. When it returns, they are committed and visible."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from driftgate.clock import DAY, MINUTE, Clock
from driftgate.config import Settings
from driftgate.errors import UnavailableError
from driftgate.measure.measurer import Batch, Measurer
from driftgate.measure.quotas import InUse, Quotas
from driftgate.measure.seen import Seen
from driftgate.store import journal, labels, rejections
from driftgate.store.database import Database

RECEIPTS_KEPT = 15 * MINUTE


@dataclass(frozen=True)
class Receipt:
    accepted: int
    """Those that had been counted before are among them."""
    rejected: dict[str, int]
    repeated: int


@dataclass
class _Ticket:
    """A batch that waits for a commit, and then its outcome."""

    batch: Batch
    saved: bool
    repeated: int | None = None
    failure: BaseException | None = field(default=None, repr=False)


class Ingest:
    """Safe to share between threads. Those that arrive together share one commit."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        clock: Clock,
        on_append: Callable[[int], None] = lambda size: None,
    ) -> None:
        self._database, self._settings, self._clock = database, settings, clock
        self._on_append = on_append
        self._measurer = Measurer(settings, self._quotas)
        self._queue: list[_Ticket] = []
        self._queueing, self._committing = threading.Lock(), threading.Lock()
        self._seen, now = Seen(), clock.now()
        with database.read() as connection:
            for fingerprints in journal.recent_fingerprints(connection):
                with self._seen.admitting(now, len(fingerprints)) as admission:
                    admission.fresh(fingerprints)

    def export(self, request: bytes, *, saved: bool = False) -> Receipt:
        """A `saved` request comes from a file, and is recognised for as long as data is kept."""
        return self.commit([self.measure(request)], saved=saved)[0]

    def measure(self, request: bytes, *, any_age: bool = False) -> Batch:
        now = self._clock.now()
        return self._measurer.measure(
            request, now, 0 if any_age else now - self._settings.retention
        )

    def commit(self, batches: Sequence[Batch], *, saved: bool) -> list[Receipt]:
        tickets = [_Ticket(batch, saved) for batch in batches]
        with self._queueing:
            self._queue += tickets
        with self._committing:
            if tickets and tickets[0].repeated is None and tickets[0].failure is None:
                self._commit_queue()
        return [_receipt(ticket) for ticket in tickets]

    def _commit_queue(self) -> None:
        with self._queueing:
            tickets, self._queue = self._queue, []
        try:
            size = self._write(tickets)
        except BaseException as failure:
            for ticket in tickets:
                ticket.failure = failure
            raise
        self._on_append(size)

    def _write(self, tickets: Sequence[_Ticket]) -> int:
        now = self._clock.now()
        unsaved = {plan for ticket in tickets for plan in ticket.batch.plans if plan.unsaved}
        count = sum(len(ticket.batch.rows) for ticket in tickets)
        with self._seen.admitting(now, count) as admission, self._database.append() as connection:
            new: set[int] = set()
            for saved, kept in ((False, RECEIPTS_KEPT), (True, self._settings.retention + 2 * DAY)):
                digests = [t.batch.digest for t in tickets if t.saved == saved and t.batch.accepted]
                new |= journal.new_receipts(connection, digests, now + kept) if digests else set()
            parts = []
            rejected: Counter[tuple[str, str, str]] = Counter()
            for ticket in tickets:
                batch = ticket.batch
                rows = admission.unseen(batch.rows)
                ticket.repeated = batch.accepted
                if batch.digest in new or not batch.accepted:
                    new.discard(batch.digest)
                    parts.append(rows)
                    ticket.repeated = (
                        0 if len(rows) == len(batch.rows) else batch.accepted - rows.spans()
                    )
                    rejected.update(batch.rejected)
            labels.save(connection, [label for plan in unsaved for label in plan.unsaved], now)
            rejections.add(connection, rejected, now)
            size = journal.append(connection, parts, now)
        for plan in unsaved:
            plan.unsaved = []
        return size

    def _quotas(self) -> Quotas:
        with self._database.read() as connection:
            return Quotas(self._settings.limits, labels.projects(connection), self._names_in_use)

    def _names_in_use(self, project: str) -> InUse:
        with self._database.read() as connection:
            return labels.in_use(connection, project, since=self._clock.now() - DAY)


def _receipt(ticket: _Ticket) -> Receipt:
    if ticket.failure is not None:
        known = isinstance(ticket.failure, UnavailableError)
        raise UnavailableError(str(ticket.failure) if known else "The write failed.")
    by_reason: Counter[str] = Counter()
    for (_, _, reason), spans in ticket.batch.rejected.items():
        by_reason[reason] += spans
    return Receipt(ticket.batch.accepted, dict(by_reason), ticket.repeated or 0)
