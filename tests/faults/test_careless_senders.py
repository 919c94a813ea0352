"""Senders that repeat themselves, or put ids in their span names."""

import time

import pytest

from driftgate.client import Client
from driftgate.documents.figures import OVERFLOW
from driftgate.server.run import Server
from tests.faults.senders import TRANSPORTS, connect, send_once
from tests.server.test_overload import megabytes, on_linux
from tests.support.postgres import backend  # noqa: F401
from tests.support.reading import span_count
from tests.support.server import serving
from tests.support.spans import request, span


@pytest.mark.parametrize("transports", [TRANSPORTS, TRANSPORTS[::-1]], ids="-then-".join)
def test_regrouped_spans_count_once_across_transports_and_restarts(
    settings, database, clock, transports
):
    spans = [span(clock.now()) for _ in range(100)]
    for sizes in ((100, 30), (7, 51)):
        with Server(settings, clock) as server:
            for transport, size in zip(transports, sizes, strict=True):
                with connect(transport, server) as send:
                    for first in range(0, 100, size):
                        send(request(spans[first : first + size]))
                assert span_count(database, clock) == 100

    with Server(settings, clock) as server:
        in_another_trace = span(clock.now(), span_id=spans[0].span_id)
        send_once(transports[0], server, request([spans[0], in_another_trace]))
    assert span_count(database, clock) == 101


@on_linux
def test_countless_span_names_overflow_visibly_and_harm_no_other_project(tmp_path, store, settings):
    def posts(first):
        now = time.time_ns()
        named = (span(now, name=f"GET /posts/slug{first + number}") for number in range(2000))
        return request(named, project="noisy")

    with (
        serving(tmp_path, "--store", store) as server,
        connect("grpc", server) as over_grpc,
        connect("http", server) as over_http,
        Client(server.url) as client,
    ):
        for first in range(0, 100_000, 4000):
            over_grpc(posts(first))
            over_http(posts(first + 2000))
            over_http(request([span(time.time_ns(), 70, f"GET /page{first}")], project="quiet"))
            if first == 36_000:  # Every cache has filled once.
                peak = megabytes(server, "VmHWM")
        assert megabytes(server, "VmHWM") - peak < 30
        noisy, quiet = client.figures("noisy"), client.figures("quiet")

    assert (noisy.totals.spans, noisy.totals.requests) == (100_000, 100_000)
    counts = {row.name: row.count for row in noisy.breakdown}
    assert sum(counts.values()) == 100_000
    assert counts[OVERFLOW] >= 100_000 - settings.limits.operations
    assert (quiet.totals.spans, quiet.metrics["latency_p95_ms"].value) == (25, 70)
    assert {row.name for row in quiet.breakdown} == {
        f"GET /page{first}" for first in range(0, 100_000, 4000)
    }
