"""The table that tells the scanner which attributes and events to keep, and in which column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from driftgate.kernels.hashing import hash_bytes, mix

# The columns that every span has. NAME, SCOPE and TRACE_STATE are packed ranges of the request.
TRACE_HIGH, TRACE_LOW, SPAN_ID, PARENT_ID, START, END, KIND, STATUS = range(8)
DROPPED_EVENTS, TRACE_STATE, NAME, SCOPE, SHAPE, SPAN_FLAGS, MARKS = range(8, 15)
FIXED_COLUMNS = 15

# OTLP's values for KIND and STATUS.
SERVER, CLIENT, PRODUCER, CONSUMER = range(2, 6)
STATUS_UNSET, STATUS_OK, STATUS_ERROR = range(3)

ABSENT = -1
"""Fills a column for which the span has no value. Read as a float, it is NaN."""

# Where a name may occur. Each place seeds the hash, so one table serves them all.
IN_RESOURCE, IN_SPAN, IN_EVENT, IN_PATH, IN_NAME, IN_SCOPE, IN_EXCEPTION, IN_STATUS = range(1, 9)
IN_VALUES = 9
"""The place of the first `Marker`'s values. Each later one has the next place."""

# The kinds of value that a column can keep.
LABEL, FLAG, PATH, NUMBER, TEXT, TIME, MARK, EXCEPTION = range(1, 9)

ENTRY = np.dtype(
    [("hash", "i8"), ("scale", "f8"), ("keep", "i2"), ("column", "i2"), ("rank", "i4")]
)

Aliases = Mapping[str, Sequence[str]]
"""For each column's name, the keys that fill it. The earliest one that a span has wins."""


@dataclass(frozen=True)
class Marker:
    """Sets bits in a span's MARKS column, by the value of an attribute. It makes no new shape.

    Of an array, the first item is read. Text is read up to the first of `;`, `(`, `:` and space,
    and from after the last `.` before that, which leaves a media type or the name of a class.
    """

    keys: Mapping[int, Sequence[str]]
    """By place. The one key of IN_STATUS is the empty string, for the status message."""
    values: Mapping[str | int, int] = field(default_factory=dict)
    """The bits for each value. A number matches however it is sent."""
    always: int = 0
    """The bits for any value."""


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """What to keep. Spans that are equal in every field up to `paths` share a shape."""

    resource: Aliases = field(default_factory=dict)
    names: Aliases = field(default_factory=dict)
    """Labels in which an id makes no new shape, as in the span's own name."""
    known_names: Sequence[str] = ()
    """These span names keep their ids, as do those whose last word is in `known_paths`."""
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
    markers: Sequence[Marker] = ()
    case: Sequence[str] = ()
    """These keys fill the column `case`. Its value makes no new shape, even within a name."""
    places: Aliases = field(default_factory=dict)
    """Labels of the resource that make no new shape."""


class KeyTable:
    def __init__(self, wanted: Wanted) -> None:
        self.columns: dict[str, int] = {}
        self._entries: list[tuple[int, str | int, float, int, int, int]] = [
            (IN_EVENT, "exception", 1.0, EXCEPTION, 0, 0),
            *((IN_PATH, path, 1.0, PATH, 0, 0) for path in wanted.known_paths),
            *((IN_NAME, name, 1.0, PATH, 0, 0) for name in wanted.known_names),
        ]
        self._add(IN_RESOURCE, LABEL, wanted.resource)
        names_start = self.width
        self._add(IN_SPAN, LABEL, wanted.names)
        labels_start = self.width
        self._add(IN_SPAN, LABEL, wanted.labels)
        self._add(IN_SPAN, FLAG, wanted.flags)
        self._add(IN_SPAN, PATH, wanted.paths)
        # Where the names start, where the other labels start and end, and the case's column or 0.
        self.span_labels = (names_start, labels_start, self.width, self.width if wanted.case else 0)
        self._add(IN_SPAN, LABEL, {"case": wanted.case} if wanted.case else {})
        self._add(IN_RESOURCE, LABEL, wanted.places)
        self._add(IN_SPAN, NUMBER, wanted.numbers)
        self._add(IN_SPAN, TEXT, wanted.texts)
        self._add(IN_EVENT, TIME, wanted.events)
        for values_place, marker in enumerate(wanted.markers, IN_VALUES):
            self._add_marker(marker, values_place)

        # The table is sparse, because most keys are unwanted and should miss at the first probe.
        self.slots = np.zeros(8 << len(self._entries).bit_length(), ENTRY)
        for place, key, *rest in self._entries:
            if isinstance(key, int):
                digest = mix(mix(place, ABSENT), key)
            else:
                name = np.frombuffer(key.encode(), np.uint8)
                digest = hash_bytes(place, name, 0, len(name))
            slot = digest % len(self.slots)
            while self.slots[slot]["keep"]:
                slot = (slot + 1) % len(self.slots)
            self.slots[slot] = (digest, *rest)

    @property
    def width(self) -> int:
        return FIXED_COLUMNS + len(self.columns)

    def _add_marker(self, marker: Marker, values_place: int) -> None:
        """A marker's entries hold the place of its values as `column`, and bits as `rank`."""
        for place, keys in marker.keys.items():
            self._entries += [(place, key, 1.0, MARK, values_place, marker.always) for key in keys]
        for value, bits in marker.values.items():
            self._entries.append((values_place, value, 1.0, MARK, 0, bits))

    def _add(
        self, place: int, keep: int, aliases: Mapping[str, Sequence[str] | Mapping[str, float]]
    ) -> None:
        for name, keys in aliases.items():
            column = self.columns[name] = self.width
            for rank, key in enumerate(keys):
                scale = keys[key] if isinstance(keys, Mapping) else 1.0
                self._entries.append((place, key, float(scale), keep, column, rank))
