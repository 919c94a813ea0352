"""Times a check of evaluation cases through each interface: `python -m benchmarks.cases`."""

import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.support.server import serving

DRIFTGATE = (sys.executable, "-m", "driftgate")
SIZES = (100, 10_000, 100_000)


def write_results(folder: Path, size: int) -> dict[str, Path]:
    scores = {f"test_answer[{number}]": number % 100 / 100 for number in range(size)}
    cases = {f"evals::{name}": {"pass": True, "score": score} for name, score in scores.items()}
    elements = "".join(
        f'<testcase classname="evals" name="{name}" time="0.1">'
        f'<properties><property name="score" value="{score}"/></properties></testcase>'
        for name, score in scores.items()
    )
    files = {"JSON": folder / "results.json", "JUnit": folder / "results.xml"}
    files["JSON"].write_text(json.dumps({"cases": cases}))
    files["JUnit"].write_text(f"<testsuite>{elements}</testsuite>")
    return files


def seconds(*command: str | Path) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def main() -> None:
    print("| Cases | Form | `--url` | `--store` | `curl` |\n|--:|---|--:|--:|--:|")
    with TemporaryDirectory() as scratch, serving(folder := Path(scratch)) as server:
        for size in SIZES:
            files = write_results(folder, size)
            seconds(*DRIFTGATE, "baseline", "import", files["JSON"], "-pa", "--url", server.url)
            for form, file in files.items():
                check = (*DRIFTGATE, "check", "--cases", file)
                commands = (
                    (*check, "--url", server.url),
                    (*check, "--store", folder / "store.db"),
                    ("curl", "-fsS", "--data-binary", f"@{file}", f"{server.url}/api/v1/check"),
                )
                times = (median(seconds(*command) for _ in range(3)) for command in commands)
                print(f"| {size:,} | {form} |", *(f"{each:.2f} s |" for each in times))


if __name__ == "__main__":
    main()
