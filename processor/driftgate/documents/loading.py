"""What `driftgate ingest` sends, and what it reports."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

SAVED_RECORDS = "application/vnd.driftgate.records+msgpack"
"""The media type of an array of protobuf requests that come from a file."""
MAX_RECORDS = 10_000
"""The most requests that one such array may hold. Each array is one commit."""


@dataclass(frozen=True)
class LoadedRecord:
    """What became of one record. No span is in two of the counts."""

    accepted: int
    already_loaded: int
    rejected: dict[str, int]
    error: str | None = None


Load = Callable[[Sequence[bytes]], list[LoadedRecord]]


@dataclass(frozen=True)
class Fault:
    """An error in one record, or else in the whole file. `byte` counts after decompression."""

    error: str
    record: int | None = None
    byte: int | None = None
    line: int | None = None


@dataclass
class LoadedFile:
    file: str
    records: int = 0
    """How many records were read without an error."""
    accepted: int = 0
    already_loaded: int = 0
    rejected: dict[str, int] = field(default_factory=dict)
    bad_records: int = 0
    faults: list[Fault] = field(default_factory=list)
    """The first bad records, and whatever is wrong with the file as a whole."""


@dataclass(frozen=True)
class Loaded:
    complete: bool
    files: list[LoadedFile]
