"""A check over a week of spans: beside DuckDB, with ten times the traffic, and under full ingest.

    uv run --group bench python -m benchmarks.checks [--spans 10000000]

Traffic goes on arriving while the checks are timed, and each answer is compared with DuckDB's.
"""

import argparse
import math
import multiprocessing
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import duckdb
import grpc
import httpx

from benchmarks.history import SPANS_PER_TRACE, Shop, Traces, past
from benchmarks.receivers import Receiver
from benchmarks.senders import connect
from benchmarks.timing import (
    DRIFTGATE,
    duration,
    print_table,
    require_count,
    run,
    seconds,
    timed,
    use_bytecode,
)
from driftgate.clock import DAY, HOUR, SECOND, to_instant
from tests.support.server import Serving, serving

PROJECT, VERSION = "shop", "1"
WEEK = 7 * DAY
LOADED_AT_ONCE = 6 * HOUR
ROUND_SECONDS = 0.5
ROUNDS = 31
UNFOLDED_SECONDS = 15
"""How long traffic is live before anything is timed, so that the journal is as full as it stays."""
FLOOD_SECONDS = 20
SENDERS, BATCH = 4, 512
IMPORTS = "import httpx, typer, rich.table"
SKETCH_ERROR = 0.005

# Names are small integers, and each kind of span has its own columns: the easiest form to scan.
TABLE = """
CREATE TABLE spans (ended BIGINT, operation SMALLINT, model SMALLINT, ms DOUBLE, failed BOOLEAN,
                    first_token_ms DOUBLE, input INTEGER, output INTEGER)
"""
INSERT = """
INSERT INTO spans BY NAME
SELECT "end" AS ended, operation, request_ns / 1e6 AS ms, request_failed AS failed FROM traces
UNION ALL BY NAME
SELECT "end" AS ended, query_ns / 1e6 AS ms, false AS failed FROM traces, range(2)
UNION ALL BY NAME
SELECT "end" AS ended, model, call_ns / 1e6 AS ms, call_failed AS failed,
       first_token_s * 1e3 AS first_token_ms, input, output FROM traces
"""
# Only what the default check gates, in total and by row. Cost follows from the tokens by model.
REQUESTS = """
SELECT operation, count(*), avg(failed::INTEGER),
       quantile_cont(ms, [0.5, 0.95]) FILTER (NOT failed)
FROM spans WHERE ended >= ? AND operation IS NOT NULL GROUP BY ROLLUP (operation)
"""
CALLS = """
SELECT model, count(*), avg(failed::INTEGER),
       quantile_cont(first_token_ms, 0.95) FILTER (NOT failed), sum(input), sum(output)
FROM spans WHERE ended >= ? AND model IS NOT NULL GROUP BY ROLLUP (model)
"""


class Week:
    """A store with a steady `spans` a week, pinned two days before the week that is checked."""

    server: Serving

    def __init__(self, folder: Path, spans: int, now: int, table=None) -> None:
        self.folder, self.spans, self._table = folder, spans, table
        # An old edge rounds inward by up to an hour, and the window must still hold them all.
        self._traces_a_nanosecond = spans / SPANS_PER_TRACE / (WEEK - HOUR)
        self._shop, self._began = Shop(), now - WEEK - 2 * DAY
        self._reached, self.sent = self._began, 0
        self._now = now

    def load(self) -> None:
        with past(self.folder, self._began) as store:
            for end in range(self._began + LOADED_AT_ONCE, self._now + 1, LOADED_AT_ONCE):
                is_pinned = self.sent > 0
                store.send(self._shop, self._traces_until(end), PROJECT, VERSION)
                store.upkeep.run()
                if not is_pinned:
                    store.pin(PROJECT)
            store.require_counted(self.sent)

    def catch_up(self, client: httpx.Client) -> None:
        for request in self._shop.requests(self._traces_until(time.time_ns()), PROJECT, VERSION):
            headers = {"Content-Type": "application/x-protobuf"}
            url = f"{self.server.url}/v1/traces"
            client.post(url, content=request, headers=headers).raise_for_status()

    def check(self, client: httpx.Client) -> dict:
        url = f"{self.server.url}/api/v1/check?project={PROJECT}"
        return client.get(url).raise_for_status().json()

    def require_counted(self, client: httpx.Client) -> None:
        (project,) = client.get(f"{self.server.url}/api/v1/projects").json()
        require_count(self.sent, project["spans"])

    def _traces_until(self, end: int) -> Traces:
        due = math.ceil((end - self._began) * self._traces_a_nanosecond)
        traces = self._shop.traces(due - self.sent // SPANS_PER_TRACE, self._reached, end)
        self._reached, self.sent = end, due * SPANS_PER_TRACE
        if self._table and end > self._now - WEEK:
            self._table.register("traces", traces).execute(INSERT)
        return traces


@dataclass(frozen=True)
class Exact:
    requests: int
    figures: dict[str, float]


def exact(table, start: int) -> Exact:
    requests, calls = (
        next(row for row in table.execute(query, [start]).fetchall() if row[0] is None)
        for query in (REQUESTS, CALLS)
    )
    names = "error_rate", "latency_p50_ms", "latency_p95_ms", "llm_error_rate", "llm_ttft_p95_ms"
    values = requests[2], *requests[3], *calls[2:4]
    return Exact(requests[1], dict(zip(names, values, strict=True)))


def require_agreement(result: dict, truth: Exact) -> None:
    findings = {each["metric"]: each for each in result["findings"]}
    if (counted := findings["error_rate"]["current_samples"]) != truth.requests:
        sys.exit(f"The check read {counted:,} requests, and DuckDB {truth.requests:,}")
    for name, value in truth.figures.items():
        if not math.isclose(findings[name]["current"], value, rel_tol=SKETCH_ERROR):
            sys.exit(f"{name} is {findings[name]['current']}, and DuckDB has {value}")


def rounds(weeks: list[Week], client: httpx.Client, count: int) -> Iterator[None]:
    for _ in range(count):
        time.sleep(ROUND_SECONDS)
        for week in weeks:
            week.catch_up(client)
        yield


def interleaved(week: Week, busier: Week, table, client: httpx.Client) -> dict[str, float]:
    for _ in rounds([week, busier], client, round(UNFOLDED_SECONDS / ROUND_SECONDS)):
        pass
    times = defaultdict(list)
    command = DRIFTGATE, "check", "--url", week.server.url
    for number, _ in enumerate(rounds([week, busier], client, ROUNDS)):
        results = {}
        for name, each in [("week", week), ("busier", busier)][:: 1 if number % 2 else -1]:
            with timed(times[name]):
                results[name] = each.check(client)
        start = to_instant(datetime.fromisoformat(results["week"]["window"]["start"]))
        with timed(times["duckdb"]):
            truth = exact(table, start)
        require_agreement(results["week"], truth)
        times["imports"].append(seconds(run, sys.executable, "-c", IMPORTS))
        times["command"].append(seconds(run, *command))
    return {name: median(each) for name, each in times.items()}


def flood(pid: int, grpc_address: str, until: int) -> int:
    """Sends as fast as the server takes spans. Returns how many it acknowledged."""

    def sender(seed: int) -> int:
        shop, sent = Shop(seed=seed), 0
        while (now := time.time_ns()) < until:
            traces = shop.traces(16 * BATCH // SPANS_PER_TRACE, now - SECOND, now)
            for request in shop.requests(traces, PROJECT, VERSION, BATCH // SPANS_PER_TRACE):
                while not accepted(request):
                    time.sleep(0.05)
                sent += BATCH
        return sent

    def accepted(request: bytes) -> bool:
        try:
            send(request)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
            return False
        return True

    receiver = Receiver(pid, grpc_address)
    with connect("grpc", receiver) as send, ThreadPoolExecutor(SENDERS) as pool:
        return sum(pool.map(sender, range(100, 100 + SENDERS)))


def during_ingest(week: Week, client: httpx.Client) -> tuple[list[float], float]:
    """Each check's time, and the spans a second. They go to the project that is checked."""
    times: list[float] = []
    server = week.server.process.pid, week.server.grpc_address
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(flood, *server, 0).result()  # It imports, and sends nothing.
        until = time.time_ns() + FLOOD_SECONDS * SECOND
        sending = pool.submit(flood, *server, until)
        while not sending.done():
            time.sleep(ROUND_SECONDS)
            times.append(seconds(week.check, client))
    week.sent += sending.result()
    return times, sending.result() / FLOOD_SECONDS


def measure(spans: int) -> Iterator[tuple[str, ...]]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        table = stack.enter_context(duckdb.connect()).execute(TABLE)
        client = stack.enter_context(httpx.Client(timeout=60))
        now = time.time_ns()
        week, busier = Week(folder / "a", spans, now, table), Week(folder / "b", 10 * spans, now)
        for each in (busier, week):
            print(f"Loading {each.spans:,} spans a week", file=sys.stderr)
            each.load()
        for each in (busier, week):
            each.server = stack.enter_context(serving(each.folder))
        times = interleaved(week, busier, table, client)
        busier.require_counted(client)
        busier.server.process.terminate()
        flooded, rate = during_ingest(week, client)
        week.require_counted(client)

    def row(what: str, ours: str, beside: str, theirs: str, ratio: str) -> tuple[str, ...]:
        return what, duration(times[ours]), f"{beside}: {duration(times[theirs])}", ratio

    faster, slower = times["duckdb"] / times["week"], times["busier"] / times["week"]
    what = f"The check endpoint over a week of {spans:,} spans"
    yield *row(what, "week", "DuckDB, exact", "duckdb", f"{faster:.1f}x as fast"), "2x or more"
    what = f"The same with {10 * spans:,}"
    yield *row(what, "busier", "The row above", "week", f"{slower:.2f}x the time"), "Under 1.3x"
    yield (
        f"The same while its project takes {rate:,.0f} spans a second",
        f"{duration(median(flooded))}, at worst {duration(max(flooded))}",
        "",
        "",
        "Under 1 s",
    )
    ratio = f"{times['command'] / times['imports']:.2f}x the time"
    what = "`driftgate check --url`, the whole process"
    yield *row(what, "command", f"`{IMPORTS}`", "imports", ratio), "1.5x or less"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--spans", type=int, default=10_000_000, help="in the smaller week")
    spans = parser.parse_args(arguments).spans
    use_bytecode()
    print_table(("What", "Median", "Beside", "Ratio", "Goal"), list(measure(spans)))


if __name__ == "__main__":
    main()
