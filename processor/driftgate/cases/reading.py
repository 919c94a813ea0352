"""Reads a suite's results from JSON or JUnit XML, and gathers each case's tries."""

import codecs
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from statistics import mean
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import msgspec
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from driftgate.documents.cases import CaseResult, Suite, scores_of, tries_of, validate_cases
from driftgate.documents.decoding import parse_json, refuse_unknown_keys
from driftgate.errors import DriftgateError, MalformedError

_SHAPE = '{"cases": {"<id>": {"pass": true, "score": 0.9}}}'
_LEADING = codecs.BOM_UTF8 + codecs.BOM_UTF16 + b"\0 \t\r\n"

_GROUPS = ("testsuites", "testsuite")
_FAILED_TRIES = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
_NOT_RUN = ("notrun", "disabled", "skipped")
_PYTEST = "pytest"
_NO_SCORE = ("", "None", "null")
_LONGEST_PATH = 2_000
"""Limits the joined names of nested suites, because every id inside them repeats those names."""
_LONGEST_NAMESPACE = 256
_FAILED: CaseResult = {"pass": False}


def is_xml(data: bytes) -> bool:
    return data.lstrip(_LEADING).startswith(b"<")


def read_suite(data: bytes) -> Suite:
    """Parse the bytes of a JSON or JUnit XML file."""
    return Suite(cases=read_junit(data)) if is_xml(data) else suite_from(parse_json(data))


def suite_from(written: Any) -> Suite:
    if not isinstance(written, dict) or "cases" not in written:
        raise MalformedError(f"It has no `cases` mapping, as in {_SHAPE}.")
    refuse_unknown_keys(dict.fromkeys(written), {"cases": None, "at": None})
    try:
        at = msgspec.convert(written.get("at"), datetime | None)
    except msgspec.ValidationError:
        raise MalformedError("`at` must be a time such as 2026-03-01T09:00:00Z.") from None
    return Suite(cases=cases_from(written["cases"]), at=at)


def cases_from(written: Any) -> dict[str, CaseResult]:
    if not isinstance(written, dict):
        raise MalformedError(f"`cases` must map each id to its result, as in {_SHAPE}.")
    cases = {}
    for name, tries in written.items():
        if not name.strip():
            raise MalformedError("A case has an empty id.")
        tries = tries if isinstance(tries, list) else [tries]
        cases[name] = settle([_one_try(name, each) for each in tries])
    return cases


def _one_try(name: str, written: Any) -> CaseResult:
    try:
        result: CaseResult = msgspec.convert(written, CaseResult)
    except msgspec.ValidationError as error:
        raise MalformedError(f"Case {name!r} is not valid: {error}.") from None
    if unknown := sorted(written.keys() - result.keys()):
        raise MalformedError(
            f"Case {name!r} has the unknown key {unknown[0]!r}. "
            "Its keys are `pass`, `score`, `tries` and `scores`."
        )
    validate_cases({name: result})
    return result


def read_cases(*paths: Path) -> dict[str, CaseResult] | None:
    """Read files or folders, each of which is one run of the suite."""
    return join_runs(map(_read_path, paths)) if paths else None


def _read_path(path: Path) -> dict[str, CaseResult]:
    files = case_files(path)
    if not files:
        raise DriftgateError(
            f"Cannot use the folder {path} as cases. It holds no .xml file and no .json file."
        )
    return _join(map(_read_cases_file, files), _all_of)


def case_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(path.glob("*.xml")) or sorted(path.glob("*.json"))


def _read_cases_file(path: Path) -> dict[str, CaseResult]:
    try:
        return read_suite(path.read_bytes()).cases
    except OSError as error:
        raise DriftgateError(f"Cannot read {path}: {error.strerror}.") from None
    except MalformedError as error:
        raise MalformedError(f"Cannot use {path} as cases. {error}") from None


def read_junit(data: bytes) -> dict[str, CaseResult]:
    """Read JUnit XML as pytest, Jest, Node, Go and Surefire write it."""
    suites = (_suite_results(path, suite) for path, suite in _suites(_parse(data)))
    return _join(suites, _as_one_try)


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
    # Defaults and namespaces are copied into every element, so a small file could fill memory.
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
    """Yield each suite in order, with its name and those of the suites around it."""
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
    """Build a test's id. It includes the suites, so that tests with one name stay separate."""
    group, name = case.get("classname", "").strip(), case.get("name", "").strip()
    if not name:
        raise MalformedError(f"A testcase of {group or '::'.join(path)!r} has no name.")
    # Jest writes the full name in both, and names the suite after the file's first test.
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
    # The last score counts, since pytest carries the properties of earlier tries forward.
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


def settle(results: Sequence[CaseResult]) -> CaseResult:
    """Combine a case's results by majority and mean score. A tie fails, and skips are ignored."""
    ran = [each for each in results if each["pass"] is not None]
    if not ran:
        return {"pass": None, "score": None}
    passes = sum(each["pass"] is True for each in ran)
    scores = [score for each in ran for score in scores_of(each)]
    score = None if not scores else scores[0] if len(scores) == 1 else mean(scores)
    settled: CaseResult = {"pass": 2 * passes > len(ran), "score": score}
    if len(tries := "".join(map(tries_of, ran))) > 1:
        settled["tries"] = tries
    if len(scores) > 1:
        settled["scores"] = scores
    return settled


def join_runs(runs: Iterable[Mapping[str, CaseResult]]) -> dict[str, CaseResult]:
    return _join(runs, settle)


def _join(
    suites: Iterable[Mapping[str, CaseResult]],
    combine: Callable[[Sequence[CaseResult]], CaseResult],
) -> dict[str, CaseResult]:
    namesakes: dict[str, list[CaseResult]] = defaultdict(list)
    for suite in suites:
        for name, result in suite.items():
            namesakes[name].append(result)
    return {name: each[0] if len(each) == 1 else combine(each) for name, each in namesakes.items()}


def _all_of(results: Sequence[CaseResult]) -> CaseResult:
    """A folder's files may be browsers or shards, and not runs, so no failure is outvoted."""
    joined = settle(results)
    if any(each["pass"] is False for each in results):
        joined["pass"] = False
    return joined


def _as_one_try(results: Sequence[CaseResult]) -> CaseResult:
    """Namesakes in one report's suites are different tests, so they show no flakiness."""
    joined = _all_of(results)
    return {"pass": joined["pass"], "score": joined["score"]}
