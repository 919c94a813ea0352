"""Results, on stdout."""

import json
from collections.abc import Callable
from typing import TypeVar

import msgspec

from driftgate.report.page import Page

Document = TypeVar("Document")


def emit(document: Document, form: str, print_text: Callable[[Page, Document], None]) -> None:
    if form == "json":
        print_json(document)
    else:
        print_text(Page(), document)


def print_json(document: object) -> None:
    # msgspec writes NaN as null; ASCII escapes keep names inert and whole in any terminal.
    print(json.dumps(msgspec.json.decode(msgspec.json.encode(document)), indent=2))
