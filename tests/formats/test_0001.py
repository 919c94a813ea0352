"""What the first release stored still means what it did. `write.py` has the traffic.

A batch is 41 requests, each of 5 spans, with a call of 1,000 + 100 tokens at $2 and $8 a million.
Version 1 sent three batches, of 100 to 140 ms, and was pinned. Version 2 sent three, of 200 to 240.
"""

import gzip
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from driftgate.baselines.file import read_baseline
from driftgate.clock import DAY, MINUTE, SECOND, to_datetime
from driftgate.config import load_settings
from driftgate.documents.figures import Rates
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.measure import conventions, quotas
from driftgate.service.service import Service
from driftgate.store import labels
from driftgate.store.schema import HEAD, VERSION_TABLE, metadata
from tests.cli.conftest import cli  # noqa: F401
from tests.formats import write
from tests.support.calls import IN_A_RUN, call
from tests.support.clock import NOON
from tests.support.postgres import backend, programs  # noqa: F401
from tests.support.spans import request as export_request

FOLDER = Path(__file__).with_name("0001")
SHOP = Selection(project="shop", environment="prod")
REQUESTS, SPANS, CALL_USD = 41, 5 * 41, (1000 * 2 + 100 * 8) / 1e6


def kept(name):
    return gzip.decompress((FOLDER / f"{name}.gz").read_bytes())


@pytest.fixture
def store(backend, tmp_path, request):  # noqa: F811
    if backend == "sqlite":
        (tmp_path / "store.db").write_bytes(kept("store.db"))
        yield str(tmp_path / "store.db")
    else:
        with request.getfixturevalue("postgres").database() as url:
            command = [programs() / "psql", "-Xq1", "-v", "ON_ERROR_STOP=1", "-f", "-", url]
            subprocess.run(command, input=kept("store.sql"), check=True, stdout=subprocess.DEVNULL)
            yield url


@pytest.fixture
def settings(store):
    return load_settings(FOLDER / "config.yaml", store=store)


@pytest.fixture
def service(database, settings, clock):
    return Service(database, settings, clock, caller_url=settings.public_url)


def test_every_released_revision_has_a_fixture():
    """The last revision may still be amended. It gets its fixture when it is released."""
    kept_revisions = {int(folder.name) for folder in FOLDER.parent.glob("[0-9]*")}
    assert kept_revisions >= set(range(1, int(HEAD))), "Run `python -m tests.formats.write`."


def test_the_next_fixture_can_be_written(tmp_path):
    (tmp_path / "config.yaml").write_text(write.CONFIG)
    write.fill(str(tmp_path / "new.db"), tmp_path, write.requests())
    assert read_baseline(tmp_path / "baseline.json").metrics["latency_p50_ms"].value == 120


def test_the_migrated_tables_are_those_of_the_schema(database):
    with database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert context.get_current_revision() == HEAD
        assert compare_metadata(context, metadata) == []


def test_a_command_opens_the_store_with_no_server(store, cli, clock, monkeypatch):  # noqa: F811
    monkeypatch.setattr("driftgate.cli.flags.Clock", lambda: clock)
    checked = cli("check", "-p", "shop", "--environment=prod", "--format=json", "--store", store)
    assert checked.code == 1, checked
    found = {each["metric"]: each for each in checked.json["findings"]}["latency_p50_ms"]
    assert (found["status"], found["baseline"], found["current"]) == ("drift", 120, 220)


def test_the_fixture_holds_every_kind_of_thing(tmp_path):
    (tmp_path / "store.db").write_bytes(kept("store.db"))
    with closing(sqlite3.connect(tmp_path / "store.db")) as store:
        tables = store.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        for rows in (
            *(name for (name,) in tables),
            "journal WHERE id = 0 AND length(calls)",
            "journal WHERE length(samples) AND length(calls) AND length(absorbed)",
            "receipts WHERE length(partial)",
            "buckets WHERE parent != 0",
            *(f"buckets WHERE level = {level}" for level in range(7)),
        ):
            assert store.execute(f"SELECT 1 FROM {rows}").fetchone(), rows


def test_figures_are_the_same_as_stored_and_after_upkeep(service, upkeep, clock):
    durations = [fastest + i for fastest in (100, 200) for i in range(REQUESTS)] * 3
    for _ in range(2):
        figures = service.figures(SHOP)
        totals, count = figures.totals, 6 * REQUESTS
        assert (totals.spans, totals.requests, totals.llm_calls) == (6 * SPANS, count, count)
        assert (totals.input_tokens, totals.output_tokens) == (count * 1000, count * 100)
        assert totals.cost_usd == pytest.approx(count * CALL_USD)
        for name, value in {
            "latency_p50_ms": np.quantile(durations, 0.5),
            "latency_p95_ms": np.quantile(durations, 0.95),
            "llm_latency_p50_ms": 500,
            "retrieval_ms": 30,
            "error_rate": 0,
        }.items():
            metric = figures.metrics[name]
            assert (metric.value, metric.samples) == (pytest.approx(value), count), name
        rows = {row.name: row for row in figures.breakdown}
        assert {name: row.count for name, row in rows.items()} == dict.fromkeys(
            ("POST /ask", "house-1", "search"), count
        )
        assert rows["house-1"].usage.rates == [
            Rates(origin="config", usd={"input": 2, "output": 8})
        ]
        clock.advance(2 * DAY)
        upkeep.run()


def test_client_errors_were_not_measured_and_do_not_read_as_none(service):
    metrics = service.figures(replace(SHOP, period="all", service_version="all")).metrics
    assert metrics["error_rate"].samples > 0
    assert "client_error_rate" not in metrics


def test_a_window_finds_its_edges(service):
    found = [
        service.figures(replace(SHOP, since=since)).totals.spans
        for since in ("2s", "1m", "10m", "2h", "6h", "4d")
    ]
    assert found == [batches * SPANS for batches in range(1, 7)]


def test_sampled_calls_keep_their_weight_and_the_price_of_their_day(service):
    """Ten of 1,000 + 100 tokens at $2.50 and $10, each standing for two, and one that failed."""
    totals = service.figures(Selection(project="bot")).totals
    assert (totals.llm_calls, totals.llm_errors, totals.input_tokens) == (11, 1, 20_000)
    assert totals.cost_usd == pytest.approx(20 * 0.0035)


def test_projects_and_rejections(service):
    assert [(p.project, p.spans, p.service_versions, p.rejected) for p in service.projects()] == [
        ("bot", 11, ["1"], {}),
        ("shop", 6 * SPANS, ["2", "1"], {"future": 2}),
    ]


def test_the_history_is_kept_and_goes_on(service):
    history = service.history("shop", "prod")
    assert [(each.revision, each.action, each.actor, each.cases) for each in history] == [
        (3, "restore", None, 2),
        (2, "delete", "admin", 0),
        (1, "snapshot", "ci", 2),
    ]
    assert history[0].window.end == to_datetime(NOON - 30 * MINUTE + SECOND)
    assert service.baseline("shop", "prod", 1) == read_baseline(FOLDER / "baseline.json")
    assert service.snapshot(SHOP, SnapshotOptions(force=True)).revision == 4


@pytest.mark.parametrize("from_file", [False, True])
def test_a_check_finds_what_changed(service, from_file):
    baseline = read_baseline(FOLDER / "baseline.json") if from_file else None
    cases = {"refund": {"pass": True, "score": 0.5}, "größe": {"pass": True}}
    result = service.check(SHOP, CheckOptions(baseline=baseline, cases=cases))
    found = {each.metric: (each.status, each.baseline, each.current) for each in result.findings}
    assert result.verdict == "drift"
    assert found["latency_p50_ms"] == ("drift", 120, 220)
    assert found["retrieval_ms"] == ("ok", 30, 30)
    assert found["cost_per_call_usd"] == ("ok", *[pytest.approx(CALL_USD)] * 2)
    assert [(each.case, each.baseline_score) for each in result.cases.findings] == [("refund", 0.9)]
    assert result.cases.fixed == ["größe"]


def test_a_version_still_belongs_to_its_first_revision(service):
    candidate, options = replace(SHOP, service_version="2"), CheckOptions(only="metrics")
    assert "Another revision" in service.check_rollout(candidate, options, "second").summary
    assert service.check_rollout(candidate, options, "first").verdict == "drift"


def test_a_retry_counts_once(ingest, service):
    """The first is too old for fingerprints: only its receipt is left."""
    for name in ("saved", "partial", "waiting", "unfolded"):
        assert ingest.export(kept(f"{name}.pb")).repeated == SPANS, name
    shop = service.projects()[1]
    assert (shop.spans, shop.rejected) == (6 * SPANS, {"future": 2})


def test_regrouped_spans_count_once(ingest, service):
    for name in ("partial", "waiting", "unfolded"):
        message = ExportTraceServiceRequest.FromString(kept(f"{name}.pb"))
        message.resource_spans[0].scope_spans[0].spans.reverse()
        ingest.export(message.SerializeToString())
    assert service.figures(SHOP).totals.spans == 6 * SPANS


def test_waiting_calls_meet_their_copies(ingest, upkeep, service, clock):
    ingest.export(kept("copies.pb"))
    clock.advance(MINUTE)
    upkeep.run()
    totals = service.figures(SHOP).totals
    assert (totals.spans, totals.llm_calls) == (6 * SPANS + REQUESTS, 6 * REQUESTS)


def new_calls():
    """Calls with the times and tokens of those that wait, and no response id to tell them apart."""
    calls = [call(NOON - 4 * SECOND, model="house-1", **IN_A_RUN) for _ in range(REQUESTS)]
    return export_request(calls, "shop", "2", "prod")


def test_waiting_calls_are_no_copies_of_later_ones_from_the_same_library(ingest, service):
    ingest.export(new_calls())
    assert service.figures(SHOP).totals.llm_calls == 7 * REQUESTS


def test_a_library_counts_once_against_the_limit_wherever_its_pattern_moves(
    ingest, database, monkeypatch
):
    def reporters():
        with database.read() as connection:
            return {each.reporter for _, each in labels.in_use(connection, "shop", 0)[1]} - {""}

    added = conventions.SpanPattern(0, {"scope": "a new library"})
    monkeypatch.setattr(conventions, "ROLES", {"new": added, **conventions.ROLES})
    monkeypatch.setattr(quotas, "_MAX_REPORTERS", 1)
    (before,) = reporters()
    ingest.export(new_calls())
    assert reporters() == {before}
    assert before.endswith(" genai-llm")
