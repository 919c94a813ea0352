"""Pass and fail alone: three runs of a flaky suite are pinned, and one later run is checked."""

import csv
import gzip
from collections import defaultdict
from functools import cache, partial
from itertools import combinations

import numpy as np

from benchmarks.study.deployment import deployed, generator
from benchmarks.study.outcomes import RED_COLUMNS, UNCHANGED, outcome, table
from benchmarks.study.runs import FOLDER
from driftgate.cases.reading import join_runs

TRIALS = 5
"""For each of the ten ways to pin three runs of five: how many subsets or breakages are drawn."""

_RUNS, _CASES = 5, 164
_BROKEN = "15% broken"
_WHOLE = "164 cases"
_ROWS = {
    _WHOLE: (164, False),
    "40 cases": (40, False),
    "164 cases, as scores of 0 and 1": (164, True),
}
_MADE_UP = "164 made-up cases, a third of them flaky"


def jobs(trials):
    recorded = _recording() if FOLDER.exists() else {}
    return [
        *(
            partial(_study, row, *_ROWS[row], agent, runs, trials)
            for row in _ROWS
            for agent, runs in recorded.items()
        ),
        *(
            partial(_study, _MADE_UP, _CASES, False, f"{n}", _made_up(n), 1)
            for n in range(8 * trials)
        ),
    ]


def report(outcomes):
    rows = [outcomes.red_cells(row) + outcomes.caught_cells(row, _BROKEN) for row in outcomes.rows]
    return table([*RED_COLUMNS, f"{_BROKEN} is drift", f"{_BROKEN} passes"], rows)


def misses(outcomes):
    if _WHOLE in outcomes.rows:
        yield from outcomes.misses(_WHOLE, UNCHANGED, red=5)
        yield from outcomes.misses(_WHOLE, _BROKEN, drift=(92, 100))


def _study(row, size, as_scores, agent, runs, trials):
    """`runs` has a line for each run, which says whether each case passed."""
    random = generator(row, agent)

    def results(passes, cases):
        if as_scores:
            return {f"{case}": {"pass": True, "score": float(passes[case])} for case in cases}
        return {f"{case}": {"pass": bool(passes[case])} for case in cases}

    with deployed() as service:
        for pinned in combinations(range(_RUNS), 3):
            for trial in range(trials):
                cases = random.choice(_CASES, size, replace=False)
                is_new = trial == 0 or size < _CASES
                if is_new:
                    service.start_project()
                    service.pin(cases=join_runs(results(runs[each], cases) for each in pinned))
                for later in np.delete(runs, pinned, axis=0):
                    # Those that break are drawn from all the cases, so some failed already.
                    broken = later.copy()
                    broken[random.choice(cases, round(0.15 * size), replace=False)] = False
                    changes = {_BROKEN: broken} | ({UNCHANGED: later} if is_new else {})
                    for change, passes in changes.items():
                        result = service.check(None, cases=results(passes, cases))
                        yield outcome(row, change, result, group=agent)


def _made_up(seed):
    random = generator(_MADE_UP, seed)
    rates = np.where(random.random(_CASES) < 1 / 3, random.random(_CASES), 1)
    return random.random((_RUNS, _CASES)) < rates


@cache
def _recording():
    agents = defaultdict(lambda: np.zeros((_RUNS, _CASES), bool))
    with gzip.open(FOLDER / "humaneval_cases.csv.gz", "rt", newline="") as lines:
        for line in csv.DictReader(lines):
            case = int(line["case_id"].removeprefix("HumanEval/"))
            agents[line["config"]][int(line["trial"]) - 1, case] = float(line["reward"]) == 1
    return dict(agents)
