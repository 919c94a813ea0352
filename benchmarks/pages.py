"""How long the pages take: `uv run python -m benchmarks.pages`."""

import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import httpx
import psutil
from playwright.sync_api import sync_playwright

from driftgate.clock import HOUR
from driftgate.config import Settings
from driftgate.service.ingest import Ingest
from driftgate.service.service import Service
from driftgate.service.upkeep import Upkeep
from driftgate.store.database import Database
from tests.pages.traffic import Sender
from tests.support.clock import FakeClock
from tests.support.server import serving

HOURS = 7 * 24


def one_project(sender: Sender, *, hourly: int, operations: int) -> str:
    for hour in range(HOURS):
        sender.clock.advance(HOUR)
        for operation in range(operations):
            name = f"POST /{operation}"
            sender.now("agent", f"1.{hour // 24}", hourly // operations, name=name)
        if hour == HOURS // 2:
            sender.pin("agent")
    return "/project?project=agent"


def many_versions(sender: Sender, *, count: int) -> str:
    """As from CI, where each run is a version."""
    for number in range(count):
        sender.clock.advance(HOURS * HOUR // count)
        sender.now("agent", f"run-{number}", 60)
        if number == 0:
            sender.pin("agent")
    return "/project?project=agent"


def many_projects(sender: Sender, *, count: int) -> str:
    sender.clock.advance((HOURS - 1) * HOUR)
    for number in range(count):
        sender.now(f"agent-{number}", "1", 30)
    for number in range(count):
        sender.pin(f"agent-{number}", pause=0)
    sender.clock.instant = time.time_ns()
    for number in range(count):
        sender.now(f"agent-{number}", "2", 30)
    return "/"


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def first_chart(url: str) -> list[float]:
    """With an empty browser cache, and again."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        def load() -> None:
            page.goto(url, wait_until="commit")
            page.wait_for_selector(".main-svg")

        return [round(milliseconds(load)) for _ in range(2)]


def measure(label: str, fill: Callable[[Sender], str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(store=f"{folder}/store.db")
        clock = FakeClock(time.time_ns() - HOURS * HOUR - HOUR // 4)
        with closing(Database(settings.store, create=True)) as database:
            parts = database, settings, clock
            address = fill(Sender(clock, Ingest(*parts), Service(*parts)))
            clock.instant = time.time_ns()
            Upkeep(*parts).run()
        with serving(Path(folder)) as server, httpx.Client(timeout=120) as client:
            url = server.url + address
            first, *rest = (
                milliseconds(lambda: client.get(url).raise_for_status()) for _ in range(8)
            )
            drawn = f", first chart {first_chart(url)} ms" if address != "/" else ""
            memory = psutil.Process(server.process.pid).memory_info().rss / 1e6
            print(
                f"{label}: first {first:.0f} ms, then {statistics.median(rest):.0f} ms{drawn}; "
                f"{len(client.get(url).content) / 1000:.0f} kB; server {memory:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    for hourly, operations in ((100, 5), (1000, 5), (1000, 50)):
        fill = partial(one_project, hourly=hourly, operations=operations)
        measure(f"{hourly * HOURS * 2:,} spans, {operations} operations", fill)
    measure("1,000 versions", partial(many_versions, count=1000))
    for count in (100, 1000):
        measure(f"{count:,} projects", partial(many_projects, count=count))
