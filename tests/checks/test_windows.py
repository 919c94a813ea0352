from datetime import timedelta

import pytest

from driftgate.clock import DAY, HOUR, MINUTE, SECOND, to_datetime, to_instant
from driftgate.errors import DriftgateError, NotPinnedError
from tests.support.postgres import backend  # noqa: F401
from tests.support.spans import request, span


def samples(result):
    return result.findings[0].current_samples


@pytest.mark.parametrize(
    ("selectors", "message"),
    [
        ({"project": ""}, "--project is empty"),
        ({"environment": " "}, "--environment is empty"),
        ({"service_version": ""}, "--service-version is empty"),
        ({"period": ""}, "--period is empty"),
        ({"since": ""}, "--since is empty"),
        ({"project": "caf\udce9"}, "not valid text"),
        ({"period": "fortnight"}, "Unknown period 'fortnight'"),
        ({"period": "0m"}, "Unknown period"),
        ({"since": "yesterday"}, "--since takes a time"),
        ({"since": "2027-01-01T00:00:00"}, "with its zone"),
        ({"until": "2027-01-03T00:00:00Z"}, "in the future"),
        ({"since": "5m", "until": "10m"}, "earlier than --until"),
        ({"since": "5m", "period": "week"}, "Give one"),
    ],
)
def test_a_bad_selector_is_an_error_for_every_command(pinned_shop, selectors, message):
    for command in (pinned_shop.show, pinned_shop.pin, pinned_shop.check):
        with pytest.raises(DriftgateError, match=message) as refusal:
            command(**selectors)
        assert refusal.value.exit_code == 5


@pytest.mark.parametrize("folded", [False, True])
def test_periods_and_ages_select_by_when_a_span_ended(shop, upkeep, folded):
    for ago in (32 * DAY, 10 * DAY, 2 * DAY, 14 * HOUR, 3 * HOUR, 10 * MINUTE, 0):
        shop.send(1, ago=ago)
    if folded:
        shop.clock.advance(MINUTE)
        upkeep.run()
    periods = {"5m": 1, "15m": 2, "6h": 3, "today": 3, "1d": 4, None: 5, "month": 6, "all": 7}
    assert {each: shop.show(period=each).totals.requests for each in periods} == periods
    assert shop.show(since="4h", until="5m").totals.requests == 2
    assert shop.show(period="1d", until="5m").totals.requests == 3
    assert shop.show(since="2027-01-02T12:30:00+01:00").totals.requests == 2
    assert shop.show(since="999999999d").totals.requests == 7
    assert shop.show(period="all").window.start is None


def test_what_was_acknowledged_is_visible_at_once_even_to_a_slower_clock(shop):
    shop.send()
    assert shop.show().totals.requests == 100
    shop.clock.advance(-3 * SECOND)
    assert shop.show().totals.requests == 100


def test_an_unknown_project_lists_the_known_ones(pinned_shop):
    pinned_shop.send(project="search")
    for command in (pinned_shop.show, pinned_shop.pin):
        with pytest.raises(DriftgateError, match=r"'shpo'.*'search', 'shop'"):
            command("shpo")


def test_environments_are_never_blended(shop):
    shop.send(ms=100, environment="prod")
    shop.send(ms=900, environment="staging")
    for command in (shop.show, shop.pin):
        with pytest.raises(DriftgateError, match="several environments: 'prod', 'staging'"):
            command()
    with pytest.raises(DriftgateError, match="no environment 'dev'"):
        shop.show(environment="dev")
    assert shop.pin(environment="prod").baseline.metrics["latency_p95_ms"].value == 100

    shop.send(ms=100, environment="prod")
    shop.send(ms=900, environment="staging")
    result = shop.check()
    assert (result.verdict, result.source.environment) == ("pass", "prod")
    assert "'staging'" in result.notes[0]
    assert shop.check(environment="staging").exit_code == 4

    shop.pin(environment="staging")
    with pytest.raises(DriftgateError, match="baselines in several environments"):
        shop.check()


def test_an_environment_that_is_not_in_the_window_needs_no_choosing(shop):
    shop.send(ago=2 * HOUR, environment="staging")
    shop.send(30)
    assert shop.show(period="15m").source.environment is None
    assert shop.show(environment="unset").totals.requests == 30


def test_a_pin_waits_for_its_last_second_so_that_later_traffic_is_the_checks(shop):
    shop.clock.advance(SECOND // 4)
    shop.send()
    sent = shop.clock.now()
    baseline = shop.pin().baseline
    assert to_instant(baseline.window.end) == shop.clock.now() == sent + SECOND * 3 // 4
    assert baseline.metrics["error_rate"].samples == 100
    shop.ingest.export(request([span(shop.clock.now()) for _ in range(60)]))
    assert samples(shop.check()) == 60


def test_a_pin_can_end_in_the_past(shop):
    shop.send(ago=10 * MINUTE)
    shop.send(70, 300)
    baseline = shop.pin(until="5m").baseline
    assert baseline.window.end == to_datetime(shop.clock.now() - 5 * MINUTE)
    assert (shop.check().verdict, samples(shop.check())) == ("drift", 70)


def test_an_empty_window_is_not_pinned(shop):
    shop.send(ago=2 * HOUR)
    with pytest.raises(NotPinnedError, match=r"latest ended at 2027-01-02T10:00:01Z"):
        shop.pin(period="15m")


@pytest.mark.parametrize(
    "selectors",
    [{}, {"period": "all"}, {"since": "1h"}, {"until": "1s"}, {"service_version": "1"}],
)
def test_a_check_never_reads_the_spans_that_were_pinned(pinned_shop, selectors):
    result = pinned_shop.check(**selectors)
    assert (result.exit_code, samples(result)) == (2, 0)
    assert "ended at 2027-01-02T12:00:01Z" in result.summary
    assert "after the pin's end, 2027-01-02T12:00:02Z" in result.summary


@pytest.mark.parametrize("record", [True, False])
def test_a_pins_end_stays_exact_after_its_buckets_coarsen(shop, upkeep, record):
    shop.send()
    baseline = shop.pin(record=record).baseline
    shop.send(60)
    shop.clock.advance(DAY)
    upkeep.run()
    result = shop.check(baseline=baseline, period="week")
    assert (samples(result), result.window.start) == (60, baseline.window.end)


def test_a_check_takes_over_the_pinned_period(shop):
    shop.send()
    shop.pin(period="15m")
    shop.send(ms=900)
    shop.clock.advance(20 * MINUTE)
    shop.send()
    result = shop.check()
    assert result.verdict == "pass"
    assert result.window.end - result.window.start <= timedelta(minutes=15)
    assert shop.check(period="1h").verdict == "drift"


@pytest.mark.parametrize("pinned", [{"period": "all"}, {"since": "1m"}])
def test_after_a_pin_without_a_length_everything_later_is_checked(shop, pinned):
    shop.send()
    shop.pin(**pinned)
    shop.send()
    shop.clock.advance(10 * DAY)
    shop.send()
    assert samples(shop.check()) == 200


@pytest.mark.parametrize(
    ("pinned", "checked", "overlaps"),
    [
        ({}, {}, True),
        ({}, {"service_version": "2"}, True),
        ({}, {"period": "15m"}, True),
        ({}, {"period": "15m", "service_version": "all"}, False),
        ({"period": "all"}, {"service_version": "2"}, True),
        ({"since": "1h"}, {"service_version": "2"}, True),
        ({"period": "all"}, {"since": "1h"}, True),
        ({"service_version": "all"}, {"service_version": "2", "since": "1h"}, False),
    ],
)
def test_windows_overlap_only_for_versions_that_were_not_pinned(shop, pinned, checked, overlaps):
    shop.send(version="1")
    shop.send(version="2")
    shop.pin(**{"service_version": "1"} | pinned)
    assert samples(shop.check(**checked)) == (100 if overlaps else 0)


def test_a_check_judges_the_latest_release_alone(pinned_shop):
    pinned_shop.send(2000, version="1")
    pinned_shop.send(60, 400, version="2")
    result = pinned_shop.check()
    assert (result.verdict, result.window.service_versions) == ("drift", ["2"])
    assert pinned_shop.check(service_version="1").verdict == "pass"
    assert samples(pinned_shop.check(service_version="all")) == 2060
    assert pinned_shop.pin().baseline.window.service_versions == ["2"]
    assert pinned_shop.pin(service_version="all").baseline.window.service_versions == ["1", "2"]


def test_releases_that_run_together_must_be_told_apart(pinned_shop):
    for version in ("2", "3", "2"):
        pinned_shop.send(version=version)
    with pytest.raises(DriftgateError, match="at once: '2', '3'"):
        pinned_shop.check()
    pinned_shop.clock.advance(MINUTE)
    pinned_shop.send(version="3")
    assert samples(pinned_shop.check()) == 200


def test_a_version_that_has_sent_nothing_is_not_vouched_for(pinned_shop):
    pinned_shop.send()
    result = pinned_shop.check(service_version="2")
    assert result.exit_code == 2
    assert "no spans of version '2'" in result.summary
    assert "its versions are '1'" in result.summary


def test_a_dead_exporter_does_not_pass_on_old_traffic(pinned_shop):
    pinned_shop.send()
    pinned_shop.clock.advance(10 * MINUTE)
    assert pinned_shop.check().verdict == "pass"
    pinned_shop.clock.advance(SECOND)
    for selectors in ({}, {"environment": "unset"}):
        result = pinned_shop.check(**selectors)
        assert result.verdict == "inconclusive"
        assert "silent for 10 minutes" in result.summary
    assert pinned_shop.check(period="6h").verdict == "pass"


def test_late_spans_and_long_spans_count_from_when_they_ended(pinned_shop, upkeep):
    pinned_shop.clock.advance(5 * MINUTE)
    upkeep.run()
    pinned_shop.send(60, ago=90 * SECOND)
    pinned_shop.send(1, 20 * 60_000)
    assert samples(pinned_shop.check()) == 61
    assert pinned_shop.show(period="1m").metrics["latency_p50_ms"].value == 1_200_000


def test_a_span_from_next_year_moves_no_window(pinned_shop):
    pinned_shop.send()
    pinned_shop.send(1, 9000, ago=-365 * DAY)
    result = pinned_shop.check()
    assert (result.verdict, samples(result)) == ("pass", 100)
    assert to_instant(result.window.end) == pinned_shop.clock.now() + SECOND


def test_an_empty_window_names_clock_skew_only_when_it_saw_some(shop):
    shop.send()
    shop.send(ago=-2 * HOUR)
    shop.pin()
    assert "clock skew" not in shop.check().summary
    shop.send(ago=-2 * HOUR)
    result = shop.check()
    assert result.exit_code == 2
    assert "clock skew" in result.summary


def test_a_project_whose_every_span_is_skewed_is_told_so(shop):
    shop.send(ago=-2 * HOUR)
    with pytest.raises(NotPinnedError, match="clock skew"):
        shop.pin()
    [project] = shop.service.projects()
    assert (project.spans, project.rejected) == (0, {"future": 100})
