"""Markdown, JUnit and GitHub's annotations, as their readers parse them."""

import json
import logging
import re
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from hypothesis import example, given, settings
from hypothesis import strategies as st
from junitparser import JUnitXml

from driftgate.cli.output import MOST_SUMMARY_BYTES, log_to_stderr
from driftgate.documents.cases import CaseComparison, CaseFinding
from driftgate.documents.figures import Source
from driftgate.documents.result import VERDICTS, CheckResult, Finding, RowFinding, Tolerance
from driftgate.report.ci import as_annotations, as_junit
from driftgate.report.escaping import printable
from driftgate.report.markdown import MOST_BYTES, as_markdown
from tests.support.calls import call
from tests.support.spans import request

NAMES = [
    "<img src=x onerror=alert(1)> </td> <!-- &amp; ]]>",
    "**b** _i_ ~~s~~ [l](x) ![i](x) `c` `` \\ # - 1. $x$ [^1]",
    "a|b \\| c/d www.example.com http://example.com a@example.com @team #1 :smile:",
    "[bold red]x[/] [/nothing]",
    "\x1b[31m\x1b]8;;x\x07\x9b2J\u202e\x7f",
    "::error::a\n::error::b\r::warning::c\u2028%0A::notice::d",
    "x ##[error]a ##vso[task.complete]",
]
STRUCTURE = {"body", "h3", "p", "br", "strong", "code", "ul", "li"}
STRUCTURE |= {"table", "thead", "tbody", "tr", "th", "td"}
SLOWER = {
    "metric": "latency_p95_ms",
    "status": "drift",
    "unit": "ms",
    "baseline": 400.0,
    "current": 1200.0,
    "delta": 2.0,
    "tolerance": Tolerance(relative=0.2),
    "baseline_samples": 1830,
    "current_samples": 1790,
}


def rendered(markdown):
    html = cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE)
    body = ElementTree.fromstring(f"<body>{html}</body>")
    assert {element.tag for element in body.iter()} <= STRUCTURE | {"a"}
    assert {link.text for link in body.iter("a")} <= {"Charts"}
    return body


def words(element):
    return " ".join("".join(element.itertext()).split())


def states(xml):
    (suite,) = JUnitXml.fromstring(xml.encode())
    return {test.name: [type(each).__name__ for each in test.result] for test in suite}


def drift(**fields):
    return CheckResult(**{"verdict": "drift", "exit_code": 1, "summary": "Slower."} | fields)


def regressed(names):
    unscored = {"baseline_score": None, "current_score": None, "reason": "it now fails"}
    findings = [
        CaseFinding(case=name, status="drift", current="fail", **unscored) for name in names
    ]
    return CaseComparison(ok=0, findings=findings)


def assert_inert(log):
    """Only driftgate's own annotations are commands."""
    for line in re.split("\r|\n", log):
        assert line.isprintable(), line
        assert not re.search(r"##\w*\[", line), line
        if line.lstrip().startswith("::"):
            assert re.match(r"::error title=driftgate [^:,]+::", line), line


@pytest.fixture
def summary(monkeypatch, tmp_path):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    return tmp_path / "summary.md"


@pytest.mark.parametrize(("code", "verdict"), list(enumerate(VERDICTS)))
def test_only_a_pass_reads_as_one(code, verdict):
    result = CheckResult(verdict=verdict, exit_code=code, summary="Why.")
    expected = {"pass": [], "drift": ["Failure"]}.get(verdict, ["Error"])

    assert states(as_junit(result)) == {"verdict": expected}
    assert words(rendered(as_markdown(result))).endswith(f"(exit {code}) Why.")
    assert len(as_annotations(result)) == len(expected)


def test_each_finding_is_a_row_and_a_test():
    thin = SLOWER | {"metric": "error_rate", "status": "insufficient", "reason": "too few"}
    result = drift(findings=[Finding(**SLOWER), Finding(**thin)], not_gated={"p99": "on request"})
    row = rendered(as_markdown(result)).find("table/tbody/tr")

    assert [*map(words, row)] == [
        *("latency_p95_ms", "400 ms", "1,200 ms", "+200.0%", "±20%", "1,830/1,790", "drift")
    ]
    assert states(as_junit(result)) == {
        "verdict": ["Failure"],
        "metric latency_p95_ms": ["Failure"],
        "metric error_rate": ["Error"],
        "metric p99": ["Skipped"],
    }


@pytest.mark.parametrize("url", ["http://gate/project?project=a_b_+c&since=12:00", *NAMES])
def test_the_pages_address_is_one_link(url):
    result = drift(page_url=url)
    html = cmarkgfm.github_flavored_markdown_to_html(as_markdown(result))
    (link,) = ElementTree.fromstring(f"<body>{html}</body>").iter("a")
    assert (link.text, unquote(link.get("href"))) == ("Charts", unquote(url))
    assert_inert("\n".join([as_markdown(result), as_junit(result), *as_annotations(result)]))


def test_names_that_differ_only_in_punctuation_stay_apart():
    names = states(as_junit(drift(cases=regressed(["a.b", "a/b", "a\nb", "a\\nb"]))))
    assert len({re.sub(r"\W", "", name) for name in names}) == 5


@pytest.mark.parametrize("command", ["check", "run"])
def test_bad_usage_is_an_error_in_every_report(cli, summary, command):
    junit = cli(command, "--perod", "1h", "--format", "junit", "--", "true")
    markdown = cli(command, "--format=markdown", "--perod", "1h", "--", "true")
    text = cli(command, "--perod", "1h", "--", "true")

    assert (junit.code, markdown.code, text.code) == (5, 5, 5)
    assert states(junit.out) == {"verdict": ["Error"]}
    assert "ERROR (exit 5) No such option: --perod" in words(rendered(markdown.out))
    assert "\n::error title=driftgate verdict::ERROR (exit 5)" in text.err
    assert len(rendered(summary.read_text()).findall("h3")) == 3


def test_a_huge_result_fits_every_limit():
    names = [f"{number} {'é<' * 3_000}" for number in range(1_200)]
    rows = [
        RowFinding(
            **SLOWER | {"status": "unmeasured"}, dimension="operation", name=name, blocks=True
        )
        for name in names[:100]
    ]
    result = drift(breakdown=rows, cases=regressed(names))
    markdown, annotations = as_markdown(result), as_annotations(result)

    assert len(markdown.encode()) <= MOST_BYTES
    assert words(rendered(markdown)[-1]).startswith("The rest did not fit")
    assert len(as_junit(result)) < 30_000_000
    assert len(annotations) == 10
    assert max(map(len, annotations)) < 4_096


@pytest.mark.parametrize("room", [10, 300])
def test_a_nearly_full_summary_is_not_overfilled(cli, summary, room):
    summary.write_bytes(b"x" * (MOST_SUMMARY_BYTES - room))
    assert cli("check", "-b", "absent" * 30).code == 4
    assert summary.stat().st_size <= MOST_SUMMARY_BYTES
    assert ("NO BASELINE" in summary.read_text()) == (room == 300)


def test_a_summary_that_cannot_be_written_leaves_the_verdict(cli, summary):
    summary.mkdir()
    outcome = cli("check", "-b", "absent.json", "--format", "json")
    assert (outcome.code, outcome.json["verdict"]) == (4, "no_baseline")
    assert "No step summary was written" in outcome.err


_FRAGMENTS = [*"\\`*_~|<>[]()!#&$:@.-+=/'1a \n\x00é", "www.", "http://", "&lt;", "1.", "##["]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(_FRAGMENTS), min_size=1).map("".join).filter(str.strip))
@example("a@example.com")
def test_any_name_comes_back_as_text(name):
    named = SLOWER | {"metric": name}
    result = drift(
        summary=name,
        source=Source(kind="local", url=None, project=name),
        findings=[Finding(**named | {"status": "ok"})],
        breakdown=[RowFinding(**SLOWER, dimension="model", name=name, blocks=True)],
        notes=[name],
    )
    markdown, shown = as_markdown(result), " ".join(printable(name).split())
    body = rendered(markdown)

    assert words(body.find("p")) == words(body.find("table//td")) == shown
    assert [words(item) for item in body.iter("li")] == [shown]
    assert f"Model {shown}" in words(body)
    assert f"metric {printable(name)}" in states(as_junit(result))
    assert_inert("\n".join([markdown, as_junit(result), *as_annotations(result)]))


def test_what_github_would_link_or_notify_is_code():
    body = rendered(as_markdown(drift(summary="By @team in #1 :smile: $x$, at $0.02.")))
    assert [code.text for code in body.iter("code")] == ["@team", "#1", ":smile:", "$x$,"]


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text_in_every_command(cli, summary, server, ingest, clock, name):
    log = []

    def driftgate(*arguments, code=0):
        outcome = cli(*arguments, "--url", server.url)
        assert outcome.code == code, outcome
        log.extend([outcome.out, outcome.err])
        return outcome

    def release(version, ms, passed):
        clock.advance(2_000_000_000)
        spans = [call(clock.now(), model=model, ms=ms) for model in (name, "gpt-4o") * 40]
        for each in spans[::2]:
            each.name = name
        ingest.export(request(spans, name, f"{name}{version}", name))
        clock.advance(2_000_000_000)
        Path("cases.json").write_text(json.dumps({"cases": {name: {"pass": passed}}}))

    project, cases = f"--project={name}", "--cases=cases.json"
    release(1, 100, True)
    driftgate("snapshot", project, cases)
    release(2, 300, False)
    text = driftgate("check", project, cases, code=1).out
    document = driftgate("check", project, cases, "--format=json", code=1).json
    junit = driftgate("check", project, cases, "--format=junit", code=1).out
    markdown = driftgate("check", project, cases, "--format=markdown", code=1).out
    exported = driftgate("baseline", "export", project).json
    for form in ("--format=text", "--format=json"):
        driftgate("check", "-p", "unknown", form, code=4)
        driftgate("show", "-p", "unknown", form, code=5)
        for command in (["projects"], ["baseline", "list"]):
            driftgate(*command, form)
        for command in (["show"], ["baseline", "show"], ["baseline", "history"]):
            driftgate(*command, project, form)
        driftgate("snapshot", project, cases, "--force", form)
        driftgate("baseline", "delete", project, form)
        driftgate("baseline", "restore", project, "--revision=1", form)
        driftgate("ingest", name, form, code=5)
    log.extend(vars(cli("calibrate", project, "--url", server.url))[key] for key in ("out", "err"))

    assert_inert("\n".join(log))
    assert document["source"]["project"] == exported["source"]["project"] == name
    assert f"{printable(name)}: it now fails" in text
    assert states(junit)[f"case {printable(name)}"] == ["Failure"]
    for report in (markdown, summary.read_text()):
        assert f"{printable(name)}: it now fails" in map(words, rendered(report).iter("li"))


def test_names_stay_text_in_the_servers_log(capsys):
    with log_to_stderr():
        for name in NAMES:
            logging.getLogger("driftgate.server").warning("%s", name)
    log = capsys.readouterr().err
    assert log.count("WARNING") == len(NAMES)
    assert_inert(log)
