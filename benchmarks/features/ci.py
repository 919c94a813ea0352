"""What a CI job waits for: a check of evaluation cases, `run`, and a new installation's start."""

import json
import os
import sys
import time
from pathlib import Path

from benchmarks.features.interfaces import served
from benchmarks.timing import DRIFTGATE, Timings, run
from tests.support.server import serving

CASES_TITLE = "2,000 evaluation cases"
RUN_TITLE = "Around a command that sends 1,000 spans"

_SUITE = Path(__file__).parents[2] / "tests/ci/suite.py"


def cases(folder: Path, scale: int) -> Timings:
    files = _write_results(folder, 2_000 * scale)
    with served(folder) as ways:
        run(DRIFTGATE, "baseline", "import", files["JSON"], "-pshop", "--url", ways.url)
        for form, file in files.items():
            name, words = f"`check` of {form}", ("check", "--cases", file)
            yield from ways.timings(name, "check", *words, body=file.read_bytes())


def _write_results(folder: Path, size: int) -> dict[str, Path]:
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


def run_overhead(folder: Path, scale: int) -> Timings:
    stamped = 'date +%s.%N > began && "$@" && date +%s.%N > ended'
    command = "sh", "-c", stamped, "sh", sys.executable, _SUITE, f"--spans={1_000 * scale}"
    variables = os.environ | {"OTEL_SERVICE_NAME": "shop"}
    for flag in ("-o", "-b"):
        began = time.time()
        run(DRIFTGATE, "run", flag, "baseline.json", "--", *command, cwd=folder, env=variables)
        ended = time.time()
        first, last = (float((folder / name).read_text()) for name in ("began", "ended"))
        yield f"`run {flag}`, before the command", first - began
        yield f"`run {flag}`, after it", ended - last
    if scale == 1:
        began = time.time()
        with serving(folder, env=variables | {"NUMBA_CACHE_DIR": str(folder / "kernels")}):
            yield "An installation's first `serve` or `run`, which compiles", time.time() - began
