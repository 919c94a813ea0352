import random

import numpy as np
import pytest
from sqlalchemy import func, select

from driftgate.clock import DAY, HOUR, MINUTE, SECOND, TimeRange
from driftgate.documents.figures import Scope
from driftgate.series.bucket_table import mark_end
from driftgate.series.reading import Reader
from driftgate.store.schema import buckets, labels, sketches
from tests.support.reading import measured, span_count
from tests.support.spans import request, span

DISTRIBUTIONS = {
    "skewed": lambda rng, n: rng.lognormal(5, 1, n),
    "bimodal": lambda rng, n: np.where(rng.random(n) < 0.8, 40, 900) * rng.lognormal(0, 0.1, n),
    "constant": lambda rng, n: np.full(n, 250.0),
}


def rows(database, table):
    with database.read() as connection:
        return connection.scalar(select(func.count()).select_from(table))


@pytest.mark.slow
def test_percentiles_stay_within_half_a_percent_after_a_week(database, ingest, upkeep, clock):
    rng = np.random.default_rng(7)
    sent = {name: [] for name in DISTRIBUTIONS}
    for _ in range(7 * 24):
        clock.advance(HOUR)
        for name, draw in DISTRIBUTIONS.items():
            durations = draw(rng, 400)
            ends = clock.now() - rng.integers(1, HOUR, len(durations))
            spans = map(span, ends.tolist(), durations.tolist())
            ingest.export(request(spans, project=name))
            sent[name].extend(durations)
        upkeep.run()

    for name, durations in sent.items():
        latency = measured(database, clock, project=name).tallies.overall["latency"]
        assert latency.count == len(durations)
        assert latency.total == pytest.approx(sum(durations), rel=1e-8)
        quantiles = [0.5, 0.95, 0.99]
        exact = np.quantile(durations, quantiles)
        assert latency.digest.quantile_vec(quantiles) == pytest.approx(exact, rel=0.005), name


@pytest.mark.parametrize("seed", range(3))
def test_a_window_holds_exactly_the_spans_between_its_stated_edges(
    database, ingest, upkeep, clock, seed
):
    rng = random.Random(seed)
    began, ends, marks = clock.now(), [], []
    for _ in range(60):
        clock.advance(rng.choice([SECOND, MINUTE, 20 * MINUTE, 5 * HOUR]) * rng.random())
        lateness = rng.choice([SECOND, 10 * MINUTE, 3 * HOUR, DAY])
        batch = [clock.now() - rng.randrange(1, lateness) for _ in range(40)]
        ingest.export(request(map(span, batch), version=rng.choice("12")))
        ends += batch
        if rng.random() < 0.7:
            upkeep.run()
        if rng.random() < 0.15:
            instant = clock.now() - rng.randrange(lateness)
            marks.append(mark_end(database, "shop", "unset", instant))

        start = rng.randrange(began, clock.now()) // SECOND * SECOND
        window = measured(database, clock, start, start + rng.choice([MINUTE, HOUR, DAY]))
        inside = sum(window.start <= end < window.end for end in ends)
        assert getattr(window.tallies.overall.get("spans"), "count", 0) == inside

    clock.advance(3 * DAY)
    upkeep.run()
    assert span_count(database, clock) == len(ends)
    assert marks
    for mark in marks:
        after = measured(database, clock, start=mark)
        assert after.start == mark
        assert after.tallies.overall["spans"].count == sum(end >= mark for end in ends)


@pytest.mark.parametrize(
    ("age", "precision"), [(15 * MINUTE, SECOND), (6 * HOUR, MINUTE), (30 * DAY, HOUR)]
)
def test_edges_coarsen_with_age_and_round_inward(database, ingest, upkeep, clock, age, precision):
    edge = clock.now() + 7 * SECOND + SECOND // 2
    clock.advance(MINUTE)
    ingest.export(request([span(edge - 1), span(edge + 1), span(edge + 50 * SECOND)]))
    upkeep.run()
    clock.sleep_until(edge + age)
    upkeep.run()

    assert measured(database, clock, start=edge).start == (edge // precision + 1) * precision
    assert measured(database, clock, end=edge).end == edge // precision * precision


def test_the_store_levels_off_and_empties_after_retention(database, ingest, upkeep, clock):
    sizes = []
    for day in range(80):
        ingest.export(request([span(clock.now())], version=f"build-{day}"))
        clock.advance(DAY)
        upkeep.run()
        sizes.append((rows(database, buckets), rows(database, sketches), rows(database, labels)))
    assert sizes[-1] == sizes[45]
    assert span_count(database, clock) == 35

    clock.advance(38 * DAY)
    upkeep.run()
    assert [rows(database, table) for table in (buckets, sketches, labels)] == [0, 0, 0]


def test_a_read_is_one_snapshot_while_a_fold_commits(database, ingest, upkeep, clock):
    ingest.export(request([span(clock.now()) for _ in range(5)]))
    with database.read() as connection:
        reading = Reader(connection, clock.now())
        assert reading.senders("another") == []  # The journal has now been read.
        upkeep.run()
        assert [each.spans for each in reading.senders("shop")] == [5]


def test_late_spans_do_not_blur_an_edge_under_six_hours_old(database, ingest, upkeep, clock):
    hour = (clock.now() // HOUR + 1) * HOUR
    clock.sleep_until(hour + 6 * HOUR + 50 * MINUTE)
    ingest.export(request([span(hour + minute * MINUTE + 1) for minute in range(60)]))
    upkeep.run()
    window = measured(database, clock, start=hour + 55 * MINUTE)
    assert (window.start, window.tallies.overall["spans"].count) == (hour + 55 * MINUTE, 5)


def test_each_scope_is_cut_at_its_own_marks_alone(database, ingest, upkeep, clock):
    began, cuts = clock.now(), {"early": 7, "unmarked": None, "late": 41}
    clock.advance(MINUTE)
    for project, cut in cuts.items():
        ingest.export(request([span(began + at * SECOND) for at in range(60)], project))
        if cut:
            mark_end(database, project, "unset", began + cut * SECOND)
    clock.advance(2 * DAY)
    upkeep.run()
    before = {
        project: [span_count(database, clock, project, end=began + at * SECOND) for at in (7, 41)]
        for project in cuts
    }
    assert before == {"early": [7, 7], "unmarked": [0, 0], "late": [0, 41]}


def test_a_window_is_read_by_the_hour(ingest, upkeep, database, clock):
    for hours_ago, count in ((50, 3), (49, 5), (2, 7), (0, 1)):
        ingest.export(request([span(clock.now() - hours_ago * HOUR) for _ in range(count)]))
        upkeep.run()
    with database.read() as connection:
        window = TimeRange(0, clock.now() + HOUR)
        blocks = list(Reader(connection, clock.now()).blocks(Scope("shop", "unset"), ["1"], window))
    found = [((clock.now() - b.start) // HOUR, b.tallies.overall["spans"].count) for b in blocks]
    assert found == [(50, 3), (49, 5), (2, 7), (0, 1)]
