"""Measures and commits spans, however they arrived. Once committed, every read sees them."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from driftgate.clock import DAY, SECOND, Clock
from driftgate.config import Settings
from driftgate.ingest import receipts
from driftgate.ingest.seen import Seen
from driftgate.measure.measurer import Batch, Measurer
from driftgate.measure.quotas import InUse, Quotas
from driftgate.store import journal, labels, rejections
from driftgate.store.database import Database
from driftgate.traces import stretches

_CATCH_UP_EVERY = SECOND
# A look at the thresholds costs more for each that it reads, so with many it is done less often.
_SAMPLED_BETWEEN_LOOKS, _AND_FOR_EACH_THRESHOLD = 10_000, 100


class NotNewError(Exception):
    """A joined batch held spans that were counted before, so none of it was committed."""


@dataclass(frozen=True)
class Receipt:
    """What became of the spans of one request."""

    accepted: int
    """Includes the `repeated` spans, which had been counted before."""
    rejected: dict[str, int]
    repeated: int


class Ingest:
    """Turns requests into journal rows, counting each span once. Threads may share it."""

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
        self._committing = threading.Lock()
        self._seen = Seen()
        self._has_replicas = database.kind == "database"
        self._last_fold = self._caught_up_at = 0
        self._looked_at = self._until_look = 0
        self._knows_journal = False
        self._catch_up(clock.now())

    def measure(
        self, request: bytes, *, any_age: bool = False, projects: frozenset[str] | None = None
    ) -> Batch:
        now = self._clock.now()
        return self._measurer.measure(
            request, now, 0 if any_age else now - self._settings.retention, projects
        )

    def commit(
        self, batches: Sequence[Batch], *, saved: bool, joined: Sequence[int] = ()
    ) -> list[Receipt]:
        """Commits all the batches in one transaction, or none.

        Requests that are `saved` come from a file, and are recognised for as long as data is kept.
        A single batch may have been `joined` from the requests with these digests: it is committed
        only if all of them are new.
        """
        now = self._clock.now()
        expires = now + (self._settings.retention + 2 * DAY if saved else receipts.KEPT_FOR)
        self._save_labels(batches, now)
        self._follow_sample(batches, now)
        count = sum([len(batch.rows) for batch in batches])
        parts, sampled, answers = [], [], []
        rejected: Counter[rejections.Key] = Counter()
        with (
            self._in_step(now) if self._has_replicas else self._committing,
            self._seen.admitting(now, count) as admission,
            self._database.append() as appender,
        ):
            for batch in batches:
                rows = admission.unseen(batch.rows)
                if batch.accepted and not receipts.is_first(appender, batch, expires):
                    rows = receipts.uncounted(appender, batch, rows, expires)
                elif batch.rejected:
                    rejected.update(batch.rejected)
                parts.append(rows)
                if batch.sampled and len(rows):  # The sample drops single repeats as it is read.
                    sampled.append(batch.sampled)
                repeated = 0 if rows is batch.rows else batch.accepted - rows.spans()
                answers.append(Receipt(batch.accepted, _by_reason(batch), repeated))
            if joined and (
                answers[0].repeated or not receipts.are_first(appender, joined, expires)
            ):
                raise NotNewError
            # In the same transaction as the receipts, because a retry will not count them again.
            rejections.add(appender, rejected, now)
            stretches.note_cases(appender, {at for batch in batches for at in batch.case_hours})
            size = journal.append(appender, parts, sampled, now)
        self._on_append(size)
        return answers

    @contextmanager
    def _in_step(self, now: int) -> Iterator[None]:
        """Takes the commit lock, and learns which spans other replicas have folded."""
        with self._committing:
            if not self._knows_journal or abs(now - self._caught_up_at) >= _CATCH_UP_EVERY:
                self._catch_up(now)
            # If this raises, the commit may have happened all the same, and only its reply be lost.
            self._knows_journal = False
            yield
            self._knows_journal = True

    def _catch_up(self, now: int) -> None:
        with self._database.read() as connection:
            for fold, fingerprints in journal.folded_fingerprints(connection, self._last_fold):
                self._seen.add(fingerprints, now)
                self._last_fold = fold
            if not self._knows_journal:
                self._seen.add(journal.unfolded_fingerprints(connection), now)
        self._knows_journal, self._caught_up_at = True, now

    def _follow_sample(self, batches: Sequence[Batch], now: int) -> None:
        """Learns how far folds have thinned the trace sample, so as not to write what they drop."""
        self._until_look -= sum([len(batch.sampled.spans) for batch in batches if batch.sampled])
        if self._until_look <= 0 or abs(now - self._looked_at) >= _CATCH_UP_EVERY:
            with self._database.read() as connection:
                thresholds = stretches.recent_thresholds(connection)
                with_cases = stretches.streams_with_cases(connection, now)
            self._measurer.sampler.follow(thresholds, with_cases)
            self._looked_at = now
            self._until_look = _SAMPLED_BETWEEN_LOOKS + _AND_FOR_EACH_THRESHOLD * len(thresholds)

    def _save_labels(self, batches: Sequence[Batch], now: int) -> None:
        """Stores new labels. They must be committed before the rows that refer to them."""
        if unsaved := {plan for batch in batches for plan in batch.plans if plan.unsaved}:
            with self._database.add() as connection:
                labels.save(connection, [label for plan in unsaved for label in plan.unsaved], now)
            for plan in unsaved:
                plan.unsaved = []

    def _quotas(self) -> Quotas:
        with self._database.read() as connection:
            return Quotas(self._settings.limits, labels.projects(connection), self._names_in_use)

    def _names_in_use(self, project: str) -> InUse:
        with self._database.read() as connection:
            return labels.in_use(connection, project, since=self._clock.now() - DAY)


def _by_reason(batch: Batch) -> dict[str, int]:
    counts: dict[str, int] = {}
    for (*_, reason), spans in batch.rejected.items():
        counts[reason] = counts.get(reason, 0) + spans
    return counts
