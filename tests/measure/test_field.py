"""Exports that were built to reproduce faults which other projects' users reported."""

import gzip
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from driftgate.clock import SECOND
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.otlp.from_json import json_to_protobuf
from tests.support.requests import counts

APP = Selection(project="app")


@pytest.fixture
def load(ingest, clock):
    def load(name):
        lines = gzip.decompress((Path(__file__).parent / f"field/{name}.jsonl.gz").read_bytes())
        export = b"".join(map(json_to_protobuf, lines.splitlines()))
        groups = ExportTraceServiceRequest.FromString(export).resource_spans
        spans = [span for group in groups for scoped in group.scope_spans for span in scoped.spans]
        clock.instant = max(span.end_time_unix_nano for span in spans) + SECOND
        ingest.export(export)

    return load


@pytest.fixture
def judged(load, service):
    def judged(name, metric):
        load(f"{name}_before")
        service.snapshot(APP, SnapshotOptions())
        load(f"{name}_after")
        result = service.check(APP, CheckOptions())
        return result.verdict, next(
            each.current for each in result.findings if each.metric == metric
        )

    return judged


def test_http_500_without_a_span_status_is_drift(judged):
    assert judged("http_5xx_status_unset", "error_rate") == ("drift", 0.5)


def test_event_streams_that_stay_open_longer_pass(judged):
    assert judged("sse_lifetime", "latency_p95_ms") == ("pass", pytest.approx(195, rel=0.05))


def test_a_tool_that_waits_for_a_person_passes(judged):
    assert judged("graph_interrupt_tool", "error_rate") == ("pass", 0)


def test_a_frameworks_span_inside_the_http_span_does_not_halve_the_cost(load, service):
    load("nested_server_spans")
    figures = service.figures(APP)
    assert counts(figures) == {"POST /api/cart": 1}
    assert figures.metrics["cost_per_request_usd"].value == 0.0035
