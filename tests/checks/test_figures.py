from contextlib import closing, contextmanager
from dataclasses import asdict

import numpy as np
import pytest
from tdigest import TDigest

from driftgate.clock import HOUR, MINUTE, TimeRange
from driftgate.config import Settings
from driftgate.documents.figures import Scope
from driftgate.series.reading import Reader
from driftgate.service.service import Service
from driftgate.store.database import Database
from tests.checks.conftest import Shop
from tests.support.clock import NOON, FakeClock
from tests.support.ingest import Ingest, Upkeep
from tests.support.spans import request, span

PERCENTILES = (50, 95, 99)


@contextmanager
def running(path, clock):
    """One life of a server on the store at `path`."""
    settings = Settings()
    with closing(Database(str(path), create=True)) as database:
        ingest, service = Ingest(database, settings, clock), Service(database, settings, clock)
        yield Shop(clock, ingest, service), Upkeep(database, settings, clock)


def test_failed_requests_count_in_the_error_rate_and_not_in_latency(shop):
    shop.send(20, 100, name="b")
    shop.send(10, 9000, name="a", failed=True)
    figures = shop.show()
    assert figures.metrics["latency_p99_ms"].value == 100
    assert figures.metrics["error_rate"].value == 0.333333
    assert (figures.totals.spans, figures.totals.requests) == (30, 30)
    assert [(row.name, row.count) for row in figures.breakdown] == [("a", 10), ("b", 20)]


@pytest.mark.parametrize(
    ("buckets", "p95"),
    [([[10] * 940, [2000] * 60], 2000), ([[100, 110, 120, 130, 900], [200, 210, 220]], 662)],
)
def test_a_percentile_is_over_all_samples_whatever_their_buckets(shop, upkeep, buckets, p95):
    for durations in buckets:
        shop.send(ms=durations)
        shop.clock.advance(2 * HOUR)
        upkeep.run()
    assert shop.show().metrics["latency_p95_ms"].value == p95


@pytest.mark.parametrize("shape", ["skewed", "bimodal", "constant"])
def test_pinned_centroids_load_in_the_tdigest_package(shop, shape):
    random = np.random.default_rng(1)
    durations = {
        "skewed": random.lognormal(5, 0.8, 5000),
        "bimodal": np.append(random.normal(100, 5, 4000), random.normal(2000, 100, 1000)),
        "constant": np.full(5000, 250.0),
    }[shape]
    shop.send(ms=durations.tolist())
    baseline = shop.pin().baseline
    reader = TDigest()
    reader.update_centroids_from_list(asdict(baseline.sketches["latency"])["centroids"])
    assert reader.n == 5000
    for rank in PERCENTILES:
        pinned = baseline.metrics[f"latency_p{rank}_ms"].value
        assert reader.percentile(rank) == pytest.approx(pinned, rel=0.01)


def test_figures_and_baselines_survive_a_restart_and_its_backlog(tmp_path, clock):
    with running(tmp_path / "kept.db", clock) as (shop, upkeep):
        shop.send(ms=list(range(50, 150)))
        baseline = shop.pin().baseline
        clock.advance(MINUTE)
        upkeep.run()
        shop.send(30)
        before = shop.show()

    with running(tmp_path / "kept.db", clock) as (shop, upkeep):
        assert shop.show() == before
        clock.advance(11 * MINUTE)
        ends = {minute: clock.now() - minute * MINUTE + MINUTE // 2 for minute in range(1, 11)}
        backlog = [span(end, 100 * minute) for minute, end in ends.items() for _ in range(minute)]
        shop.ingest.export(request(backlog))
        upkeep.run()
        for minute in ends:
            p50 = shop.show(period="1m", until=f"{minute - 1}m").metrics["latency_p50_ms"]
            assert (p50.samples, p50.value) == (minute, 100 * minute)
        assert shop.service.baseline("shop", None, None) == baseline


def test_the_order_of_merging_changes_neither_count_sum_nor_verdict(tmp_path):
    random = np.random.default_rng(2)
    durations = random.lognormal(5, 0.5, 100_000).round()
    slices = [
        [span(NOON + index * MINUTE + MINUTE // 2, ms) for ms in part.tolist()]
        for index, part in enumerate(np.array_split(durations, 1440))
    ]
    orders = {
        "forward": range(1440),
        "back": range(1439, -1, -1),
        "mixed": random.permutation(1440),
    }
    for name, order in orders.items():
        clock, path = FakeClock(NOON - MINUTE), tmp_path / f"{name}.db"
        with running(path, clock) as (shop, upkeep):
            shop.send(ms=durations[:2000].tolist())
            shop.pin()
            clock.advance(25 * HOUR)
            for batch in np.array_split(order, 12):
                shop.ingest.export(request([each for index in batch for each in slices[index]]))
                clock.advance(MINUTE)
                upkeep.run()
        with running(path, clock) as (shop, _):
            result = shop.check(period="week")
            assert (result.verdict, result.findings[0].current_samples) == ("pass", 100_000)
        with closing(Database(str(path), create=False)) as database, database.read() as connection:
            reading = Reader(connection, clock.now())
            tallies = reading.tallies(
                Scope("shop", "unset"), ["1"], TimeRange(NOON, clock.now())
            ).tallies
        assert tallies.overall["latency"].total == durations.sum()
