"""Prints the table of docs/method.md. Exits 1 if the gate misses a target."""

import argparse
import sys
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from benchmarks.study.series import RECORDINGS, all_series
from benchmarks.study.windows import baseline_of, compare, figures_of, policy

MOST_FALSE_DRIFT = {50: 5.0, 200: 1.5, 2000: 1.5, "replay": 1.0}
LOOKS = 10
RULES = {"gate": policy(), "plain": policy(confidence=False)}
WAITING = policy(looks=LOOKS)
_UNSCALED = ("operation", "failed")


def generator(name):
    return np.random.default_rng(zlib.crc32(name.encode()))


def scaled(requests, factor):
    return {
        measure: values if measure in _UNSCALED else values * factor(values.shape)
        for measure, values in requests.items()
    }


def verdicts(scenario, baseline, requests):
    figures = figures_of(requests)
    return [(scenario, name, compare(baseline, figures, r).verdict) for name, r in RULES.items()]


def waited(baseline, requests, draw, step):
    """As `check --wait` does, while the window grows by half its first size between looks."""
    for _ in range(LOOKS):
        result = compare(baseline, figures_of(requests), WAITING)
        if not result.more_data_could_help:
            break
        more = draw(step)
        requests = {name: np.concatenate((requests[name], more[name])) for name in requests}
    return result.verdict


def trial(series, random, number):
    draw = partial(series.draw, random)
    # For rates, each side in turn has ten times the samples.
    pinned_by, window_by = ((10, 1), (1, 10))[number % 2] if series.error_rate else (1, 1)
    for size in (50, 200, 2000):
        pinned, window = draw(size * pinned_by), draw(size * window_by)
        baseline = baseline_of(pinned)
        yield from verdicts(size, baseline, window)
        yield size, "wait", waited(baseline, window, draw, size * window_by // 2)
        if size == 50:
            replayed = scaled(pinned, partial(random.normal, 1, 0.1))
            yield from verdicts("replay", baseline, replayed)
    worse = draw(2000 * window_by, 1.4) if series.error_rate else scaled(window, lambda _: 1.4)
    yield from verdicts("+40%", baseline, worse)


def study(trials, series):
    """Percentages, by scenario, rule and verdict."""
    random = generator(series.name)
    counts = Counter(each for number in range(trials) for each in trial(series, random, number))
    return Counter({key: 100 * count / trials for key, count in counts.items()})


def one_slow_operation(trials):
    """The percentage of checks that are drift, with that operation and no other to blame."""
    random, operations = generator("operations"), np.repeat(np.arange(20), 100)
    named = 0
    for _ in range(trials):
        before, after = random.lognormal(5, 0.5, (2, len(operations)))
        after[operations == 7] *= 2
        baseline = baseline_of({"latency": before, "operation": operations})
        figures = figures_of({"latency": after, "operation": operations})
        result = compare(baseline, figures, RULES["gate"])
        blamed = {row.name for row in result.breakdown if row.blocks}
        named += result.verdict == "drift" and blamed == {"7"}
    return 100 * named / trials


def misses(series, share):
    for scenario, most in MOST_FALSE_DRIFT.items():
        is_replay = scenario == "replay"
        for rule in ("gate",) if is_replay else ("gate", "wait"):
            if share[scenario, rule, "drift"] > most:
                yield f"false drift ({scenario}, {rule})"
            if share[scenario, rule, "pass"] < share[scenario, "plain", "pass"] - (not is_replay):
                yield f"too few passes ({scenario}, {rule})"
    # Two fifths more of a rare error is within tolerance, so neither rule is meant to see it.
    if not 0 < series.error_rate < 0.05 and share["+40%", "gate", "drift"] < 95:
        yield "missed +40%"


def table_row(series, share):
    def drift(scenario):
        return f"{share[scenario, 'gate', 'drift']:.1f} ({share[scenario, 'plain', 'drift']:.0f})"

    waiting = max(share[size, "wait", "drift"] for size in (50, 200, 2000))
    lost = max(share[s, "plain", "pass"] - share[s, "gate", "pass"] for s in MOST_FALSE_DRIFT)
    cells = [*map(drift, MOST_FALSE_DRIFT), f"{waiting:.1f}", f"{lost:.1f}", drift("+40%")]
    return f"| {series.name} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    if not RECORDINGS.exists():
        print(f"{RECORDINGS} is absent, so only made-up series are studied.", file=sys.stderr)
    print("| Series | 50 | 200 | 2,000 | Replay | Ten looks | Passes lost | +40% |")
    print("|---|---:|---:|---:|---:|---:|---:|---:|")
    missed, every = [], all_series()
    with ProcessPoolExecutor() as pool:
        slow_operation = pool.submit(one_slow_operation, trials)
        for series, share in zip(every, pool.map(partial(study, trials), every), strict=True):
            print(table_row(series, share), flush=True)
            missed += (f"{series.name}: {miss}" for miss in misses(series, share))
    print(f"\nOne operation of 20 twice as slow: named in {slow_operation.result():.1f}%.")
    missed += ["one slow operation"] * (slow_operation.result() < 90)
    print("\n".join(f"MISSED {miss}" for miss in missed) or "Every target is met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
