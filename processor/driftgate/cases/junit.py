"""JUnit XML, as pytest, Jest, Node, Go and Surefire write it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from driftgate.cases.tries import join, settle
from driftgate.documents.cases import CaseResult
from driftgate.errors import MalformedError

_GROUPS = ("testsuites", "testsuite")
_FAILED_TRIES = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
_NOT_RUN = ("notrun", "disabled", "skipped")
_PYTEST = "pytest"
_NO_SCORE = ("", "None", "null")
_LONGEST_PATH = 2_000
"""Of nested suites' names, which every id inside them repeats."""
_LONGEST_NAMESPACE = 256
_FAILED: CaseResult = {"pass": False}


def read_junit(data: bytes) -> dict[str, CaseResult]:
    return join(_suite_results(path, suite) for path, suite in _suites(_parse(data)))


def _suite_results(path: tuple[str, ...], suite: Element) -> dict[str, CaseResult]:
    cases: dict[str, list[Element]] = defaultdict(list)
    for case in suite.iterfind("{*}testcase"):
        cases[_case_id(path, case)].append(case)
    # pytest-rerunfailures writes each failed try as a bare testcase, which would read as a pass,
    # and leaves it out of the count. Subtests add to the count, so in pytest's reports there are
    # two more signs: a last try that failed, and a test that is there more often than others.
    counted, sizes = suite.get("tests", ""), [*map(len, cases.values())]
    surplus = float(counted) - sum(sizes) if counted.isdecimal() and float(counted) else 0
    is_pytest, fewest = suite.get("name") == _PYTEST, min(sizes, default=0)

    results = {}
    for name, (*earlier, last) in cases.items():
        tries = _tries(name, last, was_rerun=False)
        stands_out = surplus > 0 and len(earlier) >= fewest
        were_rerun = surplus < 0 or (is_pytest and (tries[0]["pass"] is False or stands_out))
        for case in earlier:
            tries += _tries(name, case, was_rerun=were_rerun)
        results[name] = settle(tries)
    return results


def _parse(data: bytes) -> Element:
    parser = DefusedXMLParser()
    # Either would be copied into every element, so a small file could fill memory.
    parser.parser.AttlistDeclHandler = _refuse_defaults
    parser.parser.StartNamespaceDeclHandler = _refuse_long_namespace
    try:
        parser.feed(data.lstrip())
        root: Element = parser.close()
    except DefusedXmlException:
        raise MalformedError("It declares XML entities, which are refused.") from None
    except (ParseError, LookupError, ValueError) as error:
        raise MalformedError(f"It is not valid XML: {error}.") from None
    if _tag(root) not in _GROUPS:
        raise MalformedError(f"It is not JUnit XML, since its root is <{_tag(root)}>.")
    return root


def _refuse_defaults(element: str, name: str, kind: str, default: str | None, fixed: int) -> None:
    if default:
        raise MalformedError("It declares default values for XML attributes, which are refused.")


def _refuse_long_namespace(prefix: str | None, name: str | None) -> None:
    if len(name or "") > _LONGEST_NAMESPACE:
        raise MalformedError(f"It has an XML namespace of over {_LONGEST_NAMESPACE} characters.")


def _suites(root: Element) -> Iterator[tuple[tuple[str, ...], Element]]:
    """Each suite in order, with the names that lead to it."""
    pending: list[tuple[tuple[str, ...], Element]] = [((), root)]
    while pending:
        path, suite = pending.pop()
        name = suite.get("name", "").strip()
        if _tag(suite) == "testsuite" and name not in ("", _PYTEST):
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
    # Jest: the name is whole, and its suite is named after the file's first test.
    if group == name:
        return name
    suites = (each for each in path if not f"{group} ".startswith((f"{each} ", f"{each}.")))
    return "::".join([*suites, *([group] if group else []), name])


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
