"""Traffic that moves by itself, over days: it is green until a release really changes it."""

import math
from dataclasses import replace

import numpy as np
import pytest

from driftgate.baselines.file import baseline_bytes, read_baseline
from driftgate.clock import DAY, HOUR, MINUTE, parse_length, to_datetime
from driftgate.documents.baseline import History
from driftgate.documents.requests import CheckOptions, Selection

WEEK = 7 * 24 * 60


def daily(instant):
    return 100 * (1 + 0.3 * math.sin(2 * math.pi * (instant % DAY) / DAY))


def wandering(size):
    return lambda instant: 100 * np.random.default_rng(instant // HOUR).lognormal(0, size)


def slower(level):
    return lambda instant: 1.4 * level(instant)


def hourly_verdicts(days, level, hours):
    verdicts = []
    for _ in range(hours):
        days.run(60, {"version": f"at {days.clock.now()}", "ms": level}, step=60)
        verdicts.append(days.check().verdict)
    return verdicts


def test_hours_are_compared_with_like_hours(days, tmp_path):
    days.run(WEEK, {"ms": daily, "rate": 6})
    baseline = days.pin().baseline
    cycle = baseline.history.cycle["latency"]
    assert (cycle[6], cycle[18]) == pytest.approx((1.33, 0.72), abs=0.04)
    assert set(hourly_verdicts(days, daily, 24)) == {"pass"}
    assert "Hours were compared with like hours" in days.check().notes[0]
    assert set(hourly_verdicts(days, slower(daily), 24)) == {"drift"}

    (tmp_path / "baseline.json").write_bytes(baseline_bytes(baseline))
    assert read_baseline(tmp_path / "baseline.json") == baseline


@pytest.mark.parametrize("levels", [[1], [1, 1, 10]], ids=["one operation", "three"])
def test_a_narrow_hour_is_not_held_to_the_tail_of_a_whole_day(days, levels):
    def senders(version, factor=1):
        return [
            {"version": version, "names": [f"GET /{'abc'[n]}"], "sigma": 0.05, "rate": 3}
            | {"ms": lambda instant, level=level: factor * level * daily(instant)}
            for n, level in enumerate(levels)
        ]

    days.run(3 * 24 * 60, *senders("1"))
    days.pin()
    for hour in range(24):
        days.run(60, *senders(f"2.{hour}"), step=60)
        result = days.check()
        assert result.verdict == "pass"
        assert abs(result.findings[1].delta) < 0.1
    days.run(60, *senders("3", 1.3), step=60)
    assert [each.status for each in days.check().findings[:2]] == ["drift", "drift"]


@pytest.mark.parametrize(("factor", "zone", "level"), [(0.7, 0, lambda _: 100), (1.35, -8, daily)])
def test_a_weekend_is_compared_with_a_weekend(days, factor, zone, level, tmp_path):
    def weekly(instant):
        is_weekend = to_datetime(instant + zone * HOUR).weekday() >= 5
        return level(instant) * (factor if is_weekend else 1)

    days.clock.advance(4 * DAY)
    days.run(WEEK, {"ms": weekly, "rate": 3})
    baseline = days.pin().baseline
    (tmp_path / "baseline.json").write_bytes(baseline_bytes(baseline))
    assert len(read_baseline(tmp_path / "baseline.json").history.cycle["latency"]) == 168
    for _ in range(10):
        days.clock.advance(15 * HOUR)
        assert hourly_verdicts(days, weekly, 1) == ["pass"]
        assert hourly_verdicts(days, slower(weekly), 1) == ["drift"]


def test_a_short_pin_takes_its_cycle_from_the_releases_before_it(days):
    for day in range(6):
        days.run(24 * 60, {"version": f"0.{day}", "ms": daily, "rate": 6})
    days.run(6 * 60, {"ms": daily}, step=60)
    assert days.pin().baseline.window.service_versions == ["1"]
    assert set(hourly_verdicts(days, daily, 24)) == {"pass"}


def test_wander_is_measured_and_a_version_1_baseline_has_none(days):
    days.run(WEEK, {"ms": wandering(0.08), "rate": 6})
    baseline = days.pin().baseline
    assert baseline.history.cycle == {}
    assert baseline.history.wander["typical.latency"]["60m"] == pytest.approx(0.08, abs=0.015)
    assert 20 < baseline.metrics["latency_p50_ms"].detectable < 32

    days.run(60, {"version": "2", "ms": 117}, step=60)
    result = days.check()
    assert (result.verdict, result.findings[0].status) == ("pass", "noise")
    old = replace(baseline, version=1, history=History())
    result = days.service.check(Selection(), CheckOptions(baseline=old))
    assert (result.verdict, "Pin again" in result.notes[-1]) == ("drift", True)


def test_wander_too_wide_to_see_through_is_never_a_pass(days):
    days.run(WEEK, {"ms": wandering(0.3), "rate": 3})
    days.pin()
    days.run(60, {"version": "2"}, step=60)
    assert "cannot rule out 40% worse" in days.check().summary


@pytest.mark.parametrize("history", ["an incident", "a step with no new version", "a slow release"])
def test_a_real_change_in_the_history_is_not_taken_for_wander(days, history):
    before = {"ms": 100 if history == "an incident" else 300, "rate": 3}
    days.run(3 * 24 * 60, before | {"version": "0" if history == "a slow release" else "1"})
    days.run(120, {"ms": 900 if history == "an incident" else 100, "rate": 3}, step=60)
    days.run(3 * 24 * 60, {"rate": 3})
    assert days.pin(period="2d").baseline.history.wander["typical.latency"]["60m"] < 0.03


def follow(gate, *flags):
    result = gate("check", *flags, "--format", "json").json
    assert result["exit_code"] == 2, result["summary"]
    assert result["summary"].endswith(result["next_step"])
    return result["next_flags"]


@pytest.mark.parametrize(
    ("pinned", "later"),
    [
        ({"sigma": 1.5, "rate": 1}, {"sigma": 1.5, "ms": 130}),
        ({"names": ["GET /a", "GET /b"]}, {"names": ["GET /a"]}),
        ({"ms": 0}, {"ms": 3}),
    ],
    ids=["a thin pin", "an operation that is gone", "a pinned zero"],
)
def test_the_flags_that_an_inconclusive_check_names_decide_it(days, gate, pinned, later):
    days.run(30, pinned)
    days.pin()
    days.run(30, later | {"version": "2"})
    flags = follow(gate)
    assert flags[0] == "--tolerance"
    assert "--wait" not in flags
    assert (outcome := gate("check", *flags)).code in (0, 1), outcome.out


@pytest.mark.parametrize(
    ("later", "flags"),
    [
        ({"rate": 1}, []),
        ({"rate": 3, "ms": 125}, []),
        ({"rate": 5, "ms": 118}, ["--tolerance", "latency_p50_ms=2%"]),
    ],
    ids=["too few samples", "too little evidence", "a user's limit"],
)
def test_the_wait_that_an_inconclusive_check_names_is_long_enough(days, gate, later, flags):
    days.run(6 * 60, {"sigma": 0.9, "rate": 3 * later["rate"]})
    days.pin()
    later = later | {"version": "2", "sigma": 0.9}
    days.run(10, later)
    *others, flag, length = follow(gate, *flags)
    assert (others, flag) == ([], "--wait")
    minutes = parse_length(length) // MINUTE
    days.run(minutes, later, step=min(minutes, 60))
    assert (outcome := gate("check", *flags)).code in (0, 1), outcome.out


@pytest.mark.parametrize(
    "others", [[], [{"names": ["GET /other"]}]], ids=["alone", "beside another"]
)
def test_a_version_1_baseline_that_timed_fast_refusals_still_gates(days, others):
    def check(version, ms, **refusal):
        senders = [{"ms": ms, "rate": 22}, {"ms": 2, "rate": 2, **refusal}, *others]
        days.run(60, *(each | {"version": version} for each in senders), step=60)
        return days.service.check(Selection(), CheckOptions(baseline=old)).verdict

    days.run(60, {"rate": 22}, {"ms": 2, "rate": 2}, *others, step=60)
    pinned = days.pin().baseline
    old = replace(pinned, version=1, history=History())
    refused = {"http.request.method": "GET", "http.response.status_code": 401}
    assert check("2", 100, attributes=refused) == "pass"
    assert check("3", 150, attributes=refused) == "drift"
