"""Under GitHub Actions, a verdict also goes to the step's summary and annotations."""

import os
import sys
from pathlib import Path

from driftgate.documents.result import CheckResult
from driftgate.report.annotations import as_annotations
from driftgate.report.markdown import MOST_BYTES, as_markdown
from driftgate.report.page import Page

MOST_SUMMARY_BYTES = 1 << 20
"""Of one step. GitHub drops the whole of a longer summary."""

_LEAST_USEFUL_BYTES = 200


def publish(result: CheckResult) -> None:
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    # The runner obeys stderr too, so stdout stays the report's. A wrapped command may have left
    # a line unfinished there.
    if annotations := as_annotations(result):
        print("", *annotations, sep="\n", file=sys.stderr)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            _append_summary(Path(path), result)
        except OSError as error:
            Page(sys.stderr).line(f"No step summary was written to {path}: {error.strerror}.")


def _append_summary(path: Path, result: CheckResult) -> None:
    with path.open("ab") as summary:
        gap = b"\n\n" if summary.tell() else b""
        room = MOST_SUMMARY_BYTES - summary.tell() - len(gap)
        if room < _LEAST_USEFUL_BYTES:
            raise OSError(None, "it is full")
        summary.write(gap + as_markdown(result, min(room, MOST_BYTES)).encode())
