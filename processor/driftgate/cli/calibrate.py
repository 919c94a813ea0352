"""`calibrate`: tolerances measured from a project's own history."""

from typing import Annotated

from typer import Option

from driftgate.cli import flags
from driftgate.cli.flags import WindowFlags
from driftgate.cli.output import emit
from driftgate.cli.source import SourceFlags


def calibrate(
    project: flags.Project,
    history: WindowFlags,
    source: SourceFlags,
    window: Annotated[
        str | None,
        Option(
            "--window",
            metavar="LENGTH",
            help="How much traffic a check will read, such as 10m. By default, fitted to history.",
        ),
    ] = None,
    form: flags.Format = "text",
) -> None:
    """Replay history, window against window, and print tolerances that it stays within."""
    from driftgate.report.calibration import print_calibration

    with source.open() as operations:
        emit(operations.calibrate(history.select(project), window), form, print_calibration)
