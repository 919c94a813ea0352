"""What grows with the number of projects: lists, /metrics and a restart."""

import time
from pathlib import Path

from benchmarks.features.interfaces import Interfaces, served
from benchmarks.history import SPANS_PER_TRACE, Shop, past
from benchmarks.timing import Timings, seconds, typical
from driftgate.clock import HOUR, MINUTE

TITLE = "100 pinned projects, each with 2,048 spans over two hours"
_TRACES = 256


def measure(folder: Path, scale: int) -> Timings:
    names, shop = [f"shop-{number}" for number in range(100 * scale)], Shop()
    start = time.time_ns() - 2 * HOUR - MINUTE
    with past(folder, start) as store:
        for hour in (start, start + HOUR):
            store.clock.sleep_until(hour + HOUR)
            for name in names:
                store.send(shop, shop.traces(_TRACES, hour, hour + HOUR * 2 // 3), name, "1")
            store.clock.advance(MINUTE / 2)
            store.upkeep.run()
            for name in names if hour == start else ():
                store.pin(name, until="30s")
        store.require_counted(2 * _TRACES * SPANS_PER_TRACE * len(names))

    began = time.perf_counter()
    with served(folder) as ways:
        yield "`serve` again, until it listens", time.perf_counter() - began
        first = seconds(ways.request, "/metrics")
        yield "`/metrics`, the first scrape", first
        yield "`/metrics`, until no verdict is pending", first + seconds(_await_verdicts, ways)
        yield "`/metrics`, later", typical(ways.request, "/metrics")
        yield "The list page", typical(ways.request, "/")
        yield "A project's page", typical(ways.request, "/project?project=shop-7")
        yield from ways.timings("`check`", "check?project=shop-7", "check", "-pshop-7")
        yield from ways.timings("`projects`", "projects", "projects")
        yield from ways.timings("`baseline list`", "baselines", "baseline", "list")


def _await_verdicts(ways: Interfaces) -> None:
    while 'verdict="pending"' in ways.request("/metrics"):
        time.sleep(0.5)
