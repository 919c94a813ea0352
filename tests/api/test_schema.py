"""The server keeps to `/openapi.json`. SCHEMA_EXAMPLES=500 makes this a longer search."""

import os
import re
import subprocess
import sys

import httpx
import pytest

from driftgate.documents.requests import Selection, SnapshotOptions

CONFIG = """
[dictionaries]
projects = { values = ["shop"] }
environments = { values = ["unset"] }
versions = { values = ["1", "2", "all"] }
lengths = { values = ["0s", "1s", "10m", "999999999d", "all", "today"] }
times = { values = ["1s", "10m", "2027-01-02T12:00:03Z", "0001-01-01T00:00:00+14:00"] }
tolerances = { values = ["latency_p50_ms=1%", "error_rate=off", "latency_p99_ms=0ms"] }

# Real names, most of the time, so that requests get past the first lookup.
[parameters]
project = { dictionary = "projects", probability = 0.9 }
environment = { dictionary = "environments", probability = 0.9 }
service_version = { dictionary = "versions", probability = 0.9 }
against_version = { dictionary = "versions", probability = 0.9 }
period = { dictionary = "lengths", probability = 0.9 }
window = { dictionary = "lengths", probability = 0.9 }
since = { dictionary = "times", probability = 0.9 }
until = { dictionary = "times", probability = 0.9 }
Driftgate-Url = "http://127.0.0.1"
"body.project" = { dictionary = "projects", probability = 0.9 }
"body.service_version" = { dictionary = "versions", probability = 0.9 }
"body.metadata.project" = { dictionary = "projects", probability = 0.9 }
"body.metadata.service_version" = { dictionary = "versions", probability = 0.9 }
"body.tolerances[*]" = { dictionary = "tolerances", probability = 0.9 }
"""
CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
)


@pytest.fixture
def schema(server):
    return httpx.get(f"{server.url}/openapi.json").json()


def test_every_route_is_described(schema):
    described = {
        f"{method.upper()} {path.removeprefix('/api/v1')}"
        for path, operations in schema["paths"].items()
        for method in operations
    }
    assert described >= {
        *("GET /check", "POST /check", "POST /v1/traces", "POST /argo/check"),
        *("POST /flagger/confirm-promotion", "POST /flagger/rollback"),
        *("GET /metrics", "GET /healthz", "GET /readyz"),
    }
    for operations in schema["paths"].values():
        for operation in operations.values():
            assert operation["description"]
            assert all(response["content"] for response in operation["responses"].values())
    # FastAPI's own 422, which is never sent.
    assert "HTTPValidationError" not in schema["components"]["schemas"]


def test_no_request_gets_a_5xx_or_a_reply_outside_the_schema(
    server, schema, service, release, tmp_path
):
    release("1")
    service.snapshot(Selection(project="shop"), SnapshotOptions(cases={"greets": {"pass": True}}))
    release("2", ms=150.0)
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    examples = os.environ.get("SCHEMA_EXAMPLES")
    flags = [
        f"--checks={','.join(CHECKS)}",
        f"--max-examples={examples or 15}",
        f"--phases={'coverage,' if examples else ''}fuzzing",
        "--seed=1",
        "--generation-database=none",
        "--suppress-health-check=all",
    ]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    ran = subprocess.run([*command, *flags], cwd=tmp_path, capture_output=True, text=True)
    print(ran.stdout, ran.stderr)
    assert ran.returncode == 0
    tested = int(re.search(r"Tested: (\d+)", ran.stdout)[1])
    assert tested == sum(map(len, schema["paths"].values()))
