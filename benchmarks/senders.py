"""One connection to a receiver for each transport. A refused request raises."""

from contextlib import contextmanager
from functools import partial

import grpc
import urllib3

SERVICE = "opentelemetry.proto.collector.trace.v1.TraceService"
_TIMEOUT = 120  # A first request may wait for kernels to compile.


@contextmanager
def connect(transport, receiver):
    """Yield a function that sends one request, from any thread."""
    headers = {"authorization": f"Bearer {receiver.token}"} if receiver.token else {}
    if transport.startswith("grpc"):
        compression = grpc.Compression.Gzip if transport == "grpc-gzip" else None
        with grpc.insecure_channel(receiver.grpc_address, compression=compression) as channel:
            export = channel.unary_unary(f"/{SERVICE}/Export")
            yield lambda body: export(body, timeout=_TIMEOUT, metadata=[*headers.items()])
    else:
        media_type = "application/json" if transport == "http-json" else "application/x-protobuf"
        headers |= {"Content-Type": media_type}
        # httpx would take longer to send a request than any of the receivers to take it.
        options = {"headers": headers, "timeout": _TIMEOUT, "retries": False, "maxsize": 64}
        with urllib3.connection_from_url(receiver.url, **options) as pool:
            yield partial(_post, pool)


def _post(pool, body):
    reply = pool.urlopen("POST", "/v1/traces", body)
    if reply.status != 200:
        raise RuntimeError(f"HTTP {reply.status}: {reply.data!r}")
