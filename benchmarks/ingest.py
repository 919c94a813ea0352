"""Spans per server CPU-second, for driftgate and its peers, in interleaved rounds.

    tests/collector/build
    uv run --group bench python -m benchmarks.ingest --load mixed agent --transport grpc http

Options that take several values run every combination. Only the server's own process is timed,
so a PostgreSQL store's CPU is left out.
"""

import argparse
import itertools
import math
import os
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

from benchmarks.loads import LOADS, Batches, project_name
from benchmarks.receivers import RECEIVERS, Receiver
from benchmarks.senders import TRANSPORTS, connect

SENDERS = 4
WARM_UP_BATCHES = 20


@dataclass(frozen=True)
class Case:
    load: str
    transport: str
    batch: int
    projects: int


def run_round(receiver: Receiver, case: Case, batches: Batches, count: int) -> float:
    """Send `count` batches, confirm that each span was counted, and give the CPU time taken."""
    already = receiver.counted() if receiver.counted else 0
    with connect(case.transport, receiver) as send, ThreadPoolExecutor(SENDERS) as pool:
        projects = (project_name(index % case.projects) for index in range(count))
        before = receiver.cpu_seconds()
        list(pool.map(lambda project: send(batches.fresh(project)), projects))
        receiver.settle()
        spent = receiver.cpu_seconds() - before
    sent = count * batches.size
    if receiver.counted and (counted := receiver.counted() - already) != sent:
        sys.exit(f"{sent:,} spans were sent, but {counted:,} were counted")
    return spent


def measure(case: Case, batches: Batches, options: argparse.Namespace) -> dict[str, list[float]]:
    """Each receiver's rate in each round, on servers started for this case."""
    count = math.ceil(options.spans / case.batch)
    with ExitStack() as stack:
        receivers = {}
        for name in options.receivers:
            if name != "do-nothing" or case.transport.startswith("grpc"):
                arguments = [options.store] if name == "driftgate" else []
                receivers[name] = stack.enter_context(RECEIVERS[name](*arguments))
                run_round(receivers[name], case, batches, max(WARM_UP_BATCHES, case.projects))
        rates = {name: [] for name in receivers}
        for _, name in itertools.product(range(options.rounds), receivers):
            spent = run_round(receivers[name], case, batches, count)
            if not spent:
                sys.exit(f"{name} used too little CPU time to measure; raise --spans")
            rates[name].append(count * case.batch / spent)
            print(f"{name}: {rates[name][-1]:,.0f} in {spent:.2f} CPU-s", file=sys.stderr)
    return rates


def report(case: Case, batches: Batches, rates: dict[str, list[float]]) -> None:
    size = len(batches.fresh(project_name(0))) / case.batch
    print(
        f"\n{case.load} load ({LOADS[case.load]}) over {case.transport}: batches of {case.batch}, "
        f"{size:.0f} bytes a span, {case.projects} project(s), {os.cpu_count()} cores\n\n"
        "| Receiver | Spans per CPU-second (median) | Range | driftgate's ratio |\n"
        "|---|--:|--:|--:|"
    )
    medians = {name: statistics.median(rounds) for name, rounds in rates.items()}
    for name, rounds in rates.items():
        ratio = f"{medians['driftgate'] / medians[name]:.2f}" if "driftgate" in rates else ""
        spread = f"{min(rounds):,.0f} to {max(rounds):,.0f}"
        print(f"| {name} | {medians[name]:,.0f} | {spread} | {ratio} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--load", nargs="+", choices=LOADS, default=["mixed"])
    parser.add_argument("--transport", nargs="+", choices=TRANSPORTS, default=["grpc"])
    parser.add_argument("--batch", nargs="+", type=int, default=[512], help="spans a request")
    parser.add_argument("--projects", nargs="+", type=int, default=[1])
    parser.add_argument("--receivers", nargs="+", choices=RECEIVERS, default=list(RECEIVERS))
    parser.add_argument("--store", help="driftgate's store; by default a temporary SQLite file")
    parser.add_argument("--spans", type=int, default=1_000_000, help="spans a round")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for values in itertools.product(
        options.load, options.transport, options.batch, options.projects
    ):
        case = Case(*values)
        batches = Batches(case.load, case.batch, as_json=case.transport == "http-json")
        report(case, batches, measure(case, batches, options))


if __name__ == "__main__":
    main()
