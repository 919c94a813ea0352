"""Months of use, and careless names, leave the store bounded and its totals right."""

import random
from dataclasses import replace

import pytest
from sqlalchemy import func, select

from driftgate.clock import HOUR, MINUTE, SECOND
from driftgate.documents.figures import MAX_NAME_LENGTH
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.errors import DriftgateError
from driftgate.store.schema import metadata
from tests.support.calls import call
from tests.support.ingest import Ingest, Upkeep
from tests.support.spans import request, span

SHOP = Selection(project="shop")


def test_a_new_version_for_every_ci_run_is_normal_use(ingest, upkeep, service, clock):
    def runs(versions, count, ms=100):
        batches = []
        for version in versions:
            clock.advance(2 * MINUTE)
            spans = [span(clock.now(), ms) for _ in range(count)]
            batches.append(ingest.measure(request(spans, version=version)))
        assert not any(receipt.rejected for receipt in ingest.commit(batches, saved=False))
        upkeep.run()

    runs(["good"], 50)
    service.snapshot(SHOP, SnapshotOptions())
    for first in range(0, 3000, 500):
        runs([f"run-{number}" for number in range(first, first + 500)], 1)
    runs(["slow"], 50, ms=150)

    result = service.check(SHOP, CheckOptions())
    assert (result.verdict, result.window.service_versions) == ("drift", ["slow"])
    figures = service.figures(SHOP)
    assert (figures.totals.spans, len(figures.window.service_versions)) == (3100, 3002)


def test_the_bytes_on_disk_level_off_under_steady_traffic(database, settings, clock, backend):
    settings = settings.model_copy(update={"retention": HOUR})
    ingest, upkeep = Ingest(database, settings, clock), Upkeep(database, settings, clock)

    def size():
        with database.read() as connection:
            rows = sum(
                connection.scalar(select(func.count()).select_from(table))
                for table in metadata.tables.values()
            )
            if backend == "sqlite":
                return rows, connection.exec_driver_sql("PRAGMA page_count").scalar()
            connection.rollback()
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.exec_driver_sql(f"VACUUM {', '.join(metadata.tables)}")  # As autovacuum.
            return rows, sum(
                connection.scalar(select(func.pg_total_relation_size(table)))
                for table in metadata.tables
            )

    days = []
    for day in range(10):
        for _ in range(4):
            clock.advance(6 * HOUR)
            ends = [clock.now() - number * SECOND // 20 for number in range(150)]
            spans = [make(end) for end in ends for make in (span, call)]
            ingest.export(request(spans, version=f"build-{day}"))
            upkeep.run()
        days.append(size())
    (rows_then, size_then), (rows_now, size_now) = days[4], days[-1]
    assert rows_now == rows_then
    assert size_now < 1.2 * size_then


def test_the_longest_names_fit_and_longer_ones_are_refused(ingest, service, clock):
    rng = random.Random(1)  # Four bytes each, and too random for an index to compress.
    name = "".join(chr(rng.randrange(0x20000, 0x2A000)) for _ in range(5000))
    project, environment = name[:MAX_NAME_LENGTH], name[-MAX_NAME_LENGTH:]
    spans = [span(clock.now()) for _ in range(50)] + [span(clock.now(), end_time_unix_nano=0)]
    ingest.export(request(spans, project, name, environment))
    baseline = service.snapshot(Selection(project=project), SnapshotOptions()).baseline
    assert baseline.source.environment == environment

    def adopt(baseline, project=None, environment=None):
        service.import_baseline(baseline, project, environment, rebind=True, force=True)

    for field in ("project", "environment"):
        too_long = {field: name[: MAX_NAME_LENGTH + 1]}
        with pytest.raises(DriftgateError, match=f"--{field} is longer than 256"):
            service.snapshot(Selection(**{"project": project} | too_long), SnapshotOptions())
        with pytest.raises(DriftgateError, match=f"--{field} is longer than 256"):
            adopt(baseline, **too_long)
        with pytest.raises(DriftgateError, match=f"source.{field} is longer than 256"):
            adopt(replace(baseline, source=replace(baseline.source, **too_long)))
