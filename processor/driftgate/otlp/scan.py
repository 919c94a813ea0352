"""An export request as one row of integers a span, with no Python work per span.

Fields may come in any order: the Collector writes a resource after its spans.
"""

import secrets
from dataclasses import dataclass

import numpy as np

from driftgate.clock import MINUTE
from driftgate.errors import TooLargeError
from driftgate.kernels.compiling import Array, inlined, kernel, prefetch
from driftgate.kernels.hashing import hash_bytes, mix, word
from driftgate.otlp.attributes import read_attribute, read_event
from driftgate.otlp.keys import (
    ABSENT,
    DROPPED_EVENTS,
    END,
    FIXED_COLUMNS,
    IN_RESOURCE,
    IN_SPAN,
    KIND,
    NAME,
    PARENT_ID,
    SCOPE,
    SHAPE,
    SPAN_ID,
    START,
    STATUS,
    TRACE_HIGH,
    TRACE_LOW,
    TRACE_STATE,
    KeyTable,
)
from driftgate.otlp.wire import (
    BOOL_VALUE,
    BYTES,
    DOUBLE_VALUE,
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
"""Spans of one shape end in one such period, so that what depends on the date can be cached."""

_SMALL_SPAN, _LARGEST_GUESS = 150, 16_384
_CACHE_LINE, _PREFETCHED = 64, 768  # Another core has just written the request.
_FIRST, _SECOND = 1 << 3 | BYTES, 2 << 3 | BYTES
# Unknown to senders, so that none can make its spans take another project's shape.
_SHAPE_SEED = secrets.randbits(63)


@dataclass(frozen=True)
class Spans:
    """`columns[:, SHAPE]` indexes `shapes`, their hashes, and `examples`, a row of each.

    An id of the wrong length reads as zero.
    """

    data: Array
    columns: Array
    shapes: Array
    examples: Array

    def raw(self, extent: int) -> bytes:
        at, end = unpack(extent)
        return self.data[at:end].tobytes()

    def text(self, extent: int) -> str:
        """Any bytes become text that every database can hold."""
        return self.raw(extent).decode(errors="replace").replace("\0", "\ufffd")

    def label(self, extent: int) -> str:
        """A label column's value. A version may well be sent as a number."""
        tag, value, end = any_value(self.data, *unpack(extent))
        if tag == STRING_VALUE:
            return self.text(pack(value, end))
        if tag == DOUBLE_VALUE:
            return str(np.int64(value).view(np.float64))
        if tag == BOOL_VALUE:
            return "true" if value else "false"
        return str(value) if tag == INT_VALUE else ""


def scan(request: bytes, table: KeyTable) -> Spans:
    data = np.frombuffer(request, np.uint8)
    # Counting first would wait on memory for every span, so guess, and count only if that fails.
    if spans := _scan_at_most(min(len(data) // _SMALL_SPAN + 1, _LARGEST_GUESS), data, table):
        return spans
    count = count_spans(data)
    if count > MAX_SPANS:
        raise TooLargeError(f"a request may hold {MAX_SPANS:,} spans, and this one has {count:,}")
    spans = _scan_at_most(count, data, table)
    assert spans
    return spans


def _scan_at_most(room: int, data: Array, table: KeyTable) -> Spans | None:
    # Two rows more, for scratch: what a scope's spans share, and the ranks of the aliases seen.
    columns = np.empty((room + 2, table.width), np.int64)
    shapes = np.empty((2, room), np.int64)
    index = np.zeros(2 << room.bit_length(), np.int32)
    count, distinct = _scan(
        data, table.slots, table.span_labels, _SHAPE_SEED, columns, shapes, index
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
                read_attribute(data, start, inner, IN_RESOURCE, slots, row, ranks)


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
            read_event(data, value, at, slots, row)
        elif tag == 12 << 3 | VARINT:
            row[DROPPED_EVENTS] = value
        elif tag == 15 << 3 | BYTES:
            while value < at:
                status_tag, code, value = field(data, value, at)
                if status_tag == 3 << 3 | VARINT:
                    row[STATUS] = code
    if bad_parent:  # Or the span would pass for a root, and so for a request.
        row[SPAN_ID] = 0


@kernel
def _scope_name(data: Array, at: int, end: int) -> int:
    name = 0
    while at < end:
        tag, inner, at = field(data, at, end)
        while tag == _FIRST and inner < at:
            inner_tag, start, inner = field(data, inner, at)
            if inner_tag == _FIRST:
                name = pack(start, inner)
    return name


@inlined
def _shape(state: int, data: Array, row: Array, labels: tuple[int, int]) -> int:
    at, end = unpack(row[NAME])
    state = hash_bytes(state, data, at, end)
    state = mix(state, row[END] // SHAPE_PERIOD << 33 ^ row[KIND] << 1 ^ (row[PARENT_ID] == 0))
    return _hash_labels(state, data, row, labels[0], labels[1])


@kernel
def _scan(
    data: Array,
    slots: Array,
    labels: tuple[int, int],
    seed: int,
    columns: Array,
    shapes: Array,
    index: Array,
) -> tuple[int, int]:
    shared, ranks = columns[-2], columns[-1]
    count = distinct = group_end = 0
    while group_end < len(data):
        tag, scope_end, group_end = field(data, group_end, len(data))
        if tag != _FIRST:
            continue
        _read_resource(data, scope_end, group_end, slots, shared, ranks)
        resource_hash = _hash_labels(seed, data, shared, FIXED_COLUMNS, labels[0])
        while scope_end < group_end:
            tag, at, scope_end = field(data, scope_end, group_end)
            if tag != _SECOND:
                continue
            shared[SCOPE] = _scope_name(data, at, scope_end)
            name, name_end = unpack(shared[SCOPE])
            scope_hash = hash_bytes(resource_hash, data, name, name_end)
            while at < scope_end:
                tag, start, at = field(data, at, scope_end)
                if tag != _SECOND:
                    continue
                if count == shapes.shape[1]:
                    return count + 1, 0
                # Of a large span only the start is read: the rest is a prompt, which is skipped.
                upcoming = at if at - start > _PREFETCHED else at + _PREFETCHED
                for ahead in range(0, min(at - start, _PREFETCHED), _CACHE_LINE):
                    prefetch(data, upcoming + ahead)
                for ahead in range(0, len(shared), _CACHE_LINE // 8):
                    prefetch(columns, (count + 2) * len(shared) + ahead)
                row = columns[count]
                for column in range(len(row)):
                    row[column] = shared[column]
                _read_span(data, start, at, slots, row, ranks)

                shape = _shape(scope_hash, data, row, labels)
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
