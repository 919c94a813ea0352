"""The benchmark's goal, on public traces that are not part of the repository."""

import pytest

from benchmarks.causes import DATA, check_faults


@pytest.mark.slow
@pytest.mark.skipif(not DATA.exists(), reason="the traces of injected faults are not here")
def test_the_first_cause_names_the_faulty_service_in_most_drifts():
    is_right = [
        [cause.project for cause in result.causes[:1]] == [fault["service"]]
        for fault, result, _ in check_faults(DATA)
        if result.verdict == "drift"
    ]
    assert len(is_right) >= 5
    assert sum(is_right) >= 0.8 * len(is_right)
