"""The thread that runs upkeep, and knows whether the store is taking writes."""

import logging
import threading
import time

from driftgate.errors import UnavailableError
from driftgate.service.upkeep import STEP_BYTES, Upkeep

_INTERVAL_SECONDS = 2.0

log = logging.getLogger(__name__)


class Keeper:
    def __init__(self, upkeep: Upkeep) -> None:
        self.trouble: str | None = None
        self._upkeep = upkeep
        self._appended = 0
        self._wake = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="upkeep", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """What is left in the journal is safe there, and every read takes it into account."""
        self._stopping = True
        self._wake.set()
        self._thread.join()

    def note_appended(self, size: int) -> None:
        self._appended += size
        if self._appended >= STEP_BYTES:
            self._wake.set()

    def _run(self) -> None:
        while not self._stopping:
            self._wake.clear()
            self._appended = 0
            self._tend()
            self._wake.wait(_INTERVAL_SECONDS)

    def _tend(self) -> None:
        try:
            while self._upkeep.step() and not self._stopping:
                time.sleep(0.001)  # Lets the writers that are waiting take the lock.
            self._upkeep.expire()
        except Exception as error:
            known = isinstance(error, UnavailableError)
            trouble = str(error) if known else "Upkeep hit a bug. The server's log has the details."
            if trouble != self.trouble:
                log.error("%s", trouble, exc_info=not known)
            self.trouble = trouble
        else:
            if self.trouble:
                log.info("The store is taking writes again.")
            self.trouble = None
