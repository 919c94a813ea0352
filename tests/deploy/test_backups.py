"""The operations page's own commands, beside a running server and then in its place."""

import os
import sqlite3
import time
from contextlib import closing

import pytest

from driftgate.client import Client
from tests.deploy.programs import documented, program, shell
from tests.faults.senders import send_once
from tests.support import postgres as cluster
from tests.support.postgres import backend  # noqa: F401
from tests.support.server import serving
from tests.support.spans import request, span


def batch(ms, version):
    return request([span(time.time_ns(), ms) for _ in range(50)], version=version)


@pytest.fixture
def empty_database(postgres):
    with postgres.database() as url:
        yield url


@pytest.mark.parametrize("onto", ["the same store", "a new one"])
@pytest.mark.slow
def test_a_backup_restores_spans_and_baselines(tmp_path, backend, store, onto, request):  # noqa: F811
    backup, restore = documented({"sqlite": "SQLite", "postgresql": "PostgreSQL"}[backend])
    path = os.environ["PATH"]
    if backend == "sqlite":
        program("sqlite3")
        store = tmp_path / "driftgate.db"
    else:
        path = f"{cluster.programs()}:{path}"

    def carry_out(script):
        shell(script, cwd=tmp_path, env={"PATH": path, "DRIFTGATE_STORE": str(store)})

    with serving(tmp_path, "--store", store) as server, Client(server.url) as client:
        send_once("http", server, batch(100, "good"))
        pinned = client.snapshot("shop").baseline
        send_once("http", server, slow := batch(200, "slow"))
        carry_out(backup)
        send_once("http", server, later := batch(200, "slow"))
        client.delete("shop")
        server.process.kill()  # Its write-ahead log must not reach the restored file.

    if onto == "a new one" and backend == "sqlite":
        for file in tmp_path.glob("driftgate.db*"):
            file.unlink()
    elif onto == "a new one":
        store = request.getfixturevalue("empty_database")
    carry_out(restore)

    with serving(tmp_path, "--store", store) as server, Client(server.url) as client:
        assert client.baseline("shop").metrics == pinned.metrics
        assert client.check("shop").verdict == "drift"
        for body, spans in ((slow, 100), (later, 150)):  # Only the one that was lost counts anew.
            send_once("http", server, body)
            assert client.figures("shop").totals.spans == spans
        client.snapshot("shop")
    if backend == "sqlite":
        with closing(sqlite3.connect(store)) as file:  # Or every check would hold up every export.
            assert file.execute("PRAGMA journal_mode").fetchone() == ("wal",)
