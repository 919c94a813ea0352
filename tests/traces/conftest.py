import pytest

from driftgate.clock import SECOND, TimeRange
from driftgate.documents.figures import UNSET, Scope
from driftgate.documents.requests import Selection
from driftgate.grant import EVERYTHING
from driftgate.traces.cases import read_case_figures
from driftgate.traces.reading import read_traces


@pytest.fixture
def cases(database, clock):
    def cases(project="shop", versions=("1",), window=None, grant=EVERYTHING):
        window = window or TimeRange(0, clock.now() + SECOND)
        with database.read() as connection:
            return read_case_figures(connection, Scope(project, UNSET), versions, window, grant)

    return cases


@pytest.fixture
def traces(database, clock):
    def traces(*projects, window=None, grant=EVERYTHING):
        scopes = [Scope(project, UNSET) for project in projects or ["shop"]]
        with database.read() as connection:
            return read_traces(connection, scopes, window or TimeRange(0, clock.now() + 1), grant)

    return traces


@pytest.fixture
def requests(service, clock):
    """The number of requests of each operation, as the sketches have it."""

    def requests(project="shop"):
        clock.advance(2 * SECOND)
        rows = service.figures(Selection(project=project)).breakdown
        return {row.name: row.count for row in rows if row.dimension == "operation" and row.count}

    return requests
