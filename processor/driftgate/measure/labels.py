"""Labels say what a row measures: its stream, operation, model and so on. Rows hold only the id."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import msgspec
import numpy as np
import xxhash

from driftgate.kernels.compiling import Array
from driftgate.kernels.hashing import distinct


def stable_id(*parts: object) -> int:
    """A signed 64-bit hash on which every process agrees, so ids need no allocation."""
    return int.from_bytes(xxhash.xxh3_64_digest(msgspec.json.encode(parts)), signed=True)


GUESSED = -1
"""The trust in a span that is only presumed to be a call."""


@dataclass(frozen=True, order=True)
class Stream:
    """The spans of one version in one scope. Each bucket belongs to one stream."""

    project: str
    environment: str
    version: str

    @cached_property
    def id(self) -> int:
        return stable_id(self.project, self.environment, self.version)


class UnitPrices(msgspec.Struct, frozen=True, omit_defaults=True):
    """US dollars for one unit of each class of usage."""

    origin: Literal["config", "library"]
    prices: dict[str, float]
    tiers: tuple[tuple[int, dict[str, float]], ...] = ()
    """The prices for calls with more input tokens than each threshold, lowest first."""


class Detail(msgspec.Struct, frozen=True, omit_defaults=True):
    """The part of a label within its stream, stored as JSON under these field names.

    Defaults are left out, so a new field with a default changes no existing label's id.
    """

    operation: str = ""
    model: str = ""
    tool: str = ""
    metric: str = ""
    """The measure of a user-defined metric."""
    reporter: str = ""
    """A call's instrumentation scope and pattern name. One reporter's calls are never copies."""
    served_model: str = ""
    """The model that answered, in a spelling on which instrumentations agree."""
    trust: int = 0
    """Of two copies of a call, the more trusted one's numbers are kept."""
    rates: UnitPrices | None = None
    step: str = ""
    """A span's name in the trace sample. A label that has it has nothing else."""


@dataclass(frozen=True)
class Label:
    stream: Stream
    detail: Detail

    @cached_property
    def id(self) -> int:
        return stable_id(self.stream.id, self.detail)


def number_streams(streams: Sequence[Stream]) -> tuple[Array, list[Stream]]:
    """Numbers the distinct streams. Returns each item's number, and those streams."""
    # By id, because hashing a stream runs Python.
    numbers, examples = distinct(np.array([stream.id for stream in streams], np.int64))
    return numbers, [streams[example] for example in examples.tolist()]
