"""`check --wait`, on a real store, with traffic that arrives while the fake clock sleeps."""

import random
import socket
from dataclasses import replace
from types import SimpleNamespace

import pytest

from driftgate.client import Client
from driftgate.clock import MINUTE, SECOND
from driftgate.documents.requests import CheckOptions, Selection
from driftgate.errors import DriftgateError, UnavailableError
from driftgate.waiting import MOST_LOOKS, wait_for_verdict
from tests.cli.conftest import cli, gate  # noqa: F401
from tests.support.spans import request, span


class Waiter:
    def __init__(self, shop):
        self.shop, self.clock = shop, shop.clock
        self.polls, self.lines = [], []
        self.is_down = lambda: False
        self.began = self.clock.now()

    @property
    def elapsed(self):
        return (self.clock.now() - self.began) / SECOND

    def arriving(self, count, ms=100.0, versions=("1",)):
        """So many requests in every pause."""

        def sleep_until(instant):
            self.clock.instant = max(self.clock.instant, instant)
            for version in versions:
                spans = [span(self.clock.now(), ms) for _ in range(count)]
                self.shop.ingest.export(request(spans, version=version))

        self.clock.sleep_until = sleep_until

    def check(self, selection, options):
        if self.is_down():
            raise UnavailableError("No answer.")
        self.polls.append(options)
        return self.shop.service.check(selection, options)

    def wait(self, length="5m", options=None, project="shop", **selectors):
        selection, options = Selection(project=project, **selectors), options or CheckOptions()
        return wait_for_verdict(self, selection, options, length, self.clock, self.lines.append)


@pytest.fixture
def waiter(pinned_shop):
    return Waiter(pinned_shop)


@pytest.mark.parametrize(("ms", "verdict"), [(100, "pass"), (140, "drift")])
def test_it_ends_as_soon_as_there_are_enough_samples(waiter, ms, verdict):
    waiter.arriving(10, ms)
    result = waiter.wait()

    assert (result.verdict, result.findings[0].current_samples) == (verdict, 20)
    assert waiter.elapsed == 4
    assert waiter.lines[1].startswith("Waiting, 298s left: latency_p50_ms has 10 of about 20 ")


def test_a_decided_check_does_not_wait(waiter):
    waiter.shop.send()
    assert (waiter.wait().verdict, len(waiter.polls), waiter.lines) == ("pass", 1, [])


def test_silence_is_inconclusive_at_the_deadline_and_is_reported_once(waiter):
    result = waiter.wait()
    assert (result.exit_code, waiter.elapsed, len(waiter.lines)) == (2, 300, 1)
    assert result.notes[-1] == "Waited 5m for more data."
    assert len(waiter.polls) < 70


def test_it_stops_when_more_data_cannot_help(waiter):
    assert waiter.wait(project="typo").exit_code == 4
    waiter.shop.send()
    never_reported = CheckOptions(tolerances=["llm_ttft_p95_ms=20%"])
    assert waiter.wait(options=never_reported).exit_code == 2
    assert (len(waiter.polls), waiter.lines) == (2, [])


def test_it_does_not_wait_for_cases_that_were_not_given(waiter):
    baseline = waiter.shop.service.baseline("shop", None, None)
    options = CheckOptions(baseline=replace(baseline, cases={"a": {"pass": True}}))
    assert (waiter.wait(options=options).exit_code, waiter.elapsed) == (2, 0)


@pytest.mark.parametrize("selector", [{"period": "10s"}, {"since": "10s"}])
def test_a_relative_window_grows_and_does_not_slide(waiter, selector):
    waiter.arriving(2)
    assert waiter.wait(**selector).verdict == "pass"


def test_it_waits_for_a_canary_to_start(waiter):
    waiter.arriving(10, versions=("1", "2"))
    result = waiter.wait(options=CheckOptions(against_version="1"))
    assert (result.verdict, result.window.service_versions) == ("pass", ["2"])
    assert "No candidate is sending" in waiter.lines[0]


@pytest.mark.parametrize("needed", [1, 40, 10_000])
def test_at_most_ten_polls_can_raise_drift(waiter, needed):
    """Each poll in turn is the only one to see drift, among others that are undecided."""
    undecided = waiter.shop.check()
    drift = replace(undecided, verdict="drift", exit_code=1, more_data_could_help=False)

    def is_believed(drifting):
        polls = iter(range(1000))

        def check(selection, options):
            assert options.looks == MOST_LOOKS
            poll = next(polls)
            counts = {"current_samples": 10 * poll, "samples_needed": needed}
            findings = [replace(undecided.findings[0], **counts)]
            return replace(drift if poll == drifting else undecided, findings=findings)

        operations, ignore = SimpleNamespace(check=check), lambda line: None
        ended = wait_for_verdict(
            operations, Selection(), CheckOptions(), "5m", waiter.clock, ignore
        )
        return ended.verdict == "drift"

    assert 2 <= sum(map(is_believed, range(100))) <= MOST_LOOKS == 10


def test_each_look_allows_for_the_others(shop):
    chance = random.Random(1)
    shop.send(ms=[chance.lognormvariate(4, 0.5) for _ in range(200)])
    shop.pin()
    shop.send(ms=[chance.lognormvariate(5, 0.5) for _ in range(200)])

    once, waited = shop.check().findings[0].interval, Waiter(shop).wait().findings[0].interval
    assert waited[0] < once[0] < once[1] < waited[1]


def test_a_brief_outage_is_ridden_out(waiter):
    waiter.arriving(2)
    waiter.is_down = lambda: waiter.elapsed < 4 or 10 < waiter.elapsed < 60
    assert waiter.wait().verdict == "pass"
    assert sum("retrying. No answer." in line for line in waiter.lines) == 2


@pytest.mark.parametrize(("length", "seconds"), [("5m", "6[0-3]"), ("20s", "20")])
def test_a_server_that_stays_away_is_an_error(clock, length, seconds):
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unserved.getsockname()[1]}"
        gave_up = f"Gave up after {seconds}s of retries. No answer from {url}"
        with Client(url) as client, pytest.raises(UnavailableError, match=gave_up):
            client.wait("shop", up_to=length, clock=clock)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"length": "5"}, "--wait takes a length"),
        ({"length": "0s"}, "--wait takes a length"),
        ({"length": "2d"}, "--wait takes a length"),
        ({"until": "1m"}, "cannot go with --until"),
        ({"period": "fortnight"}, "Unknown period"),
    ],
)
def test_bad_usage_is_not_waited_on(waiter, arguments, message):
    with pytest.raises(DriftgateError, match=message):
        waiter.wait(**arguments)
    assert waiter.elapsed == 0


def test_progress_goes_to_stderr(waiter, gate, clock, monkeypatch):  # noqa: F811
    monkeypatch.setattr("driftgate.cli.commands.Clock", lambda: clock)
    waiter.arriving(25)
    outcome = gate("check", "-p", "shop", "--wait", "1m", "--format", "json")

    assert (outcome.code, outcome.json["verdict"]) == (0, "pass")
    assert outcome.err.startswith("Waiting, 60s left: ")
    assert waiter.elapsed < MINUTE / SECOND
