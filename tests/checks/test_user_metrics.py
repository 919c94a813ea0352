"""Metrics that the config defines. The service here has no config, as with a bare `--store`."""

import pytest
from pydantic import ValidationError

from driftgate.clock import SECOND
from driftgate.config import Settings
from driftgate.errors import DriftgateError
from tests.support.ingest import Ingest
from tests.support.spans import request, span

REWARD = {"span": "judge", "attribute": "app.reward", "statistic": "mean", "worse": "lower"}


@pytest.fixture
def judge(database, clock):
    def send(reward, definition=REWARD, count=50, ms=100):
        clock.advance(SECOND)
        attributes = {"app.reward": reward, "app.other": reward}
        spans = [span(clock.now(), ms, "judge", attributes=attributes) for _ in range(count)]
        Ingest(database, Settings(metrics={"reward": definition}), clock).export(request(spans))

    return send


def reward(result):
    return next(each for each in result.findings if each.metric == "reward")


@pytest.mark.parametrize(
    ("later", "flags", "status", "improved"),
    [
        (-2.1, [], "ok", False),
        (-3.0, [], "drift", False),
        (-1.0, [], "drift", True),
        (-1.0, ["reward=worse"], "ok", True),
        (-3.0, ["reward=worse"], "drift", False),
        (-3.0, ["reward=1.5"], "ok", False),
    ],
)
def test_a_negative_score_is_worse_when_lower(shop, judge, later, flags, status, improved):
    judge(-2.0)
    baseline = shop.pin(record=False).baseline
    judge(later)
    found = reward(shop.check(*flags, baseline=baseline))
    assert (found.status, found.improved) == (status, improved)
    assert found.delta == pytest.approx((later + 2) / 2)


def test_the_config_sets_a_tolerance_for_a_spans_duration(reach, judge):
    timed = {"span": "judge", "statistic": "p95"}
    shop = reach(metrics={"reward": timed}, policy={"tolerances": {"reward": "50ms"}})
    judge(None, timed)
    shop.pin()
    judge(None, timed, ms=140)
    found = reward(shop.check())
    assert (found.status, found.unit, found.current) == ("ok", "ms", 140)


@pytest.mark.parametrize(
    "change", [{"attribute": "app.other"}, {"statistic": "p50"}, {"span": None}]
)
@pytest.mark.parametrize("old_spans_too", [0, 50])
def test_a_changed_definition_is_not_compared(shop, judge, change, old_spans_too):
    judge(1.0)
    shop.pin()
    judge(1.0, count=old_spans_too)
    judge(1.0, REWARD | change)
    result = shop.check()
    assert (result.exit_code, reward(result).status, reward(result).delta) == (
        2,
        "unmeasured",
        None,
    )
    assert "definition" in result.summary


def test_an_attribute_that_goes_missing_is_unmeasured(shop, judge):
    judge(1.0)
    shop.pin()
    judge(1.0)
    judge(None)
    assert reward(shop.check()).reason == "the share of spans that report it fell from 100% to 50%"


def test_a_flag_for_an_undefined_metric_is_an_error(pinned_shop):
    with pytest.raises(DriftgateError, match="Unknown metric 'reward'"):
        pinned_shop.check("reward=5%")


def test_a_built_in_name_is_refused():
    with pytest.raises(ValidationError, match="error_rate is a built-in metric"):
        Settings(metrics={"error_rate": REWARD})
