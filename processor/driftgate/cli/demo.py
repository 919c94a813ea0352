"""Runs the demo: it sends real SDK traffic to temporary servers, then pins and checks it."""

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
from opentelemetry.trace import StatusCode, Tracer, set_span_in_context

from driftgate.cli.flags import settings_from
from driftgate.clock import Clock
from driftgate.documents.result import VERDICTS, Verdict
from driftgate.errors import DriftgateError
from driftgate.report.terminal import Terminal
from driftgate.server.run import Server

PROJECT = "support-agent"
RUNS = 400
SLOWDOWN_MS = 300
_MODEL = "gpt-4o-mini"
_FAILS_ONE_IN = 101

_Attributes = dict[str, str | float]
_Step = tuple[str, float, _Attributes]
"""A span's name, its duration in milliseconds, and its attributes."""


def tell_story(run: Callable[[list[str]], int]) -> None:
    terminal = Terminal()

    def step(title: str) -> None:
        terminal.line()
        terminal.line((title, "bold cyan"))

    def expect(verdict: Verdict, *arguments: str) -> None:
        terminal.line((f"$ driftgate {shlex.join(arguments)}", "dim"))
        code, expected = run(list(arguments)), VERDICTS.index(verdict)
        sys.stdout.flush()
        if code == 130:
            raise KeyboardInterrupt
        if code != expected:
            raise DriftgateError(f"The demo expected exit {expected} there, and got {code}.")

    Terminal(sys.stderr).line("Starting a server. The first run compiles the span scanner.")
    with (
        _clean_environment(),
        TemporaryDirectory(prefix="driftgate-") as folder,
        chdir(folder),
        _server("production.db") as production,
        _server("staging.db") as staging,
    ):
        check = ("check", "-b", "baseline.json", "--url")

        step(f"1. Release 1.0 of an agent answers {RUNS:,} questions. It is good, so pin it.")
        _send_release(production.url, "1.0")
        expect("pass", "snapshot", "-p", PROJECT, "-o", "baseline.json", "--url", production.url)

        step("2. Release 1.1 is as fast and as cheap. It passes.")
        _send_release(production.url, "1.1")
        expect("pass", *check, production.url)

        step(f"3. Release 1.2 has a longer prompt: {SLOWDOWN_MS} ms slower a call, and dearer.")
        _send_release(production.url, "1.2", SLOWDOWN_MS, prompt_scale=1.5)
        expect("drift", *check, production.url)

        step("4. Another server has healthy traffic. It cannot vouch for this baseline.")
        _send_release(staging.url, "1.2")
        expect("source_mismatch", *check, staging.url)
    step("Now with your own spans: run `driftgate serve`, and point an OTLP exporter at it.")


def _server(store: str) -> Server:
    free_port = "127.0.0.1:0"
    return Server(settings_from(None, store=store, grpc=free_port, http=free_port), Clock())


def _send_release(url: str, version: str, extra_ms: float = 0, prompt_scale: float = 1) -> None:
    resource = Resource({"service.name": PROJECT, "service.version": version})
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    exporter = OTLPSpanExporter(f"{url}/v1/traces", timeout=60)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("driftgate.demo")
    chance = random.Random(version)

    def about(median: float) -> float:
        return median * chance.lognormvariate(0, 0.15)

    def chat(prompt_tokens: int) -> _Step:
        first_token_ms = about(400) + extra_ms
        attributes: _Attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": _MODEL,
            "gen_ai.response.time_to_first_chunk": first_token_ms / 1000,
            "gen_ai.usage.input_tokens": round(about(prompt_tokens * prompt_scale)),
            "gen_ai.usage.output_tokens": round(about(100)),
        }
        return f"chat {_MODEL}", first_token_ms + about(600), attributes

    tool: _Attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find_order"}
    for run in range(1, RUNS + 1):
        steps = [chat(1400), ("execute_tool find_order", about(120), tool), chat(1800)]
        _record_run(tracer, steps, failed=run % _FAILS_ONE_IN == 0)
    provider.shutdown()


def _record_run(tracer: Tracer, steps: list[_Step], *, failed: bool) -> None:
    """Record an agent's run. Its first step ends now, so that none falls before an earlier pin."""
    end = time.time_ns() - round(steps[0][1] * 1e6)
    run = tracer.start_span("invoke_agent support", start_time=end)
    for name, ms, attributes in steps:
        start, end = end, end + round(ms * 1e6)
        tracer.start_span(
            name, set_span_in_context(run), attributes=attributes, start_time=start
        ).end(end)
    if failed:
        run.set_status(StatusCode.ERROR)
    run.end(end)


@contextmanager
def _clean_environment() -> Iterator[None]:
    """Hide the user's exporter, sampler, source, proxy and CI variables while the demo runs."""
    hidden = {
        name: os.environ.pop(name)
        for name in list(os.environ)
        if name.startswith(("OTEL_", "DRIFTGATE_", "GITHUB_")) or name.lower().endswith("_proxy")
    }
    try:
        yield
    finally:
        os.environ.update(hidden)
