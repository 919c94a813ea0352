"""What becomes of a rollout, under each controller."""

import logging

import httpx
import pytest

from driftgate.clock import HOUR, MINUTE, SECOND
from driftgate.config import Settings
from driftgate.documents.requests import Selection, SnapshotOptions
from tests.rollouts.callers import Argo, Flagger
from tests.support.processes import free_addresses
from tests.support.spans import request, span


@pytest.fixture(params=[Argo, Flagger])
def controller(request):
    return request.param


@pytest.fixture
def pin(service):
    def pin(project="shop", **selectors):
        service.snapshot(Selection(project=project, **selectors), SnapshotOptions())

    return pin


@pytest.fixture
def roll_out(controller, server, release, pin):
    """Version 1 is stable, and pinned at 100 ms."""
    release("1", count=500)
    pin(period="2m")
    return lambda version="2", **body: controller(server.url, version, **body)


def run_out(rollout):
    for _ in range(16):
        rollout.tick()
    return rollout.state


def assert_held(rollout, saying):
    """Argo's Inconclusive is a pause, and Flagger waits for ever."""
    assert run_out(rollout) == ("Inconclusive" if isinstance(rollout, Argo) else "Running")
    assert saying in rollout.replies[-1].json()["summary"]


def assert_refused(rollout):
    assert run_out(rollout) == ("Error" if isinstance(rollout, Argo) else "Running")


def test_promotion_holds_until_there_are_enough_healthy_spans(roll_out, release):
    rollout = roll_out()
    assert rollout.tick() == "Running"
    release("2", count=5)
    assert rollout.tick() == "Running"
    release("2", count=495)
    assert rollout.tick() == rollout.PROMOTED


def test_a_slower_candidate_is_rolled_back_however_healthy_the_stable_pods(roll_out, release):
    release("2", ms=150.0, count=200)
    release("1", count=5000)
    rollout = roll_out()
    assert rollout.tick() == rollout.ROLLED_BACK
    assert "latency_p50_ms" in rollout.replies[-1].json()["summary"]


def test_an_improvement_waits_for_a_person_who_accepts_it_with_a_pin(roll_out, release, pin):
    release("2", ms=50.0, count=500)
    assert_held(roll_out(), "improvement")
    pin(service_version="2")
    release("1")
    release("2", ms=50.0, count=500)
    rollout = roll_out()
    assert rollout.tick() == rollout.PROMOTED


def test_one_slower_operation_rolls_back_a_candidate_that_is_faster_in_total(
    controller, server, release, pin
):
    for version, usual, rare in (("1", 100.0, 10.0), ("2", 50.0, 40.0)):
        release(version, usual, 1000)
        release(version, rare, 200, name="GET /cart")
        if version == "1":
            pin()
    rollout = controller(server.url, "2")
    assert rollout.tick() == rollout.ROLLED_BACK


class TestAMetricWhereLowerIsWorse:
    @pytest.fixture
    def settings(self, settings):
        metrics = {"score": {"attribute": "score", "statistic": "mean", "worse": "lower"}}
        return Settings(
            store=settings.store, grpc=settings.grpc, http=settings.http, metrics=metrics
        )

    @pytest.mark.parametrize(("score", "action"), [(0.3, "rollback"), (0.9, "hold")])
    def test_only_a_fall_rolls_back(self, controller, server, ingest, clock, pin, score, action):
        for version, value in (("1", 0.6), ("2", score)):
            spans = [span(clock.now(), attributes={"score": value}) for _ in range(200)]
            ingest.export(request(spans, version=version))
            if version == "1":
                pin()
        rollout = controller(server.url, "2")
        assert (rollout.tick() == rollout.ROLLED_BACK) == (action == "rollback")
        assert rollout.replies[-1].json()["action"] == action


def test_the_window_grows_from_the_rollouts_start_whatever_period_was_pinned(
    roll_out, release, clock
):
    rollout = roll_out(min_samples="200")
    for _ in range(9):
        release("1")
        release("2", count=20)
        assert rollout.tick() == "Running"
        clock.advance(MINUTE)
    release("2", count=20)
    assert rollout.tick() == rollout.PROMOTED


@pytest.mark.parametrize(
    ("first", "second", "end"), [(100, 150, "ROLLED_BACK"), (150, 100, "PROMOTED")]
)
def test_an_earlier_attempt_does_not_speak_for_this_one(
    roll_out, release, clock, first, second, end
):
    release("2", ms=first, count=5000)
    for _ in range(15):
        clock.advance(MINUTE)
        release("1")
    rollout = roll_out()
    assert rollout.tick() == "Running"
    assert "silent" in rollout.replies[-1].json()["summary"]
    release("2", ms=second, count=200)
    assert rollout.tick() == getattr(rollout, end)


@pytest.mark.parametrize("minutes", [0, 3, 20])
@pytest.mark.parametrize("others", [[], ["1"]], ids=["alone", "beside a straggler"])
def test_a_reused_name_is_not_promoted_on_the_earlier_rollouts_traffic(
    roll_out, release, clock, minutes, others
):
    release("2", count=5000)
    first = roll_out()
    assert first.tick() == first.PROMOTED
    for _ in range(minutes):
        clock.advance(MINUTE)
        for version in ("2", *others):
            release(version)
    release("2", ms=900.0, count=20)
    assert_held(roll_out(spec="another"), "Give each rollout its own service.version")
    for again in (roll_out(), roll_out(spec="another cluster's", revision="85d5")):
        assert again.tick() == again.PROMOTED


def test_staging_does_not_vouch_for_a_rollout_that_names_no_environment(
    controller, server, release, pin
):
    release("1", count=200, environment="staging")
    pin()
    release("2", count=200, environment="staging")
    release("1", environment="prod")
    assert_held(controller(server.url, "2"), "Name the rollout's environment")
    rollout = controller(server.url, "2", environment="staging")
    assert rollout.tick() == rollout.PROMOTED


def test_a_name_is_not_taken_by_asking_about_it_early(roll_out, release):
    assert roll_out(spec="the last release's").tick() == "Running"
    release("2", count=500)
    rollout = roll_out()
    assert rollout.tick() == rollout.PROMOTED


def test_a_manifest_that_still_names_the_last_release_promotes_nothing(roll_out, release, clock):
    release("2", count=500)
    for _ in range(16):
        clock.advance(4 * MINUTE)
        release("2")
    assert_held(roll_out("2"), "has run for over an hour")
    release("3", ms=900.0)
    assert_held(roll_out("2"), "'3' started after it")


def test_the_pinned_version_is_a_candidate_only_beside_another(roll_out, release, clock):
    release("1", count=500)
    assert_held(roll_out("1"), "is pinned")
    for _ in range(15):
        clock.advance(MINUTE)
        release("2")
    release("1", count=500)
    rollout = roll_out("1")
    assert rollout.tick() == rollout.PROMOTED


def test_a_canary_that_waited_for_hours_is_still_a_candidate(roll_out, release, clock):
    for _ in range(2 * 7):
        clock.advance(HOUR / 2)
        release("1")
        release("2")
    assert_held(roll_out("1"), "'2' started after it")
    rollout = roll_out("2")
    assert rollout.tick() == rollout.PROMOTED


@pytest.mark.parametrize(("ms", "end"), [(300.0, "PROMOTED"), (450.0, "ROLLED_BACK")])
def test_a_control_stands_in_for_the_baseline(controller, server, release, ms, end):
    for _ in range(3):
        release("2", ms, 200)
        release("1", 300.0, 200)
    rollout = controller(server.url, "2", against_version="1")
    assert rollout.tick() == getattr(rollout, end)


def test_overrides_arrive_as_strings(roll_out, release):
    release("2", ms=150.0, count=30)
    wide = "latency_p50_ms=60%, latency_p95_ms=60%"
    rollout = roll_out(tolerances=wide, min_samples="30", since="10m", environment="unset")
    assert rollout.tick() == rollout.PROMOTED


def test_cases_in_the_baseline_do_not_hold_a_rollout(controller, server, release, service):
    release("1", count=200)
    service.snapshot(Selection(project="shop"), SnapshotOptions(cases={"greets": {"pass": True}}))
    release("2", count=200)
    rollout = controller(server.url, "2")
    assert rollout.tick() == rollout.PROMOTED


@pytest.mark.parametrize("ms", [100.0, 150.0])
def test_no_mistake_promotes_or_signals_a_rollback(roll_out, release, controller, server, ms):
    release("2", ms, 500)
    assert_held(roll_out(project="shpo"), "No baseline is recorded")
    assert_held(roll_out("${VERSION}"), "no spans of version")
    for body in ({"enviroment": "prod"}, {"environment": ""}, {"looks": "0"}, {"tolerances": "a"}):
        assert_refused(roll_out(**body))
    for version in ("all", "", " "):
        assert_refused(roll_out(version))
    routes = [*httpx.get(f"{server.url}/openapi.json").json()["paths"], "/v1/traces", "/project"]
    others = [path for path in routes if controller.__name__.lower() not in path]
    scoped = [f"{path}?project=shop" for path in others]
    for path in (*others, *scoped, "/", "/api/v1/argo/check/", "?a=b", "a"):
        rollout = roll_out()
        rollout.retarget(path)
        assert_refused(rollout)
    assert_refused(controller(f"http://{free_addresses(1)[0]}", "2"))


def test_a_broken_store_neither_promotes_nor_signals_a_rollback(roll_out, release, database):
    release("2", count=500)
    with database.write() as connection:
        connection.exec_driver_sql("DROP TABLE buckets")
    rollout = roll_out()
    assert_refused(rollout)
    assert rollout.replies[-1].status_code == 503


def test_an_older_argo_does_not_take_a_run_that_never_decided_for_a_success(server, release, pin):
    release("1")
    pin()
    rollout = Argo(server.url, "2", knows_success_limit=False)
    assert run_out(rollout) == "Inconclusive"
    assert int(rollout.web["jsonBody"]["looks"]) == rollout.metric["count"]


def test_names_stay_text_in_replies_and_the_log(controller, server, release, pin, caplog):
    caplog.set_level(logging.INFO, "driftgate")
    name = '<b>"a|b/c"\\ %s+&\x1b[31m\x9b\n::error::'
    release("1", count=200, project=name)
    pin(name)
    release(name, ms=150.0, count=200, project=name)
    rollout = controller(server.url, name, project=name)
    assert rollout.tick() == rollout.ROLLED_BACK
    assert repr(name) in rollout.replies[-1].json()["summary"]
    assert rollout.replies[-1].text.isprintable()
    (message,) = [each.message for each in caplog.records if "rollback" in each.message]
    assert message.isprintable()


@pytest.mark.parametrize("mistake", [{}, {"looks": "many"}, {"project": "shpo"}])
def test_flaggers_token_is_never_repeated(server, release, pin, clock, caplog, mistake):
    caplog.set_level(logging.INFO, "driftgate")
    release("1", count=200)
    pin()
    clock.advance(SECOND)
    release("2", count=200)
    rollout = Flagger(server.url, "2", token="hunter2", **mistake)
    assert (rollout.tick() == rollout.PROMOTED) == (not mistake)
    assert "flagger_rollback" in caplog.text
    assert "hunter2" not in caplog.text + "".join(reply.text for reply in rollout.replies)
