"""The table that tells the scanner which attributes and events to keep, and in which column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from driftgate.kernels.hashing import hash_bytes

# The columns that every span has. NAME, SCOPE and TRACE_STATE are packed ranges of the request.
TRACE_HIGH, TRACE_LOW, SPAN_ID, PARENT_ID, START, END, KIND, STATUS = range(8)
DROPPED_EVENTS, TRACE_STATE, NAME, SCOPE, SHAPE = range(8, 13)
FIXED_COLUMNS = 13

ABSENT = -1
"""Fills a column for which the span has no value. Read as a float, it is NaN."""

# Where a name may occur. Each place seeds the hash, so one table serves them all.
IN_RESOURCE, IN_SPAN, IN_EVENT, IN_PATH = range(1, 5)

# The kinds of value that a column can keep.
LABEL, FLAG, PATH, NUMBER, TEXT, TIME = range(1, 7)

ENTRY = np.dtype(
    [("hash", "i8"), ("scale", "f8"), ("keep", "i2"), ("column", "i2"), ("rank", "i4")]
)

Aliases = Mapping[str, Sequence[str]]
"""For each column's name, the keys that fill it. The earliest one that a span has wins."""


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """What to keep. Spans equal in `resource`, `labels`, `flags` and `paths` share a shape."""

    resource: Aliases = field(default_factory=dict)
    labels: Aliases = field(default_factory=dict)
    flags: Aliases = field(default_factory=dict)
    """These columns record only whether the attribute is present."""
    paths: Aliases = field(default_factory=dict)
    """These columns record only whether the value, without its query, is in `known_paths`."""
    known_paths: Sequence[str] = ()
    numbers: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """Each key has the factor that converts it to the column's unit."""
    texts: Aliases = field(default_factory=dict)
    """These columns record where the string is in the request, without decoding it."""
    events: Aliases = field(default_factory=dict)
    """These columns record the time of the earliest event of that name."""


class KeyTable:
    def __init__(self, wanted: Wanted) -> None:
        self.columns: dict[str, int] = {}
        self._entries = [(IN_PATH, path, 1.0, PATH, 0, 0) for path in wanted.known_paths]
        self._add(IN_RESOURCE, LABEL, wanted.resource)
        span_labels_start = self.width
        self._add(IN_SPAN, LABEL, wanted.labels)
        self._add(IN_SPAN, FLAG, wanted.flags)
        self._add(IN_SPAN, PATH, wanted.paths)
        self.span_labels = (span_labels_start, self.width)
        self._add(IN_SPAN, NUMBER, wanted.numbers)
        self._add(IN_SPAN, TEXT, wanted.texts)
        self._add(IN_EVENT, TIME, wanted.events)

        # The table is sparse, because most keys are unwanted and should miss at the first probe.
        self.slots = np.zeros(8 << len(self._entries).bit_length(), ENTRY)
        for place, key, *rest in self._entries:
            name = np.frombuffer(key.encode(), np.uint8)
            digest = hash_bytes(place, name, 0, len(name))
            slot = digest % len(self.slots)
            while self.slots[slot]["keep"]:
                slot = (slot + 1) % len(self.slots)
            self.slots[slot] = (digest, *rest)

    @property
    def width(self) -> int:
        return FIXED_COLUMNS + len(self.columns)

    def _add(
        self, place: int, keep: int, aliases: Mapping[str, Sequence[str] | Mapping[str, float]]
    ) -> None:
        for name, keys in aliases.items():
            column = self.columns[name] = self.width
            for rank, key in enumerate(keys):
                scale = keys[key] if isinstance(keys, Mapping) else 1.0
                self._entries.append((place, key, float(scale), keep, column, rank))
