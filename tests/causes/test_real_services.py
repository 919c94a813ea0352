"""FastAPI, SQLAlchemy and httpx under `opentelemetry-instrument`, behind the real Collector."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from driftgate.client import Client
from tests.collector.test_end_to_end import shipped_collector
from tests.support.collector import needs_collector
from tests.support.processes import free_addresses, listening, wait_until
from tests.support.server import serving

INSTRUMENT = Path(sys.executable).with_name("opentelemetry-instrument")
REQUESTS = 60


@needs_collector
@pytest.mark.skipif(
    not INSTRUMENT.exists() and os.environ.get("CI") != "true",
    reason="the instrumentations are not installed: run uv sync",
)
@pytest.mark.slow
def test_a_query_in_a_loop_and_a_slow_callee_are_each_the_first_cause(tmp_path):
    backend = tmp_path / "backend.jsonl"
    with (
        serving(tmp_path) as gate,
        shipped_collector(gate.grpc_address, backend) as collector,
        Client(gate.url) as client,
    ):

        def counted(project, version):
            if not any(
                e.project == project and version in e.service_versions for e in client.projects()
            ):
                return 0
            return client.figures(project, service_version=version).totals.requests

        def release(version, fault):
            addresses = dict(zip(("shop", "stock"), free_addresses(2), strict=True))
            with ExitStack() as running:
                for role, address in addresses.items():
                    script = Path(__file__).with_name("services.py")
                    command = [
                        INSTRUMENT,
                        sys.executable,
                        script,
                        role,
                        address,
                        addresses["stock"],
                    ]
                    environment = {
                        "OTEL_SERVICE_NAME": role,
                        "OTEL_RESOURCE_ATTRIBUTES": f"service.version={version}",
                        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{collector.grpc_address}",
                        "OTEL_METRICS_EXPORTER": "none",
                        "OTEL_LOGS_EXPORTER": "none",
                        "OTEL_BSP_SCHEDULE_DELAY": "200",
                    }
                    running.enter_context(listening(command, [address], environment))
                with httpx.Client(trust_env=False, timeout=60) as http:
                    for _ in range(REQUESTS):
                        url = f"http://{addresses['shop']}/items?fault={fault}"
                        http.get(url).raise_for_status()
                wait_until(
                    lambda: all(counted(role, version) == REQUESTS for role in addresses),
                    "every request",
                )

        release("1", "none")
        client.snapshot("shop")
        release("2", "loop")
        loop = client.check("shop", service_version="2").causes[0]
        release("3", "downstream")
        callee = client.check("shop", service_version="3").causes[0]
        stored = b"".join(file.read_bytes() for file in tmp_path.glob("store.db*"))

    assert (loop.project, loop.step.split()[0]) == ("shop", "SELECT")
    assert (loop.baseline_count, loop.current_count) == (1, 25)
    assert (callee.project, callee.step) == ("stock", "GET /stock")
    assert callee.released_at
    exported = backend.read_text()
    for cause in (loop, callee):
        assert [f'"traceId":"{each.trace_id}"' in exported for each in cause.examples] == [True] * 3
    assert "my-secret-7f3a9" in exported
    assert b"my-secret-7f3a9" not in stored
