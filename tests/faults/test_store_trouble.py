"""While the store takes no writes, senders retry and /readyz fails. Then all is well, unaided."""

import os
import resource
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager

import httpx
import psycopg
import pytest

from driftgate.client import Client
from driftgate.ingest import upkeep as upkeep_module
from driftgate.store import journal, postgresql
from tests.faults.senders import TRANSPORTS, RetryableError, send_once
from tests.server.test_overload import on_linux
from tests.support.postgres import PASSWORD, needs_postgres, running_postgres
from tests.support.processes import wait_until
from tests.support.reading import span_count
from tests.support.server import serving
from tests.support.spans import request, span


def readiness(server):
    return httpx.get(f"{server.url}/readyz", timeout=60)


def rides_out(server, trouble, cause):
    spans = [span(time.time_ns()) for _ in range(600)]
    send_once("http", server, request(spans[:100]))
    failed = dict(zip(TRANSPORTS, (spans[100:350], spans[350:]), strict=True))

    with trouble():
        for transport, batch in failed.items():
            with pytest.raises(RetryableError, match=cause) as refusal:
                send_once(transport, server, request(batch))
            assert PASSWORD not in str(refusal.value)
        unready = readiness(server)
        assert unready.status_code == 503
        assert PASSWORD not in unready.text
        assert httpx.get(f"{server.url}/healthz").status_code == 200
    wait_until(lambda: readiness(server).status_code == 200, "recovery, with nothing sent")

    with Client(server.url) as client:
        assert client.figures("shop").totals.spans == 100
        send_once("grpc", server, request(failed["grpc"]))
        for part in (spans[::2], spans[1::2]):
            send_once("http", server, request(part))
        assert client.figures("shop").totals.spans == 600
    assert PASSWORD not in server.log.read_text()


@on_linux
@pytest.mark.slow
def test_a_full_disk(tmp_path):
    @contextmanager
    def full():
        """No file may grow, as on a full disk. The limit leaves room for the server's log."""
        usual = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (16 << 10, usual[1]))
        yield
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)

    with serving(tmp_path) as server:
        rides_out(server, full, "disk")


@pytest.mark.slow
def test_a_locked_file(tmp_path):
    @contextmanager
    def locked():
        with closing(sqlite3.connect(tmp_path / "store.db", timeout=60)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield

    with serving(tmp_path) as server:
        rides_out(server, locked, "locked|busy")


@needs_postgres
@pytest.mark.slow
def test_a_locked_then_a_stopped_postgresql(tmp_path):
    @contextmanager
    def locked():
        with psycopg.connect(store) as other:
            other.execute("LOCK journal IN EXCLUSIVE MODE")
            yield

    @contextmanager
    def stopped():
        postgres.stop()
        try:
            wait_until(lambda: readiness(server).status_code == 503, "notice, with nothing sent")
            check = httpx.get(f"{server.url}/api/v1/check", params={"project": "shop"})
            assert (check.status_code, check.json()["verdict"]) == (503, "error")
            yield
        finally:
            postgres.start()

    with running_postgres() as postgres:
        for trouble, cause in ((locked, "lock timeout"), (stopped, "cannot be used")):
            with postgres.database() as store, serving(tmp_path, "--store", store) as server:
                rides_out(server, trouble, cause)


def test_a_store_that_hangs_without_an_error(server, monkeypatch):
    answering = threading.Event()
    fold = upkeep_module.Upkeep.fold
    with monkeypatch.context() as patch:
        patch.setattr(upkeep_module.Upkeep, "fold", lambda self: answering.wait(60) and fold(self))
        patch.setattr(upkeep_module, "_HUNG_SECONDS", 3)
        try:
            wait_until(lambda: "stopped answering" in readiness(server).text, "/readyz to fail")
        finally:
            answering.set()
        wait_until(lambda: readiness(server).status_code == 200, "recovery")


# It freezes with a fold's changes made and not committed, and perhaps with a reply on its way.
FREEZING_FOLD = """
import os, signal, sys
from driftgate.clock import Clock
from driftgate.config import Settings
from driftgate.errors import UnavailableError
from driftgate.ingest.upkeep import Upkeep
from driftgate.store import journal
from driftgate.store.database import Database

def put_back_and_freeze(connection, *rest, put_back=journal.put_back):
    put_back(connection, *rest)
    wire = connection.connection.driver_connection.pgconn
    if sys.argv[2] == "receiving":
        wire.send_query(b"SELECT repeat('x', 1000000) FROM generate_series(1, 100)")
    os.kill(os.getpid(), signal.SIGSTOP)
    while wire.get_result():
        pass

journal.put_back = put_back_and_freeze
try:
    Upkeep(Database(sys.argv[1], create=False), Settings(), Clock()).step()
except UnavailableError:
    sys.exit(3)
"""


@needs_postgres
@pytest.mark.parametrize("backend", ["postgresql"])
@pytest.mark.parametrize("doing", ["computing", "receiving"])
def test_a_replica_that_freezes_in_a_fold_holds_up_nobody(
    store, database, ingest, upkeep, clock, doing, monkeypatch
):
    monkeypatch.setattr(postgresql, "STALLED_SECONDS", 1)
    ingest.export(request([span(clock.now()) for _ in range(10)]))
    with subprocess.Popen([sys.executable, "-c", FREEZING_FOLD, store, doing]) as frozen:
        try:
            assert os.WIFSTOPPED(os.waitpid(frozen.pid, os.WUNTRACED)[1])
            ingest.export(request([span(clock.now())]))
            ingest.export(request([span(clock.now())], version="a new label"))
            assert span_count(database, clock) == 12

            upkeep.run()
            with database.read() as connection:
                assert len(journal.read(connection)) == 0
        finally:
            frozen.send_signal(signal.SIGCONT)
    assert frozen.returncode == 3
    assert span_count(database, clock) == 12
