"""What a token costs ingest: a server's CPU time with one, over that of a server without.

python -m benchmarks.access
"""

import json
import secrets
import statistics
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from benchmarks.ingest import CASES, WARM_UP_BATCHES, run_round
from benchmarks.loads import Batches, project_name
from benchmarks.receivers import driftgate
from benchmarks.timing import print_table

ROUNDS = 5
REQUESTS_A_ROUND = 2_000


def _side_by_side(servers, case, batches, count) -> list[float]:
    """At the same time, so that whatever else the machine does slows both alike."""
    with ThreadPoolExecutor(len(servers)) as pool:
        rounds = [pool.submit(run_round, {"": each}, case, batches, count) for each in servers]
    return [each.result()[""] for each in rounds]


def rows() -> Iterator[list[str]]:
    token = secrets.token_hex(32)
    entry = {"token": token, "roles": ["ingest", "read"], "projects": [project_name(0)]}
    for case in map(CASES.get, ("mixed", "http", "small")):
        batches, count = Batches(case.load, case.batch), REQUESTS_A_ROUND
        with ExitStack() as stack:
            config = Path(stack.enter_context(tempfile.TemporaryDirectory()), "config.yaml")
            config.write_text(json.dumps({"tokens": {"sender": entry}}))
            servers = [
                stack.enter_context(driftgate(flags=["--config", config], token=token)),
                stack.enter_context(driftgate()),
            ]
            _side_by_side(servers, case, batches, WARM_UP_BATCHES)
            spent = [_side_by_side(servers, case, batches, count) for _ in range(ROUNDS)]
            for server in servers:
                server.require_counted((WARM_UP_BATCHES + ROUNDS * count) * case.batch)
        ratios = [closed / open_ for closed, open_ in spent]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        yield [case.title, f"{statistics.median(ratios):.2f}", spread]


def main() -> None:
    print_table(("Load", "CPU time, against no tokens (median)", "Range"), rows())


if __name__ == "__main__":
    main()
