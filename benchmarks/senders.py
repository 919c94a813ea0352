"""One connection to a receiver for each transport. A refused request raises."""

from contextlib import contextmanager

import grpc
import httpx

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
        with httpx.Client(base_url=receiver.url, headers=headers, timeout=_TIMEOUT) as client:
            yield lambda body: client.post("/v1/traces", content=body).raise_for_status()
