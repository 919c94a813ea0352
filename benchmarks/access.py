"""What a token costs ingest: a server's CPU time with one, over that of a server without.

python -m benchmarks.access
"""

import json
import secrets
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.ingest import CASES, WARM_UP_BATCHES, run_round
from benchmarks.loads import Batches, project_name
from benchmarks.receivers import driftgate

ROUNDS = 9


def main() -> None:
    token = secrets.token_hex(32)
    entry = {"token": token, "roles": ["ingest", "read"], "projects": [project_name(0)]}
    print("| Load | CPU time, against no tokens (median) | Range |\n|---|--:|--:|")
    for case in map(CASES.get, ("mixed", "http", "small")):
        batches, count = Batches(case.load, case.batch, as_json=False), case.spans // case.batch
        with ExitStack() as stack:
            config = Path(stack.enter_context(tempfile.TemporaryDirectory()), "config.yaml")
            config.write_text(json.dumps({"tokens": {"sender": entry}}))
            servers = [
                stack.enter_context(driftgate(flags=["--config", config], token=token)),
                stack.enter_context(driftgate()),
            ]
            # The first round warms both up.
            spent = [
                [run_round({"": server}, case, batches, size)[""] for server in servers]
                for size in (WARM_UP_BATCHES, *[count] * ROUNDS)
            ][1:]
            for server in servers:
                server.require_counted((WARM_UP_BATCHES + ROUNDS * count) * case.batch)
        ratios = [closed / open_ for closed, open_ in spent]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {case.title} | {statistics.median(ratios):.2f} | {spread} |", flush=True)


if __name__ == "__main__":
    main()
