"""Reads a suite's results from JSON or JUnit XML, in one file or a folder of them."""

import codecs
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from driftgate.cases.junit import read_junit
from driftgate.cases.tries import join, settle
from driftgate.documents.cases import CaseResult, Suite
from driftgate.documents.decoding import parse_json, refuse_unknown_keys
from driftgate.errors import DriftgateError, MalformedError

_SHAPE = '{"cases": {"<id>": {"pass": true, "score": 0.9}}}'
_LEADING = codecs.BOM_UTF8 + codecs.BOM_UTF16 + b"\0 \t\r\n"


def is_xml(data: bytes) -> bool:
    return data.lstrip(_LEADING).startswith(b"<")


def read_suite(data: bytes) -> Suite:
    """From the bytes of a JSON or JUnit XML file."""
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
            f"Case {name!r} has the unknown key {unknown[0]!r}. Its keys are `pass` and `score`."
        )
    return result


def read_cases(path: Path | None) -> dict[str, CaseResult] | None:
    """From a file, or from a folder of JUnit reports, which Maven and Gradle write per class."""
    if path is None:
        return None
    files = case_files(path)
    if not files:
        raise DriftgateError(f"Cannot use the folder {path} as cases. It holds no .xml file.")
    return join(map(_read_cases_file, files))


def case_files(path: Path) -> list[Path]:
    return sorted(path.glob("*.xml")) if path.is_dir() else [path]


def _read_cases_file(path: Path) -> dict[str, CaseResult]:
    try:
        return read_suite(path.read_bytes()).cases
    except OSError as error:
        raise DriftgateError(f"Cannot read {path}: {error.strerror}.") from None
    except MalformedError as error:
        raise MalformedError(f"Cannot use {path} as cases. {error}") from None
