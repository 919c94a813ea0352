"""The config's `tls`, as each listener takes it."""

import ssl

import grpc

from driftgate.config import Tls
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
