"""The real service with default settings, on a temporary store and a clock that the study moves."""

import zlib
from contextlib import closing, contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.study.traffic import encode
from driftgate.clock import SECOND, Clock
from driftgate.config import Settings
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.ingest.pipeline import Ingest
from driftgate.ingest.upkeep import Upkeep
from driftgate.service.service import Service
from driftgate.store.database import Database

MONDAY = 1_799_020_800 * SECOND  # 2027-01-04T00:00:00Z


def generator(*names):
    """Random numbers that depend on the names alone."""
    return np.random.default_rng(zlib.crc32(repr(names).encode()))


@dataclass
class MovedClock(Clock):
    instant: int = MONDAY

    def now(self):
        return self.instant

    def sleep_until(self, instant):
        self.instant = max(self.instant, instant)


class Deployment:
    """Every method acts on the latest project, which `start_project` replaces with an empty one."""

    def __init__(self, database):
        self.clock, settings = MovedClock(), Settings()
        self._ingest = Ingest(database, settings, self.clock)
        self._upkeep = Upkeep(database, settings, self.clock)
        self._service = Service(database, settings, self.clock)
        self._ids = generator("ids")
        self._projects = 0

    @property
    def _project(self):
        return f"study-{self._projects}"

    def start_project(self):
        self._projects += 1

    def send(self, traffic, version, start=None):
        """Sends traffic that begins at `start`, or shortly, and moves the clock past its end."""
        start = self.clock.now() + 5 * SECOND if start is None else start
        self.clock.sleep_until(start + int(traffic.ends().max()) + SECOND)
        request = encode(traffic, self._project, version, start, self._ids)
        (receipt,) = self._ingest.commit([self._ingest.measure(request)], saved=False)
        if receipt.rejected or receipt.repeated:
            raise RuntimeError(f"The service did not count every span: {receipt}")

    def tidy(self):
        """Does all the upkeep that is due. Until then, reads find new spans in the journal."""
        while self._upkeep.step():
            pass
        self._upkeep.expire()

    def pin(self, run_ends=None, cases=None):
        self.tidy()
        options = SnapshotOptions(run_ends=run_ends, cases=cases)
        return self._service.snapshot(Selection(project=self._project), options)

    def pin_runs(self, runs):
        """Pins runs of a suite in a new project, as `driftgate run --repeat` does."""
        self.start_project()
        ends = []
        for run in runs:
            self.send(run, "pinned")
            ends.append(self.clock.now())
        self.pin(ends)

    def check(self, version, **options):
        selection = Selection(project=self._project, service_version=version)
        result = self._service.check(selection, CheckOptions(**options))
        if result.verdict not in ("pass", "drift", "inconclusive"):
            raise RuntimeError(f"The study's check was refused: {result.summary}")
        return result

    def release(self, traffic, version, start=None, **options):
        """Sends a new version's traffic and checks it."""
        self.send(traffic, version, start)
        return self.check(version, **options)


@contextmanager
def deployed():
    with (
        TemporaryDirectory(prefix="driftgate-study-") as folder,
        closing(Database(f"{folder}/store.db", create=True)) as database,
    ):
        yield Deployment(database)
