"""The real SDK, the real Collector with the shipped config, a served driftgate, and its CLI."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc
from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from driftgate.client import Client
from tests.support.collector import collecting, needs_collector
from tests.support.processes import free_addresses, wait_until
from tests.support.server import serving

HERE = Path(__file__).parent
REQUESTS = 300
SHOP_CALLS = 400
VERDICTS = {
    "pass": (0, 200),
    "drift": (1, 409),
    "inconclusive": (2, 422),
    "source_mismatch": (3, 412),
    "no_baseline": (4, 404),
    "error": (5, 400),
}


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("gate")) as server:
        yield server


@pytest.fixture(scope="module")
def other_gate(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("other")) as server:
        yield server


@contextmanager
def shipped_collector(driftgate_address, backend_file):
    with (
        collecting(HERE / "backend.yaml", TRACES_FILE=str(backend_file)) as backend,
        collecting(
            BACKEND_ENDPOINT=backend.grpc_address,
            BACKEND_INSECURE="true",
            DRIFTGATE_OTLP_ENDPOINT=driftgate_address,
        ) as collector,
    ):
        yield collector


@pytest.fixture(params=["direct", pytest.param("collector", marks=needs_collector)])
def receiver(request, gate, tmp_path):
    if request.param == "direct":
        yield gate
    else:
        with shipped_collector(gate.grpc_address, tmp_path / "backend.jsonl") as collector:
            yield collector


def send(receiver, protocol, project, version="1", slower_ms=0):
    """One release's requests, of 100 to 199 ms unless it is slower."""
    if protocol == "grpc":
        exporter = over_grpc.OTLPSpanExporter(receiver.grpc_address, insecure=True, timeout=60)
    else:
        exporter = over_http.OTLPSpanExporter(f"{receiver.url}/v1/traces", timeout=60)
    resource = Resource(
        {"service.name": project} | ({"service.version": version} if version else {})
    )
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("shop")
    for index in range(REQUESTS):
        end = time.time_ns()
        start = end - (100 + index % 100 + slower_ms) * 10**6
        tracer.start_span("GET /items", start_time=start).end(end)
    provider.shutdown()


def wait_for_spans(gate, project, count):
    with Client(gate.url) as client:
        wait_until(
            lambda: (project, count) in {(each.project, each.spans) for each in client.projects()},
            f"{count} spans of {project}",
        )


def driftgate(*arguments):
    command = [sys.executable, "-m", "driftgate", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def expect(verdict, server, baseline_file=None, **selectors):
    """Check from the CLI and from the endpoint. Both must give `verdict`, and the same findings."""
    flags = [f"--{name}={value}" for name, value in selectors.items()]
    route = f"{server.url}/api/v1/check"
    if baseline_file:
        flags.append(f"--baseline={baseline_file}")
        response = httpx.post(route, json={"baseline": json.loads(baseline_file.read_bytes())})
    else:
        response = httpx.get(route, params=selectors)
    command = driftgate("check", "--url", server.url, "--format", "json", *flags)

    assert (command.returncode, response.status_code) == VERDICTS[verdict], command
    printed, served = json.loads(command.stdout), response.json()
    assert printed["verdict"] == served["verdict"] == verdict
    assert printed["exit_code"] == served["exit_code"] == command.returncode
    assert printed["findings"] == served["findings"]
    return {finding["metric"]: finding for finding in printed["findings"]}


@pytest.mark.parametrize("protocol", ["grpc", "http"])
@pytest.mark.slow
def test_live_spans_give_each_of_the_six_exit_codes(receiver, protocol, gate, other_gate, tmp_path):
    project, file = tmp_path.name, tmp_path / "baseline.json"
    send(receiver, protocol, project)
    wait_for_spans(gate, project, REQUESTS)
    expect("no_baseline", gate, project=project)

    for destination in (["-o", file], []):
        pin = driftgate("snapshot", "-p", project, "--url", gate.url, *destination)
        assert pin.returncode == 0, pin
    expect("inconclusive", gate, project=project)

    send(receiver, protocol, project, "2")
    wait_for_spans(gate, project, 2 * REQUESTS)
    expect("pass", gate, project=project)
    expect("pass", gate, file)
    expect("source_mismatch", other_gate, file)

    send(receiver, protocol, project, "3", slower_ms=300)
    wait_for_spans(gate, project, 3 * REQUESTS)
    median = expect("drift", gate, project=project)["latency_p50_ms"]
    assert (median["baseline"], median["current"]) == pytest.approx((149.5, 449.5), rel=0.005)
    assert median["baseline_samples"] == median["current_samples"] == REQUESTS

    expect("error", gate, project=project, period="fortnight")


@pytest.mark.parametrize("version", [None, "0.1.0"])
@pytest.mark.slow
def test_the_readmes_first_steps_need_no_new_version(version, gate, tmp_path):
    project = tmp_path.name
    send(gate, "http", project, version)
    pin = driftgate("snapshot", "-p", project, "--url", gate.url)
    assert pin.returncode == 0, pin

    send(gate, "http", project, version)
    expect("pass", gate, project=project)

    send(gate, "http", project, version, slower_ms=300)
    assert expect("drift", gate, project=project)["latency_p95_ms"]["status"] == "drift"


@needs_collector
@pytest.mark.skipif(
    not find_spec("opentelemetry.instrumentation") and os.environ.get("CI") != "true",
    reason="the instrumentations are not installed: run uv sync",
)
@pytest.mark.parametrize(
    ("framework", "login"), [("fastapi", "POST /login"), ("grpc", "/Shop/Login")]
)
@pytest.mark.slow
def test_a_real_service_drifts_when_a_small_route_refuses_everyone(
    framework, login, gate, tmp_path
):
    project = tmp_path.name

    def release(version, logins):
        settings = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{collector.grpc_address}",
            "OTEL_RESOURCE_ATTRIBUTES": f"service.name={project},service.version={version}",
        }
        command = [sys.executable, HERE / "shop.py", framework, logins]
        subprocess.run(command, env=os.environ | settings, check=True, timeout=120)

        def has_arrived():
            if (project, version) not in {
                (each.project, sent) for each in client.projects() for sent in each.service_versions
            }:
                return False
            return client.figures(project, service_version=version).totals.requests == SHOP_CALLS

        wait_until(has_arrived, f"the requests of version {version}")

    def check():
        # The timings are real, so they depend on what else the machine is doing.
        untimed = [f"--tolerance=latency_{each}_ms=off" for each in ("p50", "p95")]
        done = driftgate("check", "-p", project, "--url", gate.url, "--format", "json", *untimed)
        return done.returncode, json.loads(done.stdout)

    with (
        shipped_collector(gate.grpc_address, tmp_path / "backend.jsonl") as collector,
        Client(gate.url) as client,
    ):
        release("1", "open")
        pin = driftgate("snapshot", "-p", project, "--url", gate.url)
        assert pin.returncode == 0, pin

        release("2", "open")
        code, result = check()
        assert (code, result["window"]["service_versions"]) == (0, ["2"]), result["summary"]

        release("3", "locked")
        code, result = check()

    assert code == 1, result["summary"]
    assert login in result["summary"]
    assert [
        (row["name"], row["metric"], row["baseline"], row["current"])
        for row in result["breakdown"]
        if row["status"] == "drift" and row["blocks"]
    ] == [(login, "client_error_rate", 0, 1)]


@needs_collector
@pytest.mark.parametrize("driftgate_is_up", [True, False])
def test_the_shipped_config_keeps_the_users_backend(driftgate_is_up, gate, tmp_path):
    file = tmp_path / "backend.jsonl"
    address = gate.grpc_address if driftgate_is_up else free_addresses(1)[0]
    with shipped_collector(address, file) as collector:
        send(collector, "grpc", tmp_path.name)
        wait_until(lambda: file.read_text().count('"spanId"') == REQUESTS, "the backend's spans")
