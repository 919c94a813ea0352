"""A service over two weeks: the first is pinned, and new versions are checked in the second."""

import csv
import gzip
from collections import defaultdict
from functools import cache, partial

import numpy as np

from benchmarks.study.deployment import MONDAY, deployed, generator
from benchmarks.study.outcomes import RED_COLUMNS, UNCHANGED, outcome, table
from benchmarks.study.series import RECORDINGS
from benchmarks.study.traffic import Traffic
from driftgate.clock import HOUR

TRIALS = 4
"""Fortnights for each row."""

_WEEK = 7 * 24
_SLOWER = "+40%"
_ROWS = {
    f"{rate:,} requests an hour, {name}": (rate, *variant)
    for name, variant in {
        "1-hour checks": (1, False),
        "1-hour checks, daily deploys": (1, True),
        "6-hour checks": (6, False),
    }.items()
    for rate in (300, 3000)
}
# For each operation: the median in ms, sigma, the share of requests and its busiest hour.
# The last is the batch job, which runs from 02:00 to 04:00.
_MEDIANS = np.array([25, 60, 140, 320, 900, 4000])
_SIGMAS = np.array([0.4, 0.5, 0.5, 0.6, 0.45, 0.3])
_SHARES = np.array([0.35, 0.25, 0.2, 0.12, 0.08])
_PEAKS = np.array([10, 14, 20, 16, 7])
_ERROR_RATE = 0.003

_SERVEGEN = RECORDINGS / "servegen_6h_tokens.csv.gz"
_SERVEGEN_ROW = "ServeGen tokens, 6-hour checks"
_PERCENTILES = (5, 25, 50, 75, 90, 95, 99)
_CLIENTS = 20


def jobs(trials):
    models = _servegen() if _SERVEGEN.exists() else ()
    return [
        *(partial(_fortnight, row, seed) for row in _ROWS for seed in range(trials)),
        *(partial(_recorded, model, seed) for model in models for seed in range(2 * trials)),
    ]


def report(outcomes):
    rows = [outcomes.red_cells(row) + outcomes.caught_cells(row, _SLOWER) for row in outcomes.rows]
    return table([*RED_COLUMNS, "+40% is drift", "+40% passes"], rows)


def misses(outcomes):
    for row in outcomes.rows:
        if row in _ROWS:
            yield from outcomes.misses(row, UNCHANGED, red=5)
            yield from outcomes.misses(row, _SLOWER, drift=(95, 100), passes=2)


def _fortnight(row, seed):
    (rate, length, deploys_daily), random = _ROWS[row], generator(row, seed)
    draw = partial(_hours, random, rate, _wander(random))
    with deployed() as service:
        for day in range(7):
            version = f"day-{day}" if deploys_daily else "pinned"
            service.send(draw(24 * day, 24), version, MONDAY + 24 * day * HOUR)
            service.tidy()
        service.pin()
        for hour, change in _schedule(length):
            traffic = draw(hour, length).scaled(["latency"], 1.4 if change == _SLOWER else 1)
            service.send(traffic, f"hour-{hour}", MONDAY + hour * HOUR)
            service.tidy()
            result = service.check(f"hour-{hour}")
            yield outcome(row, change, result, group=f"checks from {hour % 24:02}:00")


def _schedule(length):
    """The hours at which versions begin, so that both kinds begin at every time of day."""
    if length == 1:
        pairs = range(_WEEK + 1, 2 * _WEEK, 7)
        return [each for hour in pairs for each in ((hour, UNCHANGED), (hour + 1, _SLOWER))]
    starts = range(_WEEK, 2 * _WEEK, length)
    return [(hour, (UNCHANGED, _SLOWER)[(hour // length + hour // 24) % 2]) for hour in starts]


def _wander(random):
    """Log latency by hour and operation: 3% that all share and 2% of each one's own."""
    levels, memory = random.normal(size=(2 * _WEEK, 1 + len(_MEDIANS))), 0.8
    for hour in range(1, len(levels)):
        levels[hour] = memory * levels[hour - 1] + np.sqrt(1 - memory**2) * levels[hour]
    return 0.03 * levels[:, :1] + 0.02 * levels[:, 1:]


def _hours(random, rate, wander, first, length):
    hours = np.arange(first, first + length)
    mix = _SHARES * (1 + 0.6 * _daily(hours[:, None] + 0.5, _PEAKS))
    mix *= (1 + 0.5 * _daily(hours + 0.5, 14))[:, None] / mix.sum(axis=1, keepdims=True)
    counts = random.poisson(rate * np.column_stack((mix, 0.25 * np.isin(hours % 24, (2, 3)))))
    hour, operation = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), len(_MEDIANS))
    ends = hour + random.random(len(hour))
    latency = _MEDIANS[operation] * (1 + 0.2 * _daily(first + ends, 14))
    requests = {
        "end": (ends * HOUR).astype(np.int64),
        "operation": operation,
        "latency": latency * random.lognormal(wander[first + hour, operation], _SIGMAS[operation]),
        "failed": random.random(len(hour)) < _ERROR_RATE,
    }
    return Traffic(requests)


def _daily(hour, peak):
    return np.cos(2 * np.pi * (hour - peak) / 24)


def _recorded(model, seed):
    """Pins a week of a model's token counts, and checks the 6 hours that follow."""
    windows, random = _servegen()[model], generator(model, seed)
    week = _WEEK // 6
    first = int(random.integers(len(windows) - week))
    with deployed() as service:
        for at in range(first, first + week):
            if windows[at]:
                service.send(_six_hours(random, windows[at]), "pinned", MONDAY + 6 * at * HOUR)
        service.pin()
        traffic = _six_hours(random, windows[first + week])
        for change, factor in ((UNCHANGED, 1), (_SLOWER, 1.4)):
            changed = traffic.scaled(["input_tokens", "output_tokens"], factor)
            result = service.release(changed, f"x{factor}", MONDAY + 6 * (first + week) * HOUR)
            yield outcome(_SERVEGEN_ROW, change, result, group=model)


def _six_hours(random, clients, count=2000):
    """Requests drawn from each client's quantiles. A client is an operation."""
    rates = np.array([float(line["mean_rate_per_s"]) for line in clients.values()])
    counts = random.multinomial(count, rates / rates.sum())
    latency = np.full(count, 1000.0)  # The recording has no durations.
    calls = {"request": np.arange(count), "latency": latency}
    for side in ("input", "output"):
        quantiles = [
            [float(line[f"{side}_p{p}"]) for p in _PERCENTILES] for line in clients.values()
        ]
        drawn = [
            np.interp(random.uniform(0, 100, size), _PERCENTILES, values)
            for size, values in zip(counts, quantiles, strict=True)
        ]
        calls[f"{side}_tokens"] = np.concatenate(drawn)
    ends, operations = random.integers(6 * HOUR, size=count), np.repeat(list(clients), counts)
    return Traffic({"end": ends, "operation": operations, "latency": latency}, calls)


@cache
def _servegen():
    """For each model its 6-hour windows, and for each window a line for its busiest clients."""
    with gzip.open(_SERVEGEN, "rt", newline="") as file:
        lines = list(csv.DictReader(file))
    totals = defaultdict(lambda: defaultdict(float))
    for line in lines:
        totals[line["model"]][line["client"]] += float(line["mean_rate_per_s"])
    busiest = {model: sorted(of, key=of.get)[-_CLIENTS:] for model, of in totals.items()}
    models = defaultdict(lambda: defaultdict(dict))
    for line in lines:
        if line["client"] in busiest[line["model"]]:
            window = int(line["window_start_s"]) // (6 * 3600)
            models[line["model"]][window][int(line["client"])] = line
    return {model: [of[at] for at in range(max(of) + 1)] for model, of in models.items()}
