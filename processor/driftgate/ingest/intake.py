"""Queues exports for one thread, which commits together those that arrive together."""

import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from driftgate.errors import OverloadedError, UnavailableError
from driftgate.ingest.pipeline import Ingest, Receipt
from driftgate.ingest.upkeep import UpkeepThread
from driftgate.measure.extract import REASONS
from driftgate.measure.measurer import Batch
from driftgate.measure.plans import FORBIDDEN

MAX_QUEUED_BYTES = 64 << 20
_LINGER_SECONDS = 0.005
_ROWS_A_COMMIT = 50_000  # Small requests may inflate to many spans.

_LIMITS = ("too_many_projects", "too_many_environments", "too_many_versions")
_STATUSES = (400, 401, 403, 404, 413, 415, 503)

Answer = Receipt | Exception


class Counts:
    """The ingest counters for /metrics. Keys start at zero, so Prometheus sees their first rise."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self.accepted = self.repeated = 0
        reasons = [reason for reason in REASONS if reason != "limit"]
        self.rejected = Counter(dict.fromkeys([*reasons, *_LIMITS, FORBIDDEN], 0))
        self.refused = Counter(dict.fromkeys(_STATUSES, 0))

    def add_receipts(self, receipts: Iterable[Receipt]) -> None:
        with self._guard:
            for receipt in receipts:
                self.accepted += receipt.accepted - receipt.repeated
                self.repeated += receipt.repeated
                if receipt.rejected:
                    self.rejected.update(receipt.rejected)

    def add_refusal(self, http_status: int) -> None:
        with self._guard:
            self.refused[http_status] += 1


@dataclass(slots=True)
class Export:
    """One request that waits to be taken in."""

    body: bytes
    answer: Callable[[Answer], None]
    """Called once with the result, from any thread."""
    decode: Callable[[bytes], bytes] | None = None
    """Converts the body to protobuf, in the intake's thread so that one is inflated at a time."""
    projects: frozenset[str] | None = None
    """The projects that the sender may write to. None allows all."""


class Intake:
    """The queue of exports, and the thread that measures, commits and answers them."""

    def __init__(self, ingest: Ingest, upkeep: UpkeepThread) -> None:
        self._ingest, self._upkeep = ingest, upkeep
        self.counts = Counts()
        self._guard = threading.Lock()
        self._gathered = threading.Condition(self._guard)
        self._queue: list[Export] = []
        self._queued_bytes = 0
        self._expected = 1
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="intake", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Returns when everything that was submitted has been answered."""
        with self._guard:
            self._stopping = True
            self._gathered.notify()
        self._thread.join()

    def has_room(self) -> bool:
        """Whether an export would be queued now. Receivers ask before they read a body."""
        return not (
            self._queued_bytes >= MAX_QUEUED_BYTES or self._upkeep.is_behind or self._stopping
        )

    def submit(self, export: Export) -> None:
        with self._guard:
            if self.has_room():
                self._queue.append(export)
                self._queued_bytes += len(export.body)
                if len(self._queue) == self._expected:
                    self._gathered.notify()
                return
        export.answer(OverloadedError())

    def _run(self) -> None:
        while group := self._gather():
            outcomes = self._take_in(group)
            with self._guard:
                self._queued_bytes -= sum([len(export.body) for export in group])
                self._expected = len(group) + len(self._queue)
            for export, outcome in zip(group, outcomes, strict=True):
                export.answer(outcome)
            del group, export, outcomes, outcome  # They hold bodies, and the wait may be long.

    def _gather(self) -> list[Export]:
        with self._guard:
            # Busy senders come straight back, so wait a moment for as many as there last were.
            if len(self._queue) < self._expected:
                self._gathered.wait(_LINGER_SECONDS)
            self._expected = 1
            while not (self._queue or self._stopping):
                self._gathered.wait()
            group, self._queue = self._queue, []
        return group

    def _take_in(self, group: list[Export]) -> list[Answer]:
        outcomes: dict[int, Answer] = {}
        batches: dict[int, Batch] = {}
        rows = 0
        for place, export in enumerate(group):
            try:
                request = export.decode(export.body) if export.decode else export.body
                batch = batches[place] = self._ingest.measure(request, projects=export.projects)
                rows += len(batch.rows)
            except Exception as error:
                outcomes[place] = _failure(error)
            if batches and (rows >= _ROWS_A_COMMIT or place == len(group) - 1):
                outcomes.update(zip(batches, self._commit(list(batches.values())), strict=True))
                batches, rows = {}, 0
        return [outcomes[place] for place in range(len(group))]

    def _commit(self, batches: list[Batch]) -> Sequence[Answer]:
        try:
            receipts = self._ingest.commit(batches, saved=False)
        except Exception as error:
            if isinstance(error, UnavailableError):
                self._upkeep.note_failure(error)
            return [_failure(error)] * len(batches)
        self.counts.add_receipts(receipts)
        return receipts


def _failure(error: Exception) -> Exception:
    """Clears the error's frames, which would keep a decompressed body in memory."""
    traceback.clear_frames(error.__traceback__)
    return error
