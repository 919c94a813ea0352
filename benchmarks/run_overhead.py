"""What `driftgate run` adds to a command: python -m benchmarks.run_overhead"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

SUITE = Path(__file__).parents[1] / "tests/ci/suite.py"
REPEATS = 3


def overhead(folder: Path, flag: str, spans: int, **variables: str) -> tuple[float, float]:
    """Seconds before the command starts, and after it ends."""
    stamped = 'date +%s.%N > began && "$@" && date +%s.%N > ended'
    command = ["sh", "-c", stamped, "sh", sys.executable, str(SUITE), "--spans", str(spans)]
    began = time.time()
    subprocess.run(
        [sys.executable, "-m", "driftgate", "run", flag, "baseline.json", "--", *command],
        cwd=folder,
        env=os.environ | {"OTEL_SERVICE_NAME": "shop"} | variables,
        stdout=subprocess.DEVNULL,
        check=True,
    )
    ended = time.time()
    first, last = (float((folder / name).read_text()) for name in ("began", "ended"))
    return first - began, ended - last


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        for flag, spans in (("-o", 1_000), ("-b", 1_000), ("-b", 10_000)):
            runs = [overhead(folder, flag, spans) for _ in range(REPEATS)]
            before, after = map(statistics.median, zip(*runs, strict=True))
            print(f"{flag}, {spans:,} spans: {before:.1f} s before, {after:.1f} s after")
        before, _ = overhead(folder, "-b", 1_000, NUMBA_CACHE_DIR=str(folder / "kernels"))
        print(f"With no compiled kernels: {before:.0f} s before")


if __name__ == "__main__":
    main()
