"""Starting and stopping a server."""

import gc
import itertools
import logging
import signal
import socket
import ssl
import threading
import time
from contextlib import ExitStack, closing
from typing import Self

import uvicorn
from starlette.types import ASGIApp

from driftgate.clock import Clock
from driftgate.config import Settings, split_address
from driftgate.errors import DriftgateError
from driftgate.server.access.certificates import Certificates
from driftgate.server.access.exposure import require_protection
from driftgate.server.access.guard import Guard
from driftgate.server.access.tokens import Tokens
from driftgate.server.app import App, build_api
from driftgate.server.grpc_receiver import GrpcReceiver
from driftgate.server.http_receiver import HttpReceiver
from driftgate.server.intake import Intake
from driftgate.server.keeper import Keeper
from driftgate.server.memory import release_compiler, release_unused, tune_allocator
from driftgate.service.ingest import Ingest
from driftgate.service.standings import Standings
from driftgate.service.upkeep import Upkeep
from driftgate.service.warm_up import warm_up
from driftgate.store.database import Database

_RELEASE_EVERY_SECONDS = 5
_DRAIN_SECONDS = 20

log = logging.getLogger(__name__)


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
            # Ports first, so that a clash is told at once, and before any store is made.
            http_socket = stack.enter_context(_bind(settings.http, "HTTP", "--http"))
            _bind(settings.grpc, "OTLP/gRPC", "--grpc").close()
            database = stack.enter_context(closing(Database(settings.store, create=True)))
            _warm_up()

            keeper = Keeper(Upkeep(database, settings, clock))
            ingest = Ingest(database, settings, clock, keeper.note_appended)
            intake = Intake(ingest, keeper)
            for worker in (keeper, intake):
                worker.start()
                stack.callback(worker.stop)

            grpc = GrpcReceiver(intake, settings.grpc, tokens, tls.grpc if tls else None)
            grpc.start()
            stack.callback(grpc.drain, _DRAIN_SECONDS)
            stack.callback(grpc.close)

            standings = stack.enter_context(closing(Standings()))
            api = build_api(
                database, settings, clock, lambda: keeper.trouble, intake.counts, standings
            )
            self.app = App(Guard(settings, tokens), HttpReceiver(intake, ingest), api)
            _start_http(self.app, http_socket, tls.http if tls else None, stack)
            stack.callback(grpc.close)  # So that both listeners drain at the same time.

            self.grpc_address = _with_port(settings.grpc, grpc.port)
            scheme = "https" if tls else "http"
            self.url = f"{scheme}://{_with_port(settings.http, http_socket.getsockname()[1])}"
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


def serve(settings: Settings) -> None:
    """Until SIGTERM or SIGINT."""
    tune_allocator()
    with Server(settings, Clock()) as server:
        release_compiler()
        gc.freeze()  # What was imported stays, so collections need not go through it.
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
    """Bound but not listening, so that callers are refused until there is an answer for them."""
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
        timeout_keep_alive=120,  # Longer than senders keep theirs, or a reused one could break.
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
