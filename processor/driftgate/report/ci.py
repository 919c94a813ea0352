"""Formats a check's result for CI systems, as JUnit XML or as GitHub annotations."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from driftgate.documents.result import CheckResult, Finding
from driftgate.documents.wording import counted
from driftgate.report.cases import figure_name
from driftgate.report.causes import trace_lines
from driftgate.report.check import finding_cells, new_row_line, sensitivity_line, verdict_title
from driftgate.report.escaping import clipped

State = Literal["passed", "failure", "error", "skipped"]
"""JUnit's states. Drift is a failure, and whatever could not be compared is an error."""

_STATES: dict[str, State] = {
    "pass": "passed",
    "ok": "passed",
    "noise": "passed",
    "drift": "failure",
}

MOST_TESTS = 1_000
"""GitLab drops a report of over 30 MB. The verdict comes first, and counts what was left out."""

# GitHub limits the number of errors in a step, and the length of each.
MOST_ANNOTATIONS = 10
_LONGEST_TITLE, _LONGEST_MESSAGE = 255, 4_096

_IN_MESSAGE = {ord("%"): "%25", ord("\n"): "%0A"}
_IN_TITLE = _IN_MESSAGE | {ord(":"): "%3A", ord(","): "%2C"}


@dataclass(frozen=True)
class ReportEntry:
    name: str
    """The name holds no measured value, so a CI system can follow it from run to run."""
    state: State
    message: str
    details: list[str] = field(default_factory=list)

    @property
    def blocks(self) -> bool:
        return self.state in ("failure", "error")


def _entries(result: CheckResult) -> Iterator[ReportEntry]:
    """List the verdict and then each finding. Even a check that compared nothing has a verdict."""
    message = f"{verdict_title(result)}: {result.summary}"
    new = (f"New {new_row_line(row)}" for row in result.new[:MOST_ANNOTATIONS])
    details = [
        *result.doubts,
        *filter(None, [sensitivity_line(result)]),
        *new,
        *result.notes,
        *filter(None, [result.page_url]),
    ]
    yield ReportEntry("verdict", _state(result.verdict), message, details)
    for finding in result.findings:
        yield _of_finding(f"metric {finding.metric}", finding, result)
    for row in result.breakdown:
        if row.blocks:
            yield _of_finding(f"metric {row.metric} of {row.dimension} {row.name}", row, result)
    for metric, reason in result.not_gated.items():
        yield ReportEntry(f"metric {metric}", "skipped", f"Not gated: {reason}")
    if result.cases:
        if result.cases.ok:
            yield ReportEntry("cases that held", "passed", counted(result.cases.ok, "case"))
        for total in result.cases.totals:
            name = f"{figure_name(total)} of the cases"
            yield ReportEntry(name, _state(total.status), total.reason)
        if flips := result.cases.flips:
            details = [f"{each.case}: {each.reason}" for each in flips[:MOST_ANNOTATIONS]]
            yield ReportEntry("cases that flipped", "passed", counted(len(flips), "case"), details)
        for case in result.cases.findings:
            yield ReportEntry(f"case {case.case}", _state(case.status), case.reason)


def _of_finding(name: str, finding: Finding, result: CheckResult) -> ReportEntry:
    before, after, delta, allowed, samples, _ = finding_cells(finding)
    message = (
        f"{finding.status}: {before} to {after} ({delta}), allowed {allowed}, samples {samples}"
    )
    details = [*filter(None, [finding.reason]), *finding.explanation]
    details += trace_lines(finding, result.source)
    details += (f"trace {each.url or each.trace_id}" for each in finding.examples)
    return ReportEntry(name, _state(finding.status), message, details)


def _state(status: str) -> State:
    return _STATES.get(status, "error")


def as_junit(result: CheckResult) -> str:
    tests = list(islice(_entries(result), MOST_TESTS))
    states = Counter(test.state for test in tests)
    totals = {
        "tests": str(len(tests)),
        "failures": str(states["failure"]),
        "errors": str(states["error"]),
        "skipped": str(states["skipped"]),
    }
    scope = [result.source.project, result.source.environment] if result.source else []
    classname = clipped(".".join(filter(None, ["driftgate", *scope])))
    root = Element("testsuites", totals, name="driftgate")
    suite = SubElement(root, "testsuite", totals, name=classname)
    # GitLab keeps one of the tests whose names differ only in case or punctuation.
    namesakes: Counter[str] = Counter()
    for test in tests:
        name = clipped(test.name)
        key = re.sub("[^a-z0-9]", "", name.lower())
        namesakes[key] += 1
        name += f" ({namesakes[key]})" if namesakes[key] > 1 else ""
        _describe(SubElement(suite, "testcase", classname=classname, name=name), test)
    indent(root)
    # The XML is ASCII, so it survives whatever encoding stdout has.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "us-ascii").decode()}\n'


def _describe(testcase: Element, test: ReportEntry) -> None:
    message = clipped(test.message)
    if test.state == "passed":
        element = SubElement(testcase, "system-out")
    else:
        element = SubElement(testcase, test.state, message=message)
    element.text = "\n- ".join([message, *map(clipped, test.details)])


def as_annotations(result: CheckResult) -> list[str]:
    commands = []
    for each in islice((each for each in _entries(result) if each.blocks), MOST_ANNOTATIONS):
        title = clipped(f"driftgate {each.name}", _LONGEST_TITLE).translate(_IN_TITLE)
        message = "\n- ".join(map(clipped, [each.message, *each.details]))[:_LONGEST_MESSAGE]
        commands.append(f"::error title={title}::{message.translate(_IN_MESSAGE)}")
    return commands
