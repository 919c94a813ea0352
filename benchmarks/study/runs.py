"""Real agents, each run five times unchanged on 164 cases."""

import csv
import gzip
from collections import defaultdict
from functools import cache, partial
from itertools import combinations

import numpy as np

from benchmarks.study.deployment import deployed, generator
from benchmarks.study.outcomes import RED_COLUMNS, UNCHANGED, outcome, table
from benchmarks.study.series import RECORDINGS
from benchmarks.study.traffic import Traffic

TRIALS = 10
"""Pins for each agent. Ten are every way to choose three runs of five."""
FOLDER = RECORDINGS.parent / "runs"

_RUNS, _CASES = 5, 164
_ROWS = {
    "164 cases, three pinned runs": (164, 3),
    "40 cases, three pinned runs": (40, 3),
    "164 cases, one pinned run": (164, 1),
    "40 cases, one pinned run": (40, 1),
}
_CHANGES = {"latency": ["latency"], "cost": ["cost"], "both": ["latency", "cost"]}


def jobs(trials):
    agents = _recording() if FOLDER.exists() else ()
    return [partial(_study, row, agent, trials) for row in _ROWS for agent in agents]


def report(outcomes):
    columns = [f"+40% {change} {what}" for change in _CHANGES for what in ("is drift", "passes")]
    rows = [
        outcomes.red_cells(row)
        + [cell for change in _CHANGES for cell in outcomes.caught_cells(row, change)]
        for row in outcomes.rows
    ]
    return table(RED_COLUMNS + columns, rows)


def misses(outcomes):
    for row in outcomes.rows:
        if _ROWS[row][1] == 3:
            yield from outcomes.misses(row, UNCHANGED, red=15)
            for change in _CHANGES:
                yield from outcomes.misses(row, change, drift=(90, 100), passes=5)


def _study(row, agent, trials):
    (size, pinned_runs), random = _ROWS[row], generator(row, agent)
    splits = random.permutation(list(combinations(range(_RUNS), pinned_runs)))
    # A pin of one run has four others to check, so half as many pins give as many checks.
    pins = trials if pinned_runs == 3 else (trials + 1) // 2
    with deployed() as service:
        for number in range(min(pins, len(splits)) if size == _CASES else pins):
            pinned = splits[number % len(splits)]
            cases = np.sort(random.choice(_CASES, size, replace=False))
            runs = [_traffic(run, cases) for run in _recording()[agent]]
            service.pin_runs([runs[each] for each in pinned])
            for other in np.setdiff1d(range(_RUNS), pinned):
                for change, measures in {UNCHANGED: [], **_CHANGES}.items():
                    traffic = runs[other].scaled(measures, 1.4)
                    result = service.release(traffic, f"{change}-{other}", runs=1)
                    yield outcome(row, change, result, group=agent)


def _traffic(run, cases):
    made = [(at, call) for at, case in enumerate(cases) for call in run[case]["calls"]]

    def column(name):
        return np.array([float(call[name]) for _, call in made])

    latency = np.array([float(run[case]["duration_s"]) for case in cases]) * 1000
    calls = {
        "request": np.array([at for at, _ in made]),
        "model": np.array([call["model"] for _, call in made]),
        "latency": column("duration_s") * 1000,
        "input_tokens": column("input_tokens"),
        "output_tokens": column("output_tokens"),
        "cost": column("cost_usd"),
    }
    return Traffic({"latency": latency, "case": cases}, calls)


@cache
def _recording():
    """For each agent its runs, and for each run its cases by number, with their calls."""
    agents = defaultdict(lambda: [{} for _ in range(_RUNS)])
    for file in ("cases", "calls"):
        with gzip.open(FOLDER / f"humaneval_{file}.csv.gz", "rt", newline="") as lines:
            for line in csv.DictReader(lines):
                run = agents[line["config"]][int(line["trial"]) - 1]
                case = int(line["case_id"].removeprefix("HumanEval/"))
                if file == "cases":
                    run[case] = line | {"calls": []}
                else:
                    run[case]["calls"].append(line)
    return dict(agents)
