"""False alarms and sensitivity, with tolerances from `calibrate` on the first half of a series.

    uv run python -m benchmarks.calibration [--seeds N]

Spans go through ingest, and the printed policy through the config. Every check is of one window of
the second half against a snapshot of the one before.
"Catches" is the smallest rise of every value in a window that is drift in 90% of them.
The published series are read from ../shared/data/series, and are skipped when it is absent.
"""

import argparse
import csv
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from tempfile import TemporaryDirectory

import numpy as np
import yaml

from benchmarks.study.series import RECORDINGS
from driftgate.clock import MINUTE, SECOND, to_datetime
from driftgate.config import Settings
from driftgate.documents.baseline import Baseline
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.errors import DriftgateError, NotPinnedError
from driftgate.service.service import Service
from driftgate.store.database import Database
from tests.support.calls import FIRST_TOKEN, call
from tests.support.clock import NOON, FakeClock
from tests.support.ingest import Ingest, Upkeep
from tests.support.spans import request, span

RISES = (10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90, 100, 125, 150, 200, 300, 500)
COLUMNS = (
    "Series", "Window", "Checks", "Default", "Calibrated", "Older pin", "Default catches", "Catches"
)  # fmt: skip
CAUGHT = 0.9
OLDER_PIN = 5
"""Windows between the pin and the check, for the column of that name."""


@dataclass(frozen=True)
class Series:
    rows: list[dict]
    make: Callable
    """A span from its end, its row, and a factor for its values."""

    @property
    def minutes(self) -> int:
        return int(float(self.rows[-1]["time_s"]) // 60)


def tokens_call(end, row, factor):
    tokens = [round(int(row[key]) * factor) for key in ("input_tokens", "output_tokens")]
    return call(end, tokens)


def timed_call(end, row, factor):
    first = {FIRST_TOKEN: float(row["ttft_ms"]) * factor / 1000}
    tokens = [round(int(row[key]) * factor) for key in ("input_tokens", "output_tokens")]
    return call(end, tokens, attributes=first, ms=float(row["duration_ms"]) * factor)


def timed_request(end, row, factor):
    return span(end, float(row["duration_ms"]) * factor, row["operation"])


def published(name: str, make: Callable) -> Series:
    with (RECORDINGS / name).open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row.get("phase") != "fault"]
    return Series(rows, make)


def wandering(seed: int, shock: Callable, memory: float, *, one_operation: bool = False) -> Series:
    """An hour of 200 lognormal requests a minute, around a level that moves every minute."""
    random, level, rows = np.random.default_rng(seed), 0.0, []
    for minute in range(61):
        level = memory * level + 0.1 * shock(random)
        for at, noise in enumerate(random.normal(0, 0.3, 200)):
            operation = at % 4 if one_operation else 0
            ms = 100 * math.exp(noise + (0 if operation else level * (2 if one_operation else 1)))
            rows.append(
                {
                    "time_s": minute * 60 + at * 0.3,
                    "operation": f"GET /route{operation}",
                    "duration_ms": ms,
                }
            )
    return Series(rows, timed_request)


class Store:
    def __init__(self, database: Database, series: Series) -> None:
        self.series, self.clock = series, FakeClock(NOON + (series.minutes + 1) * MINUTE)
        parts = database, Settings(), self.clock
        self.ingest, self.upkeep, self.service = Ingest(*parts), Upkeep(*parts), Service(*parts)
        self.half = series.minutes // 2
        self._database = database
        self._pins: dict[tuple[int, Service], list[tuple[Selection, Baseline]]] = {}
        self._loaded: set[int] = set()
        self._load(0)

    def calibrated(self, minutes: int) -> Service:
        """The same store, under the policy that its first half gives."""
        selection = Selection(project="0", until=_time(self.half))
        policy = self.service.calibrate(selection, f"{minutes}m").policy
        if policy is None:
            return self.service
        section = yaml.safe_load(policy)["policy"]["projects"]["0"]
        return Service(self._database, Settings(policy=section), self.clock)

    def verdicts(self, minutes: int, service: Service, rise: int = 0, lag: int = 1) -> Counter:
        self._load(rise)
        pins, verdicts = self._second_half(minutes, service), Counter()
        for (_, pinned), (window, _) in zip(pins, pins[lag:], strict=False):
            baseline = replace(pinned, source=replace(pinned.source, project=str(rise)))
            selection = replace(window, project=str(rise))
            verdicts[service.check(selection, CheckOptions(baseline=baseline)).verdict] += 1
        return verdicts

    def _second_half(self, minutes: int, service: Service) -> list[tuple[Selection, Baseline]]:
        """Each window that has enough traffic to be pinned."""
        if (minutes, service) not in self._pins:
            pins = self._pins[minutes, service] = []
            for start, end in pairwise(range(self.half, self.series.minutes + 1, minutes)):
                window = Selection(project="0", since=_time(start), until=_time(end))
                with suppress(NotPinnedError):
                    pinned = service.snapshot(window, SnapshotOptions(record=False))
                    pins.append((window, pinned.baseline))
        return self._pins[minutes, service]

    def _load(self, rise: int) -> None:
        """Each rise is a project of its own."""
        if rise in self._loaded:
            return
        self._loaded.add(rise)
        spans = [
            self.series.make(NOON + round(float(row["time_s"]) * SECOND), row, 1 + rise / 100)
            for row in self.series.rows
            if not rise or float(row["time_s"]) >= self.half * 60
        ]
        self.ingest.export(request(spans, str(rise)))
        self.clock.advance(20 * SECOND)
        self.upkeep.run()


def _time(minute: int) -> str:
    return to_datetime(NOON + minute * MINUTE).isoformat()


@contextmanager
def stored(series: Series) -> Iterator[Store]:
    with TemporaryDirectory() as folder, closing(Database(f"{folder}/s.db", create=True)) as opened:
        yield Store(opened, series)


def catches(store: Store, minutes: int, service: Service) -> str:
    for rise in RISES:
        verdicts = store.verdicts(minutes, service, rise)
        if verdicts["drift"] >= CAUGHT * verdicts.total():
            return f"+{rise}%"
    return f"over +{RISES[-1]}%"


def rates(verdicts: Counter) -> str:
    return " / ".join(f"{verdicts[v] / verdicts.total():.1%}" for v in ("drift", "inconclusive"))


def report(name: str, series: list[Series], lengths: tuple[int, ...]) -> None:
    """Rates are over all the series; "catches" is of the first."""
    totals = {minutes: (Counter(), Counter(), Counter(), []) for minutes in lengths}
    for each in series:
        with stored(each) as store:
            for minutes, (before, after, older, caught) in totals.items():
                try:
                    default, calibrated = store.service, store.calibrated(minutes)
                except DriftgateError:
                    continue
                before += store.verdicts(minutes, default)
                after += store.verdicts(minutes, calibrated)
                older += store.verdicts(minutes, calibrated, lag=OLDER_PIN)
                if not caught:
                    caught += [catches(store, minutes, s) for s in (default, calibrated)]
    for minutes, (before, after, older, caught) in totals.items():
        cells = (
            [before.total(), *map(rates, (before, after, older)), *caught]
            if caught
            else ["refused"]
        )
        print("|", " | ".join(map(str, [name, f"{minutes}m", *cells])), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="runs of each synthetic series")
    seeds = range(parser.parse_args().seeds)
    print("|", " | ".join(COLUMNS), "|")
    print("|---" * len(COLUMNS) + "|")
    if RECORDINGS.exists():
        report("Azure", [published("azure_llm_conv.csv", tokens_call)], (1, 2, 3))
        report("vLLM", [published("vllm_llama3_70b_short.csv", timed_call)], (1, 3))
        report("Nezha", [published("nezha_online_boutique.csv", timed_request)], (1,))
    normal, heavy = (lambda random: random.normal()), (lambda random: random.standard_t(3))
    report("Slow wander", [wandering(seed, normal, 0.9) for seed in seeds], (1, 3))
    report("Heavy tails", [wandering(seed, heavy, 0.5) for seed in seeds], (1, 3))
    one = [wandering(seed, normal, 0, one_operation=True) for seed in seeds]
    report("One operation of 4", one, (1, 3))


if __name__ == "__main__":
    main()
