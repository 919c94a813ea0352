import pytest

from tests.cli.conftest import cli  # noqa: F401
from tests.support.reading import span_count


@pytest.fixture
def into_store(cli, clock, store, monkeypatch):  # noqa: F811
    monkeypatch.setattr("driftgate.cli.flags.Clock", lambda: clock)
    return lambda *arguments: cli(*arguments, "--store", store, "--format", "json")


@pytest.fixture
def into_server(cli, server):  # noqa: F811
    return lambda *arguments: cli(*arguments, "--url", server.url, "--format", "json")


@pytest.fixture(params=["into_store", "into_server"])
def command(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def load(command, tmp_path):
    def load(content):
        (tmp_path / "traces").write_bytes(content)
        return command("ingest", "traces")

    return load


@pytest.fixture
def stored(database, clock):
    return lambda project="shop": span_count(database, clock, project)
