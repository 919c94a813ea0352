"""Which spans a check judges, as a table. Times are minutes before now."""

from dataclasses import replace

import pytest

from driftgate.clock import MINUTE, to_datetime
from driftgate.documents.figures import Scope, Window
from driftgate.documents.requests import Selection
from driftgate.measure.labels import Stream
from driftgate.releases.activity import Activity
from driftgate.releases.choose import Question, Refusal, choose
from driftgate.series.buckets import FOREVER
from driftgate.series.reading import Slot
from driftgate.store.rejections import Rejection
from tests.support.clock import NOON


def at(minutes_ago):
    return NOON - int(minutes_ago * MINUTE)


def ran(version, start, end):
    """A hundred requests in every minute."""
    edges = [(at(minute), at(minute - 1) - 1) for minute in range(start, end, -1)]
    return [Slot(Stream("shop", "unset", version), a, b, 100, a, b) for a, b in edges]


def probed(version, start, end):
    return [replace(s, spans=1, first_work=FOREVER, last_work=0) for s in ran(version, start, end)]


def stray(version, minute, spans=1):
    return [replace(ran(version, minute, minute - 1)[0], spans=spans, last_work=at(minute))]


def rejected(version, minute, count=100, reason="future"):
    return [Rejection("shop", "unset", version, reason, count, at(minute), at(minute))]


def elsewhere(slots):
    return [replace(s, stream=replace(s.stream, environment="renamed")) for s in slots]


def ask(history, control=None, asker="check", store_trouble=False, **selectors):
    """Version 1 was pinned two hours ago."""
    pin = Window(period="week", end=to_datetime(at(120)), service_versions=["1"])
    slots = sorted((each for each in history if isinstance(each, Slot)), key=lambda s: s.first)
    activity = Activity(
        Scope("shop", "unset"),
        [each for each in slots if each.stream.environment == "unset"],
        [each for each in slots if each.stream.environment != "unset"],
        [each for each in history if isinstance(each, Rejection)],
        store_trouble,
    )
    question = Question(
        selection=Selection(**selectors),
        now=NOON,
        asker=asker,
        pin=None if control else pin,
        control=control,
    )
    answer = choose(activity, question)
    if isinstance(answer, Refusal):
        return answer.reason.code
    minutes = round((NOON - answer.window.start) / MINUTE)
    codes = [each.code for each in (answer.obstacle, *answer.doubts) if each]
    return *answer.versions, minutes, *codes, *["and recent"] * bool(answer.recent)


STABLE = ran("1", 300, 0)
REPLACED = ran("1", 300, 60) + ran("2", 60, 0)
UPGRADED = ran("0", 400, 300) + STABLE
ROLLED_BACK = ran("1", 300, 60) + ran("2", 60, 30) + ran("1", 30, 0)
WATCH, ROLL = {"asker": "watcher"}, {"asker": "rollout", "service_version": "2"}

TABLE = {
    "one version that never changes": (STABLE, {}, ("1", 120, "and recent")),
    "a new release": (REPLACED, {}, ("2", 60)),
    "a new release beside the pinned one": (STABLE + ran("2", 30, 0), {}, ("2", 30)),
    "one that has just died": (STABLE + ran("2", 30, 2), {}, ("2", 30)),
    "one that died a while ago": (STABLE + ran("2", 60, 30), {}, ("2", 60, "silent")),
    "a watcher passes over the dead": (STABLE + ran("2", 60, 30), WATCH, ("1", 120, "and recent")),
    "one that died before the pin": (STABLE + ran("2", 250, 200), {}, "no_new_release"),
    "one that only answers probes": (STABLE + probed("2", 9, 0), {}, ("2", 9, "only_probes")),
    "one whose spans were rejected": (STABLE + rejected("2", 5), {}, ("2", 5, "all_of")),
    "one that was mostly rejected": (
        REPLACED + rejected("2", 5, 70),
        {"service_version": "2"},
        ("2", 60, "rejected_share"),
    ),
    "one that renamed its environment": (
        STABLE + elsewhere(ran("2", 9, 0)),
        {},
        ("1", 120, "new_environment", "and recent"),
    ),
    "an environment that was always there": (REPLACED + elsewhere(ran("3", 300, 0)), {}, ("2", 60)),
    "a store that refuses writes": (REPLACED, {"store_trouble": True}, ("2", 60, "store_trouble")),
    "no new release": (UPGRADED, {}, "no_new_release"),
    "the pinned version by name": (UPGRADED, {"service_version": "1"}, ("1", 120, "and recent")),
    "the pinned version by time": (UPGRADED, {"since": "20m"}, ("1", 20)),
    "the pinned version, watched": (UPGRADED, WATCH, ("1", 120, "and recent")),
    "a stray span is no return": (REPLACED + stray("1", 1), {}, ("2", 60)),
    "a few may be one": (
        ran("1", 300, 60) + ran("2", 60, 3) + stray("1", 1, spans=9),
        {},
        ("2", 60, "may_be_back"),
    ),
    "a rollback": (ROLLED_BACK, {}, ("1", 30, "rolled_back")),
    "a rollback by name": (ROLLED_BACK, {"service_version": "1"}, ("1", 30)),
    "two new ones together": (ran("2", 30, 0) + ran("3", 20, 0), {}, "several_versions"),
    "two new ones, hours apart": (ran("2", 110, 0) + ran("3", 20, 0), {}, ("3", 20)),
    "two new ones, watched": (ran("2", 30, 0) + ran("3", 20, 0), WATCH, ("3", 20)),
    "a dead exporter": (ran("1", 300, 70), {}, ("1", 120, "silent")),
    "old traffic on request": (ran("1", 300, 70), {"period": "6h"}, ("1", 120)),
    "a job that runs every half hour": (
        [slot for minute in range(115, 0, -30) for slot in ran("2", minute, minute - 1)],
        {},
        ("2", 115, "and recent"),
    ),
    "a blend": (REPLACED, {"service_version": "all", "since": "3h"}, ("1", "2", 120)),
    "a version that sent nothing": (
        STABLE,
        {"service_version": "2", "since": "1h"},
        ("2", 60, "all_of"),
    ),
    "a control": (STABLE + ran("2", 30, 0), {"control": "1"}, ("2", 30)),
    "a second try": (STABLE + ran("2", 90, 60) + ran("2", 10, 0), {"control": "1"}, ("2", 10)),
    "a control alone": (STABLE, {"control": "1"}, "no_candidate"),
    "one after the other": (
        ran("1", 300, 60) + ran("2", 50, 0),
        {"control": "1"},
        "never_together",
    ),
    "a rollout": (STABLE + ran("2", 30, 0), ROLL, ("2", 30)),
    "a rollout that has stopped": (STABLE + ran("2", 30, 10), ROLL, "rollout_silent"),
    "a rollout's first span on a retry": (
        STABLE + ran("2", 60, 30) + stray("2", 1),
        ROLL,
        ("2", 1),
    ),
    "a manifest that is out of date": (REPLACED + ran("3", 5, 0), ROLL, "rollout_superseded"),
    "a rollout of the pinned version": (STABLE, ROLL | {"service_version": "1"}, "rollout_pinned"),
}


@pytest.mark.parametrize(("history", "asked", "answer"), TABLE.values(), ids=TABLE)
def test_the_choice(history, asked, answer):
    assert ask(history, **asked) == answer
