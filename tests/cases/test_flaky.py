"""Suites whose pinned tries disagree, and the tests that tell a fall from their noise."""

import itertools
import json
import random
import re
import shlex
from pathlib import Path

import pytest

from driftgate.cases import noise
from driftgate.cases.comparing import judge_cases, pinnable, what_is_visible
from driftgate.cases.reading import cases_from, read_suite
from driftgate.client import Client
from driftgate.documents.requests import CheckOptions, SnapshotOptions

JSON = ("--format", "json")
SHOP = ("-p", "shop")
STEADY = {f"case{number}": "PPP" for number in range(36)}
FLAKY = STEADY | {"w": "PPF", "x": "PFP", "y": "FPF", "z": "FPP"}
ONE_RUN = dict.fromkeys(FLAKY, "P")
_SERIALS = itertools.count()


def written(cases):
    """A case is a letter for each try (pass, fail or skipped), or a list of scores."""
    states = {"P": True, "F": False, "S": None}
    return {
        name: [
            {"pass": states[each]} if each in states else {"pass": True, "score": each}
            for each in tries
        ]
        for name, tries in cases.items()
    }


def given(cases):
    path = Path(f"tries-{next(_SERIALS)}.json")
    path.write_text(json.dumps({"cases": written(cases)}))
    return "--cases", path


def judged(pinned, now, **options):
    return judge_cases(pinnable(cases_from(written(pinned))), cases_from(written(now)), **options)


def blocks(comparison):
    return any(each.status == "drift" for each in (*comparison.findings, *comparison.totals))


def broken(count):
    return {f"case{number}": "F" for number in range(count)}


@pytest.mark.parametrize("way", ["flags", "folder", "file"])
def test_tries_are_pinned_on_one_line_wherever_they_come_from(gate, results, way):
    runs = [results(a=(passed, score)) for passed, score in ((True, 1), (False, 0), (True, 0.5))]
    Path("runs").mkdir()
    for run in runs:
        Path("runs", run.name).write_bytes(run.read_bytes())
    tries = [json.loads(run.read_text())["cases"]["a"] for run in runs]
    Path("all.json").write_text(json.dumps({"cases": {"a": tries}}))
    paths = {"flags": runs, "folder": ["runs"], "file": ["all.json"]}[way]
    flags = [word for path in paths for word in ("--cases", path)]

    assert gate("snapshot", *SHOP, *flags, "-o", "b.json").code == 0
    assert (
        '"score": 0.5, "tries": "PPF", "scores": [0.0, 0.5, 1.0]}\n' in Path("b.json").read_text()
    )
    assert gate("check", "-b", "b.json", *flags).code == 0


def test_a_failure_in_one_report_of_a_folder_is_not_outvoted_in_a_steady_suite(gate, results):
    gate("snapshot", *SHOP, "--cases", results(a=True))
    Path("browsers").mkdir()
    for name, inner in enumerate(["", "<failure/>", ""]):
        report = f'<testsuite><testcase name="a">{inner}</testcase></testsuite>'
        Path(f"browsers/{name}.xml").write_text(report)
    assert gate("check", *SHOP, "--cases", "browsers").code == 1


def test_tries_travel_through_the_python_client(server):
    suite = read_suite(json.dumps({"cases": written(FLAKY)}).encode())
    with Client(server.url) as client:
        pinned = client.snapshot("shop", SnapshotOptions(cases=suite.cases))
        result = client.check("shop", CheckOptions(cases=written(ONE_RUN | {"w": "FFP"})))
    assert pinned.baseline.cases["y"]["tries"] == "PFF"
    assert [(each.case, each.current_tries) for each in result.cases.flips] == [("w", "FFP")]


@pytest.mark.parametrize(
    ("pinned", "change", "code", "said"),
    [
        (STEADY, broken(1), 1, "'case0' (it passed 3 of 3 when pinned, and 0 of 1 now)"),
        (STEADY, {"case0": "FPP"}, 0, "case0: it passed 3 of 3 when pinned, and 2 of 3 now"),
        (FLAKY, broken(1) | {"w": "F"}, 0, "40 cases compared, and 2 did worse, within the noise"),
        (FLAKY, broken(8), 1, "The cases' pass rate fell from 95.8% to 80.0%, beyond the noise"),
        (FLAKY, {"case0": "FFF"}, 0, "blocks after 4 failures in a row"),
        (FLAKY, {"case0": "FFFF"}, 1, "'case0' (it passed 3 of 3 when pinned, and 0 of 4 now)"),
        (FLAKY | {"case0": "P"}, broken(1), 1, "'case0' (it now fails)"),
        (FLAKY, {"y": "S"}, 1, "'y' (it is now skipped)"),
        (FLAKY | {"gone": "FFP"}, {}, 2, "'gone' (it is not in the results)"),
    ],
)
def test_what_blocks(gate, pinned, change, code, said):
    assert gate("snapshot", *SHOP, *given(pinned)).code == 0
    outcome = gate("check", *SHOP, *given(ONE_RUN | change))
    assert (outcome.code, said in " ".join(outcome.out.split())) == (code, True), outcome.out


def test_a_pin_says_what_it_can_see_and_flips_are_no_errors_in_junit(gate):
    pinned = gate("snapshot", *SHOP, *given(FLAKY)).out
    assert "36 passing, 4 flaky" in pinned
    assert re.search(r"A fall of about [\d.]+ points in the pass rate can be seen", pinned)

    outcome = gate("check", *SHOP, *given(ONE_RUN | broken(3)), "--format", "junit")
    assert (outcome.code, "case2: it passed" in outcome.out) == (0, True)
    assert "<error" not in outcome.out


def test_the_advice_for_a_missing_case_works(gate, cli):
    gate("snapshot", *SHOP, *given(FLAKY | {"gone": "PPP"}))
    check = ("check", *SHOP, *given(ONE_RUN), *JSON)
    (command,) = re.findall("`driftgate (.*)`", gate(*check).json["summary"])
    assert cli(*shlex.split(command)).code == 0
    assert gate(*check).code == 0


def test_a_tiny_suite_that_collapses_is_no_pass_and_more_runs_decide(gate):
    gate("snapshot", *SHOP, *given({"a": "PPP", "b": "PPF"}))
    outcome = gate("check", *SHOP, *given({"a": "F", "b": "F"}), *JSON)
    assert (outcome.code, outcome.json["more_data_could_help"]) == (2, False)

    runs = int(re.search(r"results of (\d+) runs", outcome.json["summary"])[1])
    assert gate("check", *SHOP, *given({"a": "F", "b": "F"}) * runs).code == 1


def test_the_chance_of_a_pass_rate_is_that_of_dealing_out_the_tries():
    cases = [("PPP", "FF"), ("PPF", "F"), ("PF", "PFP"), ("FFF", "P")]
    deals = [
        [later.count("F") for later in itertools.combinations(before + after, len(after))]
        for before, after in cases
    ]
    totals = [sum(deal) for deal in itertools.product(*deals)]
    pairs = [(noise.tally(before), noise.tally(after)) for before, after in cases]
    assert noise.chance_of_pass_rate(pairs) == pytest.approx(
        sum(n >= 4 for n in totals) / len(totals)
    )


@pytest.mark.parametrize("size", [60, 1000])
def test_an_unchanged_suite_is_seldom_drift_and_the_promised_fall_is_seen(size):
    draw, trials, red, seen = random.Random(size), 6000 // size + 20, 0, 0
    for _ in range(trials):
        rates = [draw.random() if number % 3 == 0 else 1 for number in range(size)]
        pinned, now = (
            {
                f"{n}": "".join("FP"[draw.random() < p] for _ in range(k))
                for n, p in enumerate(rates)
            }
            for k in (3, 1)
        )
        red += blocks(judged(pinned, now))
        fall = what_is_visible(pinnable(cases_from(written(pinned)))).totals[0].visible_fall
        steady = [f"{n}" for n, rate in enumerate(rates) if rate == 1]
        seen += blocks(judged(pinned, now | dict.fromkeys(steady[: round(fall * size)], "F")))
    assert red <= 0.05 * trials
    assert 0.8 * trials <= seen


def test_noisy_scores_block_on_their_mean_or_on_one_far_fall():
    draw, counts = random.Random(1), {"unchanged": 0, "all": 0, "one": 0}
    for _ in range(100):
        pinned, now = (
            {f"{n}": [draw.gauss(0.8, 0.05) for _ in range(k)] for n in range(40)} for k in (3, 1)
        )
        counts["unchanged"] += blocks(judged(pinned, now))
        counts["all"] += blocks(judged(pinned, {n: [each[0] - 0.04] for n, each in now.items()}))
        counts["one"] += [each.case for each in judged(pinned, now | {"7": [0.1]}).findings] == [
            "7"
        ]
    assert counts["unchanged"] <= 5
    assert min(counts["all"], counts["one"]) >= 92


def test_noise_in_scores_does_not_excuse_a_failure():
    assert blocks(judged({"a": [0.9, 0.6, 0.7], "b": "PPP"}, {"a": [0.8], "b": "F"}))


@pytest.mark.parametrize(
    ("pinned", "tries", "repeats"),
    [
        (STEADY, "P", False),
        (STEADY, "F", True),
        (STEADY, "FP", True),
        (STEADY, "FF", False),
        (STEADY, "S", False),
        (FLAKY, "F", True),
        (FLAKY, "FP", False),
        (FLAKY, "FFF", False),
    ],
)
def test_another_of_three_runs_is_asked_for_only_if_it_could_matter(pinned, tries, repeats):
    comparison = judged(pinned, ONE_RUN | {"case0": tries}, runs=len(tries), looks=3)
    assert comparison.another_run_could_help == repeats


@pytest.mark.parametrize(
    ("edit", "cause"),
    [({"tries": "PxP"}, "a P for each pass"), ({"pass": False}, "contradict its `pass`")],
)
def test_a_baseline_with_bad_tries_is_refused(gate, edit, cause):
    gate("snapshot", *SHOP, *given(STEADY), "-o", "b.json")
    baseline = json.loads(Path("b.json").read_text())
    baseline["cases"]["case0"] |= edit
    Path("b.json").write_text(json.dumps(baseline))
    outcome = gate("check", "-b", "b.json", *given(ONE_RUN))
    assert (outcome.code, cause in outcome.err) == (5, True)
