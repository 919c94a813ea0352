import httpx
import pytest

from driftgate.config import Settings
from driftgate.documents.requests import Selection, SnapshotOptions
from tests.access.tokens import TOKENS
from tests.cli.conftest import cli  # noqa: F401
from tests.support.traffic import release  # noqa: F401


@pytest.fixture
def access():
    return {"tokens": TOKENS}


@pytest.fixture
def settings(store, access):
    return Settings(store=store, grpc="127.0.0.1:0", http="127.0.0.1:0", **access)


@pytest.fixture
def http(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def pinned(release, service):  # noqa: F811
    """Both projects have version 1 pinned, and a version 2 that passes."""
    for project in ("shop", "payroll"):
        release("1", count=300, project=project)
        service.snapshot(Selection(project=project), SnapshotOptions())
        release("2", count=300, project=project)
