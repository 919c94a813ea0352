"""A service's traffic over days, through the real store, on the fake clock."""

import itertools

import numpy as np
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from driftgate.clock import HOUR, MINUTE
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from tests.support.spans import request, span


class Days:
    def __init__(self, clock, ingest, upkeep, service):
        self.clock, self.ingest, self.upkeep, self.service = clock, ingest, upkeep, service
        self.random = np.random.default_rng(7)

    def run(self, minutes, *senders, step=None):
        """Each sender is a dict of `requests`' keywords. They all send for that long."""
        step = step or (60 if minutes > 6 * 60 else 5 if minutes > 30 else 1)
        for _ in range(minutes // step):
            start = self.clock.now()
            self.clock.advance(step * MINUTE)
            for sender in senders:
                self.requests(start, step, **sender)
            if self.clock.now() // (6 * HOUR) > start // (6 * HOUR):
                self.upkeep.run()

    def requests(self, start, minutes, version="1", ms=100, rate=12, skew=0, **more):
        """`rate` is requests a minute, and `skew` is how far the sender's clock is ahead.

        `ms` may be a function of the time.
        """
        count = self.random.poisson(rate * minutes)
        ends = start + skew + (self.random.random(count) * minutes * MINUTE).astype(np.int64)
        level = ms(start) if callable(ms) else ms
        durations = level * self.random.lognormal(0, more.pop("sigma", 0.2), count)
        names = itertools.cycle(more.pop("names", ["GET /items"]))
        fields = {"failed": more.pop("failed", False)}
        if "attributes" in more:
            fields |= {"attributes": more.pop("attributes"), "kind": Span.SPAN_KIND_SERVER}
        spans = [
            span(int(end), duration, name, **fields)
            for end, duration, name in zip(ends, durations, names, strict=False)
        ]
        self.ingest.export(request(spans, version=version, **more))

    def pin(self, **selectors):
        return self.service.snapshot(Selection(project="shop", **selectors), SnapshotOptions())

    def check(self, *tolerances, **selectors):
        options = CheckOptions(tolerances=list(tolerances))
        return self.service.check(Selection(project="shop", **selectors), options)

    def watched(self):
        (verdict,) = self.service.verdicts()
        return verdict.result
