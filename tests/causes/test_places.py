"""A drift says where its slow or failed requests gather, and since when."""

import pytest

from driftgate.clock import HOUR, MINUTE, to_instant
from driftgate.store.schema import sampled_spans, stretches
from tests.causes.conftest import called, served

HEALTHY = served("GET /items", 100)


def places(result):
    return {(p.attribute, p.value) for each in result.findings for p in each.places}


def in_regions(system, version, eu_ms, us_ms):
    for region, ms in (("eu", eu_ms), ("us", us_ms)):
        for pod in range(3):
            resource = {"cloud.region": region, "k8s.pod.name": f"{region}-{version}-{pod}"}
            system.send(
                served("GET /items", ms), 60, version=version, resource=resource, sigma=0.25
            )


def test_one_slow_region_of_two_is_named(system):
    in_regions(system, "1", 100, 100)
    system.pin()
    in_regions(system, "2", 200, 100)
    result = system.check()
    assert places(result) == {("cloud.region", "eu")}
    assert "Mostly in cloud.region eu." in result.summary


def test_a_slowdown_everywhere_names_no_place(system):
    in_regions(system, "1", 100, 100)
    system.pin()
    in_regions(system, "2", 140, 140)
    result = system.check()
    assert (result.verdict, places(result)) == ("drift", set())


@pytest.mark.parametrize(
    ("eu_ms", "us_ms", "named"),
    [(400, 160, set()), (600, 150, set()), (800, 100, {("cloud.region", "eu")})],
)
def test_a_region_that_was_always_slower_is_named_only_if_it_got_worse(system, eu_ms, us_ms, named):
    def send(version, eu_ms, us_ms):
        for region, ms, count in [("us", us_ms, 45), ("eu", eu_ms, 15)] * 10:
            more = {"version": version, "resource": {"cloud.region": region}}
            system.send(served("GET /items", ms), count, sigma=0.1, **more)

    send("1", 400, 100)
    system.pin()
    send("2", eu_ms, us_ms)
    result = system.check()
    assert (result.verdict, places(result)) == ("drift", named)


def test_a_region_that_always_failed_more_is_not_named(system):
    def send(version, us_failures):
        for region, failures, count in [("us", us_failures, 400), ("eu", 16, 20)] * 5:
            more = {"version": version, "resource": {"cloud.region": region}}
            system.send(served("GET /items", 100, failed=True), failures, **more)
            system.send(HEALTHY, count - failures, **more)

    send("1", 1)
    system.pin()
    send("2", 120)
    result = system.check()
    assert (result.verdict, places(result)) == ("drift", set())


def test_a_place_is_named_when_the_pinned_traces_are_gone(system, database, upkeep, clock):
    in_regions(system, "1", 100, 100)
    system.pin()
    clock.advance(HOUR)
    upkeep.run()
    with database.write() as connection:
        connection.execute(sampled_spans.delete())
        connection.execute(stretches.delete())
    in_regions(system, "2", 200, 100)
    assert places(system.check()) == {("cloud.region", "eu")}


def test_one_failing_pod_of_thirty_is_named(system):
    system.send(HEALTHY, 3_000)
    system.pin()
    for pod in range(30):
        resource = {"cloud.region": "eu" if pod % 2 else "us", "k8s.pod.name": f"shop-{pod}"}
        system.send(served("GET /items", 100, failed=pod == 7), version="2", resource=resource)
    result = system.check()
    assert places(result) == {("k8s.pod.name", "shop-7")}
    (errors,) = (each for each in result.findings if each.status == "drift")
    assert [system.traces[each.trace_id].failed for each in errors.examples] == [True] * 3
    assert errors.causes == []


def test_a_slow_pod_of_a_callee_is_named_with_its_project(system):
    def send(version, slow_pod):
        for pod in [0, 1, 2, 3] * 5:
            callee = called("cart", "GET /cart", 200 if pod == slow_pod else 50)
            resource = {"k8s.pod.name": f"pod-{pod}"}
            system.send(served("GET /items", 10, callee), 10, version=version, resource=resource)

    send("1", None)
    system.pin()
    send("2", 3)
    assert "Mostly in k8s.pod.name pod-3 in cart." in system.check().summary


def test_a_change_within_a_release_has_its_time(days, clock):
    days.run(60, {})
    days.pin()
    days.run(20, {"version": "2"})
    began = clock.now()
    days.run(25, {"version": "2", "ms": 200})
    assert abs(to_instant(days.check().began_at) - began) <= MINUTE
