"""A health probe shows that a version is up, and not that it is at work."""

import pytest

from driftgate.clock import HOUR, MINUTE

PROBE = "GET /healthz"


@pytest.mark.parametrize("folded", [False, True])
def test_an_idle_old_version_is_not_judged_in_place_of_the_new(pinned_shop, upkeep, clock, folded):
    shop = pinned_shop
    shop.send(version="1")
    clock.advance(5 * MINUTE)
    shop.send(ms=400, version="2")
    for _ in range(3):
        shop.send(1, name=PROBE, version="1")
        clock.advance(MINUTE)
        if folded:
            upkeep.run()
    result = shop.check()
    assert (result.verdict, result.window.service_versions) == ("drift", ["2"])


def test_a_new_version_that_only_answers_probes_does_not_pass_on_the_old(pinned_shop, clock):
    pinned_shop.send(version="1")
    clock.advance(5 * MINUTE)
    pinned_shop.send(1, name=PROBE, version="2")
    result = pinned_shop.check()
    assert (result.verdict, result.window.service_versions) == ("inconclusive", ["2"])


def test_probes_do_not_keep_old_traffic_fresh(pinned_shop, clock):
    pinned_shop.send()
    clock.advance(2 * HOUR)
    pinned_shop.send(1, name=PROBE)
    result = pinned_shop.check()
    assert result.verdict == "inconclusive"
    assert "silent" in result.summary
