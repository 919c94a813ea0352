"""OTLP/gRPC. The handler takes the request's bytes, and no message is built from them."""

from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

import grpc

from driftgate.errors import DriftgateError
from driftgate.otlp.compression import MAX_REQUEST_BYTES
from driftgate.server.intake import Intake
from driftgate.server.receiving import RETRY_INFO, Refusal, response_to

_SERVICE = "opentelemetry.proto.collector.trace.v1.TraceService"
_WORKERS = 16
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # Otherwise a second server binds the same port, and takes some of the traffic.
    ("grpc.so_reuseport", 0),
]


def _refuse(context: grpc.ServicerContext, refusal: Refusal) -> NoReturn:
    trailers = [("grpc-status-details-bin", refusal.status().SerializeToString())]
    if refusal.retryable:  # The Collector reads the details; Python's SDK reads this.
        trailers.append(("google.rpc.retryinfo-bin", RETRY_INFO.SerializeToString()))
    context.set_trailing_metadata(tuple(trailers))
    context.abort(refusal.grpc_code, refusal.message)


def grpc_server(intake: Intake, address: str) -> tuple[grpc.Server, int]:
    """A server that is bound but not started, and its port."""

    def export(request: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            receipt = intake.export(lambda: request)
            return response_to(receipt).SerializeToString() if receipt.rejected else b""
        except Exception as error:
            _refuse(context, Refusal.of(error))

    methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
        "Export": grpc.unary_unary_rpc_method_handler(export)
    }
    server = grpc.server(
        ThreadPoolExecutor(_WORKERS, "grpc"),
        [grpc.method_handlers_generic_handler(_SERVICE, methods)],
        options=_OPTIONS,
    )
    try:
        return server, server.add_insecure_port(address)
    except RuntimeError:
        raise DriftgateError(f"Cannot listen for OTLP/gRPC on {address}.") from None
