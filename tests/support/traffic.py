"""A project's traffic, one release at a time, on the fake clock."""

import pytest

from driftgate.clock import SECOND
from tests.support.spans import request, span


@pytest.fixture
def release(ingest, clock):
    def send(version="1", ms=100.0, count=50, project="shop", name="GET /items", **resource):
        clock.advance(2 * SECOND)
        spans = [span(clock.now(), ms, name) for _ in range(count)]
        ingest.export(request(spans, project, version, **resource))
        clock.advance(2 * SECOND)

    return send
