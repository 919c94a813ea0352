"""The thread that runs upkeep, and knows whether the store is taking writes."""

import logging
import threading
import time

from driftgate.errors import UnavailableError
from driftgate.service.upkeep import STEP_BYTES, Upkeep

MAX_BACKLOG = 8 * STEP_BYTES
"""Every read goes through the journal, so exports are shed rather than let it grow past this."""

_INTERVAL_SECONDS = 2.0
_HUNG_SECONDS = 60  # A store on a stalled disk, or a frozen one, raises no error.

log = logging.getLogger(__name__)


class Keeper:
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
        hung = time.monotonic() - self._answered_at > _HUNG_SECONDS
        return self._trouble or ("The store has stopped answering." if hung else None)

    @property
    def is_behind(self) -> bool:
        return self._backlog >= MAX_BACKLOG

    def start(self) -> None:
        self._answered_at = time.monotonic()
        self._thread.start()

    def stop(self) -> None:
        """What is left in the journal is safe there, and every read takes it into account."""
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
                # What a busy fold leaves behind waits for the next: small folds cost the most.
                if is_first or self._backlog >= STEP_BYTES:
                    self._upkeep.fold()
                is_first, more = False, self._upkeep.roll_up()
                self._backlog = self._upkeep.backlog()
                more |= self._backlog >= STEP_BYTES
                self._upkeep.expire()
                self._recover()
                time.sleep(0.001)  # Lets the writers that are waiting take the lock.
        except Exception as error:
            self.note_failure(error)

    def _recover(self) -> None:
        """By a write of its own, since a server that is not ready is sent nothing."""
        self._answered_at = time.monotonic()
        if self._trouble:
            self._upkeep.try_writing()
            log.info("The store is taking writes again.")
            self._trouble = None
