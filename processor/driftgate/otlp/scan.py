"""Scans a protobuf export request into one row of integers for each span, in compiled code.

Fields may come in any order: the Collector writes a resource after its spans.
"""

import secrets
from dataclasses import dataclass
from typing import Any

import numpy as np

from driftgate.clock import MINUTE
from driftgate.errors import TooLargeError
from driftgate.kernels.compiling import Array, inlined, kernel, prefetch
from driftgate.kernels.hashing import byte, hash_bytes, mix, word
from driftgate.otlp.ids import find_phrase, hash_without_ids
from driftgate.otlp.keys import (
    ABSENT,
    DROPPED_EVENTS,
    END,
    EXCEPTION,
    FIXED_COLUMNS,
    FLAG,
    IN_EVENT,
    IN_EXCEPTION,
    IN_NAME,
    IN_PATH,
    IN_RESOURCE,
    IN_SCOPE,
    IN_SPAN,
    IN_STATUS,
    KIND,
    LABEL,
    MARK,
    MARKS,
    NAME,
    NUMBER,
    PARENT_ID,
    PATH,
    SCOPE,
    SHAPE,
    SPAN_FLAGS,
    SPAN_ID,
    START,
    STATUS,
    TRACE_HIGH,
    TRACE_LOW,
    TRACE_STATE,
    KeyTable,
)
from driftgate.otlp.wire import (
    ARRAY_VALUE,
    BOOL_VALUE,
    BYTES,
    DOUBLE_VALUE,
    FIXED32,
    FIXED64,
    INT_VALUE,
    STRING_VALUE,
    VARINT,
    any_value,
    field,
    pack,
    unpack,
)

MAX_SPANS = 250_000
SHAPE_PERIOD = 30 * MINUTE
"""Spans share a shape only within one such period, so results that use the date can be cached."""

_SMALL_SPAN, _LARGEST_GUESS = 150, 16_384
_CACHE_LINE, _PREFETCHED = 64, 768  # Prefetch, since the request is in another core's cache.
_FIRST, _SECOND = 1 << 3 | BYTES, 2 << 3 | BYTES
# The seed is secret, so a sender cannot craft spans whose hash matches another project's.
_SHAPE_SEED = secrets.randbits(63)

_ZERO, _POINT, _MINUS, _QUERY, _SPACE = b"0.-? "
_ENDS_MARKED_TEXT = tuple(b";(: ")
_LONGEST_MARKED_TEXT, _LARGEST_MARKED_NUMBER = 128, 1e9
_MOST_ITEMS = 64
_RECENT_NAMES = 256

Place = Any
"""Callers convert it with `np.int64`, or Numba would compile a kernel again for each constant."""


@dataclass(frozen=True)
class Spans:
    """A request's spans, one row of `columns` each. An id of the wrong length reads as zero.

    `columns[:, SHAPE]` indexes `shapes` (each shape's hash) and `examples` (one row that has it).
    """

    data: Array
    columns: Array
    shapes: Array
    examples: Array

    def raw(self, extent: int) -> bytes:
        at, end = unpack(extent)
        return self.data[at:end].tobytes()

    def text(self, extent: int) -> str:
        """Decode a range of the request, replacing bytes that a database could not store."""
        return self.raw(extent).decode(errors="replace").replace("\0", "\ufffd")

    def label(self, extent: int) -> str:
        """Return a label's value as text, even if it was sent as a number, as versions can be."""
        tag, value, end = any_value(self.data, *unpack(extent))
        if tag == STRING_VALUE:
            return self.text(pack(value, end))
        if tag == DOUBLE_VALUE:
            return str(np.int64(value).view(np.float64))
        if tag == BOOL_VALUE:
            return "true" if value else "false"
        return str(value) if tag == INT_VALUE else ""

    def around_case(self, name: int, case: int) -> list[str]:
        """Return a span's name, split in two if the name of its case stands in it."""
        at, end = unpack(name)
        start, stop = (end, end) if case == ABSENT else _case_in_name(self.data, at, end, case)
        parts = [(at, end)] if start == stop else [(at, start), (stop, end)]
        return [self.text(pack(*part)) for part in parts]

    def items(self, extent: int) -> list[str]:
        """Return the first items of a label that is an array. Any other label is one item."""
        tag, at, end = any_value(self.data, *unpack(extent))
        if tag != ARRAY_VALUE:
            return [self.label(extent)]
        items: list[str] = []
        while at < end and len(items) < _MOST_ITEMS:
            tag, start, at = field(self.data, at, end)
            if tag == _FIRST:
                items.append(self.label(pack(start, at)))
        return items


def scan(request: bytes, table: KeyTable) -> Spans:
    data = np.frombuffer(request, np.uint8)
    # Counting the spans is a slow extra pass, so guess, and count only if the guess is too low.
    if spans := _scan_at_most(min(len(data) // _SMALL_SPAN + 1, _LARGEST_GUESS), data, table):
        return spans
    count = count_spans(data)
    if count > MAX_SPANS:
        raise TooLargeError(f"a request may hold {MAX_SPANS:,} spans, and this one has {count:,}")
    spans = _scan_at_most(count, data, table)
    assert spans
    return spans


def _scan_at_most(room: int, data: Array, table: KeyTable) -> Spans | None:
    # Two extra rows hold the values that a scope's spans share, and the ranks of the aliases seen.
    columns = np.empty((room + 2, table.width), np.int64)
    shapes = np.empty((2, room), np.int64)
    index = np.zeros(2 << room.bit_length(), np.int32)
    recent = np.zeros((_RECENT_NAMES, 2), np.int64)
    count, distinct = _scan(
        data, table.slots, table.span_labels, _SHAPE_SEED, columns, shapes, index, recent
    )
    if count > room:
        return None
    return Spans(data, columns[:count], shapes[0, :distinct], shapes[1, :distinct])


@kernel
def count_spans(data: Array) -> int:
    count = group_end = 0
    while group_end < len(data):
        tag, scope_end, group_end = field(data, group_end, len(data))
        while tag == _FIRST and scope_end < group_end:
            inner, at, scope_end = field(data, scope_end, group_end)
            while inner == _SECOND and at < scope_end:
                innermost, _, at = field(data, at, scope_end)
                count += innermost == _SECOND
    return count


@inlined
def _hash_labels(state: int, data: Array, row: Array, first: int, last: int) -> int:
    for column in range(first, last):
        if row[column] != ABSENT:
            at, end = unpack(row[column])
            state = hash_bytes(mix(state, column), data, at, end)
    return state


@kernel
def _read_resource(data: Array, at: int, end: int, slots: Array, row: Array, ranks: Array) -> None:
    for column in range(len(row)):
        row[column] = 0 if column < FIXED_COLUMNS else ABSENT
    while at < end:
        tag, inner, at = field(data, at, end)
        while tag == _FIRST and inner < at:
            inner_tag, start, inner = field(data, inner, at)
            if inner_tag == _FIRST:
                _read_rare_attribute(data, start, inner, np.int64(IN_RESOURCE), slots, row, ranks)


@inlined
def _read_span(data: Array, at: int, end: int, slots: Array, row: Array, ranks: Array) -> None:
    bad_parent = False
    while at < end:
        tag, value, at = field(data, at, end)
        if tag == 9 << 3 | BYTES:
            read_attribute(data, value, at, IN_SPAN, slots, row, ranks)
        elif tag == 1 << 3 | BYTES:
            row[TRACE_HIGH] = word(data, value) if at - value == 16 else 0
            row[TRACE_LOW] = word(data, value + 8) if at - value == 16 else 0
        elif tag == 2 << 3 | BYTES:
            row[SPAN_ID] = word(data, value) if at - value == 8 else 0
        elif tag == 3 << 3 | BYTES:
            row[TRACE_STATE] = pack(value, at)
        elif tag == 4 << 3 | BYTES:
            row[PARENT_ID] = word(data, value) if at - value == 8 else 0
            bad_parent = at - value not in (0, 8)
        elif tag == 5 << 3 | BYTES:
            row[NAME] = pack(value, at)
        elif tag == 6 << 3 | VARINT:
            row[KIND] = value
        elif tag == 7 << 3 | FIXED64:
            row[START] = value
        elif tag == 8 << 3 | FIXED64:
            row[END] = value
        elif tag == 11 << 3 | BYTES:
            read_event(data, value, at, slots, row, ranks)
        elif tag == 12 << 3 | VARINT:
            row[DROPPED_EVENTS] = value
        elif tag == 15 << 3 | BYTES:
            while value < at:
                status_tag, code, value = field(data, value, at)
                if status_tag == 3 << 3 | VARINT:
                    row[STATUS] = code
                elif status_tag == _SECOND:
                    row[MARKS] |= _status_marks(data, code, value, slots)
        elif tag == 16 << 3 | FIXED32:
            row[SPAN_FLAGS] = byte(data, value) | byte(data, value + 1) << 8
    if bad_parent:  # Reject the span, which would otherwise count as a root and a request.
        row[SPAN_ID] = 0


@kernel
def _read_scope(data: Array, at: int, end: int, slots: Array, row: Array, ranks: Array) -> None:
    row[SCOPE] = 0
    while at < end:
        tag, inner, at = field(data, at, end)
        while tag == _FIRST and inner < at:
            inner_tag, start, inner = field(data, inner, at)
            if inner_tag == _FIRST:
                row[SCOPE] = pack(start, inner)
            elif inner_tag == 3 << 3 | BYTES:
                _read_rare_attribute(data, start, inner, np.int64(IN_SCOPE), slots, row, ranks)


@inlined
def _is_known_name(data: Array, at: int, end: int, slots: Array) -> bool:
    last_word = end
    while last_word > at and byte(data, last_word - 1) != _SPACE:
        last_word -= 1
    name, path = hash_bytes(IN_NAME, data, at, end), hash_bytes(IN_PATH, data, last_word, end)
    return _find(slots, name, name) >= 0 or _find(slots, path, path) >= 0


@kernel
def _hash_new_name(seed: int, data: Array, at: int, end: int, slots: Array) -> int:
    if _is_known_name(data, at, end, slots):
        return hash_bytes(seed, data, at, end)
    return hash_without_ids(seed, data, at, end)


@inlined
def _hash_name(seed: int, data: Array, at: int, end: int, slots: Array, recent: Array) -> int:
    """Hash a name without its ids. `recent` pairs that hash with the hash of the name as sent."""
    sent = hash_bytes(seed, data, at, end)
    slot = sent & _RECENT_NAMES - 1
    if recent[slot, 0] != sent:
        recent[slot, 0], recent[slot, 1] = sent, _hash_new_name(seed, data, at, end, slots)
    return int(recent[slot, 1])


@kernel
def _case_in_name(data: Array, at: int, end: int, case: int) -> tuple[int, int]:
    """The part of a span's name that is the name of its case, or (end, end)."""
    case_at, case_end = unpack(case)
    tag, text, text_end = any_value(data, case_at, case_end)
    start = find_phrase(data, at, end, text, text_end) if tag == STRING_VALUE else -1
    return (end, end) if start < 0 else (start, start + text_end - text)


@kernel
def _hash_marked_name(seed: int, data: Array, at: int, end: int, slots: Array, case: int) -> int:
    """Hash the name of a span that names a case, without that case and without its ids."""
    start, stop = _case_in_name(data, at, end, case)
    state = mix(_hash_new_name(seed, data, at, start, slots), 1 + (start < stop))
    return mix(state, _hash_new_name(seed, data, stop, end, slots))


@inlined
def _shape(
    state: int,
    seed: int,
    data: Array,
    row: Array,
    slots: Array,
    labels: tuple[int, int, int, int],
    recent: Array,
) -> int:
    at, end = unpack(row[NAME])
    if labels[3] and row[labels[3]] != ABSENT:
        state = mix(state, _hash_marked_name(seed, data, at, end, slots, row[labels[3]]))
    else:
        state = mix(state, _hash_name(seed, data, at, end, slots, recent))
    for column in range(labels[0], labels[1]):
        if row[column] != ABSENT:
            at, end = unpack(row[column])
            tag, value, value_end = any_value(data, at, end)
            if tag == STRING_VALUE:
                state = mix(state + column, _hash_name(seed, data, value, value_end, slots, recent))
            else:
                state = hash_bytes(mix(state, -column), data, at, end)
    state = mix(state, row[END] // SHAPE_PERIOD << 33 ^ row[KIND] << 1 ^ (row[PARENT_ID] == 0))
    return _hash_labels(state, data, row, labels[1], labels[2])


@kernel
def _scan(
    data: Array,
    slots: Array,
    labels: tuple[int, int, int, int],
    seed: int,
    columns: Array,
    shapes: Array,
    index: Array,
    recent: Array,
) -> tuple[int, int]:
    shared, ranks = columns[-2], columns[-1]
    count = distinct = group_end = 0
    while group_end < len(data):
        tag, scope_end, group_end = field(data, group_end, len(data))
        if tag != _FIRST:
            continue
        _read_resource(data, scope_end, group_end, slots, shared, ranks)
        resource_hash = _hash_labels(seed, data, shared, FIXED_COLUMNS, labels[0])
        resource_marks = shared[MARKS]
        while scope_end < group_end:
            tag, at, scope_end = field(data, scope_end, group_end)
            if tag != _SECOND:
                continue
            shared[MARKS] = resource_marks
            _read_scope(data, at, scope_end, slots, shared, ranks)
            name, name_end = unpack(shared[SCOPE])
            scope_hash = hash_bytes(resource_hash, data, name, name_end)
            while at < scope_end:
                tag, start, at = field(data, at, scope_end)
                if tag != _SECOND:
                    continue
                if count == shapes.shape[1]:
                    return count + 1, 0
                # Most of a large span is a prompt that is skipped, so only its start is prefetched.
                upcoming = at if at - start > _PREFETCHED else at + _PREFETCHED
                for ahead in range(0, min(at - start, _PREFETCHED), _CACHE_LINE):
                    prefetch(data, upcoming + ahead)
                for ahead in range(0, len(shared), _CACHE_LINE // 8):
                    prefetch(columns, (count + 2) * len(shared) + ahead)
                row = columns[count]
                for column in range(len(row)):
                    row[column] = shared[column]
                _read_span(data, start, at, slots, row, ranks)

                shape = _shape(scope_hash, seed, data, row, slots, labels, recent)
                slot = shape & len(index) - 1
                while index[slot] and shapes[0, index[slot] - 1] != shape:
                    slot = slot + 1 & len(index) - 1
                if not index[slot]:
                    shapes[0, distinct], shapes[1, distinct] = shape, count
                    distinct += 1
                    index[slot] = distinct
                row[SHAPE] = index[slot] - 1
                count += 1
    return count, distinct


@inlined
def _find(slots: Array, digest: int, slot: int) -> int:
    """Return the first slot from `slot` onwards that holds `digest`, or -1."""
    mask = len(slots) - 1
    while slots[slot & mask]["keep"]:
        if slots[slot & mask]["hash"] == digest:
            return slot & mask
        slot = (slot & mask) + 1
    return -1


@kernel
def _decimal(data: Array, at: int, end: int) -> float:
    """Parse a plain decimal that was sent as a string. Any other text gives NaN."""
    negative = at < end and byte(data, at) == _MINUS
    value, digits, point = 0.0, 0, -1
    for index in range(at + negative, end):
        digit = byte(data, index) - _ZERO
        if 0 <= digit <= 9:
            value = value * 10 + digit
            digits += 1
        elif byte(data, index) == _POINT and point < 0:
            point = digits
        else:
            return np.nan
    if not 0 < digits < 100:
        return np.nan
    value /= 10.0 ** (digits - point) if point >= 0 else 1.0
    return -value if negative else value


@inlined
def _number(data: Array, tag: int, value: int, end: int) -> float:
    if tag == INT_VALUE:
        return float(value)
    if tag == DOUBLE_VALUE:
        return float(np.int64(value).view(np.float64))
    if tag == BOOL_VALUE:
        return 1.0 if value else 0.0
    return _decimal(data, value, end) if tag == STRING_VALUE else np.nan


@kernel
def _is_known_path(data: Array, at: int, end: int, slots: Array) -> bool:
    query = at
    while query < end and byte(data, query) != _QUERY:
        query += 1
    digest = hash_bytes(IN_PATH, data, at, query)
    return _find(slots, digest, digest) >= 0


@inlined
def _bits(slots: Array, digest: int) -> int:
    slot = _find(slots, digest, digest)
    return int(slots[slot]["rank"]) if slot >= 0 else 0


@inlined
def _number_marks(number: int, place: Place, slots: Array) -> int:
    return _bits(slots, mix(mix(place, ABSENT), number))


@kernel
def _text_marks(data: Array, at: int, end: int, place: Place, slots: Array) -> int:
    """The bits for a text among the values of `place`. `Marker` says which part of it is read."""
    stop, end = at, min(end, at + _LONGEST_MARKED_TEXT)
    while stop < end and byte(data, stop) not in _ENDS_MARKED_TEXT:
        stop += 1
        if byte(data, stop - 1) == _POINT:
            at = stop
    if at < stop and 0 <= byte(data, at) - _ZERO <= 9:
        number = _decimal(data, at, stop)
        return _number_marks(int(number), place, slots) if number < _LARGEST_MARKED_NUMBER else 0
    return _bits(slots, hash_bytes(place, data, at, stop))


@kernel
def _status_marks(data: Array, at: int, end: int, slots: Array) -> int:
    digest = hash_bytes(IN_STATUS, data, 0, 0)
    slot = _find(slots, digest, digest)
    return _text_marks(data, at, end, np.int64(slots[slot]["column"]), slots) if slot >= 0 else 0


@kernel
def _first_item(data: Array, at: int, end: int) -> tuple[int, int]:
    """The range of the first AnyValue in an ArrayValue, or (0, 0) if it has none."""
    while at < end:
        tag, start, at = field(data, at, end)
        if tag == _FIRST:
            return start, at
    return 0, 0


@inlined
def _marks(data: Array, at: int, end: int, place: Place, slots: Array) -> int:
    """The bits for the AnyValue in this range, among the values of `place`."""
    tag, value, end = any_value(data, at, end)
    if tag == ARRAY_VALUE:
        at, end = _first_item(data, value, end)
        tag, value, end = any_value(data, at, end)
    if tag == STRING_VALUE:
        return _text_marks(data, value, end, place, slots)
    if tag == DOUBLE_VALUE:
        number = np.int64(value).view(np.float64)
        tag, value = (INT_VALUE, int(number)) if 0 <= number < _LARGEST_MARKED_NUMBER else (0, 0)
    return _number_marks(value, place, slots) if tag == INT_VALUE else 0


@inlined
def _cell(data: Array, at: int, end: int, slots: Array, slot: int) -> int:
    """Convert the AnyValue in this range to a cell for the column of `slots[slot]`."""
    keep = slots[slot]["keep"]
    tag, value, value_end = any_value(data, at, end)
    if keep == FLAG:
        return pack(0, 0)
    if keep == LABEL:
        if tag == ARRAY_VALUE and _first_item(data, value, value_end)[1] == 0:
            return ABSENT
        return ABSENT if tag == 0 or (tag == STRING_VALUE and value == value_end) else pack(at, end)
    if keep == NUMBER:
        number = _number(data, tag, value, value_end) * slots[slot]["scale"]
        return int(np.float64(number).view(np.int64)) if np.isfinite(number) else ABSENT
    if tag != STRING_VALUE:
        return ABSENT
    if keep == PATH:
        return pack(0, 0) if _is_known_path(data, value, value_end, slots) else ABSENT
    return pack(value, value_end)


@inlined
def read_attribute(
    data: Array, at: int, end: int, place: Place, slots: Array, row: Array, ranks: Array
) -> None:
    key = key_end = value = value_end = 0
    while at < end:
        tag, start, at = field(data, at, end)
        if tag == 1 << 3 | BYTES:
            key, key_end = start, at
        elif tag == 2 << 3 | BYTES:
            value, value_end = start, at
    digest = hash_bytes(place, data, key, key_end)
    slot = _find(slots, digest, digest)
    while slot >= 0:  # One key may fill several columns.
        column, rank = slots[slot]["column"], slots[slot]["rank"]
        if slots[slot]["keep"] == MARK:
            row[MARKS] |= rank | _marks(data, value, value_end, np.int64(column), slots)
        elif row[column] == ABSENT or rank <= ranks[column]:
            cell = _cell(data, value, value_end, slots, slot)
            if cell != ABSENT:
                row[column], ranks[column] = cell, rank
        slot = _find(slots, digest, slot + 1)


@kernel
def _read_rare_attribute(
    data: Array, at: int, end: int, place: Place, slots: Array, row: Array, ranks: Array
) -> None:
    """The same as `read_attribute`, but compiled once for the callers that need no speed."""
    read_attribute(data, at, end, place, slots, row, ranks)


@kernel
def read_event(data: Array, at: int, end: int, slots: Array, row: Array, ranks: Array) -> None:
    first = at
    time = name = name_end = 0
    while at < end:
        tag, value, at = field(data, at, end)
        if tag == 1 << 3 | FIXED64:
            time = value
        elif tag == 2 << 3 | BYTES:
            name, name_end = value, at
    digest = hash_bytes(IN_EVENT, data, name, name_end)
    slot = _find(slots, digest, digest)
    if slot >= 0 and slots[slot]["keep"] == EXCEPTION:
        while first < end:
            tag, value, first = field(data, first, end)
            if tag == 3 << 3 | BYTES:
                _read_rare_attribute(data, value, first, np.int64(IN_EXCEPTION), slots, row, ranks)
    elif slot >= 0 and time > 0:
        column = slots[slot]["column"]
        row[column] = time if row[column] == ABSENT else min(time, row[column])
