"""JUnit XML, as pytest, Jest, Node, Go and Surefire write it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from driftgate.documents.cases import CaseResult
from driftgate.errors import MalformedError
from driftgate.suites.tries import settle

_GROUPS = ("testsuites", "testsuite")
_FAILED_TRIES = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
_NOT_RUN = ("notrun", "disabled", "skipped")
_NO_SCORE = ("", "None", "null")
_LONGEST_PATH = 2_000
"""Of nested suites' names, which every id inside them repeats."""
_FAILED: CaseResult = {"pass": False}


def read_junit(data: bytes) -> dict[str, CaseResult]:
    tries: dict[str, list[CaseResult]] = defaultdict(list)
    for path, suite in _suites(_parse(data)):
        cases = [(_case_id(path, case), case) for case in suite.iterfind("{*}testcase")]
        # pytest-rerunfailures writes each failed try as a bare testcase, which would read as a
        # pass. The only sign is that the suite's count leaves them out.
        counted = suite.get("tests", "")
        has_bare_reruns = counted.isdecimal() and 0 < float(counted) < len(cases)
        last = dict(cases)
        for name, case in cases:
            tries[name] += _tries(name, case, was_rerun=has_bare_reruns and case is not last[name])
    return {name: settle(each) for name, each in tries.items()}


def _parse(data: bytes) -> Element:
    try:
        root = fromstring(data.lstrip())
    except DefusedXmlException:
        raise MalformedError("It declares XML entities, which are refused.") from None
    except (ParseError, LookupError, ValueError) as error:
        raise MalformedError(f"It is not valid XML: {error}.") from None
    if _tag(root) not in _GROUPS:
        raise MalformedError(f"It is not JUnit XML, since its root is <{_tag(root)}>.")
    return root


def _suites(root: Element) -> Iterator[tuple[tuple[str, ...], Element]]:
    """Each suite in order, with the names that lead to it."""
    pending: list[tuple[tuple[str, ...], Element]] = [((), root)]
    while pending:
        path, suite = pending.pop()
        name = suite.get("name", "").strip()
        if _tag(suite) == "testsuite" and name not in ("", "pytest"):
            path = (*path, name)
        if len("::".join(path)) > _LONGEST_PATH:
            raise MalformedError(f"Its suites' names run past {_LONGEST_PATH:,} characters.")
        yield path, suite
        pending += ((path, child) for child in reversed(suite) if _tag(child) in _GROUPS)


def _case_id(path: tuple[str, ...], case: Element) -> str:
    """Suites are part of it, or two tests of one name would outvote each other."""
    group, name = case.get("classname", "").strip(), case.get("name", "").strip()
    if not name:
        raise MalformedError(f"A testcase of {group or '::'.join(path)!r} has no name.")
    suites = (each for each in path if not f"{group} ".startswith((f"{each} ", f"{each}.")))
    return "::".join([*suites, *([group] if group not in ("", name) else []), name])


def _tries(name: str, case: Element, *, was_rerun: bool) -> list[CaseResult]:
    tags = [_tag(child) for child in case]
    passed: bool | None = not was_rerun
    if "failure" in tags or "error" in tags:
        passed = False
    elif "skipped" in tags or case.get("status") in _NOT_RUN:
        passed = None
    properties = case.iterfind(".//{*}property[@name='score']")
    # The last, since pytest carries the properties of earlier tries forward.
    written = [each.get("value", each.text or "").strip() for each in properties]
    result: CaseResult = {"pass": passed, "score": _score(name, written[-1]) if written else None}
    return [result, *(_FAILED for tag in tags if tag in _FAILED_TRIES)]


def _score(name: str, text: str) -> float | None:
    if text in _NO_SCORE:
        return None
    try:
        if math.isfinite(score := float(text)):
            return score
    except ValueError:
        pass
    raise MalformedError(f"The score of case {name!r} must be a number such as 0.9, not {text!r}.")


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]
