"""Times /metrics on a server of many pinned projects: python -m benchmarks.scrape 100 1000"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import httpx
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.loads import Batches, project_name
from driftgate.clock import SECOND, Clock
from driftgate.config import Settings
from driftgate.documents.requests import Selection, SnapshotOptions
from driftgate.service.ingest import Ingest
from driftgate.service.service import Service
from driftgate.service.upkeep import Upkeep
from driftgate.store.database import Database
from tests.support.server import serving


def fill(store, projects):
    """Each project has 512 spans in its pin and as many after it, a quarter of them LLM calls."""
    settings, clock, batches = Settings(store=store), Clock(), Batches("mixed", 512)
    names = [project_name(index) for index in range(projects)]
    with closing(Database(store, create=True)) as database:
        parts = database, settings, clock
        ingest, upkeep, service = Ingest(*parts), Upkeep(*parts), Service(*parts)
        for name in names:
            ingest.export(batches.fresh(name))
        time.sleep(12)  # Calls wait for their copies before they fold.
        upkeep.run()
        for name in names:
            service.snapshot(Selection(project=name, until="1s"), SnapshotOptions())
        clock.sleep_until(clock.now() + SECOND)
        for name in names:
            ingest.export(batches.fresh(name))
        time.sleep(12)
        upkeep.run()


def scrape(client):
    began = time.perf_counter()
    text = client.get("/metrics").text
    return time.perf_counter() - began, text


def cpu_seconds(text):
    families = {each.name: each for each in text_string_to_metric_families(text)}
    return families["process_cpu_seconds"].samples[0].value


def measure(projects):
    with tempfile.TemporaryDirectory() as folder:
        fill(f"{folder}/store.db", projects)
        with serving(Path(folder)) as server, httpx.Client(base_url=server.url) as client:
            began = time.monotonic()
            cold, first = scrape(client)
            text = first
            while 'verdict="pending"' in text:
                time.sleep(5)
                _, text = scrape(client)
            filled, cpu = time.monotonic() - began, cpu_seconds(text) - cpu_seconds(first)
            times, texts = zip(*(scrape(client) for _ in range(21)), strict=True)
            warm_cpu = (cpu_seconds(texts[-1]) - cpu_seconds(texts[0])) / (len(texts) - 1)
    print(
        f"{projects:,} projects: first scrape {cold * 1000:.0f} ms; all checked within "
        f"{filled:.0f} s, using {cpu / filled:.0%} of a core; then {median(times) * 1000:.0f} ms "
        f"({warm_cpu * 1000:.0f} ms of CPU) a scrape, of {len(text.splitlines()):,} lines"
    )


if __name__ == "__main__":
    for count in sys.argv[1:]:
        measure(int(count))
