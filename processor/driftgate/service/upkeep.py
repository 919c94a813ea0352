"""Folding the journal into buckets, rolling buckets up, and expiry.

Each step is one transaction, which any process may run, and which changes no count.
"""

from functools import partial

from driftgate.clock import DAY, HOUR, MINUTE, Clock
from driftgate.config import Settings
from driftgate.store import journal, labels, receipts, rejections, rollouts
from driftgate.store.buckets import Buckets
from driftgate.store.database import Database
from driftgate.windows.fold import Unfolded, merge_into, widen

STEP_BYTES = 4 << 20
"""How much one transaction takes on. It bounds memory, and how long others wait to write."""


class Upkeep:
    def __init__(self, database: Database, settings: Settings, clock: Clock) -> None:
        self._database, self._settings, self._clock = database, settings, clock
        # A sender that could not reach us has yet to retry, however long we were down.
        self._forget_at = clock.now() + receipts.KEPT_FOR
        self._expire_at = 0

    def run(self) -> None:
        while self.step():
            pass
        self.expire()

    def step(self) -> bool:
        """Some folding and some rolling up. Returns whether more is waiting."""
        return self.fold() | self.roll_up()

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
                labels.expire(connection, before - DAY)
                rejections.expire(connection, before)
                rollouts.expire(connection, before)
                self._expire_at = now + HOUR

    def backlog(self) -> int:
        """The bytes that wait to be folded."""
        with self._database.read() as connection:
            return journal.backlog(connection).size

    def try_writing(self) -> None:
        """With nothing to fold, upkeep writes nothing, and would not notice a disk that is full."""
        with self._database.add() as connection:
            receipts.write_trial(connection)

    def fold(self) -> bool:
        now = self._clock.now()
        with self._database.write() as connection:
            claim = journal.claim(connection, STEP_BYTES)
            if claim is None:
                return False
            buckets = Buckets(connection)
            unfolded = Unfolded.of(claim.rows, partial(labels.find, connection))
            leaves, waiting = unfolded.fold(now, buckets.marks(), claim.next_received or now)
            buckets.add_roots(leaves)
            journal.put_back(connection, claim, waiting)
        return claim.next_received is not None

    def roll_up(self) -> bool:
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
