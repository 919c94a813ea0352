"""The product's own parts, on one temporary store and one clock. Override `settings` to vary it."""

from contextlib import closing

import pytest

from driftgate.config import Settings
from driftgate.server.run import Server
from driftgate.service.service import Service
from driftgate.store.database import Database
from tests.support.clock import FakeClock
from tests.support.ingest import Ingest, Upkeep
from tests.support.postgres import running_postgres
from tests.support.timeline import Days


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def template(postgres):
    """The name of a database that holds an empty store."""
    with postgres.database() as url:
        Database(url, create=True).close()
        yield url.rpartition("/")[2]


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def store(backend, tmp_path, request):
    if backend == "sqlite":
        yield str(tmp_path / "store.db")
    else:
        postgres, template = map(request.getfixturevalue, ("postgres", "template"))
        with postgres.database(f"TEMPLATE {template}") as url:
            yield url


@pytest.fixture
def settings(store):
    return Settings(store=store, grpc="127.0.0.1:0", http="127.0.0.1:0")


@pytest.fixture
def database(settings):
    with closing(Database(settings.store, create=True)) as opened:
        yield opened


@pytest.fixture
def ingest(database, settings, clock):
    return Ingest(database, settings, clock)


@pytest.fixture
def upkeep(database, settings, clock):
    return Upkeep(database, settings, clock)


@pytest.fixture
def service(database, settings, clock):
    return Service(database, settings, clock)


@pytest.fixture
def server(settings, clock):
    with Server(settings, clock) as running:
        yield running


@pytest.fixture
def days(clock, ingest, upkeep, service):
    return Days(clock, ingest, upkeep, service)
