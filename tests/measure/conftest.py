import pytest

from driftgate.clock import SECOND
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from tests.support.spans import request


@pytest.fixture
def show(service):
    return lambda: service.figures(Selection(project="shop"))


@pytest.fixture
def read(ingest, clock, show):
    """Sends spans that end now, and returns the figures of everything sent so far."""

    def read(*spans, **resource):
        ingest.export(request(spans, **resource))
        clock.advance(2 * SECOND)
        return show()

    return read


@pytest.fixture
def compare(ingest, clock, service):
    """Pins one release and checks the next. Each is a function from the time to an export."""

    def compare(before, after, project="shop", environment=None):
        selection = Selection(project=project, environment=environment)
        ingest.export(before(clock.now()))
        clock.advance(2 * SECOND)
        service.snapshot(selection, SnapshotOptions())
        clock.advance(2 * SECOND)
        ingest.export(after(clock.now()))
        clock.advance(2 * SECOND)
        return service.check(selection, CheckOptions())

    return compare
