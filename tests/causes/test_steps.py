"""A drift names the step and the project that it comes from, and no other."""

from dataclasses import replace

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from driftgate.baselines.file import read_baseline, write_baseline
from driftgate.causes import sample
from driftgate.causes.profiles import MOST_STEPS
from driftgate.clock import HOUR, to_instant
from driftgate.config import Settings
from driftgate.documents.causes import Profiles
from driftgate.errors import MalformedError
from driftgate.grant import EVERYTHING
from driftgate.service.service import Service
from driftgate.store import journal
from driftgate.traces import stretches
from tests.causes.conftest import Work, called, lost, served
from tests.support.ingest import Ingest, Upkeep
from tests.support.spans import request, span

QUERY = Work("SELECT items", 2)


def items(queries=1):
    return served("GET /items", 20, *[QUERY] * queries)


def checkout(cart_ms=10, render_ms=10, **more):
    cart = called("cart", "GET /cart", 5, Work("SELECT lines", cart_ms), **more)
    return served("GET /checkout", 10, cart, Work("render", render_ms))


def named(result):
    return [(cause.project, cause.step) for cause in result.causes]


@pytest.fixture
def narrow(database, settings, clock):
    """The service, for a token that may read only the entry project."""
    grant = replace(EVERYTHING, name="ci", projects=frozenset({"shop"}))
    return Service(database, settings, clock, grant=grant)


def test_a_query_in_a_loop_is_named_with_its_count(system):
    result = system.release(items(), items(25), sigma=0)
    (cause,) = result.causes
    assert (cause.step, cause.baseline_count, cause.current_count) == ("SELECT items", 1, 25)
    assert cause.current_ms == pytest.approx(50)
    assert "Cause: SELECT items: 1 -> 25 a request, +48 ms of the +48 ms." in result.summary
    assert [system.traces[each.trace_id] for each in cause.examples] == [items(25)] * 3
    assert system.traces[result.findings[0].baseline_example.trace_id] == items()


def test_an_unchanged_release_has_no_causes_and_reads_no_traces(system, monkeypatch):
    system.send(checkout(), sigma=0.3)
    system.pin()
    system.send(checkout(), version="2", sigma=0.3)
    monkeypatch.delattr(journal, "read_sampled")
    monkeypatch.delattr(stretches, "packed_spans")
    result = system.check()
    assert (result.verdict, result.causes) == ("pass", [])
    assert not any(each.causes or each.places or each.examples for each in result.findings)


def test_only_the_operation_that_drifted_has_causes(system):
    for version, queries in (("1", 1), ("2", 25)):
        system.send(items(queries), version=version)
        system.send(checkout(), 300, version=version, sigma=0.2)
        if version == "1":
            system.pin()
    assert [(c.operation, c.step) for c in system.check().causes] == [("GET /items", QUERY.name)]


def test_parallel_children_leave_their_parent_its_own_time(system):
    def fan_out(ms):
        return served("GET /items", 20, *[Work("fetch", ms)] * 5, is_parallel=True)

    result = system.release(fan_out(30), fan_out(60))
    steps = system.service.baseline("shop", None, None).profiles.operations["GET /items"].steps
    assert [step.ms for step in steps] == pytest.approx([20, 150], rel=0.02)
    assert named(result) == [("shop", "fetch")]
    assert ", against the +3" in result.summary


@pytest.mark.parametrize("is_folded", [False, True])
@pytest.mark.parametrize("version", ["1", "2"])
def test_a_slow_callee_is_named_with_its_release(system, upkeep, clock, version, is_folded):
    def send(*work, **more):
        system.send(*work, **more)
        if is_folded:
            clock.advance(HOUR / 60)
            upkeep.run()

    send(checkout())
    system.pin()
    send(checkout(60), version="2", versions={"cart": version})
    result = system.check()
    assert named(result) == [("cart", "SELECT lines")]
    assert result.causes[0].versions == [version]
    assert bool(result.causes[0].released_at) == ("after its release" in result.summary)
    assert bool(result.causes[0].released_at) == (version == "2")


@pytest.mark.parametrize("skew_ms", [0, 500, -500])
def test_time_on_the_network_is_the_callees_whatever_its_clock_says(system, skew_ms):
    result = system.release(checkout(), checkout(network_ms=50, skew_ms=skew_ms))
    assert named(result) == [("cart", "GET /cart")]
    assert result.causes[0].rise == pytest.approx(49, abs=1)


def test_a_consumer_is_not_waited_for(system):
    def order(ms, render_ms):
        consumer = Work("process", ms, kind=Span.SPAN_KIND_CONSUMER, project="mail", skew_ms=900)
        return served("POST /order", 500, Work("render", render_ms), consumer)

    assert "mail" not in dict(named(system.release(order(1, 10), order(100, 300))))


@pytest.mark.parametrize("side", ["pin", "window"])
@pytest.mark.parametrize("missing", ["callee", "leaf", "middle"])
def test_missing_spans_invent_no_cause(system, missing, side):
    def work(render_ms, is_whole):
        whole = checkout(80, render_ms)
        client, render = whole.children
        (server,) = client.children
        broken = {
            "callee": lost(server),
            "leaf": replace(server, children=[lost(server.children[0])]),
            "middle": replace(server, is_lost=True),
        }[missing]
        children = [replace(client, children=[broken]), render]
        return whole if is_whole else replace(whole, children=children)

    system.send(work(10, True), 50)
    system.send(work(10, side != "pin"), 50)
    system.pin()
    system.send(work(50, True), 50, version="2")
    system.send(work(50, side != "window"), 50, version="2")
    assert named(system.check()) == [("shop", "render")]


def test_a_thin_sample_says_so(system, database, clock):
    system.send(items())
    system.pin()
    settings = Settings(sample={"spans_an_hour": 300})
    system.ingest = Ingest(database, settings, clock)
    system.send(items(25), version="2")
    clock.advance(HOUR / 60)
    Upkeep(database, settings, clock).run()
    result = system.check()
    assert result.verdict == "drift"
    assert any("sample is thin" in note for note in result.notes)


def test_only_the_latest_hours_of_a_long_window_are_read(system, clock, upkeep, monkeypatch):
    monkeypatch.setattr(sample, "ENOUGH_SPANS", 2_000)
    for _ in range(5):
        system.send(items(), 40)
        clock.advance(HOUR)
        upkeep.run()
    assert system.pin().baseline.profiles.operations["GET /items"].requests == 2 * 40 - 1


def test_a_share_of_the_traces_is_taken_whole_when_there_are_too_many(
    system, clock, upkeep, monkeypatch
):
    monkeypatch.setattr(sample, "MOST_SPANS", 500)
    system.send(checkout(), 400)
    clock.advance(HOUR / 60)
    upkeep.run()
    profile = system.pin().baseline.profiles.operations["GET /checkout"]
    assert 70 < profile.requests < 130
    assert [step.count for step in profile.steps] == [1] * 5


def test_a_callee_that_keeps_few_traces_is_not_followed(system, database, clock):
    system.send(checkout())
    system.pin()
    system.send(checkout(60), version="2")
    system.ingest.export(request([span(clock.now()) for _ in range(40_000)], "cart"))
    clock.advance(HOUR / 60)
    Upkeep(database, Settings(sample={"spans_an_hour": 1_000}), clock).run()
    result = system.check()
    assert named(result) == [("shop", "GET")]
    assert any("not followed into other projects" in note for note in result.notes)


def test_a_step_that_was_too_small_to_pin_is_not_called_new(system):
    def many(ms):
        others = [Work(f"step_{letter}{other}", 1) for letter in "ghijkl" for other in "mnopqr"]
        return served("GET /items", 5, *others, Work("tiny", ms))

    (cause,) = system.release(many(0.01), many(30), 40).causes
    assert (cause.step, cause.baseline_count) == ("tiny", None)
    pinned = system.service.baseline("shop", None, None).profiles.operations["GET /items"]
    assert len(pinned.steps) == MOST_STEPS


def test_a_callee_that_was_rolled_back_was_released_when_it_came_back(system, upkeep, clock):
    system.send(checkout(), version="0", versions={"cart": "0"})
    clock.advance(72 * HOUR)
    upkeep.run()
    system.send(checkout())
    system.pin()
    clock.advance(48 * HOUR)
    upkeep.run()
    came_back = clock.now()
    system.send(checkout(60), version="2", versions={"cart": "0"})
    assert 0 <= to_instant(system.check().causes[0].released_at) - came_back < HOUR


def test_the_first_batch_from_a_fast_clock_is_in_its_window(system):
    result = system.release(items(), replace(items(25), skew_ms=20_000))
    assert named(result) == [("shop", "SELECT items")]


def test_a_canary_is_compared_with_its_control(system):
    for _ in range(3):
        system.send(items(), 50)
        system.send(items(25), 50, version="2")
    assert named(system.check(version="2", against_version="1")) == [("shop", "SELECT items")]


def test_a_token_sees_no_step_of_a_project_that_it_may_not_read(system, narrow):
    system.send(checkout())
    wide = system.pin().baseline
    system.send(checkout(60), version="2")
    assert "SELECT lines" in repr(wide)
    results = [system.check(narrow), system.check(narrow, baseline=wide)]
    for result in results:
        assert named(result) == [("shop", "GET")]
        assert result.causes[0].baseline_ms == pytest.approx(16, abs=0.5)
    shown = [
        *results,
        narrow.verdicts(),
        narrow.baseline("shop", None, None),
        narrow.restore("shop", None, 1, force=False),
        system.pin(narrow),
    ]
    assert "cart" not in repr(shown)
    assert "SELECT lines" not in repr(shown)


def test_a_callee_that_the_pin_could_not_see_is_not_taken_for_new(system, narrow):
    system.send(checkout(80))
    system.pin(narrow)
    system.send(checkout(80, 50), version="2")
    assert named(system.check()) == [("shop", "render")]


def test_a_file_holds_what_a_check_needs(system, tmp_path):
    system.send(checkout())
    baseline, path = system.pin().baseline, tmp_path / "baseline.json"
    write_baseline(path, baseline)
    assert read_baseline(path) == baseline
    assert sum('"SELECT lines", "project": "cart"' in e for e in path.read_text().split("\n")) == 1
    system.send(checkout(60), version="2")
    assert named(system.check(baseline=read_baseline(path))) == [("cart", "SELECT lines")]

    without = system.check(baseline=replace(baseline, version=1, profiles=Profiles()))
    assert (without.verdict, without.causes) == ("drift", [])

    trace_id = baseline.profiles.operations["GET /checkout"].trace_id
    path.write_text(path.read_text().replace(trace_id, "../../admin"))
    with pytest.raises(MalformedError, match="trace_id must be 32"):
        read_baseline(path)
