"""A server that other machines can reach has tokens, or an operator who said that it need not."""

import socket
from ipaddress import ip_address

from driftgate.config import Settings, split_address
from driftgate.errors import DriftgateError


def require_protection(settings: Settings) -> None:
    if settings.tokens or settings.allow_anyone:
        return
    for address in (settings.grpc, settings.http):
        if not _is_loopback(address):
            raise DriftgateError(
                f"Refusing to listen on {address} without tokens: anyone who can reach it could "
                "send spans, read figures and replace baselines. Add `tokens` to the config, or "
                "say --allow-anyone."
            )


def _is_loopback(address: str) -> bool:
    """Every address of a name counts, since gRPC listens on them all."""
    try:
        found = socket.getaddrinfo(*split_address(address), type=socket.SOCK_STREAM)
    except OSError as error:
        raise DriftgateError(f"Cannot listen on {address}: {error.strerror}.") from None
    hosts = (str(place[0]).removeprefix("::ffff:") for *_, place in found)
    return all(ip_address(host).is_loopback for host in hosts)
