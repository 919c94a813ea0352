"""Serves one loopback port for both OTLP/gRPC and OTLP/HTTP.

Exporters of both kinds read `OTEL_EXPORTER_OTLP_ENDPOINT`, and many ignore the variable that names
the protocol. So a connection is passed to whichever listener its first bytes are meant for.
"""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from driftgate.config import split_address

_HTTP2_PREFACE = b"PRI"
_CHUNK_BYTES = 1 << 18


class _Listener(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN


@contextmanager
def one_port(grpc_address: str, http_address: str) -> Iterator[str]:
    """Relay a free port to the two listeners, and yield its URL."""

    class Relay(BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError):
                opening = self.request.recv(len(_HTTP2_PREFACE), socket.MSG_WAITALL)
                address = grpc_address if opening == _HTTP2_PREFACE else http_address
                with socket.create_connection(split_address(address)) as server:
                    server.sendall(opening)
                    threading.Thread(target=_copy, args=(self.request, server), daemon=True).start()
                    _copy(server, self.request)

    with _Listener(("127.0.0.1", 0), Relay) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.server_address[1]}"
        finally:
            listener.shutdown()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(_CHUNK_BYTES):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
