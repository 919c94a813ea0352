"""Results, on stdout."""

import json
import sys
from collections.abc import Callable
from typing import TypeVar

import msgspec

from driftgate.cli.github import publish
from driftgate.documents.result import CheckResult
from driftgate.report.check import print_check
from driftgate.report.escaping import printable_json
from driftgate.report.markdown import as_markdown
from driftgate.report.page import Page

Document = TypeVar("Document")


def emit(document: Document, form: str, print_text: Callable[[Page, Document], None]) -> None:
    if form == "json":
        print_json(document)
    else:
        print_text(Page(), document)


def emit_check(result: CheckResult, form: str) -> None:
    if form == "markdown":
        sys.stdout.flush()
        sys.stdout.buffer.write(as_markdown(result).encode())
    elif form == "junit":
        from driftgate.report.junit import as_junit

        sys.stdout.write(as_junit(result))
        print_check(Page(sys.stderr), result)  # The XML goes to a file, and the log needs a reason.
    else:
        emit(result, form, print_check)
    sys.stdout.flush()
    publish(result)


def print_json(document: object) -> None:
    # msgspec writes NaN as null; ASCII escapes keep names whole in any terminal.
    print(printable_json(json.dumps(msgspec.json.decode(msgspec.json.encode(document)), indent=2)))
