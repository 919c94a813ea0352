"""What `driftgate ingest` loaded, and what it could not."""

from driftgate.documents.loading import Fault, Loaded, LoadedFile
from driftgate.gate.wording import counted
from driftgate.report.page import Page

_HEADINGS = ["File", "Records", "Spans accepted", "Already loaded", "Rejected", "Bad records"]
_MEANINGS = {
    "bad_id": "an id is missing, or has the wrong length",
    "bad_time": "a time is unset, or the end is before the start",
    "future": "dated more than 5 minutes ahead",
    "forbidden_project": "of a project that the token is not for",
    "too_old": "older than the server's retention; --store takes files of any age",
}


def print_loaded(page: Page, loaded: Loaded) -> None:
    page.table(_HEADINGS, map(_row, loaded.files), numeric=range(1, len(_HEADINGS)))


def troubles(file: LoadedFile) -> list[str]:
    """One line for each thing that was not loaded."""
    lines = [f"{file.file}{_position(fault)}: {fault.error}" for fault in file.faults]
    if unlisted := file.bad_records - sum(fault.record is not None for fault in file.faults):
        lines.append(f"{file.file}: and {counted(unlisted, 'more bad record')}.")
    for reason, spans in sorted(file.rejected.items()):
        meaning = _MEANINGS.get(reason, "past one of the config's limits")
        lines.append(f"{file.file}: {counted(spans, 'span')} rejected as {reason}: {meaning}.")
    return lines


def _row(file: LoadedFile) -> list[str]:
    rejected = sum(file.rejected.values())
    counts = file.records, file.accepted, file.already_loaded, rejected, file.bad_records
    return [file.file, *(f"{count:,}" for count in counts)]


def _position(fault: Fault) -> str:
    if fault.record is None:
        return ""
    line = f", line {fault.line}" if fault.line else ""
    return f"{line}, record {fault.record} at byte {fault.byte}"
