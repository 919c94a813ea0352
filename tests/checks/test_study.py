"""The study measures the product, and can fail."""

from collections import Counter

import numpy as np

from benchmarks.study.__main__ import misses, study
from benchmarks.study.series import all_series
from benchmarks.study.windows import baseline_of


def test_the_study_pins_what_the_service_pins(shop):
    latencies = np.random.default_rng(1).lognormal(5, 1, 300).round(3)
    shop.send(ms=list(latencies), name="route0")
    served = shop.pin().baseline
    studied = baseline_of({"latency": latencies, "operation": np.zeros(300, int)})
    assert studied.metrics == served.metrics
    assert studied.breakdown == served.breakdown
    assert studied.sketches == served.sketches


def test_the_study_reports_a_missed_target():
    series = next(each for each in all_series() if each.name == "Skewed latency")
    shares = study(5, series)
    assert [*misses(series, shares)] == []
    noisier = shares + Counter({(200, "wait", "drift"): 2})
    assert [*misses(series, noisier)] == ["false drift (200, wait)"]
