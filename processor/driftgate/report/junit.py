"""A check's result as JUnit XML. Only a pass is free of failures and errors."""

import re
from collections import Counter
from itertools import islice
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from driftgate.documents.result import CheckResult
from driftgate.report.escaping import clipped
from driftgate.report.outcomes import Outcome, outcomes

MOST_TESTS = 1_000
"""GitLab drops a report of over 30 MB. The verdict comes first, and counts what was left out."""


def as_junit(result: CheckResult) -> str:
    tests = list(islice(outcomes(result), MOST_TESTS))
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
    # In ASCII, so that it is whole in whatever encoding stdout has.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "us-ascii").decode()}\n'


def _describe(testcase: Element, test: Outcome) -> None:
    message = clipped(test.message)
    if test.state == "passed":
        element = SubElement(testcase, "system-out")
    else:
        element = SubElement(testcase, test.state, message=message)
    element.text = "\n- ".join([message, *map(clipped, test.details)])
