"""Sends one file's records to a store or a server in groups, and counts what became of them."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from driftgate.documents.loading import MAX_RECORDS, Fault, Load, LoadedFile
from driftgate.errors import MalformedError
from driftgate.otlp.files import SavedRequest, read_records

_GROUP_BYTES = 4 << 20
_MANY_RECORDS = 2_000
_FAULTS_LISTED = 100


def load_file(name: str, chunks: Iterator[bytes], load: Load) -> LoadedFile:
    """Reports the file's faults in the result. It raises only if the store or the server fails."""
    tally, file_faults = LoadedFile(name), list[Fault]()
    # The next group is read while this one is committed.
    with ThreadPoolExecutor(1) as committer:
        previous: Future[None] | None = None
        for group in _groups(chunks, file_faults):
            if previous:
                previous.result()
            previous = committer.submit(_load_group, group, load, tally)
            if len(group) >= _MANY_RECORDS:  # Tiny records: two threads would fight for the GIL.
                previous.result()
        if previous:
            previous.result()
    tally.faults += file_faults
    if not (tally.faults or tally.accepted or tally.already_loaded or tally.rejected):
        tally.faults.append(Fault("The file holds no spans."))
    return tally


def _groups(chunks: Iterator[bytes], file_faults: list[Fault]) -> Iterator[list[SavedRequest]]:
    group: list[SavedRequest] = []
    size = 0
    try:
        for record in read_records(chunks):
            size += len(record.request)
            if group and (size > _GROUP_BYTES or len(group) == MAX_RECORDS):
                yield group
                group, size = [], len(record.request)
            group.append(record)
    except MalformedError as error:
        file_faults.append(Fault(str(error)))
    except OSError as error:
        file_faults.append(Fault(f"The file cannot be read: {error.strerror}."))
    if group:
        yield group


def _load_group(group: list[SavedRequest], load: Load, tally: LoadedFile) -> None:
    # A record that could not be read is an empty request, which keeps the outcomes in step.
    outcomes = load([record.request for record in group])
    for record, outcome in zip(group, outcomes, strict=True):
        if error := record.error or outcome.error:
            tally.bad_records += 1
            if len(tally.faults) < _FAULTS_LISTED:
                tally.faults.append(Fault(error, record.number, record.byte, record.line))
            continue
        tally.records += 1
        tally.accepted += outcome.accepted
        tally.already_loaded += outcome.already_loaded
        for reason, spans in outcome.rejected.items():
            tally.rejected[reason] = tally.rejected.get(reason, 0) + spans
