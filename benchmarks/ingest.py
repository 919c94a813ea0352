"""Spans per server CPU-second, for driftgate and its peers, in interleaved rounds.

python -m benchmarks.ingest [CASE ...]
"""

import argparse
import math
import statistics
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

from benchmarks.loads import Batches, project_name
from benchmarks.receivers import OURS, PEERS, Receiver
from benchmarks.senders import connect
from benchmarks.timing import print_table

WARM_UP_BATCHES = 20


@dataclass(frozen=True)
class Case:
    title: str
    load: str = "mixed"
    transport: str = "grpc"
    batch: int = 512
    projects: int = 1
    senders: int = 10
    """Requests under way at once. A Collector's exporter has 10 by default."""
    store: str = "sqlite"
    spans: int = 2_000_000
    """In each round."""


CASES = {
    "mixed": Case("gRPC, mixed"),
    "mixed-gzip": Case("gRPC, mixed, gzip", transport="grpc-gzip", spans=600_000),
    "agent": Case("gRPC, all-agent", "agent", spans=200_000),
    "agent-gzip": Case("gRPC, all-agent, gzip", "agent", "grpc-gzip", spans=40_000),
    "http": Case("HTTP protobuf", transport="http"),
    "json": Case("HTTP JSON", transport="http-json", spans=300_000),
    "one-sender": Case("One request at a time", senders=1, spans=1_000_000),
    "small": Case("Batches of 10", batch=10, spans=100_000),
    "large": Case("Batches of 8,192", batch=8_192),
    "projects": Case("1,000 projects", projects=1_000),
    "postgresql": Case("PostgreSQL, its CPU included", store="postgresql"),
}


def send(receiver: Receiver, case: Case, batches: Batches, count: int) -> None:
    with connect(case.transport, receiver) as export, ThreadPoolExecutor(case.senders) as pool:
        projects = (project_name(index % case.projects) for index in range(count))
        list(pool.map(lambda project: export(batches.fresh(project)), projects))


def run_round(
    receivers: dict[str, Receiver], case: Case, batches: Batches, count: int
) -> dict[str, float]:
    """The CPU time of each. driftgate's runs on until all that it was sent is folded."""
    ours, *peers = receivers.values()
    ours_before = ours.cpu_seconds()
    send(ours, case, batches, count)
    spent = []
    for peer in peers:
        before = peer.cpu_seconds()
        send(peer, case, batches, count)
        spent.append(peer.cpu_seconds() - before)
    ours.settle()
    return dict(zip(receivers, [ours.cpu_seconds() - ours_before, *spent], strict=True))


def measure(case: Case, rounds: int) -> dict[str, list[float]]:
    """Each receiver's rate in each round, on servers started for this case."""
    batches = Batches(case.load, case.batch, as_json=case.transport == "http-json")
    count, warm_up = math.ceil(case.spans / case.batch), max(WARM_UP_BATCHES, case.projects)
    with ExitStack() as stack:
        starters = {"driftgate": OURS[case.store], **PEERS}
        if not case.transport.startswith("grpc"):
            del starters["do-nothing"]
        receivers = {name: stack.enter_context(start()) for name, start in starters.items()}
        run_round(receivers, case, batches, warm_up)
        spent = [run_round(receivers, case, batches, count) for _ in range(rounds)]
        for receiver in receivers.values():
            receiver.require_counted((warm_up + rounds * count) * case.batch)
    return {name: [count * case.batch / each[name] for each in spent] for name in receivers}


def table_row(case: Case, rates: dict[str, list[float]]) -> list[str]:
    ours = rates["driftgate"]
    cells = [case.title, f"{statistics.median(ours):,.0f}"]
    for peer in PEERS:
        ratios = [mine / theirs for mine, theirs in zip(ours, rates.get(peer, ()), strict=False)]
        spread = f"({min(ratios):.2f} to {max(ratios):.2f})" if ratios else ""
        cells.append(f"**{statistics.median(ratios):.2f}** {spread}" if ratios else "")
    return cells


def rows(names: Iterable[str], rounds: int) -> Iterator[list[str]]:
    for name in names:
        rates = measure(CASES[name], rounds)
        yield table_row(CASES[name], rates)
        medians = {peer: round(statistics.median(each)) for peer, each in rates.items()}
        print(name, medians, file=sys.stderr)


def main(names=tuple(CASES), rounds=5) -> None:
    heading = "Load", "Spans per CPU-second", *(f"Times {peer}'s" for peer in PEERS)
    print_table(heading, rows(names, rounds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=[[], *CASES], metavar="|".join(CASES))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    main(options.cases or CASES, options.rounds)
