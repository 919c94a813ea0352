"""`driftgate run`: a throwaway server around one command."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from driftgate.baselines.file import read_baseline, read_replaced, write_baseline
from driftgate.cli import flags
from driftgate.cli.flags import WindowFlags, settings_from
from driftgate.cli.output import emit, emit_check
from driftgate.documents.requests import CheckOptions, Operations, Selection, SnapshotOptions
from driftgate.documents.result import VERDICTS, CheckResult, as_check_result
from driftgate.documents.source import describe_source
from driftgate.documents.wording import listed
from driftgate.errors import DriftgateError, NoBaselineError, NotPinnedError, SourceMismatchError
from driftgate.report.baselines import print_pinned

if TYPE_CHECKING:
    from driftgate.cli.trial import Trial

_NO_SPANS = (
    "The command sent no spans. It must export OTLP to OTEL_EXPORTER_OTLP_ENDPOINT, and flush "
    "before it exits. For cases alone, use `driftgate snapshot` and `driftgate check` instead."
)


def run(
    *,
    command: Annotated[
        list[str], Argument(metavar="-- COMMAND...", help="What sends the spans: a test suite.")
    ],
    baseline: Annotated[
        Path | None, Option("--baseline", "-b", metavar="FILE", help="Check against this file.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Pin to this file instead.")
    ] = None,
    project: Annotated[
        str | None, Option("--project", "-p", metavar="NAME", help="Needed to pin one of several.")
    ] = None,
    window: WindowFlags,
    cases: flags.Cases = None,
    only: flags.Only = None,
    tolerance: flags.Tolerances = None,
    min_samples: flags.MinSamples = None,
    force: flags.Force = False,
    config: Annotated[
        str | None, Option(metavar="FILE", help="Policy, prices and metrics. Or DRIFTGATE_CONFIG.")
    ] = None,
    form: flags.CheckFormat = "text",
) -> int:
    """Run a command against a throwaway server, then check or pin its spans.

    Exits as `check` does with -b, and as `snapshot` does with -o. A command that fails is exit 5.
    """
    if bool(baseline) == bool(output):
        raise DriftgateError("Give either -b FILE to check, or -o FILE to pin.")
    if output and (only or tolerance or form in ("markdown", "junit")):
        raise DriftgateError("--only, --tolerance, markdown and junit are for a check: use -b.")
    if baseline and force:
        raise DriftgateError("--force is for pinning: use -o.")

    from driftgate.cli.trial import Trial

    trial = Trial(command, cases, settings_from(config), quiet=form != "text")
    # Every span is this run's, whatever its version, and none may go unpinned or unjudged.
    selection = replace(window.select(project), service_version=window.service_version or "all")
    if output:
        options = SnapshotOptions(min_samples=min_samples, force=force, record=False)
        _pin(trial, selection, options, output, form)
        return 0
    assert baseline
    asked = CheckOptions(
        only=only,
        min_samples=min_samples,
        tolerances=tolerance or [],
        pin_flags=[*flags.file_words(baseline, cases), *(["--config", config] if config else [])],
        run_command=command,
    )
    try:
        result = _check(trial, selection, asked, baseline)
    except (NoBaselineError, SourceMismatchError) as refusal:
        result = as_check_result(refusal)
    emit_check(result, form)
    return result.exit_code


def _check(trial: "Trial", selection: Selection, options: CheckOptions, file: Path) -> CheckResult:
    repin = f"Pin it with `driftgate run -o {file} -- COMMAND`."
    try:
        baseline = read_baseline(file)
    except NoBaselineError:
        raise NoBaselineError(f"{file} does not exist. {repin}") from None
    if baseline.source.kind != "local":
        raise SourceMismatchError(
            f"{file} is of {describe_source(baseline.source)}, and a run's source is local. {repin}"
        )
    options = replace(options, baseline=baseline)
    with trial.store() as operations:
        # A rehearsal on the empty store, so that a mistake does not cost a run of the command.
        rehearsal = operations.check(selection, options)
        if rehearsal.verdict == "source_mismatch":
            return rehearsal
        result = operations.check(selection, replace(options, cases=trial.run()))
        silence = _why_silent(operations, baseline.source.project)
    if silence and result.verdict != "drift":
        code = VERDICTS.index("inconclusive")
        return replace(result, verdict="inconclusive", exit_code=code, summary=silence)
    return replace(result, notes=[*result.notes, *filter(None, [silence])])


def _pin(
    trial: "Trial", selection: Selection, options: SnapshotOptions, file: Path, form: str
) -> None:
    folder = next(parent for parent in file.resolve().parents if parent.exists())
    if (file.exists() and not file.is_file()) or not os.access(f"{folder}/.", os.W_OK):
        raise DriftgateError(f"Cannot write {file}: give a file in a folder that can be written.")
    options = replace(options, replaces=read_replaced(file, force=options.force))
    with trial.store() as operations:
        # A rehearsal, as for a check. It has the same flags, and it does not wait or store.
        named = replace(selection, project=selection.project or "any")
        operations.check(named, CheckOptions(min_samples=options.min_samples))
        options = replace(options, cases=trial.run())
        if silence := _why_silent(operations, selection.project):
            raise NotPinnedError(f"Nothing was pinned. {silence}")
        project = selection.project or _only_project(operations)
        pinned = operations.snapshot(replace(selection, project=project), options)
    write_baseline(file, pinned.baseline)
    emit(pinned, form, partial(print_pinned, file=file))


def _why_silent(operations: Operations, project: str | None) -> str | None:
    scopes = operations.projects()
    senders = {each.project for each in scopes if each.spans}
    if senders and project in (None, *senders):
        return None
    if senders:
        return f"The command sent no spans of project {project!r}, only of {listed(senders)}."
    if rejected := {reason for each in scopes for reason in each.rejected}:
        return f"Every span that the command sent was rejected: {listed(rejected)}."
    return _NO_SPANS


def _only_project(operations: Operations) -> str:
    senders = {each.project for each in operations.projects() if each.spans}
    if len(senders) > 1:
        raise DriftgateError(
            f"The command sent spans of several projects: {listed(senders)}. Choose one with -p."
        )
    return senders.pop()
