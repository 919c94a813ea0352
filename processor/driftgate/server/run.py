"""Starts and stops a server: its listeners, TLS certificates, workers and memory settings."""

import ctypes
import gc
import itertools
import logging
import platform
import signal
import socket
import ssl
import threading
import time
from contextlib import ExitStack, closing
from ipaddress import ip_address
from typing import Self

import grpc
import uvicorn
from starlette.types import ASGIApp

from driftgate.clock import Clock
from driftgate.config import Settings, Tls, split_address
from driftgate.errors import DriftgateError
from driftgate.ingest.grpc_receiver import grpc_receiver
from driftgate.ingest.http_receiver import HttpReceiver
from driftgate.ingest.intake import Intake
from driftgate.ingest.pipeline import Ingest
from driftgate.ingest.upkeep import Upkeep, UpkeepThread
from driftgate.ingest.warm_up import warm_up
from driftgate.server.app import App, build_api
from driftgate.server.guard import Guard
from driftgate.server.tokens import Tokens
from driftgate.service.verdicts import VerdictCache
from driftgate.store.database import Database
from driftgate.tls import present, read_pem, trust

_RELEASE_EVERY_SECONDS = 5
_DRAIN_SECONDS = 20

log = logging.getLogger(__name__)

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_HAS_GLIBC = platform.libc_ver()[0] == "glibc"

_ED25519_KEY = b"MC4CAQAwBQYDK2Vw"  # Every Ed25519 private key starts like this in PEM.


class Server:
    """Listens while its `with` block lasts. Leaving it finishes the requests under way."""

    url: str
    grpc_address: str
    app: App

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings, self._clock = settings, clock

    def __enter__(self) -> Self:
        settings, clock = self._settings, self._clock
        require_protection(settings)
        tokens = Tokens(settings.tokens) if settings.tokens else None
        tls = Certificates(settings.tls) if settings.tls else None
        with ExitStack() as stack:
            # Bind the ports first, so that a clash is reported before any store is created.
            http_socket = stack.enter_context(_bind(settings.http, "HTTP", "--http"))
            _bind(settings.grpc, "OTLP/gRPC", "--grpc").close()
            database = stack.enter_context(closing(Database(settings.store, create=True)))
            _warm_up()

            upkeep = UpkeepThread(Upkeep(database, settings, clock))
            ingest = Ingest(database, settings, clock, upkeep.note_appended)
            intake = Intake(ingest, upkeep)
            for worker in (upkeep, intake):
                worker.start()
                stack.callback(worker.stop)

            authorize = tokens.for_header if tokens else None
            grpc = grpc_receiver(intake, settings.grpc, authorize, tls.grpc if tls else None)
            grpc.start()
            stack.callback(grpc.drain, _DRAIN_SECONDS)
            stack.callback(grpc.close)

            verdict_cache = stack.enter_context(closing(VerdictCache()))
            api = build_api(
                database, settings, clock, lambda: upkeep.trouble, intake.counts, verdict_cache
            )
            self.app = App(Guard(settings, tokens), HttpReceiver(intake, ingest), api)
            _start_http(self.app, http_socket, tls.http if tls else None, stack)
            stack.callback(grpc.close)  # Closing early lets both listeners drain together.

            self.grpc_address = _with_port(settings.grpc, grpc.port)
            scheme = "https" if tls else "http"
            self.url = f"{scheme}://{_with_port(settings.http, http_socket.getsockname()[1])}"
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


def serve(settings: Settings) -> None:
    """Run a server until SIGTERM or SIGINT arrives."""
    tune_allocator()
    with Server(settings, Clock()) as server:
        gc.freeze()  # Imported objects live for good, so the collector can skip them.
        stop = threading.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stop.set())
        log.info(
            "driftgate is listening: OTLP/gRPC on %s, HTTP on %s", server.grpc_address, server.url
        )
        if settings.tokens:
            log.info("Callers need one of these tokens: %s.", ", ".join(settings.tokens))
        elif settings.allow_anyone:
            log.warning("There are no tokens: anyone who can reach it may send, read and pin.")
        for second in itertools.count():
            if second % _RELEASE_EVERY_SECONDS == 0:
                release_unused()
            if stop.wait(1):  # A signal that another thread received does not end a wait.
                break
        log.info("Finishing the requests under way.")


def _warm_up() -> None:
    notice = threading.Timer(3, log.info, ["Compiling kernels. Only the first start does this."])
    notice.start()
    try:
        warm_up()
    finally:
        notice.cancel()


def _with_port(address: str, port: int) -> str:
    return f"{address.rpartition(':')[0]}:{port}"


def _bind(address: str, purpose: str, flag: str) -> socket.socket:
    """Bind a socket without listening, so that callers are refused until the server is ready."""
    try:
        family, kind, protocol, _, place = socket.getaddrinfo(
            *split_address(address), type=socket.SOCK_STREAM
        )[0]
        with ExitStack() as stack:
            bound = stack.enter_context(socket.socket(family, kind, protocol))
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            bound.bind(place)
            stack.pop_all()
    except OSError as error:
        raise DriftgateError(
            f"Cannot listen for {purpose} on {address}: {error.strerror}. A Collector has the "
            f"same default ports as driftgate; choose another address with {flag} HOST:PORT."
        ) from None
    return bound


def _start_http(
    app: ASGIApp, bound: socket.socket, tls: ssl.SSLContext | None, stack: ExitStack
) -> None:
    config = uvicorn.Config(
        app,
        ssl_context_factory=(lambda *_: tls) if tls else None,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=120,  # Outlast senders' idle connections, which they may reuse.
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([bound],), name="http", daemon=True)
    thread.start()
    stack.callback(thread.join)
    stack.callback(setattr, server, "should_exit", True)
    while not server.started:
        if not thread.is_alive():
            raise DriftgateError(f"Cannot listen for HTTP on port {bound.getsockname()[1]}.")
        time.sleep(0.005)


def tune_allocator() -> None:
    """Make glibc share one heap among threads, and reuse large buffers instead of remapping."""
    if _HAS_GLIBC:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_ARENA_MAX, 1)
        mallopt(_MMAP_THRESHOLD, 16 << 20)
        mallopt(_TRIM_THRESHOLD, 64 << 20)


def release_unused() -> None:
    """Collect SQLAlchemy's reference cycles, and return freed memory to the operating system."""
    gc.collect()
    if _HAS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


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
    """Tell whether all of a name's addresses are loopback, since gRPC listens on them all."""
    try:
        found = socket.getaddrinfo(*split_address(address), type=socket.SOCK_STREAM)
    except OSError as error:
        raise DriftgateError(f"Cannot listen on {address}: {error.strerror}.") from None
    hosts = (str(place[0]).removeprefix("::ffff:") for *_, place in found)
    return all(ip_address(host).is_loopback for host in hosts)
