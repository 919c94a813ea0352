"""The real OpenTelemetry Collector, as `tests/collector/build` leaves it."""

import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.processes import free_addresses, listening

ROOT = Path(__file__).parents[2]
BINARY = ROOT / "build" / "collector" / "otelcol"
SHIPPED_CONFIG = ROOT / "config" / "collector.yaml"
NOT_BUILT = "the Collector is not built: run tests/collector/build, which needs Go"

needs_collector = pytest.mark.skipif(
    not BINARY.exists() and os.environ.get("CI") != "true", reason=NOT_BUILT
)


@dataclass
class Collector:
    grpc_address: str
    url: str
    process: subprocess.Popen


@contextmanager
def collecting(config=SHIPPED_CONFIG, **environment):
    """Run a config whose receiver listens where the shipped one's variables say."""
    if not BINARY.exists():
        raise FileNotFoundError(NOT_BUILT)
    grpc, http = free_addresses(2)
    environment |= {"COLLECTOR_GRPC_ENDPOINT": grpc, "COLLECTOR_HTTP_ENDPOINT": http}
    # Its own metrics would take a fixed port.
    command = [BINARY, f"--config={config}", "--set=service.telemetry.metrics.level=none"]
    with listening(command, [grpc, http], environment) as process:
        yield Collector(grpc, f"http://{http}", process)
