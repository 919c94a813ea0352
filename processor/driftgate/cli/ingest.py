"""Defines `driftgate ingest`, which loads files of saved traces."""

import os
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from driftgate.cli import flags
from driftgate.cli.flags import SourceFlags
from driftgate.cli.output import emit
from driftgate.documents.loading import Loaded
from driftgate.errors import DriftgateError
from driftgate.report.escaping import printable
from driftgate.report.figures import print_loaded, troubles
from driftgate.report.terminal import Terminal

if TYPE_CHECKING:
    from rich.progress import Progress

_STDIN = "-"
_READ_BYTES = 1 << 20


def ingest(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="OTLP traces, in any form; - for stdin.")
    ],
    source: SourceFlags,
    form: flags.Format = "text",
) -> None:
    """Load saved traces. What was loaded before is not counted again."""
    if files.count(_STDIN) > 1:
        raise DriftgateError("stdin (-) can be read only once.")

    from driftgate.ingest.files import load_file

    with source.open_for_loading() as load, _progress() as progress:
        loaded = [load_file(_name(path), _chunks(path, progress), load) for path in files]
    lines = [line for file in loaded for line in troubles(file)]
    emit(Loaded(not lines, loaded), form, print_loaded)
    if lines:
        sys.stdout.flush()
        terminal = Terminal(sys.stderr)
        for line in lines:
            terminal.line(line)
        raise DriftgateError("Not everything was loaded. What was accepted is kept.")


def _name(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _progress() -> "Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    )


def _chunks(path: str, progress: "Progress") -> Iterator[bytes]:
    with nullcontext(sys.stdin.buffer) if path == _STDIN else Path(path).open("rb") as file:
        size = os.fstat(file.fileno()).st_size if file.seekable() else None
        task = progress.add_task(printable(_name(path)), total=size)
        try:
            while chunk := file.read(_READ_BYTES):
                progress.advance(task, len(chunk))
                yield chunk
        finally:
            progress.remove_task(task)
