"""When a drift began."""

import pytest

from driftgate.documents.figures import Figure
from driftgate.documents.result import Finding, Tolerance
from driftgate.gate.onset import onset


@pytest.mark.parametrize(
    ("current", "values", "began"),
    [
        (200, [100, 100, 200, 200], 2),
        (50, [100, 100, 50, 50], 2),
        (200, [40, 40, 200, 200], 2),
        (200, [200, 200, 20, 20], None),
    ],
)
def test_only_a_step_in_the_direction_of_the_drift_is_its_start(current, values, began):
    finding = Finding(
        metric="latency_p95_ms",
        status="drift",
        unit="ms",
        baseline=100,
        current=current,
        delta=current / 100 - 1,
        tolerance=Tolerance(relative=0.2),
        baseline_samples=400,
        current_samples=400,
    )
    blocks = [(at, Figure(value=value, samples=100)) for at, value in enumerate(values)]
    assert onset(finding, blocks, 20) == began
