import pytest
import yaml
from pydantic import ValidationError

from driftgate.config import Settings
from driftgate.documents.result import Tolerance
from driftgate.errors import DriftgateError
from driftgate.gate.policy import PolicyConfig, resolve_policy

LAYERED = """
min_samples: 30
tolerances:
  latency_p50_ms: 30%, worse
  latency_p95_ms: 40%
  error_rate: off
projects:
  shop:
    min_samples: 50
    tolerances:
      latency_p50_ms: 50ms
      error_rate: on
"""


def config(text):
    return Settings(policy=yaml.safe_load(text)).policy


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("latency_p95_ms=25%", Tolerance(relative=0.25)),
        ("latency_p95_ms=0%", Tolerance(relative=0)),
        ("latency_p95_ms=50ms", Tolerance(absolute=50)),
        ("latency_p95_ms = 1.5 s", Tolerance(absolute=1500)),
        ("latency_p95_ms=worse", Tolerance(relative=0.2, direction="worse")),
        ("error_rate=1pt", Tolerance(absolute=0.01)),
        ("error_rate=50%,1pt,worse", Tolerance(relative=0.5, absolute=0.01, direction="worse")),
    ],
)
def test_a_tolerance_is_a_share_an_amount_or_a_direction(flag, expected):
    rules = resolve_policy(PolicyConfig(), "shop", [flag]).rules
    assert rules[flag.split("=")[0].strip()].tolerance == expected


def test_each_layer_overrides_the_one_before():
    other = resolve_policy(config(LAYERED), "other")
    assert other.min_samples == 30
    assert other.rules["error_rate"].off
    assert other.rules["latency_p50_ms"].tolerance == Tolerance(relative=0.3, direction="worse")

    shop = resolve_policy(config(LAYERED), "shop")
    assert shop.min_samples == 50
    assert not shop.rules["error_rate"].off
    assert shop.rules["latency_p50_ms"].tolerance == Tolerance(absolute=50, direction="worse")
    assert shop.rules["latency_p95_ms"].tolerance == Tolerance(relative=0.4)

    flagged = resolve_policy(config(LAYERED), "shop", ["latency_p50_ms=5%,both"], 7)
    assert flagged.min_samples == 7
    assert flagged.rules["latency_p50_ms"].tolerance == Tolerance(relative=0.05)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["latency_p95=25%"], "'latency_p95'. Did you mean latency_p95_ms"),
        (["latency_p95_ms"], "takes METRIC=25%"),
        (["latency_p95_ms="], "Cannot read ''"),
        (["latency_p95_ms=25"], "Cannot read '25'"),
        (["latency_p95_ms=-5%"], "Cannot read"),
        (["latency_p95_ms=inf%"], "Cannot read"),
        (["latency_p95_ms=2pt"], r"an amount \(2ms\)"),
        (["error_rate=50ms"], r"an amount \(2pt\)"),
        (["error_rate=5%,9%"], "more than one relative amount"),
        (["error_rate=5%", "error_rate=off"], "twice"),
    ],
)
def test_a_bad_flag_is_named(flags, message):
    with pytest.raises(DriftgateError, match=message):
        resolve_policy(PolicyConfig(), "shop", flags)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("min_sample: 5", "min_sample"),
        ("min_samples: 0", "min_samples"),
        ("tolerances: {eror_rate: 5%}", "eror_rate"),
        ("tolerances: {error_rate: 0.05}", "0.05"),
        ("projects: {shop: {tolerance: {}}}", "projects.shop.tolerance"),
    ],
)
def test_a_mistake_in_the_config_is_named(text, named):
    with pytest.raises(ValidationError, match=named):
        config(text)
