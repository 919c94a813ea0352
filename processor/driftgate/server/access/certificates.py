"""The config's `tls`, as each listener takes it."""

import ssl

import grpc

from driftgate.config import Tls
from driftgate.tls import present, read_pem, trust


class Certificates:
    def __init__(self, tls: Tls) -> None:
        # OpenSSL goes first, since it says what is wrong with a file, and gRPC does not.
        self.http = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        present(self.http, tls.cert_file, tls.key_file)
        if tls.client_ca_file:
            trust(self.http, tls.client_ca_file)
            self.http.verify_mode = ssl.CERT_REQUIRED
        self.grpc = grpc.ssl_server_credentials(
            [(read_pem(tls.key_file), read_pem(tls.cert_file))],
            root_certificates=read_pem(tls.client_ca_file) if tls.client_ca_file else None,
            require_client_auth=bool(tls.client_ca_file),
        )
