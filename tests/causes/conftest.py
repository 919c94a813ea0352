import itertools
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from driftgate.clock import SECOND
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from tests.support.spans import request, span


@dataclass(frozen=True)
class Work:
    """A span that takes `ms` of its own, and then waits for its children."""

    name: str
    ms: float
    children: list["Work"] = field(default_factory=list)
    kind: int = Span.SPAN_KIND_INTERNAL
    project: str | None = None
    is_parallel: bool = False
    is_lost: bool = False
    failed: bool = False
    skew_ms: float = 0
    attributes: dict = field(default_factory=dict)


def served(name, ms, *children, **more):
    return Work(name, ms, list(children), Span.SPAN_KIND_SERVER, **more)


def called(project, name, ms, *children, network_ms=1, **more):
    server = served(name, ms, *children, project=project, **more)
    return Work("GET", network_ms, [server], Span.SPAN_KIND_CLIENT)


class System:
    """Services that send whole traces to a real store. `shop` is the entry."""

    def __init__(self, clock, ingest, service):
        self.clock, self.ingest, self.service = clock, ingest, service
        self.random = np.random.default_rng(3)
        self.traces = {}
        """For each trace id that was sent, what its request did."""
        self._ids = itertools.count(1)

    def send(self, work, count=100, *, version="1", versions=None, resource=None, sigma=0.02):
        """`versions` has those of other projects."""
        by_project = defaultdict(list)
        for _ in range(count):
            trace_id = self.random.bytes(16)
            self.traces[trace_id.hex()] = work
            ids = {"trace_id": trace_id}
            self._add(work, "shop", self.clock.now() + SECOND, ids, by_project, sigma)
        self.clock.advance(10 * SECOND)
        for project, spans in by_project.items():
            own = version if project == "shop" else (versions or {}).get(project, "1")
            self.ingest.export(request(spans, project, own, resource=resource))

    def _add(self, work, project, start, ids, by_project, sigma):
        project, span_id = work.project or project, next(self._ids).to_bytes(8)
        start += int(work.skew_ms * 1e6)
        end = first = start + int(work.ms * 1e6 * self.random.lognormal(0, sigma))
        for child in work.children:
            at, below = first if work.is_parallel else end, ids | {"parent_span_id": span_id}
            end = max(end, self._add(child, project, at, below, by_project, sigma))
        if not work.is_lost:
            fields = {"failed": work.failed, "attributes": work.attributes, "kind": work.kind}
            made = span(end, (end - start) / 1e6, work.name, span_id=span_id, **fields, **ids)
            by_project[project].append(made)
        return end - int(work.skew_ms * 1e6)

    def pin(self, service=None):
        return (service or self.service).snapshot(Selection(project="shop"), SnapshotOptions())

    def check(self, service=None, version=None, **options):
        selection = Selection(project="shop", service_version=version)
        return (service or self.service).check(selection, CheckOptions(**options))

    def release(self, before, after, count=100, **more):
        """Pins one behaviour, and checks the other as version 2."""
        self.send(before, count)
        self.pin()
        self.send(after, count, version="2", **more)
        return self.check()


def lost(work):
    """The same work, of which no span arrives."""
    return replace(work, is_lost=True, children=[*map(lost, work.children)])


@pytest.fixture
def system(clock, ingest, service):
    return System(clock, ingest, service)
