"""Reads the protobuf wire format from untrusted bytes.

Only `field` checks bounds, so other code must read only the ranges that it returns.
"""

from driftgate.errors import MalformedError
from driftgate.kernels.compiling import Array, inlined
from driftgate.kernels.hashing import byte, word

VARINT, FIXED64, BYTES, FIXED32 = 0, 1, 2, 5

# The members of AnyValue, as tags.
STRING_VALUE = 1 << 3 | BYTES
BOOL_VALUE = 2 << 3 | VARINT
INT_VALUE = 3 << 3 | VARINT
DOUBLE_VALUE = 4 << 3 | FIXED64
ARRAY_VALUE = 5 << 3 | BYTES
_OTHER_VALUES = (ARRAY_VALUE, 6 << 3 | BYTES, 7 << 3 | BYTES)


@inlined
def _varint(data: Array, at: int, end: int) -> tuple[int, int]:
    if at < end and byte(data, at) < 0x80:
        return byte(data, at), at + 1
    value = shift = 0
    while at < end and shift < 70:
        value |= (byte(data, at) & 0x7F) << shift
        at += 1
        if byte(data, at - 1) < 0x80:
            return value, at
        shift += 7
    raise MalformedError("not valid OTLP protobuf: a number is cut short or too long")


@inlined
def field(data: Array, at: int, end: int) -> tuple[int, int, int]:
    """Read the field at `at`. Return its tag, its value (for bytes, their offset) and its end."""
    if end - at >= 2:  # Most fields are short strings and messages.
        tag, size = byte(data, at), byte(data, at + 1)
        if (tag | size) < 0x80 and tag >= 8 and tag & 7 == BYTES and size <= end - at - 2:
            return tag, at + 2, at + 2 + size
    tag, at = _varint(data, at, end)
    kind = tag & 7
    if tag < 8:
        raise MalformedError("not valid OTLP protobuf: a field has no number")
    if kind == VARINT:
        value, at = _varint(data, at, end)
        return tag, value, at
    if kind == BYTES:
        size, at = _varint(data, at, end)
    elif kind == FIXED64:
        size = 8
    elif kind == FIXED32:
        size = 4
    else:
        raise MalformedError("not valid OTLP protobuf: a field has an unknown wire type")
    if size < 0 or size > end - at:
        raise MalformedError("not valid OTLP protobuf: a field runs past the end of its message")
    return tag, word(data, at) if kind == FIXED64 else at, at + size


@inlined
def any_value(data: Array, at: int, end: int) -> tuple[int, int, int]:
    """Return an AnyValue's member in the same form as `field`. The tag is 0 if it has none."""
    held = (0, 0, 0)
    while at < end:
        tag, value, at = field(data, at, end)
        if tag in (STRING_VALUE, BOOL_VALUE, INT_VALUE, DOUBLE_VALUE) or tag in _OTHER_VALUES:
            held = (tag, value, at)
    return held


@inlined
def pack(at: int, end: int) -> int:
    """Pack a range of the request into one integer, so that it fits in a column."""
    return at << 32 | end


@inlined
def unpack(extent: int) -> tuple[int, int]:
    return extent >> 32, extent & 0xFFFFFFFF
