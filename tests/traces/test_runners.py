"""What real evaluation runners send.

The captures are of pydantic-evals 2.85.0 and pytest-opentelemetry 1.1.0, in batches of five spans.
"""

import gzip
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from driftgate.clock import MINUTE, SECOND, Clock
from driftgate.documents.requests import Selection
from driftgate.otlp.from_json import json_to_protobuf

PAGE = Path(__file__).parents[2] / "docs/spans.md"


@pytest.fixture
def replay(ingest, upkeep, clock):
    def replay(name):
        text = gzip.decompress((Path(__file__).parent / f"captures/{name}.jsonl.gz").read_bytes())
        clock.instant = max(map(int, re.findall(rb'"endTimeUnixNano":"(\d+)', text)))
        for line in text.splitlines():
            clock.advance(20 * SECOND)
            ingest.export(json_to_protobuf(line))
            upkeep.run()

    return replay


def test_pydantic_evals_with_repeats(replay, cases, requests, service):
    replay("pydantic_evals")
    tokens = {name: figures["input_tokens_per_call"] for name, figures in cases().items()}
    assert tokens == {"refund": [100, 100], "hours": [200, 200]}
    assert cases()["hours"]["cost_per_request_usd"] == [0.0006, 0.0006]
    assert requests() == {"{case}": 6}
    assert service.figures(Selection(project="shop")).metrics["error_rate"].value == pytest.approx(
        1 / 3, 1e-3
    )


def test_pytest_opentelemetry(replay, cases, requests):
    replay("pytest_opentelemetry")
    assert {name: figures["input_tokens_per_call"] for name, figures in cases().items()} == {
        "test_agent.py::test_answer[1]": [100],
        "test_agent.py::test_answer[2]": [200],
    }
    assert requests() == {"{case}": 3}


SUITE = """
import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider(resource=Resource({"service.name": "shop", "service.version": "1"}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter("URL"), max_export_batch_size=2))
trace.set_tracer_provider(provider)

@pytest.mark.parametrize("size", [1, 2, 3])
def test_answer(size):
    usage = {"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": size}
    with trace.get_tracer("app").start_as_current_span("agent"):
        trace.get_tracer("app").start_span("chat", attributes=usage).end()
"""


def test_the_documented_fixture_for_plain_pytest(server, clock, cases, requests, tmp_path):
    (fixture,) = re.findall(r"(?s)```python\n(# conftest\.py.*?)```", PAGE.read_text())
    (tmp_path / "conftest.py").write_text(fixture)
    (tmp_path / "test_agent.py").write_text(SUITE.replace("URL", f"{server.url}/v1/traces"))
    clock.instant = Clock().now() + 2 * MINUTE
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "NO_PROXY": "127.0.0.1"}
    subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, env=environment, check=True)
    clock.instant = max(clock.instant, Clock().now())
    assert {name: figures["input_tokens_per_call"] for name, figures in cases().items()} == {
        f"test_agent.py::test_answer[{size}]": [size] for size in (1, 2, 3)
    }
    assert requests() == {"{case}": 3}
