import numpy as np
import pytest
import yaml

from driftgate.clock import HOUR, MINUTE, to_datetime
from driftgate.config import Settings
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.errors import DriftgateError
from driftgate.service import backtest
from driftgate.service.service import Service

SHOP = Selection(project="shop")


def caught(result, worse_by):
    (found,) = [e for e in result.catches if (e.quantity, e.worse_by) == ("latency", worse_by)]
    return found.drift_rate, found.pass_rate


def test_steady_traffic_is_green_and_nothing_is_written(send, service):
    send([100] * 12)
    result = service.calibrate(SHOP, None)
    assert (result.window, result.current.checks, result.current.red_rate) == ("1m", 6, 0)
    assert [caught(result, each) for each in (0.2, 0.4, 1)] == [(1, 0)] * 3
    assert (result.advice, result.policy, service.baselines()) == ([], None, [])


@pytest.mark.parametrize(("hours", "is_often_red"), [(8, True), (48, False)])
def test_a_daily_cycle_gives_the_rates_of_real_checks(send, service, clock, hours, is_often_red):
    levels = 100 * (1 + 0.3 * np.cos(2 * np.pi * np.arange(2 * hours) / 24))
    send(levels[:hours], every=HOUR, spread=0.4)
    until = to_datetime(clock.now()).isoformat()
    service.snapshot(Selection(project="shop", until=until), SnapshotOptions())
    verdicts = []
    for level in levels[hours:]:
        send([level], every=HOUR, spread=0.4)
        verdicts.append(
            service.check(Selection(project="shop", since="1h"), CheckOptions()).verdict
        )

    result = service.calibrate(SHOP, None)
    assert (result.window, result.current.checks) == ("1h", hours)
    assert result.current.drift == verdicts.count("drift")
    assert result.current.inconclusive == verdicts.count("inconclusive")
    assert (result.current.red_rate > 0.3) == is_often_red
    assert any("Pin longer" in line for line in result.advice) or not is_often_red


def test_the_pin_learns_nothing_from_the_windows_that_it_judges(send, service):
    send([100] * 10 + [60, 160] * 5)
    assert service.calibrate(SHOP, "1m").current.drift == 10


def test_another_version_is_listed_apart_and_widens_nothing(send, service):
    send([100] * 30, version="1")
    send([200] * 10, version="2")
    result = service.calibrate(SHOP, "1m")
    assert (result.current.checks, result.current.red_rate, result.policy) == (10, 0, None)
    assert result.other_versions.drift == len(result.changes) == 10
    assert result.changes[0].after.service_versions == ["2"]


def test_a_tolerance_that_still_sees_is_proposed_and_works(send, service, database, clock):
    send([100], environment="staging")
    send([100] * 24 + [100, 117] * 12, environment="live")
    live = Selection(project="shop", environment="live")
    result = service.calibrate(live, "1m")
    assert result.current.drift == 12
    assert result.proposed.red_rate == 0
    assert "staging" in result.notes[-1]

    tuned = Service(database, Settings(**yaml.safe_load(result.policy)), clock)
    again = tuned.calibrate(live, "1m")
    assert again.current == result.proposed
    assert caught(again, 0.4) == (1, 0)


def test_a_tolerance_that_blinds_the_gate_is_refused(send, service):
    send([100] * 24 + [100, 170] * 12)
    result = service.calibrate(SHOP, "1m")
    assert (result.current.drift, result.policy, result.proposed) == (12, None, None)
    assert any(line.startswith("Do not widen latency_p50_ms") for line in result.advice)


def test_thin_and_empty_windows_are_red(send, service, clock):
    send([100] * 14, count=10)
    clock.advance(MINUTE)
    send([100], count=10)
    result = service.calibrate(SHOP, "1m")
    assert result.current.inconclusive == result.current.checks == 8
    assert any("longer window" in line for line in result.advice)


@pytest.mark.parametrize("has_versions", [True, False])
def test_a_suite_is_replayed_run_by_run(send, service, has_versions):
    for run, level in enumerate([100, 102, 99, 101, 200, 100, 98]):
        send([level], every=HOUR, lasting=MINUTE, version=str(run * has_versions))
    result = service.calibrate(SHOP, None)
    alarms = result.other_versions if has_versions else result.current
    assert (result.window, alarms.checks, alarms.drift, alarms.inconclusive) == (None, 4, 1, 0)


def test_a_long_history_is_sampled(send, service, monkeypatch):
    monkeypatch.setattr(backtest, "MOST_CHECKS", 5)
    send([100] * 30)
    result = service.calibrate(SHOP, "1m")
    assert result.current.checks == 5
    assert result.notes == ["Of 15 windows, a spread of 5 was checked."]


@pytest.mark.parametrize(
    ("minutes", "count", "window", "complaint"),
    [
        (4, 300, None, "gives 2 windows of 1m"),
        (12, 300, "1h", "gives 0 windows of 1h"),
        (12, 300, "soon", "--window takes a length"),
        (12, 2, "1m", "too thin"),
    ],
)
def test_a_refusal_says_what_is_needed(send, service, minutes, count, window, complaint):
    send([100] * minutes, count=count)
    with pytest.raises(DriftgateError, match=complaint):
        service.calibrate(SHOP, window)
