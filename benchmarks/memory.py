"""A server's resident memory while 100 projects send as fast as they can.

python -m benchmarks.memory [--minutes 15]
"""

import argparse
import re
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.ingest import Case, send
from benchmarks.loads import Batches
from benchmarks.receivers import driftgate
from benchmarks.timing import print_table

CASE = Case("100 projects", projects=100)
PARTS = 5
REQUESTS_A_SAMPLE = 1_000


def megabytes(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) * 1024 / 1e6


def rows(minutes: float) -> Iterator[list[str]]:
    batches, sent = Batches(CASE.load, CASE.batch), 0
    with driftgate() as server:
        for part in range(1, PARTS + 1):
            began, resident = time.monotonic(), []
            while (seconds := time.monotonic() - began) < minutes * 60 / PARTS:
                send(server, CASE, batches, REQUESTS_A_SAMPLE)
                resident.append(megabytes(server.pid, "VmRSS"))
            sent += (spans := len(resident) * REQUESTS_A_SAMPLE * CASE.batch)
            yield [
                f"{minutes * part / PARTS:g}",
                f"{spans / seconds:,.0f}",
                f"{sum(resident) / len(resident):.0f} MB",
                f"{megabytes(server.pid, 'VmHWM'):.0f} MB",
            ]
        server.require_counted(sent)


def main(minutes: float = 15) -> None:
    print_table(("Up to minute", "Spans a second", "Mean resident", "Peak so far"), rows(minutes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=15)
    main(parser.parse_args().minutes)
