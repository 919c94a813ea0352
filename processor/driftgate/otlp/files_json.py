"""Where the records lie in JSON text: lines, an array's items, or one document after another."""

import re
from collections.abc import Iterator

import numpy as np

from driftgate.kernels.compiling import Array, inlined, kernel
from driftgate.kernels.hashing import byte
from driftgate.otlp.compression import MAX_REQUEST_BYTES
from driftgate.otlp.files_stream import CHUNK, Stream
from driftgate.otlp.from_json import MAX_DEPTH
from driftgate.otlp.json_tokens import BACKSLASH, QUOTE, peek

TOO_LARGE = f"The record is over {MAX_REQUEST_BYTES >> 20} MiB. Save it as smaller requests."
REQUEST_START = re.compile(rb'\{\s{0,64}"(?:resourceSpans|resource_spans|batches)"')
# A byte-order mark comes again wherever files were joined.
BLANKS = re.compile(rb"(?:\s+|\xef\xbb\xbf)*")

_CUT = "The record is cut short, or lacks a quote or a brace."
_DEEP = f"The record is nested more than {MAX_DEPTH} deep, or lacks closing braces."
_ARRAY_START = re.compile(rb"\[\s*(?:[{\]]|\Z)")
_NEXT_LINE = re.compile(rb"\n[^\s\]}]")
_LOOKAHEAD = 256
_OPEN, _CLOSE, _NEWLINE = b"{}\n"
_KEY_STARTS = np.frombuffer(b'{"resourceS{"resource_{"batches":', np.uint8).reshape(3, -1)
_CLOSED, _BROKEN, _TOO_DEEP, _UNFINISHED = range(4)


def json_records(stream: Stream) -> Iterator[tuple[int, int, bytes | str]]:
    """Each record's offset and line, and its text or else what is wrong with it."""
    line, in_array, damaged = 1, False, False
    while stream.fill(_LOOKAHEAD):
        first, offset = stream.data[stream.at], stream.offset
        if first == _OPEN:
            state, size, lines = _measure(stream)
            damaged = state != _CLOSED or size > MAX_REQUEST_BYTES
            if not damaged:
                yield offset, line, stream.take(size)
                line += lines
            else:
                fault = _DEEP if state == _TOO_DEEP else _CUT
                yield offset, line, TOO_LARGE if size > MAX_REQUEST_BYTES else fault
                # Where too deep a record ends is not known, so only a request ends the damage.
                line += _skip_damage(stream, MAX_REQUEST_BYTES if state == _TOO_DEEP else size)
        elif (
            blanks := BLANKS.match(stream.data, stream.at, stream.at + _LOOKAHEAD - 3)
        ) and blanks[0]:
            line += stream.take(len(blanks[0])).count(b"\n")
        elif in_array and first in b",]":
            in_array = stream.take(1) == b","
        elif not in_array and _ARRAY_START.match(stream.data, stream.at):
            in_array = bool(stream.take(1))
        else:
            yield offset, line, "This is not a JSON object."
            line += _skip_damage(stream, 1)
            damaged = True
    if in_array and not damaged:
        yield stream.offset, line, "The array is cut short: it has no closing bracket."


def _measure(stream: Stream) -> tuple[int, int, int]:
    while True:
        data = np.frombuffer(stream.data, np.uint8, offset=stream.at)
        state, size, lines = _object_end(data, _KEY_STARTS)
        wanted = min(4 * size, MAX_REQUEST_BYTES + 1)
        if state != _UNFINISHED or stream.fill(wanted) == size:
            return state, size, lines


def _skip_damage(stream: Stream, size: int) -> int:
    """Move on to the next request or, past `size` bytes, the next line that is not indented.

    Returns how many lines that was.
    """
    last = stream.offset + size - 1
    stream.take(1)
    lines, reach = 0, _LOOKAHEAD
    while held := stream.fill(2 * _LOOKAHEAD):
        data, at = stream.data, stream.at
        reach = min(2 * reach, CHUNK)  # So that a search costs no more than what it skips.
        end = at + min(held, reach)
        next_line = _NEXT_LINE.search(data, at + max(last - stream.offset, 0), end)
        found = REQUEST_START.search(data, at, next_line.start() if next_line else end) or next_line
        if found:
            return lines + stream.take(found.start() - at).count(b"\n")
        # A match may straddle the end of what was searched.
        step = held if held < 2 * _LOOKAHEAD else end - at - _LOOKAHEAD
        lines += stream.take(step).count(b"\n")
    return lines


@inlined
def _starts_request(data: Array, at: int, key_starts: Array) -> bool:
    for key in range(len(key_starts)):
        same = 0
        while same < key_starts.shape[1] and peek(data, at + same) == key_starts[key, same]:
            same += 1
        if same == key_starts.shape[1]:
            return True
    return False


@kernel
def _object_end(data: Array, key_starts: Array) -> tuple[int, int, int]:
    """How the object that opens `data` ends, where, and after how many line breaks.

    A line that was cut must not swallow those after it, so a line break inside a string, or
    before another request, ends it too. So does what no record can hold, or the same bytes would
    be measured again for every request that starts among them.
    """
    at = depth = lines = 0
    while at < len(data):
        char = byte(data, at)
        at += 1
        if char == QUOTE:
            while at < len(data):
                char = byte(data, at)
                at += 1
                if char == QUOTE:
                    break
                if char == _NEWLINE:
                    return _BROKEN, at, lines
                if char == BACKSLASH and peek(data, at) != _NEWLINE:
                    at += 1
        elif char == _OPEN:
            depth += 1
            if depth > MAX_DEPTH:
                return _TOO_DEEP, at, lines
        elif char == BACKSLASH:
            return _BROKEN, at, lines
        elif char == _CLOSE:
            depth -= 1
            if depth == 0:
                return _CLOSED, at, lines
        elif char == _NEWLINE:
            lines += 1
            if _starts_request(data, at, key_starts):
                return _BROKEN, at, lines
    return _UNFINISHED, len(data), lines
