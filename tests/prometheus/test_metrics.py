"""`/metrics` as Prometheus reads it, and the shipped alerts."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import grpc
import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from driftgate import Client
from driftgate.clock import DAY, MINUTE, SECOND
from driftgate.documents.requests import Selection, SnapshotOptions
from driftgate.service.verdicts import AT_ONCE, OLDEST_SHOWN, RENEWED_AFTER
from tests.support.processes import wait_until
from tests.support.spans import request, span

ROOT = Path(__file__).parents[2]
ALERTS = ROOT / "deploy/prometheus/alerts.yaml"
PROMTOOL = shutil.which("promtool") or ROOT / "build/promtool/usr/bin/promtool"
AWKWARD = '<b>"a|b/c"\\n\\ } 1\x1b[31m\n# EOF\r::error::'
SPELT = r'<b>"a|b/c"\\n\\ } 1\x1b[31m\n# EOF\r::error::'

needs_promtool = pytest.mark.skipif(
    not Path(PROMTOOL).exists() and os.environ.get("CI") != "true",
    reason="promtool is missing: install Prometheus, or run tests/prometheus/install",
)


class Scrape:
    def __init__(self, http):
        self.text = http.get("/metrics").raise_for_status().text
        families = text_string_to_metric_families(self.text)
        self.samples = [sample for family in families for sample in family.samples]

    def __getitem__(self, name):
        """By label values, in the order of the labels' names."""
        return {
            tuple(value for _, value in sorted(sample.labels.items())): sample.value
            for sample in self.samples
            if sample.name == f"driftgate_{name}"
        }

    @property
    def verdicts(self):
        return {project: verdict for _, project, verdict in self["verdict"]}


@pytest.fixture
def http(server):
    with httpx.Client(base_url=server.url) as client:
        yield client


@pytest.fixture
def pin(service):
    return lambda project: service.snapshot(Selection(project=project), SnapshotOptions())


@pytest.fixture
def three_projects(release, pin):
    for project, ms in (("steady", 110.0), (AWKWARD, 150.0), ("faster", 50.0)):
        release(project=project, environment="prod")
        pin(project)
        release("2", ms, project=project, environment="prod")
    release(project="never pinned")


def promtool(*arguments, stdin=None):
    ran = subprocess.run([PROMTOOL, *arguments], input=stdin, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_spans_are_counted_once_by_every_way_in(server, http, clock):
    def post(body, content_type="application/x-protobuf"):
        http.post("/v1/traces", content=body, headers={"content-type": content_type})

    def spans(count):
        return request([*(span(clock.now()) for _ in range(count)), span(clock.now() + DAY)])

    post(first := spans(3))
    post(first)
    post(b"\xff")
    post(b"", "text/plain")
    with grpc.insecure_channel(server.grpc_address) as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        export(spans(10))
        with pytest.raises(grpc.RpcError):
            export(b"\xff")
    with Client(server.url) as client:
        client.load([spans(100)])

    scrape = Scrape(http)
    assert scrape["spans_accepted_total"] == {(): 113}
    assert scrape["spans_repeated_total"] == {(): 3}
    rejected, refused = scrape["spans_rejected_total"], scrape["requests_refused_total"]
    assert (rejected.pop(("future",)), set(rejected.values())) == (4, {0})
    assert (refused["400",], refused["415",], refused["503",]) == (2, 1, 0)
    assert (scrape["store_up"], scrape["store_errors_total"]) == ({(): 1}, {(): 0})


def test_the_journals_lag_is_the_age_of_what_is_not_folded(http, database, clock, release):
    assert Scrape(http)["journal_lag_seconds"] == {(): 0}
    with database.write() as connection:  # Stops the fold, and nothing else.
        connection.exec_driver_sql("DROP TABLE fingerprints")
    release()
    clock.advance(MINUTE)
    assert Scrape(http)["journal_lag_seconds"] == {(): 62}
    wait_until(lambda: Scrape(http)["store_up"] == {(): 0}, "the fold to fail")


def test_each_pinned_scope_has_its_verdict_ratios_and_drift(http, three_projects):
    scrape = Scrape(http)
    assert scrape.verdicts == {"steady": "pass", SPELT: "drift", "faster": "drift"}
    assert scrape.text.replace("\n", "").isprintable()
    ratios = scrape["baseline_ratio"]
    assert ratios["prod", "latency_p50_ms", "steady"] == pytest.approx(1.1)
    assert ratios["prod", "latency_p95_ms", SPELT] == pytest.approx(1.5)
    assert ("prod", "error_rate", "steady") not in ratios  # It is pinned at zero.
    assert set(scrape["drift"]) == {
        (direction, "prod", metric, project)
        for direction, project in (("worse", SPELT), ("better", "faster"))
        for metric in ("latency_p50_ms", "latency_p95_ms")
    }


def test_a_store_that_is_down_leaves_health_and_no_verdict(http, database, many_projects):
    with database.write() as connection:
        connection.exec_driver_sql("DROP TABLE baselines")
    scrape = Scrape(http)
    assert (scrape["store_up"], scrape["store_errors_total"]) == ({(): 0}, {(): 1})
    assert scrape["spans_accepted_total"] == {(): 0}
    assert scrape.verdicts == scrape["baseline_ratio"] == {}


@pytest.fixture
def many_projects(http, ingest, clock, pin):
    """Too many to check during a scrape. They all pass, and the server has seen that."""
    projects = [f"shop-{number:02}" for number in range(AT_ONCE + 2)]

    def send(project, ms=100.0):
        ingest.export(request([span(clock.now(), ms) for _ in range(20)], project))

    for project in projects:
        send(project)
        pin(project)
        send(project)
    first = list(Scrape(http).verdicts.values())
    assert first == ["pass"] * AT_ONCE + ["pending"] * 2
    wait_until(lambda: set(Scrape(http).verdicts.values()) == {"pass"}, "the rest to be checked")
    return send


def test_a_kept_verdict_states_its_age_and_is_renewed(http, clock, many_projects):
    for _ in range(3):
        many_projects("shop-21", 200.0)
    clock.advance(RENEWED_AFTER - SECOND)
    scrape = Scrape(http)
    assert (scrape.verdicts["shop-21"], scrape["verdict_age_seconds"]["", "shop-21"]) == (
        "pass",
        59,
    )
    clock.advance(SECOND)
    wait_until(lambda: Scrape(http).verdicts["shop-21"] == "drift", "a new verdict")


def test_an_old_pass_is_withheld(http, clock, many_projects):
    clock.advance(OLDEST_SHOWN)
    scrape = Scrape(http)
    assert scrape.verdicts["shop-21"] == "pending"
    assert set(scrape["verdict_age_seconds"].values()) == {0}
    assert ("", "latency_p50_ms", "shop-21") not in scrape["baseline_ratio"]


def test_a_pass_ends_with_its_baseline(http, service, pin, many_projects):
    pin("shop-00")
    service.delete("shop-01", None)
    verdicts = Scrape(http).verdicts
    assert verdicts["shop-00"] in ("inconclusive", "pending")
    assert "shop-01" not in verdicts


@needs_promtool
def test_promtool_accepts_a_real_scrape_which_has_what_the_alerts_read(http, three_projects):
    scrape = Scrape(http)
    promtool("check", "metrics", stdin=scrape.text)
    read = set(re.findall(r"driftgate_\w+", ALERTS.read_text()))
    assert read
    assert read <= {sample.name for sample in scrape.samples}


@needs_promtool
def test_the_alerts_fire_when_they_should():
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yaml"))
