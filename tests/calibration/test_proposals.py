import numpy as np
import pytest
import yaml

from benchmarks import calibration as study
from driftgate.calibration.history import MOST_WINDOWS
from driftgate.calibration.replay import limit
from driftgate.clock import DAY, HOUR, MINUTE, SECOND
from driftgate.config import Settings
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.errors import DriftgateError
from driftgate.service.service import Service

SHOP = Selection(project="shop")
WANDER = [100, 125, 105, 130, 100, 110, 135, 108, 128, 102, 120, 100]


def median_latency(calibration):
    return next(each for each in calibration.metrics if each.metric == "latency_p50_ms")


def test_steady_traffic_keeps_its_tolerances(send, service):
    send([100] * 10)
    result = service.calibrate(SHOP, None)
    assert (result.window, result.current.checks, result.current.drift) == ("1m", 9, 0)
    assert result.policy is None
    assert [each.proposed for each in result.metrics] == [each.current for each in result.metrics]


def test_the_pasted_policy_passes_wander_and_catches_a_regression(send, service, database, clock):
    send(WANDER)
    result = service.calibrate(SHOP, "1m")
    assert result.current.drift >= 7
    assert (result.proposed.drift, result.proposed.inconclusive) == (0, 0)

    calibrated = Service(database, Settings(**yaml.safe_load(result.policy)), clock)
    service.snapshot(Selection(project="shop", period="1m"), SnapshotOptions())
    send([130])
    assert service.check(SHOP, CheckOptions()).verdict == "drift"
    assert calibrated.check(SHOP, CheckOptions()).verdict == "pass"
    send([300])
    assert calibrated.check(SHOP, CheckOptions()).verdict == "drift"


def test_the_proposed_rate_is_not_measured_on_windows_that_set_it(send, service):
    send([100, 104] * 10 + [130])
    result = service.calibrate(SHOP, "1m")
    assert not result.changes
    assert median_latency(result).proposed.relative > 0.24
    assert result.proposed.drift == 1


def test_a_slow_cycle_is_covered_though_neighbours_are_close(send, service):
    send([100, 103, 106, 109, 112, 115, 118, 121, 124, 121, 118, 115, 112, 109, 106, 103, 100])
    result = service.calibrate(SHOP, "1m")
    assert result.current.drift == 0
    assert median_latency(result).proposed.relative > 0.24


def test_a_release_widens_nothing(send, service):
    send([100] * 6, version="1")
    send([200] * 6, version="2")
    result = service.calibrate(SHOP, "1m")
    assert (result.current.checks, result.current.drift, result.policy) == (10, 0, None)


@pytest.mark.parametrize(
    "after", [[114, 115] * 4, [113] + [128, 129] * 4], ids=["within tolerance", "mid-window"]
)
def test_a_regression_without_a_new_version_is_named_and_widens_nothing(send, service, after):
    send([100, 101] * 4 + after)
    result = service.calibrate(SHOP, "1m")
    assert "latency_p50_ms +1" in result.changes[0].description
    assert result.policy is None


def test_a_lasting_step_in_noisy_traffic_widens_no_more_than_the_noise(send, service):
    noisy = [100, 106, 98, 105, 99, 107, 101, 106]
    send(noisy + [1.3 * ms for ms in noisy])
    send(noisy * 2, project="steady")
    result = service.calibrate(SHOP, "1m")
    steady = service.calibrate(Selection(project="steady"), "1m")
    (change,) = result.changes
    assert change.description.endswith("and it stayed there")
    assert median_latency(result).proposed.relative == pytest.approx(
        median_latency(steady).proposed.relative, abs=0.03
    )


@pytest.mark.parametrize(
    ("levels", "warning"),
    [
        ([100 * 1.02**n for n in range(16)], "cover the trend"),
        ([100, 100, 100, 400] * 3 + [100] * 4, "6 checks jumped"),
        (WANDER, None),
    ],
)
def test_widening_for_what_may_be_a_regression_is_said(send, service, levels, warning):
    send(levels)
    result = service.calibrate(SHOP, "1m")
    said = [note for note in result.notes if "If that was a regression" in note]
    assert result.policy
    assert [warning in note for note in said] == ([True] if warning else [])


def test_the_policy_names_the_other_environments_that_it_loosens(send, service):
    send([100], environment="production")
    send(WANDER, environment="staging")
    result = service.calibrate(Selection(project="shop", environment="staging"), "1m")
    assert result.notes[-1].endswith("also applies to 'production'.")


def test_checks_that_no_tolerance_can_decide_are_explained(send, service):
    send([100] * 9)
    send([100], count=30)
    result = service.calibrate(SHOP, "1m")
    assert result.proposed.inconclusive == 1
    assert "the window has 30 samples and needs 120 more" in result.notes[0]


def test_a_canary_beside_the_stable_version_widens_nothing(send, service, clock):
    send([200] * 6, version="2")
    clock.advance(-6 * MINUTE)
    send([100] * 6, version="1")
    assert service.calibrate(SHOP, "1m").policy is None


@pytest.fixture
def runs(send):
    def runs(levels):
        for number, level in enumerate(levels):
            send([level], every=5 * HOUR, lasting=2 * MINUTE, version=f"run-{number}")

    return runs


def test_runs_that_each_have_a_version_are_compared_with_each_other(runs, service):
    runs(WANDER)
    result = service.calibrate(SHOP, None)
    assert (result.window, result.current.checks, result.changes) == (None, 11, [])
    assert median_latency(result).proposed.relative > 0.3


@pytest.mark.parametrize("factor", [1.14, 1.6])
def test_a_real_change_between_runs_is_named_and_widens_nothing(runs, service, factor):
    runs([100, 101, 99, 100, 101] + [factor * ms for ms in (100, 99, 101, 100)])
    result = service.calibrate(SHOP, None)
    assert [change.after.service_versions for change in result.changes] == [["run-5"]]
    assert (result.current.checks, result.current.drift, result.policy) == (7, 0, None)


def test_runs_without_versions_are_found_across_silences(send, service):
    send(WANDER, every=DAY, lasting=2 * MINUTE, version=None)
    assert service.calibrate(SHOP, "1h").current.checks >= 9


def test_an_incident_widens_nothing_but_counts_as_an_alarm(send, service):
    send([100] * 5 + [900] + [100] * 5)
    result = service.calibrate(SHOP, "1m")
    assert (len(result.changes), result.proposed.drift, result.policy) == (2, 2, None)
    assert any("drift in over 5%" in note for note in result.notes)


def test_a_wandering_operation_is_covered_though_the_total_is_steady(send, service):
    send([{"GET /a": ms / 10, "GET /b": 100, "GET /c": 100} for ms in WANDER])
    result = service.calibrate(SHOP, "1m")
    assert result.current.drift > 0
    assert result.proposed.drift == 0
    assert median_latency(result).widened_for == "operation 'GET /a'"


def test_an_error_rate_is_widened_in_points(send, service):
    for failing in (15, 45, 20, 50, 18, 40, 15, 48, 22, 44):
        send([100], failing=failing)
    result = service.calibrate(SHOP, "1m")
    errors = next(each for each in result.metrics if each.metric == "error_rate")
    assert (errors.proposed.relative, result.proposed.drift) == (0.25, 0)
    assert errors.proposed.absolute > 0.1


def test_the_policy_keeps_what_the_project_had_and_is_never_tighter(send, database, clock):
    send(WANDER)
    own = {"min_samples": 30, "tolerances": {"latency_p95_ms": "500%", "error_rate": "off"}}
    policy = {"tolerances": {"latency_p50_ms": "5%, 2ms, worse"}, "projects": {"shop": own}}
    result = Service(database, Settings(policy=policy), clock).calibrate(SHOP, "1m")
    section = yaml.safe_load(result.policy)["policy"]["projects"]["shop"]
    assert section["tolerances"].pop("latency_p50_ms").endswith("%, 2ms, worse")
    assert section == own


def test_only_the_latest_windows_of_a_long_history_are_read(send, service):
    send([100] * 60, every=HOUR, count=200)
    result = service.calibrate(SHOP, None)
    assert (result.window, result.current.checks) == ("1h", MOST_WINDOWS - 1)


def test_sparse_traffic_gets_a_window_with_ample_samples(send, service):
    send([100] * 20, every=6 * HOUR, count=200)
    assert service.calibrate(SHOP, None).window == "6h"


@pytest.mark.parametrize(
    ("traffic", "window", "complaint"),
    [
        ({"levels": [100] * 7}, "1m", r"gives 6 pairs .* 8 whole windows of 1m .*\(8m\)"),
        ({"levels": [100], "every": 5 * SECOND}, None, "gives 0 pairs"),
        ({"levels": [100] * 9, "count": 5}, "1m", "at least 20 samples. 9 windows had fewer"),
        ({"levels": [100] * 9}, "0m", "--window takes a length"),
        ({"levels": [100] * 9}, "soon", "--window takes a length"),
        ({"levels": [100] * 9}, "999999999d", "gives 0 pairs"),
    ],
)
def test_a_refusal_says_what_is_needed(send, service, traffic, window, complaint):
    send(**traffic)
    with pytest.raises(DriftgateError, match=complaint):
        service.calibrate(SHOP, window)


def test_windows_finer_than_old_buckets_are_refused(send, service, upkeep, clock):
    send([100] * 30)
    clock.advance(DAY)
    upkeep.run()
    with pytest.raises(DriftgateError, match="cannot be cut that finely"):
        service.calibrate(SHOP, "1m")


@pytest.mark.parametrize("windows", [8, 16, 49])
def test_the_margin_covers_the_unseen_tail(windows):
    levels = np.random.default_rng(1).normal(size=(3000, windows + 1))
    moves = abs(np.diff(levels)).tolist()
    exceeded = np.mean([each[-1] > limit(each[:-1], 0.02) for each in moves])
    assert 0.003 < exceeded < 0.025


@pytest.mark.skipif(not study.RECORDINGS.exists(), reason="the published series are absent")
def test_the_first_half_of_real_traffic_calibrates_the_second():
    with study.stored(study.published("azure_llm_conv.csv", study.tokens_call)) as store:
        calibrated = store.calibrated(3)
        verdicts = store.verdicts(3, calibrated)
        assert verdicts["drift"] <= 0.05 * verdicts.total()
        assert set(store.verdicts(3, calibrated, rise=100)) == {"drift"}
