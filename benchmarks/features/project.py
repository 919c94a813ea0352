"""What reads one project's week: the commands, the API and its page."""

import shutil
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.features.interfaces import served
from benchmarks.history import SPANS_PER_TRACE, Shop, past
from benchmarks.timing import Timings, seconds, typical
from driftgate.clock import DAY, HOUR, MINUTE

OPERATIONS_TITLE = "A week of 20 operations and 2 models, with 280,000 spans"
VERSIONS_TITLE = "A week of 100 versions, each a CI run of 1,000 spans"


def many_operations(folder: Path, scale: int) -> Timings:
    shop, daily = Shop(operations=20 * scale, models=2 * scale), 10_000 * scale
    start = time.time_ns() - 8 * DAY
    runs = [("1", daily, start + day * DAY, DAY) for day in range(8)]
    return _measure(folder, shop, runs)


def many_versions(folder: Path, scale: int) -> Timings:
    count, last = 100 * scale, time.time_ns() - MINUTE
    starts = range(last - 7 * DAY, last + 1, 7 * DAY // count)
    return _measure(folder, Shop(), [(f"{at:x}", 250, at, MINUTE) for at in starts])


def _measure(folder: Path, shop: Shop, runs: list[tuple[str, int, int, int]]) -> Timings:
    """Each run is a version, its traces, its start and its length. The first is pinned."""
    with past(folder, runs[0][2]) as store:
        for number, (version, traces, start, length) in enumerate(runs):
            store.send(shop, shop.traces(traces, start, start + length), "shop", version)
            if number == 0:
                store.pin("shop")
            if length > HOUR:
                store.upkeep.run()
        store.upkeep.run()
        store.require_counted(SPANS_PER_TRACE * sum(run[1] for run in runs))
    with served(folder) as ways:
        for name, route in (("check", "check"), ("show", "figures"), ("calibrate", "calibration")):
            yield from ways.timings(f"`{name}`", f"{route}?project=shop", name, "-pshop")
        page = "/project?project=shop"
        yield "The project's page", typical(ways.request, page)
        yield "Its first chart, in a new browser", _first_chart(ways.url + page)
        # With an end that has passed, so that the wait for a whole second is left out.
        words = "snapshot", "-pshop", "--until=1s"
        yield from ways.timings("`snapshot`", "baselines?project=shop&until=1s", *words, body=b"{}")


def _first_chart(url: str) -> float:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(0)
        asked = seconds(page.goto, url, wait_until="commit")
        return asked + seconds(page.wait_for_selector, ".main-svg")
