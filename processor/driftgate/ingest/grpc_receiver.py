"""OTLP/gRPC, on grpcio's completion queue. No message is built from a request's bytes.

`grpc.server` hands each call between threads several times, which costs more than all of our own
work on it. The layer beneath is private to grpcio, so pyproject.toml pins the tested release.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import grpc._cython.cygrpc as cygrpc
from grpc import ServerCredentials

from driftgate.errors import DriftgateError, MalformedError, OverloadedError
from driftgate.grant import Grant
from driftgate.ingest.intake import Export, Intake, Outcome
from driftgate.ingest.replies import RETRY_INFO, Refusal, response_to
from driftgate.otlp.compression import MAX_REQUEST_BYTES, inflate

MAX_OPEN_CALLS = 256
MAX_READING = 16
"""grpcio holds a message whole before we learn its size. Other calls wait, under flow control."""
STALLED_SECONDS = 10

_METHOD = b"/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_OPTIONS = (
    (b"grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # Otherwise a second server binds the same port, and takes some of the traffic.
    (b"grpc.so_reuseport", 0),
    (b"grpc.enable_channelz", 0),
    # We inflate: faster than grpcio does, one message at a time, and no further than the limit.
    (b"grpc.per_message_decompression", 0),
    # So that the calls of a sender which vanished do not stay open.
    (b"grpc.keepalive_time_ms", 60_000),
)
# grpcio does not say which messages are compressed, but no request begins as these do.
_DECODERS = {
    b"\x1f": partial(inflate, encoding="gzip"),
    b"\x78": partial(inflate, encoding="deflate"),
}
_ACCEPTING = 8
# An event's tag is one of these, or else the call whose message has been read.
_ARRIVED, _ANSWERED, _SHUT_DOWN = object(), object(), object()


class _UnknownMethodError(DriftgateError):
    http_status = 404


Authorize = Callable[[bytes], Grant]
"""Takes an Authorization header, and returns what it allows or raises."""


def _projects_allowed(authorize: Authorize, event: Any) -> frozenset[str] | None:
    grant = authorize(dict(event.invocation_metadata).get("authorization", "").encode())
    grant.require_role("ingest")
    return grant.projects


class GrpcReceiver:
    def __init__(
        self,
        intake: Intake,
        address: str,
        authorize: Authorize | None,
        tls: ServerCredentials | None,
    ) -> None:
        self._intake, self._authorize = intake, authorize
        self._events = cygrpc.CompletionQueue()
        self._server = cygrpc.Server(_OPTIONS, False)
        self._server.register_completion_queue(self._events)
        credentials = tls._credentials if tls else None  # type: ignore[attr-defined]
        self.port: int = self._server.add_http2_port(address.encode(), credentials)
        if not self.port:
            raise DriftgateError(f"Cannot listen for OTLP/gRPC on {address}.")
        self._accepting = self._open_calls = 0
        self._unread: deque[tuple[Any, frozenset[str] | None]] = deque()
        self._reading_since: dict[Any, float] = {}
        self._projects: dict[Any, frozenset[str] | None] = {}
        self._closed = False
        self._closing = threading.Lock()
        self._thread = threading.Thread(target=self._run, name="grpc", daemon=True)

    def start(self) -> None:
        self._server.start()
        for _ in range(_ACCEPTING):
            self._accept()
        self._thread.start()

    def close(self) -> None:
        """Take no new calls."""
        with self._closing:
            if not self._closed:
                self._closed = True
                self._server.shutdown(self._events, _SHUT_DOWN)

    def drain(self, seconds: float) -> None:
        self._thread.join(seconds)
        if self._thread.is_alive():
            self._server.cancel_all_calls()
            self._thread.join()
        self._server.destroy()

    def _accept(self) -> None:
        with self._closing:
            if not self._closed:
                self._server.request_call(self._events, self._events, _ARRIVED)
                self._accepting += 1

    def _run(self) -> None:
        shut_down = False
        while not shut_down or self._accepting or self._open_calls:
            shut_down |= self._handle(self._events.poll())

    def _handle(self, event: Any) -> bool:
        tag = event.tag
        if tag is _ANSWERED:
            self._open_calls -= 1
        elif tag is _ARRIVED:
            self._accepting -= 1
            self._accept()
            if event.success:
                self._open_calls += 1
                self._admit(event)
        elif tag is not _SHUT_DOWN:
            del self._reading_since[tag]
            projects = self._projects.pop(tag)
            if (body := event.batch_operations[0].message()) is None:
                self._answer(tag, MalformedError("The call holds no request."))
            else:
                self._intake.submit(
                    Export(body, partial(self._answer, tag), _DECODERS.get(body[:1]), projects)
                )
            self._read_more()
        return tag is _SHUT_DOWN

    def _admit(self, event: Any) -> None:
        call = event.call
        try:
            projects = _projects_allowed(self._authorize, event) if self._authorize else None
        except DriftgateError as refusal:
            self._answer(call, refusal)
            return
        if event.call_details.method != _METHOD:
            self._answer(call, _UnknownMethodError("driftgate takes only traces."))
        elif self._open_calls > MAX_OPEN_CALLS:
            self._answer(call, OverloadedError())
        else:
            self._unread.append((call, projects))
            self._read_more()
        if self._unread:
            self._cancel_stalled()

    def _read_more(self) -> None:
        while self._unread and len(self._reading_since) < MAX_READING:
            call, projects = self._unread.popleft()
            if self._intake.has_room():
                self._reading_since[call], self._projects[call] = time.monotonic(), projects
                call.start_server_batch((cygrpc.ReceiveMessageOperation(0),), call)
            else:
                self._answer(call, OverloadedError())

    def _cancel_stalled(self) -> None:
        """Only while others wait for their place. A sender retries a cancelled call."""
        for call, since in self._reading_since.items():
            if time.monotonic() - since >= STALLED_SECONDS:
                call.cancel()

    def _answer(self, call: Any, outcome: Outcome) -> None:
        steps = [
            cygrpc.SendInitialMetadataOperation(None, 0),
            cygrpc.ReceiveCloseOnServerOperation(0),
        ]
        if isinstance(outcome, Exception):
            refusal = Refusal.of(outcome)
            self._intake.counts.add_refusal(refusal.http_status)
            trailers = [("grpc-status-details-bin", refusal.status().SerializeToString())]
            if refusal.retryable:  # The Collector reads the details; Python's SDK reads this.
                trailers.append(("google.rpc.retryinfo-bin", RETRY_INFO.SerializeToString()))
            status = (trailers, refusal.grpc_code.value[0], refusal.message.encode())
            steps.append(cygrpc.SendStatusFromServerOperation(*status, 0))
        else:
            reply = response_to(outcome).SerializeToString() if outcome.rejected else b""
            steps.append(cygrpc.SendMessageOperation(reply, 0))
            steps.append(cygrpc.SendStatusFromServerOperation(None, cygrpc.StatusCode.ok, b"", 0))
        call.start_server_batch(steps, _ANSWERED)
