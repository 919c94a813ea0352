"""The scanner's steps that put a wanted attribute or event into its column."""

import numpy as np

from driftgate.kernels.compiling import Array, inlined, kernel
from driftgate.kernels.hashing import byte, hash_bytes
from driftgate.otlp.keys import ABSENT, FLAG, IN_EVENT, IN_PATH, LABEL, NUMBER, PATH
from driftgate.otlp.wire import (
    BOOL_VALUE,
    BYTES,
    DOUBLE_VALUE,
    FIXED64,
    INT_VALUE,
    STRING_VALUE,
    any_value,
    field,
    pack,
)

_ZERO, _POINT, _MINUS, _QUERY = b"0.-?"


@inlined
def _find(slots: Array, digest: int, slot: int) -> int:
    """The first slot from `slot` on that holds `digest`, or -1."""
    mask = len(slots) - 1
    while slots[slot & mask]["keep"]:
        if slots[slot & mask]["hash"] == digest:
            return slot & mask
        slot = (slot & mask) + 1
    return -1


@kernel
def _decimal(data: Array, at: int, end: int) -> float:
    """A plain decimal that was sent as a string; NaN for any other text."""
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
def _cell(data: Array, at: int, end: int, slots: Array, slot: int) -> int:
    """What the AnyValue in this range puts in the column of `slots[slot]`."""
    keep = slots[slot]["keep"]
    tag, value, value_end = any_value(data, at, end)
    if keep == FLAG:
        return pack(0, 0)
    if keep == LABEL:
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
    data: Array, at: int, end: int, place: int, slots: Array, row: Array, ranks: Array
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
        if row[column] == ABSENT or rank <= ranks[column]:
            cell = _cell(data, value, value_end, slots, slot)
            if cell != ABSENT:
                row[column], ranks[column] = cell, rank
        slot = _find(slots, digest, slot + 1)


@kernel
def read_event(data: Array, at: int, end: int, slots: Array, row: Array) -> None:
    time = name = name_end = 0
    while at < end:
        tag, value, at = field(data, at, end)
        if tag == 1 << 3 | FIXED64:
            time = value
        elif tag == 2 << 3 | BYTES:
            name, name_end = value, at
    digest = hash_bytes(IN_EVENT, data, name, name_end)
    slot = _find(slots, digest, digest)
    if slot >= 0 and time > 0:
        column = slots[slot]["column"]
        row[column] = time if row[column] == ABSENT else min(time, row[column])
