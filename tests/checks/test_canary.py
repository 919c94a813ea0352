"""`check --against-version`: a canary against a control, with no pin."""

import re

import msgspec
import pytest

from driftgate.clock import DAY, HOUR, MINUTE, SECOND, to_instant
from driftgate.documents.requests import CheckOptions, Selection
from driftgate.errors import DriftgateError
from tests.cli.conftest import cli, gate  # noqa: F401
from tests.support.spans import request, span


@pytest.fixture
def run(ingest, clock):
    """Each keyword is a version, and the duration of the requests that it serves every step."""

    def run(steps=5, *, count=20, step=10 * SECOND, name="GET /items", **versions):
        for _ in range(steps):
            clock.advance(step)
            for version, ms in versions.items():
                spans = [span(clock.now(), ms, name) for _ in range(count)]
                ingest.export(request(spans, version=version))

    return run


@pytest.fixture
def against(service):
    def against(control="old", *, options=None, project="shop", **selectors):
        options = CheckOptions(against_version=control, **options or {})
        return service.check(Selection(project=project, **selectors), options)

    return against


@pytest.mark.parametrize(("ms", "verdict"), [(105, "pass"), (140, "drift"), (60, "drift")])
def test_the_control_stands_for_the_pin(run, against, service, ms, verdict):
    run(old=100, new=ms)
    result = against()

    assert (result.verdict, result.against_version) == (verdict, "old")
    assert result.baseline_window.service_versions == ["old"]
    assert result.window.service_versions == ["new"]
    assert result.findings[0].delta == pytest.approx(ms / 100 - 1)
    assert service.baselines() == []


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize(("ms", "verdict"), [(300, "pass"), (420, "drift")])
def test_only_shared_minutes_count_so_time_of_day_cancels(
    run, against, upkeep, folded, ms, verdict
):
    run(30, step=MINUTE, old=100)
    run(5, step=MINUTE, old=300, new=ms)
    run(5, step=MINUTE, old=900)
    if folded:
        upkeep.run()
    result = against(service_version="new")

    finding, control, canary = result.findings[0], result.baseline_window, result.window
    assert (result.verdict, finding.baseline) == (verdict, pytest.approx(300))
    assert (finding.baseline_samples, finding.current_samples) == (100, 100)
    assert (control.start, control.end) == (canary.start, canary.end)


def test_a_canary_tried_again_is_judged_on_its_latest_run(run, against, clock):
    run(old=100, new=500)
    run(6, step=30 * MINUTE, old=100)
    second_try = clock.now()
    run(old=100, new=100)

    result = against()
    assert result.verdict == "pass"
    assert to_instant(result.window.start) > second_try


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize(
    ("pause", "meanwhile"),
    [(3 * MINUTE, {"old": 100}), (20 * MINUTE, {"old": 100}), (10 * MINUTE, {}), (DAY, {})],
)
def test_a_good_first_run_does_not_hide_a_bad_second(
    run, against, upkeep, folded, pause, meanwhile
):
    run(60, old=100, new=100)
    run(4, step=pause // 4, **meanwhile)
    run(2, old=100, new=500)
    if folded:
        upkeep.run()

    result = against()
    assert (result.verdict, result.findings[0].current_samples) == ("drift", 40)
    assert "since the last break" in result.notes[0]
    assert against(period="3d").findings[0].current_samples == 1240


def test_a_break_is_found_after_the_second_run_has_gone_on_for_hours(run, against, upkeep):
    run(20, step=MINUTE, old=100, new=900)
    run(25, step=MINUTE, old=100)
    run(150, step=MINUTE, count=2, old=100, new=100)
    upkeep.run()
    assert against().findings[0].current_samples == 300


@pytest.mark.parametrize(("busy", "burst"), [(50, 1), (0, 18)])
def test_the_pauses_of_a_quiet_canary_are_no_break(run, against, busy, burst):
    for _ in range(24):
        run(1, step=4 * MINUTE, count=busy, old=100)
        run(1, step=4 * MINUTE, count=burst, old=100, new=100)
    result = against()
    assert (result.findings[0].current_samples, result.notes) == (24 * burst, [])


def test_a_candidate_that_stopped_is_pointed_out(run, against):
    run(old=100, new=100)
    run(10, step=MINUTE, old=100)
    assert "The candidate has been silent since" in against(service_version="new").notes[0]


@pytest.mark.parametrize(
    ("selectors", "why"),
    [
        ({}, "No candidate is sending"),
        ({"service_version": "new"}, "The candidate is absent"),
        ({"control": "typo", "service_version": "old"}, "The control is absent"),
        ({"project": "typo"}, "Unknown project"),
    ],
)
def test_an_absent_side_is_never_a_pass(run, against, selectors, why):
    run(old=100)
    result = against(**selectors)
    assert (result.exit_code, result.more_data_could_help) == (2, True)
    assert why in result.summary


def test_versions_that_ran_one_after_the_other_are_not_compared(run, against):
    run(old=100)
    run(new=100)
    result = against()
    assert result.exit_code == 2
    assert "not sending at the same time" in result.summary


def test_the_release_before_the_control_is_not_taken_for_the_candidate(run, against):
    run(older=100, old=100)
    run(3, step=MINUTE, old=100)
    assert against().exit_code == 2


def test_old_traffic_passes_only_when_asked_for(run, against, clock):
    run(old=100, new=100)
    clock.advance(2 * HOUR)
    assert (against().exit_code, against(period="6h").exit_code) == (2, 0)


@pytest.mark.parametrize("thin", ["old", "new"])
def test_a_thin_side_is_inconclusive_until_it_grows(run, against, ingest, clock, thin):
    plenty = "new" if thin == "old" else "old"
    run(1, count=100, **{plenty: 100})
    ingest.export(request([span(clock.now()) for _ in range(5)], version=thin))

    result = against()
    assert (result.exit_code, result.more_data_could_help) == (2, True)
    assert {each.status for each in result.findings} == {"insufficient"}
    run(old=100, new=100)
    assert against().exit_code == 0


def test_a_change_that_could_be_noise_waits_for_both_sides(against, ingest, clock):
    for version, scale in (("old", 1), ("new", 1.25)):
        spans = [span(clock.now(), scale * 1.15**rank) for rank in range(25)]
        ingest.export(request(spans, version=version))
    result = against()

    assert (result.exit_code, result.more_data_could_help) == (2, True)
    assert result.findings[0].reason == "the evidence cannot rule out 40% worse"
    assert result.next_flags[0] == "--wait"
    assert not re.search(r"(?i)\bpin|no number", result.summary + result.findings[0].reason)


def test_a_small_share_of_the_traffic_is_enough(run, against, ingest, clock):
    run(1, count=1000, old=100)
    ingest.export(request([span(clock.now()) for _ in range(200)], version="new"))
    assert against().exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"service_version": "old"}, "must differ"),
        ({"service_version": "all"}, "not with all"),
        ({"control": "all"}, "not with all"),
        ({"control": ""}, "--against-version is empty"),
        ({"options": {"cases": {}}}, "no baseline or cases"),
        ({"project": None}, "Name a project"),
        ({"project": "typo", "options": {"tolerances": ["speed=5%"]}}, "speed"),
        ({}, "Several versions could be the candidate: 'new', 'newer'"),
    ],
)
def test_bad_usage_is_an_error(run, against, arguments, message):
    run(1, old=100, new=100, newer=100)
    with pytest.raises(DriftgateError, match=message):
        against(**arguments)


@pytest.mark.parametrize(
    "traffic",
    [
        [{"old": 100, "new": 140}],
        [{"old": 100, "new": 50}],
        [{"old": 100, "new": 100_000}],
        [{"old": 100, "new": 100, "count": 1}],
        [{"old": 100, "new": 100}, {"old": 100, "name": "GET /cart"}],
        [{"old": 100, "new": 100, "count": 4}, {"new": 900, "name": "GET /cart"}],
    ],
)
def test_no_message_speaks_of_a_pin(run, against, traffic):
    for each in [*traffic, traffic[0]]:
        run(**each)
    result = against()

    texts = [result.summary, result.notes, list(result.not_gated.values())]
    texts += [(each.reason, each.explanation) for each in (*result.findings, *result.breakdown)]
    assert result.verdict != "pass"
    assert not re.search(r"(?i)\bpin|baseline|snapshot", msgspec.json.encode(texts).decode())


def test_the_command_names_both_sides(run, gate):  # noqa: F811
    run(old=100, new=140)
    check = ("check", "-p", "shop", "--against-version", "old")

    outcome = gate(*check)
    assert outcome.code == 1
    assert re.search(r"Control .* version old\nCanary .* version new\n", outcome.out)
    assert gate(*check, "-b", "absent.json").code == 5


@pytest.mark.parametrize("name", ["GET /the baseline; pin it", "don't; pin " * 20])
def test_a_name_that_speaks_of_a_pin_is_left_as_it_is(run, against, name):
    run(old=100, new=100, count=400)
    run(old=100, new=900, name=name, count=5)
    summary = against().summary
    assert name[:60] in summary
    assert len(summary.removesuffix(" The candidate is worse than the control.")) <= 177
