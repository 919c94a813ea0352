"""What a server needs in order to listen: TLS certificates, and tokens if others can reach it."""

import socket
import ssl
from ipaddress import ip_address

import grpc

from driftgate.config import Settings, Tls, split_address
from driftgate.errors import DriftgateError
from driftgate.tls import present, read_pem, trust

_ED25519_KEY = b"MC4CAQAwBQYDK2Vw"  # How each one begins, in PEM.


class Certificates:
    def __init__(self, tls: Tls) -> None:
        # OpenSSL goes first, since it says what is wrong with a file, and gRPC does not.
        self.http = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        present(self.http, tls.cert_file, tls.key_file)
        if tls.client_ca_file:
            trust(self.http, tls.client_ca_file)
            self.http.verify_mode = ssl.CERT_REQUIRED
        key = read_pem(tls.key_file)
        if _ED25519_KEY in key:  # gRPC would load it, and fail every handshake.
            raise DriftgateError(f"gRPC cannot use {tls.key_file}: give an RSA or ECDSA key.")
        self.grpc = grpc.ssl_server_credentials(
            [(key, read_pem(tls.cert_file))],
            root_certificates=read_pem(tls.client_ca_file) if tls.client_ca_file else None,
            require_client_auth=bool(tls.client_ca_file),
        )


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
