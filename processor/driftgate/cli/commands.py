"""The commands `serve`, `snapshot`, `check`, `show`, `projects` and `calibrate`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from driftgate.baselines.file import read_baseline, read_replaced, write_baseline
from driftgate.cases.reading import read_cases
from driftgate.cli import flags
from driftgate.cli.flags import (
    Config,
    SourceFlags,
    Store,
    WindowFlags,
    connection_flag,
    settings_from,
)
from driftgate.cli.output import emit, emit_check
from driftgate.clock import Clock
from driftgate.documents.requests import CheckOptions, SnapshotOptions
from driftgate.documents.result import as_check_result
from driftgate.errors import DriftgateError, NoBaselineError
from driftgate.report.baselines import print_pinned
from driftgate.report.figures import print_figures, print_projects
from driftgate.report.terminal import Terminal
from driftgate.waiting import wait_for_verdict


def serve(
    config: Config = None,
    store: Store = None,
    grpc: Annotated[
        str | None, connection_flag("grpc", "HOST:PORT", "OTLP/gRPC; 127.0.0.1:4317 by default.")
    ] = None,
    http: Annotated[
        str | None,
        connection_flag("http", "HOST:PORT", "OTLP/HTTP and the API; 127.0.0.1:4318 by default."),
    ] = None,
    public_url: Annotated[
        str | None, connection_flag("public-url", "URL", "This server's identity in baselines.")
    ] = None,
    allow_anyone: Annotated[
        bool, connection_flag("allow-anyone", None, "Listen beyond loopback without tokens.")
    ] = False,
) -> None:
    """Receive spans and answer checks. The store is ./driftgate.db by default."""
    settings = settings_from(
        config,
        store=store,
        grpc=grpc,
        http=http,
        public_url=public_url,
        allow_anyone="true" if allow_anyone else None,
    )

    from driftgate.cli.output import log_to_stderr
    from driftgate.server import run

    with log_to_stderr():
        run.serve(settings)


def snapshot(
    project: flags.Project,
    window: WindowFlags,
    source: SourceFlags,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write this file instead of the record."),
    ] = None,
    cases: flags.Cases = None,
    min_samples: flags.MinSamples = None,
    force: flags.Force = False,
    form: flags.Format = "text",
) -> None:
    """Pin a known-good window as the baseline (by default, the last week)."""
    options = SnapshotOptions(
        min_samples=min_samples,
        force=force,
        record=output is None,
        replaces=read_replaced(output, force=force) if output else None,
        cases=read_cases(*cases or []),
    )
    with source.open(create=cases is not None) as operations:
        pinned = operations.snapshot(window.select(project), options)
    if output:
        write_baseline(output, pinned.baseline)
    emit(pinned, form, partial(print_pinned, file=output))


def check(
    *,
    project: flags.OptionalProject = None,
    window: WindowFlags,
    source: SourceFlags,
    baseline: Annotated[
        Path | None,
        Option("--baseline", "-b", metavar="FILE", help="Read this file instead of the record."),
    ] = None,
    cases: flags.Cases = None,
    only: flags.Only = None,
    against_version: Annotated[
        str | None,
        Option(metavar="VERSION", help="Compare with this version over the same time, not a pin."),
    ] = None,
    wait: Annotated[
        str | None, Option(metavar="5m", help="Wait up to this long while more data could help.")
    ] = None,
    tolerance: flags.Tolerances = None,
    min_samples: flags.MinSamples = None,
    form: flags.CheckFormat = "text",
) -> int:
    """Compare the traffic since the pin with the baseline.

    Exits 0 pass, 1 drift, 2 inconclusive, 3 source mismatch, 4 no baseline, 5 error.
    """
    if against_version and baseline:  # Here too, or a missing file would answer first.
        raise DriftgateError("--against-version takes no baseline: the control stands for one.")
    try:
        options = CheckOptions(
            cases=read_cases(*cases or []),
            only=only,
            against_version=against_version,
            baseline=read_baseline(baseline) if baseline else None,
            min_samples=min_samples,
            tolerances=tolerance or [],
            pin_flags=[*flags.file_words(baseline, cases), *source.words()],
        )
        selection = window.select(project)
        needs_no_spans = options.baseline and (only == "cases" or not options.baseline.metrics)
        with source.open(create=bool(needs_no_spans)) as operations:
            if wait:
                progress = Terminal(sys.stderr).line
                result = wait_for_verdict(operations, selection, options, wait, Clock(), progress)
            else:
                result = operations.check(selection, options)
    except NoBaselineError as error:
        result = as_check_result(error)
    emit_check(result, form)
    return result.exit_code


def show(
    project: flags.Project, window: WindowFlags, source: SourceFlags, form: flags.Format = "text"
) -> None:
    """Print a window's figures (by default, the last week). Pins nothing."""
    with source.open() as operations:
        emit(operations.figures(window.select(project)), form, print_figures)


def projects(source: SourceFlags, form: flags.Format = "text") -> None:
    """List what is being received."""
    with source.open() as operations:
        emit(operations.projects(), form, print_projects)


def calibrate(
    project: flags.Project,
    history: WindowFlags,
    source: SourceFlags,
    window: Annotated[
        str | None,
        Option(
            "--window",
            metavar="LENGTH",
            help="How much traffic a check reads. By default 1h, or less for a short history.",
        ),
    ] = None,
    form: flags.Format = "text",
) -> None:
    """Backtest the gate on history: how often it would be red, and what it would catch."""
    from driftgate.report.calibration import print_calibration

    with source.open() as operations:
        emit(operations.calibrate(history.select(project), window), form, print_calibration)
