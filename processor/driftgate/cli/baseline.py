"""Defines the `driftgate baseline` commands, which manage baselines and their history."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from driftgate.baselines.file import baseline_bytes, read_importable, read_replaced, write_baseline
from driftgate.cli import flags
from driftgate.cli.flags import SourceFlags
from driftgate.cli.output import emit
from driftgate.cli.parsing import add_command
from driftgate.documents.cases import Suite
from driftgate.report import baselines as report
from driftgate.report.terminal import Terminal

_REVISION = Option("--revision", metavar="N", help="As `baseline history` lists it.")


def list_records(source: SourceFlags, form: flags.Format = "text") -> None:
    """List the recorded baselines."""
    with source.open() as operations:
        emit(operations.baselines(), form, report.print_records)


def show(
    project: flags.Project,
    source: SourceFlags,
    environment: flags.Environment = None,
    revision: Annotated[int | None, _REVISION] = None,
    form: flags.Format = "text",
) -> None:
    """Print a recorded baseline."""
    with source.open() as operations:
        emit(operations.baseline(project, environment, revision), form, report.print_baseline)


def history(
    project: flags.Project,
    source: SourceFlags,
    environment: flags.Environment = None,
    form: flags.Format = "text",
) -> None:
    """List every revision of a record."""
    with source.open() as operations:
        emit(operations.history(project, environment), form, report.print_history)


def export(
    project: flags.Project,
    source: SourceFlags,
    environment: flags.Environment = None,
    revision: Annotated[int | None, _REVISION] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="By default, stdout.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Overwrite a file that is no baseline.")] = False,
) -> None:
    """Write a recorded baseline as a file for `check -b`."""
    with source.open() as operations:
        baseline = operations.baseline(project, environment, revision)
    if output:
        read_replaced(output, force=force)
        write_baseline(output, baseline)
        Terminal(sys.stderr).line(f"Wrote {output}.")
    else:
        sys.stdout.buffer.write(baseline_bytes(baseline))


def import_file(
    file: Annotated[Path, Argument(metavar="FILE", help="A baseline, or a file of cases.")],
    source: SourceFlags,
    project: flags.OptionalProject = None,
    environment: flags.Environment = None,
    rebind: Annotated[bool, Option("--rebind", help="Accept one from another source.")] = False,
    force: flags.Force = False,
    form: flags.Format = "text",
) -> None:
    """Record a baseline that was kept in a file, or a suite's results alone."""
    baseline = read_importable(file)
    with source.open(create=isinstance(baseline, Suite)) as operations:
        pinned = operations.import_baseline(
            baseline, project, environment, rebind=rebind, force=force
        )
    emit(pinned, form, report.print_pinned)


def restore(
    project: flags.Project,
    revision: Annotated[int, _REVISION],
    source: SourceFlags,
    environment: flags.Environment = None,
    force: flags.Force = False,
    form: flags.Format = "text",
) -> None:
    """Make an earlier revision the record again."""
    with source.open() as operations:
        pinned = operations.restore(project, environment, revision, force=force)
    emit(pinned, form, report.print_pinned)


def delete(
    project: flags.Project,
    source: SourceFlags,
    environment: flags.Environment = None,
    form: flags.Format = "text",
) -> None:
    """Delete a record. Its history stays."""
    with source.open() as operations:
        emit(operations.delete(project, environment), form, report.print_deleted)


app = Typer(help="List, move and restore recorded baselines.")
add_command(app, list_records, name="list")
add_command(app, import_file, name="import")
for command in (show, history, export, restore, delete):
    add_command(app, command)
