"""Writes results to stdout and to GitHub Actions, and a server's log to stderr."""

import json
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from driftgate.documents.result import CheckResult
from driftgate.report.check import print_check
from driftgate.report.ci import as_annotations, as_junit
from driftgate.report.escaping import printable_json, printable_lines
from driftgate.report.markdown import MOST_BYTES, as_markdown
from driftgate.report.terminal import Terminal

Document = TypeVar("Document")

MOST_SUMMARY_BYTES = 1 << 20
"""GitHub drops a step's whole summary if it is longer than this."""

_LEAST_USEFUL_BYTES = 200


def emit(document: Document, form: str, print_text: Callable[[Terminal, Document], None]) -> None:
    if form == "json":
        # msgspec writes NaN as null; ASCII escapes keep names whole in any terminal.
        plain = msgspec.json.decode(msgspec.json.encode(document))
        print(printable_json(json.dumps(plain, indent=2)))
    else:
        print_text(Terminal(), document)


def emit_check(result: CheckResult, form: str) -> None:
    if form == "markdown":
        sys.stdout.flush()
        sys.stdout.buffer.write(as_markdown(result).encode())
    elif form == "junit":
        sys.stdout.write(as_junit(result))
        # The XML usually goes to a file, so the job's log gets the text report too.
        print_check(Terminal(sys.stderr), result)
    else:
        emit(result, form, print_check)
    sys.stdout.flush()
    publish(result)


def publish(result: CheckResult) -> None:
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    # Annotations go to stderr, so that stdout holds only the report. They start on a new line,
    # because a wrapped command may have left one unfinished.
    if annotations := as_annotations(result):
        print("", *annotations, sep="\n", file=sys.stderr)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            _append_summary(Path(path), result)
        except OSError as error:
            Terminal(sys.stderr).line(f"No step summary was written to {path}: {error.strerror}.")


def _append_summary(path: Path, result: CheckResult) -> None:
    with path.open("ab") as summary:
        gap = b"\n\n" if summary.tell() else b""
        room = MOST_SUMMARY_BYTES - summary.tell() - len(gap)
        if room < _LEAST_USEFUL_BYTES:
            raise OSError(None, "it is full")
        summary.write(gap + as_markdown(result, min(room, MOST_BYTES)).encode())


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable_lines(super().format(record))


@contextmanager
def log_to_stderr() -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger("driftgate").setLevel(logging.INFO)
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
