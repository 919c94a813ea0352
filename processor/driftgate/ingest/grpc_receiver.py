"""OTLP/gRPC on grpcio's public server, or on its faster private layer where that was tested."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue
from typing import Any

import grpc

from driftgate.ingest.grpc_calls import (
    MAX_OPEN_CALLS,
    SERVER_OPTIONS,
    Authorize,
    GrpcReceiver,
    Trailers,
    cannot_listen,
)
from driftgate.ingest.intake import Intake

TESTED_GRPCIO = "1.86."
"""The releases whose private layer passed tests/server. Run those tests when you change this."""

_SPARE_THREADS = 8  # They refuse the calls that come past the limit.


def grpc_receiver(
    intake: Intake, address: str, authorize: Authorize | None, tls: grpc.ServerCredentials | None
) -> GrpcReceiver[Any]:
    """The fastest receiver that is known to work with the installed grpcio."""
    if grpc.__version__.startswith(TESTED_GRPCIO):
        from driftgate.ingest.grpc_private import PrivateReceiver

        return PrivateReceiver(intake, address, authorize, tls)
    return PublicReceiver(intake, address, authorize, tls)


class _Call:
    def __init__(self, context: grpc.ServicerContext) -> None:
        self.context = context
        # What the call's thread waits for: None to read the message, or else the reply to send.
        self.next_step: SimpleQueue[bytes | None] = SimpleQueue()


class PublicReceiver(GrpcReceiver[_Call], grpc.GenericRpcHandler):
    """Each open call has a thread of its own."""

    def __init__(
        self,
        intake: Intake,
        address: str,
        authorize: Authorize | None,
        tls: grpc.ServerCredentials | None,
    ) -> None:
        self._threads = ThreadPoolExecutor(MAX_OPEN_CALLS + _SPARE_THREADS, "grpc")
        self._server = server = grpc.server(self._threads, [self], options=SERVER_OPTIONS)
        try:
            port = (
                server.add_secure_port(address, tls) if tls else server.add_insecure_port(address)
            )
        except RuntimeError:
            raise cannot_listen(address) from None
        super().__init__(intake, authorize, port)
        self._guard = threading.Lock()

    def start(self) -> None:
        self._server.start()

    def close(self) -> None:
        self._server.stop(threading.TIMEOUT_MAX)  # `drain` shortens this grace.

    def drain(self, seconds: float) -> None:
        self._server.stop(seconds).wait()
        self._threads.shutdown()

    def service(self, details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any]":
        # As a stream, because grpcio would read a unary call's message before we admit the call.
        return grpc.stream_unary_rpc_method_handler(partial(self._serve, details.method))

    def _serve(
        self, method: str, messages: Iterator[bytes], context: grpc.ServicerContext
    ) -> bytes:
        call = _Call(context)
        with self._guard:
            self._open_calls += 1
            self._admit(call, method, context.invocation_metadata())
        while (reply := call.next_step.get()) is None:
            try:
                body = next(messages, None)
            except grpc.RpcError:  # The call was cancelled.
                body = None
            with self._guard:
                self._take(call, body)
        with self._guard:
            self._open_calls -= 1
        return reply

    def _read(self, call: _Call) -> None:
        call.next_step.put(None)

    def _cancel(self, call: _Call) -> None:
        call.context.cancel()

    def _reply(self, call: _Call, message: bytes) -> None:
        call.next_step.put(message)

    def _refuse(self, call: _Call, code: grpc.StatusCode, reason: str, trailers: Trailers) -> None:
        call.context.set_code(code)
        call.context.set_details(reason)
        call.context.set_trailing_metadata(trailers)
        call.next_step.put(b"")
