"""The servers that are compared, each a process of its own on free loopback ports."""

import sys
import tempfile
from collections.abc import Callable
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.metadata import distribution
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import select

from benchmarks.timing import require_count
from driftgate.client import Client
from driftgate.store import schema
from driftgate.store.database import Database
from tests.support.collector import collecting
from tests.support.postgres import running_postgres
from tests.support.processes import free_addresses, listening, wait_until

_COLLECTOR_FLUSH_SECONDS = 15


@dataclass
class Receiver:
    pid: int
    grpc_address: str
    url: str | None = None
    settle: Callable[[], None] = lambda: None
    """Returns when the work that was put off is done, so that its CPU time is included."""
    counted: Callable[[], int] | None = None
    """How many spans it has counted. None when it discards them."""
    database_pid: int | None = None
    token: str | None = None

    def cpu_seconds(self):
        processes = [psutil.Process(pid) for pid in (self.pid, self.database_pid) if pid]
        processes += [child for parent in processes for child in parent.children()]
        return sum(sum(each.cpu_times()[:4]) for each in processes)

    def require_counted(self, sent):
        if self.counted:
            with suppress(TimeoutError):  # The Collector's counts appear at its next flushes.
                wait_until(lambda: self.counted() >= sent, "counts", 3 * _COLLECTOR_FLUSH_SECONDS)
            require_count(sent, self.counted())


@contextmanager
def driftgate(store=None, *, flags=(), token=None):
    grpc, http = free_addresses(2)
    url = f"http://{http}"
    with tempfile.TemporaryDirectory() as folder:
        store = store or str(Path(folder, "driftgate.db"))
        command = [sys.executable, "-m", "driftgate", "serve", "--store", store, *flags]
        with (
            listening([*command, "--grpc", grpc, "--http", http], [grpc, http]) as process,
            closing(Database(store, create=False)) as database,
            Client(url, token) as client,
        ):

            def folded():
                with database.read() as connection:
                    return (
                        connection.execute(select(1).select_from(schema.journal).limit(1)).first()
                        is None
                    )

            def counted():
                names = {each.project for each in client.projects()}
                return sum(client.figures(name, period="all").totals.spans for name in names)

            yield Receiver(
                process.pid,
                grpc,
                url,
                lambda: wait_until(folded, "the fold", 300),
                counted,
                token=token,
            )


@contextmanager
def driftgate_on_postgresql():
    with (
        running_postgres(fsync="on") as cluster,
        cluster.database() as url,
        driftgate(url) as receiver,
    ):
        yield replace(receiver, database_pid=cluster.process.pid)


@contextmanager
def collector():
    (prometheus,) = free_addresses(1)

    def counted():
        page = httpx.get(f"http://{prometheus}/metrics", timeout=60).raise_for_status().text
        samples = (s for family in text_string_to_metric_families(page) for s in family.samples)
        return int(sum(s.value for s in samples if s.name.endswith("calls_total")))

    with collecting(
        Path(__file__).with_name("span_metrics.yaml"),
        PROMETHEUS_ENDPOINT=prometheus,
        FLUSH_INTERVAL=f"{_COLLECTOR_FLUSH_SECONDS}s",
    ) as running:
        yield Receiver(running.process.pid, running.grpc_address, running.url, counted=counted)


@contextmanager
def rotel():
    grpc, http = free_addresses(2)
    command = [
        distribution("rotel").locate_file("rotel/rotel-agent"),
        "start",
        "--exporter=blackhole",
        f"--otlp-grpc-endpoint={grpc}",
        f"--otlp-http-endpoint={http}",
        "--otlp-grpc-max-recv-msg-size-mib=64",
    ]
    with listening(command, [grpc, http]) as process:
        yield Receiver(process.pid, grpc, f"http://{http}")


@contextmanager
def do_nothing():
    (grpc,) = free_addresses(1)
    with listening([sys.executable, "-m", "benchmarks.do_nothing", grpc], [grpc]) as process:
        yield Receiver(process.pid, grpc)


OURS = {"sqlite": driftgate, "postgresql": driftgate_on_postgresql}
PEERS = {"Collector": collector, "Rotel": rotel, "do-nothing": do_nothing}
