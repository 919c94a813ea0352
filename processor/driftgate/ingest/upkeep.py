"""Folds the journal into buckets, rolls buckets up and expires old data; and a thread to do so.

Each step is one transaction, which any process may run.
"""

import logging
import threading
import time
from functools import partial

from driftgate.clock import DAY, HOUR, MINUTE, Clock
from driftgate.config import Settings
from driftgate.errors import UnavailableError
from driftgate.ingest import receipts
from driftgate.releases import rollouts
from driftgate.series.bucket_table import Buckets
from driftgate.series.fold import Unfolded, merge_into, widen
from driftgate.store import journal, labels, rejections
from driftgate.store.database import Database
from driftgate.traces import stretches

STEP_BYTES = 4 << 20
"""How much one transaction takes on. It bounds memory, and how long others wait to write."""
MAX_BACKLOG = 8 * STEP_BYTES
"""Every read goes through the journal, so exports are shed rather than let it grow past this."""

_INTERVAL_SECONDS = 2.0
_HUNG_SECONDS = 60  # A store on a stalled disk, or a frozen one, raises no error.

log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, database: Database, settings: Settings, clock: Clock) -> None:
        self._database, self._settings, self._clock = database, settings, clock
        # Keep receipts for a while after a start, because senders retry what an outage cut off.
        self._forget_at = clock.now() + receipts.KEPT_FOR
        self._expire_at = self._tidy_at = 0

    def step(self) -> bool:
        """Does one transaction's worth of each job. Returns whether more may be waiting."""
        return self.fold() | self.roll_up() | self.tidy_sample()

    def expire(self) -> None:
        now = self._clock.now()
        with self._database.write() as connection:
            Buckets(connection).expire_children(now)
            if now >= self._forget_at:
                journal.expire(connection, now)
                receipts.expire(connection, now)
                self._forget_at = now + MINUTE
            # Unfolded rows need their labels, however old they are.
            if now >= self._expire_at and (journal.backlog(connection).oldest or now) > now - HOUR:
                before = (now - self._settings.retention) // DAY * DAY
                Buckets(connection).expire(before)
                stretches.expire(connection, before)
                labels.expire(connection, before - DAY)
                rejections.expire(connection, before)
                rejections.join_old(connection, now)
                rollouts.expire(connection, before)
                self._expire_at = now + HOUR

    def backlog(self) -> int:
        """The bytes that wait to be folded."""
        with self._database.read() as connection:
            return journal.backlog(connection).size

    def try_writing(self) -> None:
        """Makes a trial write, which raises if the store still refuses, as on a full disk."""
        with self._database.add() as connection:
            receipts.write_trial(connection)

    def fold(self) -> bool:
        """Moves the oldest journal entries into buckets. Returns whether any entries remain."""
        now = self._clock.now()
        with self._database.write() as connection:
            claim = journal.claim(connection, STEP_BYTES)
            if claim is None:
                return False
            buckets = Buckets(connection)
            unfolded = Unfolded.of(claim.rows, partial(labels.find, connection))
            leaves, waiting = unfolded.fold(now, buckets.marks(), claim.next_received or now)
            buckets.add_roots(leaves)
            stretches.add(connection, claim.sampled, self._settings.sample, now)
            journal.put_back(connection, claim, waiting)
        return claim.next_received is not None

    def tidy_sample(self, *, early: bool = False) -> bool:
        """Holds the trace sample to its limits. Returns whether more is to be done.

        A stretch is tidied some minutes after it grew, or at once if `early`.
        """
        due_by = self._clock.now() + (stretches.TIDY_AFTER if early else 0)
        if due_by < self._tidy_at:
            return False
        with self._database.write() as connection:
            more = stretches.tidy(connection, self._settings.sample, due_by, STEP_BYTES)
        self._tidy_at = 0 if more else self._clock.now() + MINUTE
        return more

    def roll_up(self) -> bool:
        """Merges buckets whose period has passed into wider ones. Returns whether any were due."""
        with self._database.write() as connection:
            buckets = Buckets(connection)
            due = buckets.due(self._clock.now(), STEP_BYTES)
            if not due:
                return False
            level = due[0].level + 1
            parent_of, parents = widen(due, level, buckets.marks())
            moves = [
                (bucket, parents[parent]) for bucket, parent in zip(due, parent_of, strict=True)
            ]

            # Late spans join the parent that their period already has, while it is a root.
            vacant = {(p.stream, p.start, p.end): number for number, p in enumerate(parents)}
            merged = list(due)
            for root in buckets.roots_at_level(level, {parent.stream.id for parent in parents}):
                if (number := vacant.pop((root.stream, root.start, root.end), None)) is not None:
                    parents[number].absorb(root)
                    merged.append(root)
                    parent_of.append(number)
            buckets.load(merged)
            merge_into(parents, merged, parent_of)
            buckets.add_roots(parents)
            buckets.set_parents(moves)
        return True


class UpkeepThread:
    """Runs upkeep in a server's background, and tracks the backlog and the store's health."""

    def __init__(self, upkeep: Upkeep) -> None:
        self._trouble: str | None = None
        self._answered_at = time.monotonic()
        self._upkeep = upkeep
        self._backlog = 0
        self._wake = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="upkeep", daemon=True)

    @property
    def trouble(self) -> str | None:
        """Why the store cannot be used, or None if it can."""
        hung = time.monotonic() - self._answered_at > _HUNG_SECONDS
        return self._trouble or ("The store has stopped answering." if hung else None)

    @property
    def is_behind(self) -> bool:
        return self._backlog >= MAX_BACKLOG

    def start(self) -> None:
        self._answered_at = time.monotonic()
        self._thread.start()

    def stop(self) -> None:
        """Stops without emptying the journal, whose rows are durable and seen by every read."""
        self._stopping = True
        self._wake.set()
        self._thread.join()

    def note_appended(self, size: int) -> None:
        self._backlog += size
        if self._backlog >= STEP_BYTES:
            self._wake.set()

    def note_failure(self, error: Exception) -> None:
        known = isinstance(error, UnavailableError)
        trouble = str(error) if known else "Upkeep hit a bug. The server's log has the details."
        if trouble != self._trouble:
            log.error("%s", trouble, exc_info=None if known else error)
        self._trouble = trouble

    def _run(self) -> None:
        while not self._stopping:
            self._wake.clear()
            self._tend()
            self._wake.wait(_INTERVAL_SECONDS)

    def _tend(self) -> None:
        try:
            is_first = more = True
            while more and not self._stopping:
                # A small remainder waits for the next round, because small folds are inefficient.
                if is_first or self._backlog >= STEP_BYTES:
                    self._upkeep.fold()
                is_first, more = False, self._upkeep.roll_up() | self._upkeep.tidy_sample()
                self._backlog = self._upkeep.backlog()
                more |= self._backlog >= STEP_BYTES
                self._upkeep.expire()
                self._recover()
                time.sleep(0.001)  # Lets the writers that are waiting take the lock.
        except Exception as error:
            self.note_failure(error)

    def _recover(self) -> None:
        """Clears the trouble once a trial write works. An unready server gets no other writes."""
        self._answered_at = time.monotonic()
        if self._trouble:
            self._upkeep.try_writing()
            log.info("The store is taking writes again.")
            self._trouble = None
