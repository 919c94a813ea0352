"""The one thread that takes in exports, so that those which arrive together share a commit."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from driftgate.errors import UnavailableError
from driftgate.measure.measurer import Batch
from driftgate.service.ingest import Ingest, Receipt

MAX_QUEUED_BYTES = 64 << 20
_LINGER_SECONDS = 0.005

Outcome = Receipt | Exception


@dataclass(slots=True)
class Export:
    body: bytes
    answer: Callable[[Outcome], None]
    """Called once, from any thread."""
    decode: Callable[[bytes], bytes] | None = None
    """To protobuf. It runs in the intake's thread, so only one body at a time is held inflated."""


class Intake:
    def __init__(self, ingest: Ingest) -> None:
        self._ingest = ingest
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

    def submit(self, export: Export) -> None:
        with self._guard:
            if self._queued_bytes < MAX_QUEUED_BYTES and not self._stopping:
                self._queue.append(export)
                self._queued_bytes += len(export.body)
                if len(self._queue) == self._expected:
                    self._gathered.notify()
                return
        export.answer(UnavailableError("driftgate is overloaded."))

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

    def _take_in(self, group: list[Export]) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}
        batches: dict[int, Batch] = {}
        for place, export in enumerate(group):
            try:
                request = export.decode(export.body) if export.decode else export.body
                batches[place] = self._ingest.measure(request)
            except Exception as error:
                outcomes[place] = error
        try:
            receipts = self._ingest.commit(list(batches.values()), saved=False) if batches else []
            outcomes.update(zip(batches, receipts, strict=True))
        except Exception as error:
            outcomes.update(dict.fromkeys(batches, error))
        return [outcomes[place] for place in range(len(group))]
