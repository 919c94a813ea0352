"""Cases in a check, through `--url` and `--store` alike."""

import json
from pathlib import Path

import pytest

JSON = ("--format", "json")
SHOP = ("-p", "shop")


@pytest.mark.parametrize(
    ("pinned", "now", "code", "reason"),
    [
        (True, {"a": True}, 0, None),
        (True, {"a": False}, 1, "it now fails"),
        (True, {"a": None}, 1, "it is now skipped"),
        ((True, 0.9), {"a": (True, 0.84)}, 1, "its score fell from 0.9 to 0.84"),
        ((True, 0.9), {"a": (True, 0.85)}, 0, None),
        ((True, 0.5), {"a": (True, 1.0)}, 0, None),
        (True, {}, 2, "it is not in the results"),
        ((True, 0.9), {"a": True}, 2, "its score was 0.9, and it has none now"),
        ((True, 0), {"a": True}, 2, "its score was 0, and it has none now"),
        ((False, 0.9), {"a": (False, 0.1)}, 0, None),
        (False, {}, 0, None),
        (True, {"a": True, "new": False}, 0, None),
    ],
)
def test_each_change_of_a_case(gate, results, pinned, now, code, reason):
    assert gate("baseline", "import", results(a=pinned, b=True), *SHOP).code == 0
    outcome = gate("check", *SHOP, "--cases", results(b=True, **now), *JSON)

    assert outcome.code == code
    findings = [(each["case"], each["reason"]) for each in outcome.json["cases"]["findings"]]
    assert findings == ([("a", reason)] if reason else [])


def test_drift_outranks_an_absent_case_and_both_are_named(gate, results):
    gate("snapshot", *SHOP, "--cases", results(gone=True, broken=True, mended=False))
    outcome = gate("check", "--cases", results(broken=False, mended=True, added=True))

    assert outcome.code == 1
    assert "0 ok, 1 regressed, 1 not compared, 1 new, 1 fixed" in outcome.out
    assert "gone: it is not in the results" in outcome.out
    assert outcome.out.endswith("DRIFT (exit 1): 1 case regressed: 'broken' (it now fails).\n")


def test_skipped_cases_are_not_pinned(gate, results):
    pinned = gate("snapshot", *SHOP, "--cases", results(a=True, b=None, c=False), *JSON)
    assert list(pinned.json["baseline"]["cases"]) == ["a", "c"]


@pytest.mark.parametrize("cases", [{}, {"a": None}, {"a": False}])
def test_a_snapshot_in_which_nothing_could_regress_stores_nothing(gate, results, cases):
    assert gate("snapshot", *SHOP, "--cases", results(**cases)).code == 2
    assert gate("baseline", "list", *JSON).json == []


@pytest.mark.parametrize("cases", [{}, {"a": False}])
def test_not_recorded_and_recorded_but_empty_are_different_answers(gate, results, cases):
    check = ("check", *SHOP, "--cases", results(a=True))
    assert (gate(*check).code, gate("baseline", "show", *SHOP).code) == (4, 4)
    assert gate("baseline", "import", results(**cases), *SHOP).code == 0
    assert (gate(*check).code, gate("baseline", "show", *SHOP).code) == (2, 0)


@pytest.mark.parametrize(
    ("ms", "passes", "both", "metrics", "cases"),
    [(100, True, 0, 0, 0), (140, True, 1, 1, 0), (100, False, 1, 0, 1), (None, True, 2, 2, 0)],
)
def test_only_checks_one_half_and_says_so(gate, release, results, ms, passes, both, metrics, cases):
    release("1")
    gate("snapshot", *SHOP, "--cases", results(a=True))
    if ms:
        release("2", ms)
    check = ("check", *SHOP, "--cases", results(a=passes), *JSON)

    assert gate(*check).code == both
    for half, code in (("metrics", metrics), ("cases", cases)):
        outcome = gate(*check, "--only", half)
        assert (outcome.code, outcome.json["only"]) == (code, half)
        assert outcome.json["summary"].startswith(f"Only {half}:")


def test_good_metrics_do_not_vouch_for_cases_that_were_not_given(gate, release, results):
    release("1")
    gate("snapshot", *SHOP, "--cases", results(a=True))
    release("2")

    outcome = gate("check", *SHOP)
    assert outcome.code == 2
    assert "--cases FILE, or --only metrics" in outcome.out
    assert gate("check", *SHOP, "--only", "metrics").code == 0


def test_a_half_that_was_never_pinned_does_not_pass(gate, release, results):
    release("1")
    gate("snapshot", *SHOP)
    gate("snapshot", "-p", "evals", "--cases", results(a=True))

    assert gate("check", *SHOP, "--only", "cases", "--cases", results(a=True)).code == 2
    assert gate("check", "-p", "evals", "--only", "metrics").code == 2


def test_losing_the_cases_or_the_metrics_needs_force(gate, release, results):
    release("1")
    gate("snapshot", *SHOP, "--cases", results(a=True))

    without_cases = gate("snapshot", *SHOP)
    without_metrics = gate("baseline", "import", results(a=True), *SHOP)
    assert (without_cases.code, without_metrics.code) == (2, 5)
    assert "stop checking 1 case" in without_cases.err
    assert "stop checking latency_p50_ms" in without_metrics.err
    assert "1 dropped ('a')" in gate("snapshot", *SHOP, "--force").out


def test_a_run_in_which_every_case_fails_does_not_end_their_gating(gate, release, results):
    release("1")
    gate("snapshot", *SHOP, "--cases", results(a=True, b=True))

    refused = gate("snapshot", *SHOP, "--cases", results(a=False, b=False))
    assert refused.code == 2
    assert "stop checking 2 cases (none passes now)" in refused.err
    assert gate("snapshot", *SHOP, "--cases", results(a=True)).code == 0


def test_a_file_of_cases_alone_works_with_no_server_and_no_store(cli, results):
    pin = ("snapshot", *SHOP, "--cases", results(a=(True, 0.9)), "-o", "b.json")
    assert cli(*pin, "--store", "first.db").code == 0
    assert '    "a": {"pass": true, "score": 0.9}' in Path("b.json").read_text().splitlines()

    check = ("check", "-b", "b.json", "--store", "fresh.db", "--cases")
    assert (cli(*check, results(a=(True, 0.9))).code, cli(*check, results(a=False)).code) == (0, 1)


def test_an_import_keeps_at_or_stamps_it(gate, results):
    Path("dated.json").write_text('{"at": "2026-03-01T09:00:00Z", "cases": {"a": {"pass": true}}}')
    for file, at in (("dated.json", "2026-03-01T09:00"), (results(a=True), "2027-01-02T12:00")):
        gate("baseline", "import", file, *SHOP)
        assert gate("baseline", "export", *SHOP).json["at"] == f"{at}:00Z"


@pytest.mark.parametrize("document", [{}, [], {"at": "2026-03-01T09:00:00Z"}, {"cases": ["a"]}])
def test_a_document_with_neither_metrics_nor_a_cases_mapping_is_refused(gate, document):
    Path("bad.json").write_text(json.dumps(document))
    assert gate("baseline", "import", "bad.json", *SHOP).code == 5
    assert gate("baseline", "list", *JSON).json == []


def test_mistaken_files_are_explained(gate, results):
    assert "--project" in gate("baseline", "import", results(a=True)).err
    assert "go with --cases" in gate("check", "-b", results(a=True)).err
    assert gate("check", *SHOP, "--cases", "absent.xml").code == 5


def test_records_are_counted_and_never_touch_each_other(gate, results):
    gate("baseline", "import", results(a=True, b=False), "-p", "one")
    gate("baseline", "import", Path(__file__).with_name("reports") / "go.xml", "-p", "two")
    untouched = gate("baseline", "export", "-p", "two").out
    gate("snapshot", "-p", "one", "--cases", results(a=True, b=True, c=True))

    listed = gate("baseline", "list", *JSON).json
    assert {each["project"]: each["cases"] for each in listed} == {"one": 3, "two": 5}
    deletions = [gate("baseline", "delete", "-p", "one", *JSON).json for _ in range(2)]
    assert [each["existed"] for each in deletions] == [True, False]
    assert gate("baseline", "export", "-p", "two").out == untouched


def test_text_stays_short_and_ids_stay_text(gate, results):
    names = [f"\x1b[31m[red]\n::error::{number}" for number in range(500)]
    gate("baseline", "import", results(**dict.fromkeys(names, True)), *SHOP)
    outcome = gate("check", "--cases", results(**dict.fromkeys(names, False)))

    lines = outcome.out.splitlines()
    assert (outcome.code, "And 490 more; --format json has them all." in lines) == (1, True)
    assert "\x1b" not in outcome.out
    assert not any(line.lstrip().startswith("::") for line in lines)
