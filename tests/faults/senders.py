"""Senders that behave as OTLP asks: they retry what is retryable, and nothing else."""

from contextlib import contextmanager

import grpc
import httpx

from tests.server.test_receivers import EXPORT, PROTOBUF

TRANSPORTS = ("grpc", "http")

_CONNECTION_LOST = {grpc.StatusCode.CANCELLED, grpc.StatusCode.UNKNOWN}


class RetryableError(Exception):
    pass


def connect(transport, server):
    """Yields a function that sends one request, and returns once that is acknowledged."""
    return (_over_grpc if transport == "grpc" else _over_http)(server)


def send_once(transport, server, body):
    with connect(transport, server) as send:
        send(body)


@contextmanager
def _over_grpc(server):
    def send(body):
        try:
            channel.unary_unary(EXPORT)(body, timeout=120)
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.UNAVAILABLE, *_CONNECTION_LOST):
                raise RetryableError(error.details()) from None
            raise

    with grpc.insecure_channel(server.grpc_address) as channel:
        yield send


@contextmanager
def _over_http(server):
    def send(body):
        try:
            response = client.post("/v1/traces", content=body)
        except httpx.TransportError as error:
            raise RetryableError(str(error)) from None
        if response.status_code == 503:
            raise RetryableError(response.text)
        response.raise_for_status()

    with httpx.Client(base_url=server.url, headers=PROTOBUF, timeout=120) as client:
        yield send
