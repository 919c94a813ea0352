"""Which OTLP/gRPC calls are read, in what order, and how each is answered.

No message is built from a request's bytes. A subclass carries the calls over one of grpcio's APIs.
"""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Generic, TypeVar

from grpc import StatusCode

from driftgate.errors import DriftgateError, MalformedError, OverloadedError
from driftgate.grant import Grant
from driftgate.ingest.intake import Answer, Export, Intake
from driftgate.ingest.replies import RETRY_INFO, ErrorReply, response_to
from driftgate.otlp.compression import MAX_REQUEST_BYTES, inflate

MAX_OPEN_CALLS = 256
MAX_READING = 16
"""grpcio holds a message whole before we learn its size. Other calls wait, under flow control."""
STALLED_SECONDS = 10

_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
SERVER_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # Otherwise a second server binds the same port, and takes some of the traffic.
    ("grpc.so_reuseport", 0),
    ("grpc.enable_channelz", 0),
    # We inflate: faster than grpcio does, one message at a time, and no further than the limit.
    ("grpc.per_message_decompression", 0),
    # So that the calls of a sender which vanished do not stay open.
    ("grpc.keepalive_time_ms", 60_000),
)
# grpcio does not say which messages are compressed, but no request begins as these do.
_DECODERS = {
    b"\x1f": partial(inflate, encoding="gzip"),
    b"\x78": partial(inflate, encoding="deflate"),
}

Call = TypeVar("Call")
Trailers = tuple[tuple[str, bytes], ...]
Authorize = Callable[[bytes], Grant]
"""Takes an Authorization header, and returns what it allows or raises."""


class _UnknownMethodError(DriftgateError):
    http_status = 404


class GrpcReceiver(ABC, Generic[Call]):
    """A subclass counts the open calls, and runs `_admit` and `_take` in one thread at a time."""

    def __init__(self, intake: Intake, authorize: Authorize | None, port: int) -> None:
        self.port = port
        self._intake, self._authorize = intake, authorize
        self._open_calls = 0
        self._unread: deque[tuple[Call, frozenset[str] | None]] = deque()
        self._reading_since: dict[Call, float] = {}
        self._projects: dict[Call, frozenset[str] | None] = {}

    @abstractmethod
    def start(self) -> None:
        """Begin to take calls."""

    @abstractmethod
    def close(self) -> None:
        """Take no new calls."""

    @abstractmethod
    def drain(self, seconds: float) -> None:
        """Wait this long for the open calls to end, then cancel the rest."""

    @abstractmethod
    def _read(self, call: Call) -> None:
        """Start to read the call's message, and pass it to `_take` once it is whole."""

    @abstractmethod
    def _cancel(self, call: Call) -> None:
        """End a call that is being read. It then comes to `_take` with no message."""

    @abstractmethod
    def _reply(self, call: Call, message: bytes) -> None:
        """End the call in success. Any thread may do this."""

    @abstractmethod
    def _refuse(self, call: Call, code: StatusCode, reason: str, trailers: Trailers) -> None:
        """End the call in failure. Any thread may do this."""

    def _admit(self, call: Call, method: str, metadata: Iterable[Any]) -> None:
        """Refuse a call that has just arrived, or put it in line to be read."""
        try:
            projects = _projects_allowed(self._authorize, metadata) if self._authorize else None
        except DriftgateError as refusal:
            self._answer(call, refusal)
            return
        if method != _METHOD:
            self._answer(call, _UnknownMethodError("driftgate takes only traces."))
        elif self._open_calls > MAX_OPEN_CALLS:
            self._answer(call, OverloadedError())
        else:
            self._unread.append((call, projects))
            self._read_more()
        if self._unread:
            self._cancel_stalled()

    def _take(self, call: Call, body: bytes | None) -> None:
        """Hand a message to the intake, and give its place to the next call in line."""
        del self._reading_since[call]
        projects = self._projects.pop(call)
        if body is None:
            self._answer(call, MalformedError("The call holds no request."))
        else:
            self._intake.submit(
                Export(body, partial(self._answer, call), _DECODERS.get(body[:1]), projects)
            )
        self._read_more()

    def _read_more(self) -> None:
        while self._unread and len(self._reading_since) < MAX_READING:
            call, projects = self._unread.popleft()
            if self._intake.has_room():
                self._reading_since[call], self._projects[call] = time.monotonic(), projects
                self._read(call)
            else:
                self._answer(call, OverloadedError())

    def _cancel_stalled(self) -> None:
        """Only while others wait for their place. A sender retries a cancelled call."""
        for call, since in self._reading_since.items():
            if time.monotonic() - since >= STALLED_SECONDS:
                self._cancel(call)

    def _answer(self, call: Call, outcome: Answer) -> None:
        if isinstance(outcome, Exception):
            refusal = ErrorReply.of(outcome)
            self._intake.counts.add_refusal(refusal.http_status)
            trailers = [("grpc-status-details-bin", refusal.status().SerializeToString())]
            if refusal.retryable:  # The Collector reads the details; Python's SDK reads this.
                trailers.append(("google.rpc.retryinfo-bin", RETRY_INFO.SerializeToString()))
            self._refuse(call, refusal.grpc_code, refusal.message, tuple(trailers))
        else:
            self._reply(call, response_to(outcome).SerializeToString() if outcome.rejected else b"")


def _projects_allowed(authorize: Authorize, metadata: Iterable[Any]) -> frozenset[str] | None:
    grant = authorize(dict(metadata).get("authorization", "").encode())
    grant.require_role("ingest")
    return grant.projects


def cannot_listen(address: str) -> DriftgateError:
    return DriftgateError(f"Cannot listen for OTLP/gRPC on {address}.")
