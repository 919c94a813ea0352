"""Which spans a check judges, as a table. Times are minutes before now."""

import pytest

from driftgate.clock import MINUTE, to_datetime
from driftgate.documents.figures import Scope, Window
from driftgate.documents.requests import Selection
from driftgate.measure.labels import Stream
from driftgate.releases.activity import Activity
from driftgate.releases.choose import Question, Refusal, choose
from driftgate.series.reading import Slot
from tests.support.clock import NOON


def at(minutes_ago):
    return NOON - int(minutes_ago * MINUTE)


def ran(version, start, end):
    """A hundred requests in every minute."""
    edges = [(at(minute), at(minute - 1) - 1) for minute in range(start, end, -1)]
    return [Slot(Stream("shop", "unset", version), a, b, 100, a, b) for a, b in edges]


def ask(slots, control=None, is_rollout=False, **selectors):
    pin = Window(period="week", end=to_datetime(at(120)), service_versions=["1"])
    activity = Activity(Scope("shop", "unset"), sorted(slots, key=lambda s: s.first), [], [])
    question = Question(
        selection=Selection(**selectors),
        now=NOON,
        pin=None if control else pin,
        control=control,
        is_rollout=is_rollout,
    )
    answer = choose(activity, question)
    if isinstance(answer, Refusal):
        return answer.reason.code
    minutes = round((NOON - answer.window.start) / MINUTE)
    return *answer.versions, minutes, answer.doubt and answer.doubt.code


STABLE = ran("1", 300, 0)


@pytest.mark.parametrize(
    ("slots", "asked", "answer"),
    [
        (STABLE, {}, ("1", 120, None)),
        (ran("1", 300, 60) + ran("2", 60, 0), {}, ("2", 120, None)),
        (ran("1", 300, 70), {}, ("1", 120, "silent")),
        (ran("1", 300, 70), {"period": "6h"}, ("1", 120, None)),
        (STABLE + ran("2", 30, 0), {}, "several_versions"),
        (STABLE + ran("2", 30, 0), {"service_version": "all"}, ("1", "2", 120, None)),
        (STABLE + ran("2", 200, 0), {"service_version": "2", "since": "3h"}, ("2", 180, None)),
        (STABLE, {"service_version": "2", "since": "1h"}, ("2", 60, "all_of")),
        (STABLE + ran("2", 30, 0), {"control": "1"}, ("2", 30, None)),
        (STABLE + ran("2", 90, 60) + ran("2", 10, 0), {"control": "1"}, ("2", 10, None)),
        (STABLE, {"control": "1"}, "no_candidate"),
        (ran("1", 300, 60) + ran("2", 50, 0), {"control": "1"}, "never_together"),
        (STABLE + ran("2", 30, 10), {"is_rollout": True, "service_version": "2"}, "rollout_silent"),
        (STABLE, {"is_rollout": True, "service_version": "1"}, "rollout_pinned"),
    ],
)
def test_the_choice(slots, asked, answer):
    assert ask(slots, **asked) == answer
