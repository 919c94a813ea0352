"""Results as tools write them. The files in `reports/` are real output, less paths and stacks."""

import json
from pathlib import Path

import pytest

from driftgate.cases.reading import read_cases, read_suite
from driftgate.errors import DriftgateError, MalformedError

REPORTS = Path(__file__).with_name("reports")
PASSES, FAILS = '<testcase name="a"/>', '<testcase name="a"><failure/></testcase>'

EXPECTED = {
    "pytest": {
        "test_evals::test_greets": True,
        "test_evals::test_refunds": False,
        "test_evals::test_later": None,
        "test_evals::test_known": None,
        "test_evals::test_city[K\\xf6ln]": True,
        "test_evals::test_city[a b]": True,
        "test_evals::test_teardown": False,
        "test_evals::test_both": False,
        "test_evals::test_flaky": False,
        "test_evals::test_never": False,
        "test_evals.TestTone::test_greets": True,
        "test_evals::test_sub": False,
    },
    "jest": {
        "refunds is polite": True,
        "refunds is right": False,
        "refunds later": None,
        "refunds soon": True,
        "refunds abroad is polite": True,
        "top": False,
    },
    "node": {
        "test::top": True,
        "test::later": None,
        "test::soon": False,
        "refunds::test::is polite": True,
        "refunds::abroad::test::is polite": False,
        "parent::test::child": True,
    },
    "go": {
        "example.com/evals::TestGreets": True,
        "example.com/evals::TestRefunds": False,
        "example.com/evals::TestRefunds/home": True,
        "example.com/evals::TestRefunds/abroad": False,
        "example.com/evals::TestLater": None,
        "example.com/evals::TestFlaky": True,
    },
    "surefire": {
        "shop.EvalTest::greets": True,
        "shop.EvalTest::flaky": False,
        "shop.EvalTest::later": None,
        "shop.EvalTest::never": False,
    },
}


def outcomes(cases):
    return {name: result["pass"] for name, result in cases.items()}


def read(text):
    return read_suite(text.encode()).cases


def scored(value):
    properties = f'<properties><property name="score" value="{value}"/></properties>'
    return f'<testsuite><testcase name="a">{properties}</testcase></testsuite>'


@pytest.mark.parametrize("tool", EXPECTED)
def test_each_tools_report_is_read(tool):
    assert outcomes(read_cases(REPORTS / f"{tool}.xml")) == EXPECTED[tool]


def test_a_score_is_a_property():
    assert read_cases(REPORTS / "pytest.xml")["test_evals::test_greets"]["score"] == 0.9
    assert read(scored("None"))["a"]["score"] is None


def test_a_folder_is_all_of_its_reports(tmp_path):
    everything = {name: passed for each in EXPECTED.values() for name, passed in each.items()}
    assert outcomes(read_cases(REPORTS)) == everything
    with pytest.raises(DriftgateError, match=r"holds no \.xml file"):
        read_cases(tmp_path)


def test_pytest_reruns_do_not_outvote_the_failure_when_subtests_make_up_the_count():
    report = f'<testsuite name="pytest" tests="3">{PASSES * 2}{FAILS}</testsuite>'
    assert outcomes(read(report)) == {"a": False}


@pytest.mark.parametrize(
    ("counted", "others", "passed"),
    [(9, 1, False), (3, 1, True), (9, 2, True)],
    ids=["rerun beside subtests", "one test repeated", "all repeated, with subtests"],
)
def test_a_pytest_rerun_that_passed_is_told_from_a_repeat(counted, others, passed):
    cases = PASSES * 2 + '<testcase name="b"/>' * others
    report = f'<testsuite name="pytest" tests="{counted}">{cases}</testsuite>'
    assert outcomes(read(report)) == {"a": passed, "b": True}


def test_the_same_test_in_two_other_browsers_does_not_outvote_a_failure():
    suites = (f'<testsuite name="chat">{each}</testsuite>' for each in (PASSES, FAILS, PASSES))
    assert outcomes(read(f"<testsuites>{''.join(suites)}</testsuites>")) == {"chat::a": False}


@pytest.mark.parametrize(
    ("tries", "expected"),
    [
        (
            [(True, 1.0), (True, 0.5), (False, 0.0)],
            {"pass": True, "score": 0.5, "tries": "PPF", "scores": [1.0, 0.5, 0.0]},
        ),
        ([(True, 1.0), (False, None)], {"pass": False, "score": 1.0, "tries": "PF"}),
        ([(True, None), (None, None), (None, None)], {"pass": True, "score": None}),
        ([], {"pass": None, "score": None}),
    ],
)
def test_several_tries_take_the_majority_and_the_mean_and_a_tie_fails(tries, expected):
    written = [{"pass": passed, "score": score} for passed, score in tries]
    assert read(json.dumps({"cases": {"a": written}})) == {"a": expected}


def test_a_repeated_id_is_several_tries():
    repeated = '{"cases": {"a": {"pass": false}, "a": {"pass": false}, "a": {"pass": true}}}'
    assert outcomes(read(repeated)) == {"a": False}
    assert outcomes(read(f"<testsuite>{PASSES}{FAILS}{PASSES}</testsuite>")) == {"a": True}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('\r\n{"cases":\r\n{"é": {"pass": true}}}\r\n', "utf-8-sig"),
        ('\r\n<?xml version="1.0"?>\r\n<testsuite><testcase name="é"/></testsuite>', "utf-8"),
        ('<testsuite><testcase name="é"/></testsuite>', "utf-8-sig"),
        ('<testsuite><testcase name="é"/></testsuite>', "utf-16"),
        ('<testsuite xmlns="urn:junit"><testcase name="é"/></testsuite>', "utf-8"),
    ],
)
def test_files_as_people_save_them(text, encoding):
    assert outcomes(read_suite(text.encode(encoding)).cases) == {"é": True}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ('{"a": {"pass": true}}', "no `cases` mapping"),
        ('{"cases": []}', "must map each id"),
        ('{"cases": {"a": true}}', "Case 'a' is not valid"),
        ('{"cases": {"a": {"pass": "false"}}}', "Case 'a' is not valid"),
        ('{"cases": {"a": {"score": 1}}}', "Case 'a' is not valid"),
        ('{"cases": {"a": {"pass": true, "score": "1"}}}', "Case 'a' is not valid"),
        ('{"cases": {"a": {"pass": true, "scor": 1}}}', "unknown key 'scor'"),
        ('{"cases": {"a": {"pass": true, "tries": "FF"}}}', "contradict"),
        ('{"cases": {"a": {"pass": true, "score": 1, "scores": [0, 0]}}}', "must be the mean"),
        ('{"cases": {"a": {"pass": true, "score": NaN}}}', "no NaN"),
        ('{"cases": {" ": {"pass": true}}}', "empty id"),
        ('{"cases": {}, "at": "yesterday"}', "`at` must be a time"),
        ("<html/>", "its root is <html>"),
        (f"<testsuite>{PASSES}", "not valid XML"),
        ("<testsuite><testcase/></testsuite>", "has no name"),
        ('<!DOCTYPE t [<!ENTITY a "b">]><testsuite name="&a;"/>', "entities"),
        ('<testsuite name="deep">' * 1000 + "</testsuite>" * 1000, "names run past"),
        (scored("0,9"), "must be a number"),
        (scored("nan"), "must be a number"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_results_are_refused_with_the_cause(text, message):
    with pytest.raises(MalformedError, match=message):
        read(text)
