import pytest

from driftgate.clock import SECOND
from driftgate.config import Settings
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.service.service import Service
from tests.support.spans import request, span


class Shop:
    """One project's view of a real store: it sends spans, pins them and checks them."""

    def __init__(self, clock, ingest, service):
        self.clock, self.ingest, self.service = clock, ingest, service

    def send(self, count=100, ms=100.0, *, ago=0, name="GET /items", failed=False, **resource):
        """`ms` is one duration for all, or a list of them. A second passes first."""
        self.clock.advance(SECOND)
        durations = ms if isinstance(ms, list) else [ms] * count
        spans = [span(self.clock.now() - ago, each, name, failed=failed) for each in durations]
        return self.ingest.export(request(spans, **resource))

    def show(self, project="shop", **selectors):
        return self.service.figures(Selection(project=project, **selectors))

    def pin(self, project="shop", *, min_samples=None, force=False, record=True, **selectors):
        options = SnapshotOptions(min_samples=min_samples, force=force, record=record)
        return self.service.snapshot(Selection(project=project, **selectors), options)

    def check(self, *tolerances, project="shop", baseline=None, min_samples=None, **selectors):
        options = CheckOptions(
            baseline=baseline, min_samples=min_samples, tolerances=list(tolerances)
        )
        return self.service.check(Selection(project=project, **selectors), options)


@pytest.fixture
def shop(clock, ingest, service):
    return Shop(clock, ingest, service)


@pytest.fixture
def pinned_shop(shop):
    """Version 1 is pinned, at 100 requests of 100 ms."""
    shop.send()
    shop.pin()
    return shop


@pytest.fixture
def reach(clock, ingest, database):
    """The same store through another address, or under other settings."""

    def reach(caller_url=None, **settings):
        service = Service(database, Settings(**settings), clock, caller_url=caller_url)
        return Shop(clock, ingest, service)

    return reach
