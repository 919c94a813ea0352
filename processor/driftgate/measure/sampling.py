"""How many spans a sampled one stands for, from `ot=th:` in its trace state."""

from driftgate.otlp.kernel import Array, inlined, kernel
from driftgate.otlp.wire import byte

_COMMA, _SEMICOLON, _SPACE, _TAB = b",; \t"
_ZERO, _NINE, _A, _F = b"09af"
_VENDOR, _THRESHOLD = int.from_bytes(b"ot="), int.from_bytes(b"th:")
_DIGITS = 14
_RANGE = 1 << 4 * _DIGITS


@inlined
def _member(data: Array, at: int, end: int, prefix: int, separator: int) -> tuple[int, int]:
    """The value of the list's member that starts with the three bytes of `prefix`."""
    while at < end:
        stop = at
        while stop < end and byte(data, stop) != separator:
            stop += 1
        following = stop + 1
        while at < stop and byte(data, at) in (_SPACE, _TAB):
            at += 1
        while at < stop and byte(data, stop - 1) in (_SPACE, _TAB):
            stop -= 1
        if stop - at >= 3 and (
            byte(data, at) << 16 | byte(data, at + 1) << 8 | byte(data, at + 2) == prefix
        ):
            return at + 3, stop
        at = following
    return 0, 0


@kernel
def adjusted_count(data: Array, at: int, end: int) -> float:
    """1 when the state holds no valid threshold."""
    at, end = _member(data, at, end, _VENDOR, _COMMA)
    at, end = _member(data, at, end, _THRESHOLD, _SEMICOLON)
    if end - at > _DIGITS:
        return 1.0
    threshold = 0
    for index in range(at, end):
        digit = byte(data, index)
        if not (_ZERO <= digit <= _NINE or _A <= digit <= _F):
            return 1.0
        threshold = threshold << 4 | (digit - _ZERO if digit <= _NINE else digit - _A + 10)
    return _RANGE / (_RANGE - (threshold << 4 * (_DIGITS - (end - at))))
