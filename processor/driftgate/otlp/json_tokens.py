"""Kernels that read one JSON token and write one protobuf value.

All input is read through `peek`. A token is copied, unescaped, into the output and converted
there; it never grows on the way, which is what lets the caller check for room once per token.
"""

import string

import numpy as np

from driftgate.kernels.compiling import Array, inlined, kernel
from driftgate.kernels.hashing import byte
from driftgate.otlp.wire import FIXED32, FIXED64

END = -1
INVALID = -1
LENGTH_BYTES = 5  # Lengths are padded varints, so that they can be filled in afterwards.
QUOTE, BACKSLASH, MINUS, POINT, ZERO = b'"\\-.0'
_SPACE, _PADDING, _LETTER_E, _LETTER_U = b" =eu"


def _table(*alphabets: bytes, values: bytes = bytes(range(128))) -> Array:
    table = np.full(257, INVALID, np.int16)  # The extra entry is for END.
    for alphabet in alphabets:
        table[list(alphabet)] = list(values[: len(alphabet)])
    return table


_ALPHANUMERIC = (string.ascii_uppercase + string.ascii_lowercase + string.digits).encode()
_HEX = _table(b"0123456789abcdef", b"0123456789ABCDEF")
_BASE64 = _table(_ALPHANUMERIC + b"+/", _ALPHANUMERIC + b"-_")
_BARE = _table(_ALPHANUMERIC + b"+-.")
_BLANK = _table(b" \t\r\n")
_ESCAPES = _table(b'"\\/bfnrt', values=b'"\\/\b\f\n\r\t')


@inlined
def peek(data: Array, at: int) -> int:
    return byte(data, at) if at < len(data) else END


@inlined
def skip_blanks(data: Array, at: int) -> int:
    while _BLANK[peek(data, at)] != INVALID:
        at += 1
    return at


@kernel
def _escaped_unit(data: Array, at: int) -> int:
    """Return the UTF-16 code unit that is escaped at `at`, or INVALID."""
    if peek(data, at) != BACKSLASH or peek(data, at + 1) != _LETTER_U:
        return INVALID
    unit = 0
    for offset in range(2, 6):
        digit = _HEX[peek(data, at + offset)]
        if digit == INVALID:
            return INVALID
        unit = unit << 4 | digit
    return unit


@kernel
def _put_utf8(out: Array, to: int, point: int) -> int:
    trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    out[to] = (0xFF80 >> trailing & 0xFF if trailing else 0) | point >> 6 * trailing
    for index in range(1, trailing + 1):
        out[to + index] = 0x80 | point >> 6 * (trailing - index) & 0x3F
    return to + trailing + 1


@kernel
def copy_token(data: Array, at: int, out: Array, to: int) -> tuple[int, int]:
    """Copy a string or a bare word. Return its end in `data`, and its end in `out` or INVALID."""
    if peek(data, at) != QUOTE:
        while _BARE[peek(data, at)] != INVALID:
            out[to] = peek(data, at)
            at, to = at + 1, to + 1
        return at, to
    at += 1
    while True:
        character = peek(data, at)
        if character == QUOTE:
            return at + 1, to
        if character < _SPACE:
            return at, INVALID
        if character != BACKSLASH:
            out[np.uint64(to)] = character
            at, to = at + 1, to + 1
        elif _ESCAPES[peek(data, at + 1)] != INVALID:
            out[to] = _ESCAPES[peek(data, at + 1)]
            at, to = at + 2, to + 1
        else:
            point = _escaped_unit(data, at)
            if point == INVALID:
                return at, INVALID
            at += 6
            if 0xD800 <= point < 0xE000:
                low = _escaped_unit(data, at)
                if point < 0xDC00 <= low < 0xE000:
                    point = 0x10000 + (point - 0xD800 << 10) + low - 0xDC00
                    at += 6
                else:  # JavaScript's length limits cut emoji in half. Replace the half, and go on.
                    point = 0xFFFD
            to = _put_utf8(out, to, point)


@kernel
def parse_integer(text: Array, start: int, end: int) -> tuple[np.uint64, bool]:
    """Return a well-formed number's magnitude, and whether it is an integer that fits 64 bits."""
    if text[start] == MINUS:
        start += 1
    stop, whole_digits = start, -1
    while stop < end and text[stop] | 0x20 != _LETTER_E:
        if text[stop] == POINT:
            whole_digits = stop - start
        stop += 1
    if whole_digits < 0:
        whole_digits = stop - start
    exponent = 0
    for at in range(stop + 1, end):
        if text[at] >= ZERO:
            exponent = min(exponent * 10 + text[at] - ZERO, 1 << 40)
    whole_digits += -exponent if exponent and text[stop + 1] == MINUS else exponent

    value, ten = np.uint64(0), np.uint64(10)
    at = start
    while at < stop or (whole_digits > 0 and value):
        character = text[at] if at < stop else ZERO
        at += 1
        if character == POINT:
            continue
        digit = np.uint64(character - ZERO)
        if whole_digits > 0:
            if value > ~np.uint64(0) // ten or value * ten + digit < digit:
                return value, False
            value = value * ten + digit
        elif digit:
            return value, False
        whole_digits -= 1
    return value, True


@kernel
def put_number(out: Array, to: int, value: np.uint64, wire_type: int) -> int:
    if wire_type in (FIXED64, FIXED32):
        width = 8 if wire_type == FIXED64 else 4
        for index in range(width):
            out[to + index] = value >> np.uint64(8 * index)
        return to + width
    while value >= np.uint64(0x80):
        out[to] = value | np.uint64(0x80)
        value >>= np.uint64(7)
        to += 1
    out[to] = value
    return to + 1


@inlined
def put_length(out: Array, start: int, end: int) -> None:
    """Fill in the length that goes before out[start:end]."""
    for index in range(LENGTH_BYTES):
        more = 0x80 if index < LENGTH_BYTES - 1 else 0
        out[start - LENGTH_BYTES + index] = (end - start) >> 7 * index & 0x7F | more


@kernel
def decode_id(out: Array, start: int, end: int, size: int) -> int:
    """Decode hex or padded base64 in place, and give the new end.

    Invalid text becomes one byte. No id has that length, so only this span is rejected.
    """
    if end == start:
        return end
    is_hex = end - start == 2 * size
    bits = 4 if is_hex else 6
    digits = (8 * size + bits - 1) // bits
    if not is_hex and (end - start != (size + 2) // 3 * 4 or out[start + digits] != _PADDING):
        return start + 1
    to, held, held_bits = start, 0, 0
    for at in range(start, start + digits):
        digit = _HEX[out[at]] if is_hex else _BASE64[out[at]]
        if digit == INVALID:
            return start + 1
        held, held_bits = (held << bits | digit) & 0xFFFF, held_bits + bits
        if held_bits >= 8:
            held_bits -= 8
            out[to] = held >> held_bits
            to += 1
    return to
