"""Baselines as files that people commit, diff and edit."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from driftgate.baselines.validation import decode_baseline
from driftgate.cases.reading import is_xml, read_cases, read_suite, suite_from
from driftgate.documents.baseline import Baseline
from driftgate.documents.cases import Suite
from driftgate.documents.decoding import parse_json, refuse_unknown_keys
from driftgate.errors import DriftgateError, MalformedError, NoBaselineError
from driftgate.report.escaping import printable_json

Document = TypeVar("Document")


def read_baseline(path: Path) -> Baseline:
    return _read(path, lambda data: _baseline_from(parse_json(data)))


def read_importable(path: Path) -> Baseline | Suite:
    if path.is_dir():
        return Suite(cases=read_cases(path) or {})
    return _read(path, _baseline_or_suite)


def _baseline_from(written: Any) -> Baseline:
    if isinstance(written, dict) and "cases" in written and written.keys() <= {"cases", "at"}:
        raise MalformedError("It holds a suite's results, which go with --cases.")
    baseline = decode_baseline(msgspec.json.encode(written).decode())
    refuse_unknown_keys(written, baseline)
    return baseline


def _baseline_or_suite(data: bytes) -> Baseline | Suite:
    if is_xml(data):
        return read_suite(data)
    written = parse_json(data)
    keys = written.keys() if isinstance(written, dict) else set()
    if keys & {"version", "metrics"}:
        return _baseline_from(written)
    if "cases" in keys:
        return suite_from(written)
    raise MalformedError("It has neither `metrics` nor a `cases` mapping.")


def _read(path: Path, decode: Callable[[bytes], Document]) -> Document:
    try:
        return decode(path.read_bytes())
    except FileNotFoundError:
        raise NoBaselineError(
            f"{path} does not exist. Pin it with `driftgate snapshot -p PROJECT -o {path}`."
        ) from None
    except OSError as error:
        raise DriftgateError(f"Cannot read {path}: {error.strerror}.") from None
    except MalformedError as error:
        raise MalformedError(f"Cannot use {path} as a baseline. {error}") from None


def read_replaced(path: Path, *, force: bool) -> Baseline | None:
    """What writing to `path` would replace. Any other content is kept, unless forced."""
    if not path.is_file() or not path.stat().st_size:
        return None
    try:
        return read_baseline(path)
    except MalformedError as error:
        if force:
            return None
        raise MalformedError(f"{error} Pass --force to overwrite it.") from None


def write_baseline(path: Path, baseline: Baseline) -> None:
    """In one step: a reader sees the old file or the new one, and a failure leaves the old."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise DriftgateError(f"Cannot write {path}: it is not a regular file.")
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(baseline_bytes(baseline))
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise DriftgateError(f"Cannot write {path}: {error.strerror}.") from None


def baseline_bytes(baseline: Baseline) -> bytes:
    """Indented, with each figure, case, step and sketch on one line, to keep diffs short."""
    document = msgspec.to_builtins(baseline)
    document["sketches"] = {
        name: msgspec.Raw(msgspec.json.encode(sketch)) for name, sketch in baseline.sketches.items()
    }
    for key in ("cases", "case_figures"):
        document[key] = {name: _one_line(case) for name, case in document[key].items()}
    for profile in document["profiles"]["operations"].values():
        profile["steps"] = [*map(_one_line, profile["steps"])]
    if not baseline.profiles.operations:
        document["profiles"] = _one_line(baseline.profiles)
    return printable_json(_lay_out(document, b"\n").decode()).encode() + b"\n"


def _one_line(value: Any) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.format(msgspec.json.encode(value), indent=0))


def _lay_out(value: Any, newline: bytes) -> bytes:
    if isinstance(value, msgspec.Raw):
        return bytes(value)
    inner = newline + b"  "
    if isinstance(value, dict) and any(map(_is_nested, value.values())):
        items = [msgspec.json.encode(k) + b": " + _lay_out(v, inner) for k, v in value.items()]
        return b"{" + inner + (b"," + inner).join(items) + newline + b"}"
    if isinstance(value, list) and any(map(_is_nested, value)):
        items = [_lay_out(item, inner) for item in value]
        return b"[" + inner + (b"," + inner).join(items) + newline + b"]"
    return msgspec.json.format(msgspec.json.encode(value), indent=0)


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list | msgspec.Raw)
