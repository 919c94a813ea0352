"""The whole story on throwaway servers: real SDK traffic, and the commands as a user types them."""

import os
import random
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from tempfile import TemporaryDirectory

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode

from driftgate.cli.source import settings_from
from driftgate.clock import Clock
from driftgate.documents.result import VERDICTS, Verdict
from driftgate.errors import DriftgateError
from driftgate.report.page import Page
from driftgate.server.run import Server

PROJECT = "checkout"
REQUESTS = 1000
SLOWDOWN_MS = 300
_MEDIAN_MS = {"GET /cart": 350, "POST /pay": 600}
_FAILS_ONE_IN = 101


def tell_story(run: Callable[[list[str]], int]) -> None:
    page = Page()

    def step(title: str) -> None:
        page.line()
        page.line((title, "bold cyan"))

    def expect(verdict: Verdict, *arguments: str) -> None:
        page.line((f"$ driftgate {shlex.join(arguments)}", "dim"))
        code, expected = run(list(arguments)), VERDICTS.index(verdict)
        sys.stdout.flush()
        if code == 130:
            raise KeyboardInterrupt
        if code != expected:
            raise DriftgateError(f"The demo expected exit {expected} there, and got {code}.")

    Page(sys.stderr).line("Starting a server. The first run compiles the span scanner.")
    with (
        _clean_environment(),
        TemporaryDirectory(prefix="driftgate-") as folder,
        chdir(folder),
        _server("production.db") as production,
        _server("staging.db") as staging,
    ):
        check = ("check", "-b", "baseline.json", "--url")

        step(f"1. Release 1.0 serves {REQUESTS:,} requests. It is good, so pin it.")
        _send_release(production.url, "1.0")
        expect("pass", "snapshot", "-p", PROJECT, "-o", "baseline.json", "--url", production.url)

        step("2. Release 1.1 is as fast. It passes.")
        _send_release(production.url, "1.1")
        expect("pass", *check, production.url)

        step(f"3. Release 1.2 is {SLOWDOWN_MS} ms slower. The gate fails it.")
        _send_release(production.url, "1.2", SLOWDOWN_MS)
        expect("drift", *check, production.url)

        step("4. Another server has healthy traffic. It cannot vouch for this baseline.")
        _send_release(staging.url, "1.2")
        expect("source_mismatch", *check, staging.url)
    step("Now with your own spans: run `driftgate serve`, and point an OTLP exporter at it.")


def _server(store: str) -> Server:
    free_port = "127.0.0.1:0"
    return Server(settings_from(None, store=store, grpc=free_port, http=free_port), Clock())


def _send_release(url: str, version: str, extra_ms: float = 0) -> None:
    resource = Resource({"service.name": PROJECT, "service.version": version})
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    exporter = OTLPSpanExporter(f"{url}/v1/traces", timeout=60)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("driftgate.demo")
    chance = random.Random(version)
    for request in range(1, REQUESTS + 1):
        name = chance.choice(list(_MEDIAN_MS))
        ms = _MEDIAN_MS[name] * chance.lognormvariate(0, 0.25) + extra_ms
        end = time.time_ns()
        span = tracer.start_span(name, kind=SpanKind.SERVER, start_time=end - round(ms * 1e6))
        if request % _FAILS_ONE_IN == 0:
            span.set_status(StatusCode.ERROR)
        span.end(end)
    provider.shutdown()


@contextmanager
def _clean_environment() -> Iterator[None]:
    """The user's exporter, sampler, source and proxy settings are for their own traffic."""
    hidden = {
        name: os.environ.pop(name)
        for name in list(os.environ)
        if name.startswith(("OTEL_", "DRIFTGATE_")) or name.lower().endswith("_proxy")
    }
    try:
        yield
    finally:
        os.environ.update(hidden)
