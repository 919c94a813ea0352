"""OTLP/gRPC on grpcio's completion queue, which is private to grpcio.

`grpc.server` hands each call between threads several times, which costs more than all of our own
work on it. Here one thread serves every call.
"""

import threading
from typing import Any

import grpc._cython.cygrpc as cygrpc
from grpc import ServerCredentials, StatusCode

from driftgate.ingest.grpc_calls import (
    SERVER_OPTIONS,
    Authorize,
    GrpcReceiver,
    Trailers,
    cannot_listen,
)
from driftgate.ingest.intake import Intake

_ACCEPTING = 8
# An event's tag is one of these, or else the call whose message has been read.
_ARRIVED, _ANSWERED, _SHUT_DOWN = object(), object(), object()


class PrivateReceiver(GrpcReceiver[Any]):
    def __init__(
        self,
        intake: Intake,
        address: str,
        authorize: Authorize | None,
        tls: ServerCredentials | None,
    ) -> None:
        self._events = cygrpc.CompletionQueue()
        options = tuple((name.encode(), value) for name, value in SERVER_OPTIONS)
        self._server = cygrpc.Server(options, False)
        self._server.register_completion_queue(self._events)
        credentials = tls._credentials if tls else None  # type: ignore[attr-defined]
        if not (port := self._server.add_http2_port(address.encode(), credentials)):
            raise cannot_listen(address)
        super().__init__(intake, authorize, port)
        self._accepting = 0
        self._closed = False
        self._closing = threading.Lock()
        self._thread = threading.Thread(target=self._run, name="grpc", daemon=True)

    def start(self) -> None:
        self._server.start()
        for _ in range(_ACCEPTING):
            self._accept()
        self._thread.start()

    def close(self) -> None:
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
                method = event.call_details.method.decode(errors="replace")
                self._admit(event.call, method, event.invocation_metadata)
        elif tag is not _SHUT_DOWN:
            self._take(tag, event.batch_operations[0].message())
        return tag is _SHUT_DOWN

    def _read(self, call: Any) -> None:
        call.start_server_batch((cygrpc.ReceiveMessageOperation(0),), call)

    def _cancel(self, call: Any) -> None:
        call.cancel()

    def _reply(self, call: Any, message: bytes) -> None:
        status = cygrpc.SendStatusFromServerOperation(None, cygrpc.StatusCode.ok, b"", 0)
        _finish(call, cygrpc.SendMessageOperation(message, 0), status)

    def _refuse(self, call: Any, code: StatusCode, reason: str, trailers: Trailers) -> None:
        status = cygrpc.SendStatusFromServerOperation(trailers, code.value[0], reason.encode(), 0)
        _finish(call, status)


def _finish(call: Any, *steps: Any) -> None:
    first = cygrpc.SendInitialMetadataOperation(None, 0), cygrpc.ReceiveCloseOnServerOperation(0)
    call.start_server_batch(first + steps, _ANSWERED)
