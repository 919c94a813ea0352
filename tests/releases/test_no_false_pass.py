"""Releases that went wrong, or went unseen, after days of good traffic. None may pass."""

import shlex

import httpx
import numpy as np
import pytest

from driftgate.clock import DAY, HOUR, MINUTE, SECOND
from driftgate.config import Settings
from driftgate.documents.requests import CheckOptions, Selection
from driftgate.errors import DriftgateError
from driftgate.server.api_route import PREFIX
from driftgate.service.service import Service
from tests.support.calls import call
from tests.support.spans import request, span

V1, V2 = {"version": "1"}, {"version": "2"}
ROUTES = [f"GET /{name}" for name in "abcdefghijklmnopqrstuvwxy"]


@pytest.fixture
def pinned(days):
    days.run(2 * 24 * 60, V1)
    days.run(60, V1)
    days.pin()
    return days


def judged(result):
    return result.verdict, *(result.window.service_versions if result.window else [])


def test_an_unchanged_release_passes_from_its_first_minutes_to_its_third_day(pinned):
    for minutes in (25, 120, 2 * 24 * 60):
        pinned.run(minutes, V2)
        assert judged(pinned.check()) == judged(pinned.watched()) == ("pass", "2")


def test_a_release_that_failed_every_request_and_died_is_the_one_judged(pinned):
    pinned.run(29, V1, V2 | {"failed": True})
    pinned.run(2, V1)
    assert judged(pinned.check()) == judged(pinned.watched()) == ("drift", "2")
    pinned.run(60, V1)
    assert judged(pinned.check()) == ("drift", "2")
    assert judged(pinned.watched()) == ("pass", "1")


@pytest.mark.parametrize("trouble", ["a late span", "a slow clock"])
def test_the_old_version_does_not_take_back_the_verdict(pinned, trouble):
    pinned.run(30, V2 | {"ms": 300, "skew": -10 * MINUTE * (trouble == "a slow clock")})
    if trouble == "a late span":
        pinned.ingest.export(request([span(pinned.clock.now())], version="1"))
    assert judged(pinned.check()) == ("drift", "2")


@pytest.mark.parametrize(
    ("sender", "cause"),
    [
        ({"skew": HOUR}, "future"),
        ({"skew": -40 * DAY}, "too_old"),
        ({"names": ["GET /healthz"]}, "health probes"),
        ({"environment": "production"}, "new environment 'production'"),
    ],
)
def test_a_release_that_cannot_be_seen_is_named_with_the_cause(pinned, sender, cause):
    pinned.run(20, V1, V2 | sender)
    result = pinned.check()
    assert result.exit_code == 2
    assert cause in result.summary
    assert "'2'" in result.summary


def test_a_store_that_refuses_writes_gives_no_pass(pinned, database, settings, clock):
    pinned.run(20, V1)
    service = Service(database, settings, clock, store_trouble=True)
    result = service.check(Selection(), CheckOptions())
    assert (result.exit_code, pinned.check().exit_code) == (2, 0)
    assert "refusing writes" in result.summary


def test_a_release_that_never_started_is_waited_for(days):
    days.run(120, {"version": "0"})
    days.run(120, V1)
    days.pin()
    days.run(30, V1)
    result = days.check()
    assert (result.exit_code, result.more_data_could_help) == (2, True)
    assert "no new release yet" in result.summary
    assert days.check(service_version="1").verdict == days.watched().verdict == "pass"


@pytest.mark.parametrize(("sender", "code"), [(V1, 2), (V2, 0), (V2 | {"ms": 300}, 1)])
def test_a_wait_goes_on_until_there_is_a_new_release(days, gate, clock, sender, code):
    days.run(60, {"version": "0"}, step=20)
    days.run(60, V1, step=20)
    days.pin()
    days.run(5, V1)
    began = clock.now()

    def sleep_until(instant):
        start, clock.instant = clock.now(), max(clock.now(), instant)
        sending = V1 if start - began < 2 * MINUTE else sender
        days.requests(start, (clock.now() - start) / MINUTE, rate=100, **sending)

    clock.sleep_until = sleep_until
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("driftgate.cli.commands.Clock", lambda: clock)
        outcome = gate("check", "--wait", "5m")
    assert (outcome.code, clock.now() - began >= 5 * MINUTE) == (code, code == 2)
    assert ("no new release yet" if code == 2 else "version '2'") in outcome.out


def test_probes_do_not_make_an_old_version_look_alive(days):
    days.run(120, V1, step=20)
    days.pin()
    days.run(60, V2)
    days.run(30, V2 | {"names": ["GET /healthz"]})
    assert days.check().exit_code == 2
    assert "last seen 30 minutes ago" in days.check(service_version="2").summary


@pytest.mark.parametrize("minutes", [20, 55])
def test_a_dead_exporter_is_no_pass_and_an_old_version_shows_its_age(pinned, minutes):
    pinned.run(60, V2)
    pinned.run(minutes)
    assert f"silent for {minutes} minutes" in pinned.check().summary
    assert pinned.check().exit_code == pinned.watched().exit_code == 2
    named = pinned.check(service_version="2")
    assert (named.exit_code, f"last seen {minutes} minutes ago" in named.summary) == (0, True)


def test_a_quiet_service_is_not_taken_for_a_dead_one(days):
    days.run(3 * 24 * 60, V1 | {"rate": 0.05})
    days.pin()
    days.run(2 * 24 * 60, V2 | {"rate": 0.05})
    days.run(15)
    assert days.check().doubts == []


def test_a_collapse_of_traffic_is_no_pass(pinned):
    pinned.run(120, V2)
    pinned.run(30, V2 | {"rate": 0.6})
    result = pinned.check()
    assert (result.exit_code, "Traffic has collapsed" in result.summary) == (2, True)


def test_a_pin_since_the_fall_accepts_a_collapse(days):
    days.run(120, V1 | {"rate": 40})
    days.pin()
    days.run(60, V2 | {"rate": 2})
    assert "pin again with --since" in days.check().summary
    days.pin(since="1h")
    days.run(120, {"version": "3", "rate": 2})
    assert judged(days.check()) == ("pass", "3")


def test_a_named_version_that_is_mostly_rejected_is_no_pass(pinned):
    pinned.run(60, V2, V2 | {"rate": 108, "skew": HOUR})
    result = pinned.check(service_version="2")
    assert (result.exit_code, "were rejected (future)" in result.summary) == (2, True)


@pytest.mark.parametrize("version", [None, "latest"])
@pytest.mark.parametrize(("minutes", "change"), [(60, {"ms": 300}), (20, {"failed": True})])
def test_good_days_do_not_hide_a_bad_hour(days, version, minutes, change):
    sender = {"version": version}
    days.run(24 * 60, sender)
    days.pin()
    days.run(2 * 24 * 60, sender)
    assert days.check().verdict == "pass"
    days.run(minutes, sender | change)
    assert days.check().verdict == days.watched().verdict == "drift"


@pytest.mark.parametrize(
    ("ms", "verdict", "watched"), [(300, "drift", "drift"), (100, "inconclusive", "pass")]
)
def test_a_rollback_is_judged_on_its_own_spans(pinned, ms, verdict, watched):
    pinned.run(24 * 60, V1)
    pinned.run(30, V2)
    pinned.run(30, V1 | {"ms": ms})
    assert (judged(pinned.check()), judged(pinned.watched())) == ((verdict, "1"), (watched, "1"))


@pytest.mark.parametrize("change", [{"ms": 300}, {"failed": True}])
@pytest.mark.parametrize("back", ["1", "2"])
def test_a_version_that_comes_back_beside_a_later_one_is_judged(days, back, change):
    days.run(120, V1, step=20)
    days.pin()
    days.run(60, V2)
    days.run(90, {"version": "3"})
    days.run(20, {"version": "3"}, {"version": back} | change)
    assert judged(days.check()) == judged(days.watched()) == ("drift", back)


@pytest.mark.parametrize(("ms", "verdict"), [(100, "pass"), (300, "drift")])
def test_one_late_request_with_many_spans_is_no_return(days, ms, verdict):
    days.run(120, V1, step=20)
    days.pin()
    days.run(30, V2 | {"ms": ms})
    root = span(days.clock.now())
    inside = {"trace_id": root.trace_id, "parent_span_id": root.span_id}
    steps = [span(days.clock.now() - step, 1, "SELECT", **inside) for step in range(30)]
    days.ingest.export(request([root, *steps], version="1"))
    for minutes in (1, 30):
        days.run(minutes, V2 | {"ms": ms})
        assert judged(days.check()) == (verdict, "2")


def test_a_snapshot_pins_the_newest_release_and_not_a_blend(days):
    days.run(24 * 60, V1 | {"ms": 300})
    days.run(120, V2)
    assert days.pin().baseline.metrics["latency_p50_ms"].value == pytest.approx(100, rel=0.05)
    days.run(60, {"version": "3", "ms": 300})
    assert judged(days.check()) == ("drift", "3")


def test_a_snapshot_passes_over_a_canary_that_was_aborted(days):
    days.run(120, V1)
    days.run(20, V1, V2 | {"ms": 900})
    days.run(60, V1)
    assert days.pin().baseline.window.service_versions == ["1"]


@pytest.mark.parametrize("good_minutes", [0, 20, 24 * 60])
@pytest.mark.parametrize(
    ("versions", "flags"),
    [(["1", "2", "3"], []), (["1", "2", "2"], ["--service-version", "2"]), ([None] * 3, [])],
)
def test_the_command_that_a_drift_advises_accepts_it(
    days, gate, cli, versions, flags, good_minutes
):
    first, second, third = ({"version": each} for each in versions)
    days.run(24 * 60, first)
    days.pin()
    days.run(good_minutes, second)
    days.run(30, second | {"ms": 300})
    outcome = gate("check")
    assert outcome.code == 1
    advised = shlex.split(outcome.out.splitlines()[-1].split("`")[1])
    assert cli(*advised[1:]).code == 0
    days.run(30, third | {"ms": 300})
    assert gate("check", *flags).code == 0


@pytest.mark.parametrize("change", [{"ms": 1000}, {"failed": True}])
def test_a_rare_route_blocks_on_its_own_evidence(days, change):
    rare = {"names": ["POST /pay"], "rate": 0.3}
    days.run(24 * 60, V1 | {"rate": 20}, V1 | rare)
    days.pin()
    days.run(8 * 60, V2 | {"rate": 20}, V2 | rare | change)
    result = days.check()
    assert (result.verdict, "'POST /pay'" in result.summary) == ("drift", True)


@pytest.mark.parametrize("renamed", [1, len(ROUTES)])
def test_a_route_does_not_escape_by_being_renamed(days, renamed):
    days.run(24 * 60, V1 | {"names": ROUTES})
    days.pin()
    new = {"names": [f"{name}/v2" for name in ROUTES[:renamed]], "rate": 4 * renamed / len(ROUTES)}
    kept = {"names": ROUTES[renamed:], "rate": 4 - new["rate"]}
    days.run(120, V2 | kept, V2 | new | {"ms": 30_000 if renamed == 1 else 100}, step=60)
    result = days.check()
    assert result.verdict != "pass"
    assert "GET /a" in {row.name for row in result.breakdown if row.blocks}
    assert "GET /a/v2" in {row.name for row in result.new}


@pytest.mark.parametrize("job_is_pinned", [True, False])
def test_a_nightly_job_neither_vanishes_nor_drifts(days, job_is_pinned):
    job = {"names": ["nightly"], "ms": 5000, "rate": 20}
    for _ in range(3):
        days.run(60, V1, V1 | job)
        days.run(23 * 60, V1)
    days.pin(period="week" if job_is_pinned else "12h")
    days.run(60, V2, V2 | job)
    assert days.check().verdict == "pass"
    days.run(60, {"version": "3"})
    assert days.check().verdict == "pass"


def test_one_unpriced_call_does_not_switch_off_the_cost_gate(days, clock):
    def send(version, *models):
        clock.advance(MINUTE)
        days.ingest.export(request([call(clock.now(), model=m) for m in models], version=version))

    send("1", "in-house", *["gpt-4o-mini"] * 1000)
    assert days.pin().baseline.metrics["input_tokens_per_call"].gated
    send("2", "in-house", *["gpt-4o-mini"] * 1000)
    assert days.check().verdict == "pass"
    send("3", *["in-house"] * 50, *["gpt-4o-mini"] * 950)
    assert "no price for 'in-house' went from 0% to 5%" in days.check().summary
    send("4", "in-house", *["gpt-4o"] * 1000)
    result = days.check()
    assert "cost_per_call_usd" in {f.metric for f in result.findings if f.status == "drift"}
    assert [row.name for row in result.new] == ["gpt-4o"]


def test_a_changed_mix_of_error_rates_alone_passes(days):
    good, bad = {"names": ["GET /items"]}, {"names": ["GET /legacy"], "failed": True}
    days.run(120, V1 | good | {"rate": 19}, V1 | bad | {"rate": 1})
    days.pin()
    days.run(30, V2 | good | {"rate": 14}, V2 | bad | {"rate": 6})
    result = days.check()
    assert (result.verdict, "mix of operations moved" in result.notes[0]) == ("pass", True)


def test_a_release_that_fails_beside_the_old_one_shows_in_the_verdicts(pinned, server):
    pinned.run(30, V1, V2, V2 | {"failed": True})
    assert judged(pinned.watched()) == ("drift", "2")
    # The series on which the shipped DriftgateRegression alert fires.
    labels = 'direction="worse",environment="",metric="error_rate",project="shop"'
    assert f"driftgate_drift{{{labels}}} 1.0" in httpx.get(f"{server.url}/metrics").text


def actions(server):
    """What Argo is told about version 2, and the statuses of Flagger's two hooks."""
    candidate = {"project": "shop", "service_version": "2"}
    argo = httpx.post(f"{server.url}{PREFIX}/argo/check", json=candidate).json()["action"]
    return argo, *(
        httpx.post(f"{server.url}{PREFIX}/flagger/{hook}", json={"metadata": candidate}).status_code
        for hook in ("confirm-promotion", "rollback")
    )


@pytest.mark.parametrize(
    ("share", "status", "expected"),
    [(0.07, 401, ("rollback", 409, 200)), (0.5, 200, ("promote", 200, 409))],
)
def test_a_rollout_minds_a_route_that_refuses_and_not_the_mix(
    days, server, share, status, expected
):
    def send(version, share, status):
        days.clock.advance(MINUTE)
        routes = [("POST /login", 400, status, share), ("GET /items", 100, 200, 1 - share)]
        spans = [
            span(
                days.clock.now(),
                ms * spread,
                name,
                kind=2,
                attributes={"http.response.status_code": code},
            )
            for name, ms, code, part in routes
            for spread in days.random.lognormal(0, 0.2, int(2000 * part))
        ]
        days.ingest.export(request(spans, version=version))

    send("1", 0.07, 200)
    days.pin()
    send("2", share, status)
    assert actions(server) == expected


class TestAConfiguredMetricWithNoData:
    @pytest.fixture
    def settings(self, settings):
        return Settings(store=settings.store, metrics={"rerank_ms": {"span": "rerank"}})

    def test_is_listed_as_not_gated(self, days):
        days.run(20, V1)
        figure = days.pin().baseline.metrics["rerank_ms"]
        assert (figure.gated, figure.reason) == (False, "no span reports it")
        days.run(20, V2)
        assert "rerank_ms" in days.check().not_gated


class TestAPolicyForOneOperation:
    @pytest.fixture
    def slower(self, days):
        """Exports are half of the requests, and have become twice as slow."""
        export = {"names": ["GET /export"], "rate": 10}
        days.run(60, V1 | {"rate": 10}, V1 | export | {"ms": 1000})
        days.pin()
        days.run(30, V2 | {"rate": 10}, V2 | export | {"ms": 2000})
        return days

    @pytest.mark.parametrize(
        ("flags", "verdict"),
        [
            ([], "drift"),
            (["GET /export=ignore"], "pass"),
            (["GET /items=ignore"], "drift"),
            (["GET /export:latency_p50_ms=150%", "GET /export:latency_p95_ms=150%"], "pass"),
            (["GET /export:latency_p50_ms=50%", "GET /export:latency_p95_ms=off"], "drift"),
            (["GET /export=ignore", "GET /items=ignore"], "inconclusive"),
        ],
    )
    def test_as_flags(self, slower, flags, verdict):
        assert slower.check(*flags).verdict == verdict

    def test_in_the_config(self, slower, database, clock):
        policy = {"projects": {"shop": {"operations": {"GET /export": "ignore"}}}}
        service = Service(database, Settings(policy=policy), clock)
        assert service.check(Selection(), CheckOptions()).verdict == "pass"

    def test_a_misspelt_name_is_pointed_out(self, slower):
        assert "neither side has: 'GET /exprot'" in slower.check("GET /exprot=ignore").notes[-1]


@pytest.mark.parametrize("seed", range(25))
def test_no_history_passes_while_its_newest_release_is_bad_or_unseen(days, seed):
    """Each step ships a release or goes back to one, with older ones beside it or not."""
    random = np.random.default_rng(seed)
    faults = [{"ms": 300}, {"failed": True}, {"skew": HOUR}, {"names": ["GET /healthz"]}]
    days.run(120, V1, step=10)
    days.pin()
    running, retired = V1, []
    for number in range(2, 7):
        days.clock.advance(2 * SECOND)
        is_rollback = bool(retired) and random.random() < 0.3
        version = retired.pop(0) if is_rollback else {"version": str(number)}
        # A version that comes back is only known by its work.
        fault = faults[random.integers(2 if is_rollback else 4)] if random.random() < 0.6 else {}
        overlaps = not is_rollback and random.random() < 0.5
        days.run(
            int(random.integers(15, 30)), version | fault | {"rate": 20}, *[running] * overlaps
        )
        silence = int(random.choice([0, 0, 3, 25]))
        days.run(silence, *[running] * overlaps)
        try:
            verdict = days.check().verdict
        except DriftgateError:
            verdict = "error"
        assert verdict != "pass" or not (fault or silence > 10), (number, fault, silence)
        if not (fault or silence or overlaps or is_rollback):
            assert verdict == "pass", number
        if not overlaps:
            retired, running = [*retired, running], version


@pytest.mark.parametrize(
    ("senders", "expected"),
    [([], ("hold", 409, 409)), ([V1], ("promote", 200, 409))],
    ids=["the scope's traffic fell", "a small canary"],
)
def test_a_rollout_is_held_by_a_collapse_of_traffic(days, server, senders, expected):
    days.run(120, V1)
    days.pin()
    days.run(20, V1, V2, step=2)
    days.run(20, V2 | {"rate": 1}, *senders, step=2)
    assert actions(server) == expected


def test_a_route_that_goes_late_in_a_long_window_is_no_pass(days):
    staying, going = {"names": ["GET /a"]}, {"names": ["POST /pay"], "rate": 2}
    days.run(24 * 60, staying, going)
    days.pin()
    days.run(24 * 60, staying, going)
    assert days.check().verdict == "pass"
    days.run(120, staying, step=20)
    result = days.check()
    assert (result.verdict, result.next_flags[1]) == ("inconclusive", "POST /pay=ignore")
    assert days.watched().verdict == "inconclusive"
