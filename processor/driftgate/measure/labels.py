"""What a row is a sample of. Rows and buckets name a label by its id alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import msgspec
import xxhash


def stable_id(*parts: object) -> int:
    """A signed 64-bit hash on which every process agrees, so ids need no allocation."""
    return int.from_bytes(xxhash.xxh3_64_digest(msgspec.json.encode(parts)), signed=True)


GUESSED = -1
"""The trust in a span that is only presumed to be a call."""


@dataclass(frozen=True, order=True)
class Stream:
    """One release of one scope. Each bucket belongs to one."""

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
    operation: str = ""
    model: str = ""
    tool: str = ""
    metric: str = ""
    """The measure of a user-defined metric."""
    reporter: str = ""
    """The instrumentation that reported a call. Its reports are never copies of each other."""
    served_model: str = ""
    """The model that answered, in a spelling on which instrumentations agree."""
    trust: int = 0
    """Of two copies of a call, the more trusted one's numbers are kept."""
    rates: UnitPrices | None = None


@dataclass(frozen=True)
class Label:
    stream: Stream
    detail: Detail

    @cached_property
    def id(self) -> int:
        return stable_id(self.stream.id, self.detail)
