"""Independent draws of 200 requests from one series, for the pin and for the check."""

from functools import partial

import numpy as np

from benchmarks.study.deployment import deployed, generator
from benchmarks.study.outcomes import RED_COLUMNS, UNCHANGED, outcome, table
from benchmarks.study.series import all_series
from benchmarks.study.traffic import Traffic

TRIALS = 100
"""Pins for each series."""

RELEASE_RED = {"Azure LLM tokens": 16.0, "Nezha shop": 53.0, "vLLM": 0.0, "LLMPerf": 79.0}
"""The percentage of unchanged checks that release 5a83573 made red, for each public series.

It was measured by this part, with 100 trials. The target is a third of it.
"""

_SIZE, _LOOKS, _TRIALS_A_JOB = 200, 10, 20
_WORSE, _WAITED = "+40%", "ten looks"


def jobs(trials):
    return [
        partial(_study, series.name, range(first, min(trials, first + _TRIALS_A_JOB)))
        for series in all_series()
        for first in range(0, trials, _TRIALS_A_JOB)
    ]


def report(outcomes):
    rows = [
        [
            *outcomes.red_cells(row),
            outcomes.share(row, _WAITED, "drift"),
            *outcomes.caught_cells(row, _WORSE),
            RELEASE_RED.get(row, ""),
        ]
        for row in outcomes.rows
    ]
    columns = ["Drift in ten looks", "+40% is drift", "+40% passes", "Red in release 5a83573"]
    return table(RED_COLUMNS + columns, rows)


def misses(outcomes):
    for row in outcomes.rows:
        yield from outcomes.misses(row, UNCHANGED, drift=(0, 1.5))
        yield from outcomes.misses(row, _WAITED, drift=(0, 1.5))
        if row in RELEASE_RED:
            yield from outcomes.misses(row, UNCHANGED, red=RELEASE_RED[row] / 3)
            yield from outcomes.misses(row, _WORSE, passes=5)


def _study(name, trials):
    series = next(each for each in all_series() if each.name == name)
    with deployed() as service:
        for trial in trials:
            draw = partial(series.draw, generator(name, trial))
            service.start_project()
            service.send(_traffic(draw(_SIZE)), "pinned")
            service.pin()
            result = service.release(_traffic(draw(_SIZE)), "same")
            yield outcome(name, UNCHANGED, result)
            yield outcome(name, _WAITED, _waited(service, draw))
            worse = _traffic(draw(_SIZE, 1.4)) if series.error_rate else _traffic(draw(_SIZE), 1.4)
            yield outcome(name, _WORSE, service.release(worse, "worse"))


def _waited(service, draw):
    """As `check --wait` does, while the window grows by half its first size between looks."""
    result = service.check("same", looks=_LOOKS)
    for _ in range(_LOOKS - 1):
        if not result.more_data_could_help:
            break
        result = service.release(_traffic(draw(_SIZE // 2)), "same", looks=_LOOKS)
    return result


def _traffic(drawn, factor=1.0):
    """Multiplies what the series measured by `factor`. What it did not measure is constant."""
    count = len(next(iter(drawn.values())))
    latency = drawn["latency"] * factor if "latency" in drawn else np.full(count, 1000.0)
    requests = {"latency": np.nan_to_num(latency, nan=1000.0)}
    requests |= {name: drawn[name] for name in ("operation", "failed") if name in drawn}
    requests["end"] = np.arange(1, count + 1) * 50_000_000
    if "cost" in drawn:
        made = ~np.isnan(drawn["cost"])
        request, same = np.nonzero(made)[0], np.ones(made.sum())
        calls = {"latency": 50 * same, "input_tokens": 500 * same, "output_tokens": 100 * same}
        return Traffic(requests, calls | {"request": request, "cost": drawn["cost"][made] * factor})
    if "input_tokens" in drawn:
        (request,) = np.nonzero(~np.isnan(drawn["input_tokens"]))
        names = {name: name for name in ("input_tokens", "output_tokens")} | {"llm_ttft": "ttft"}
        calls = {new: drawn[old][request] * factor for old, new in names.items() if old in drawn}
        return Traffic(requests, calls | {"request": request, "latency": latency[request]})
    return Traffic(requests)
