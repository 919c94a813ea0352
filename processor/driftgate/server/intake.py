"""Concurrent requests, handled together so that they share a commit and its fsync."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from driftgate.measure.measurer import Batch
from driftgate.service.ingest import Ingest, Receipt

_LINGER_SECONDS = 0.003


@dataclass(slots=True)
class _Ticket:
    decode: Callable[[], bytes]
    saved: bool
    outcome: Receipt | Exception | None = None
    called: threading.Lock = field(default_factory=threading.Lock)
    """Held until there is an outcome, or until it is this ticket's turn to lead."""


class Intake:
    """The thread of the first request in the queue leads: it does the work of all that are there.

    So only one request at a time is held inflated, and the other threads wake only once.
    """

    def __init__(self, ingest: Ingest) -> None:
        self._ingest = ingest
        self._guard = threading.Lock()
        self._gathered = threading.Condition(self._guard)
        self._queue: list[_Ticket] = []
        self._led = False
        self._senders = 1

    def export(self, decode: Callable[[], bytes], *, saved: bool = False) -> Receipt:
        """`decode` gives the request as protobuf."""
        ticket = _Ticket(decode, saved)
        ticket.called.acquire()
        with self._guard:
            self._queue.append(ticket)
            follows, self._led = self._led, True
            if follows and len(self._queue) == self._senders:
                self._gathered.notify()
        if follows:
            ticket.called.acquire()
        if ticket.outcome is None:
            self._lead()
        if isinstance(ticket.outcome, Receipt):
            return ticket.outcome
        assert ticket.outcome
        raise ticket.outcome

    def _lead(self) -> None:
        with self._guard:
            # Busy senders come straight back, so wait a moment for as many as there last were.
            if len(self._queue) < self._senders:
                self._gathered.wait(_LINGER_SECONDS)
            group, self._queue = self._queue, []
        try:
            for saved in {ticket.saved for ticket in group}:
                self._handle([ticket for ticket in group if ticket.saved == saved], saved)
        finally:
            with self._guard:
                self._senders = len(group) + len(self._queue)
                self._led = bool(self._queue)
                for ticket in (*group[1:], *self._queue[:1]):
                    ticket.called.release()

    def _handle(self, tickets: list[_Ticket], saved: bool) -> None:
        measured: list[_Ticket] = []
        batches: list[Batch] = []
        for ticket in tickets:
            try:
                batches.append(self._ingest.measure(ticket.decode()))
                measured.append(ticket)
            except Exception as error:
                ticket.outcome = error
        try:
            receipts = self._ingest.commit(batches, saved=saved) if batches else []
        except Exception as error:
            for ticket in measured:
                ticket.outcome = error
        else:
            for ticket, receipt in zip(measured, receipts, strict=True):
                ticket.outcome = receipt
