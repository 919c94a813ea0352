"""Converts OTLP/JSON to protobuf in one compiled pass, so that one scanner serves both."""

import codecs

import numpy as np

from driftgate.errors import MalformedError
from driftgate.kernels.compiling import Array, inlined, kernel
from driftgate.otlp import json_schema as schema
from driftgate.otlp.json_schema import BITS, KIND, REPEATED, TAG, WORDS
from driftgate.otlp.json_tokens import (
    END,
    INVALID,
    LENGTH_BYTES,
    MINUS,
    QUOTE,
    copy_token,
    decode_id,
    parse_integer,
    peek,
    put_length,
    put_number,
    skip_blanks,
)
from driftgate.otlp.wire import VARINT

MAX_DEPTH = 200

_Automaton = tuple[Array, Array]

_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY, _COMMA, _COLON, _SPACE = b"{}[],: "
# Columns of the stack of open objects and arrays. _KEY_* locate the key that is being read.
_FIELD, _CLOSER, _MEMBERS, _CONTENT, _KEY_START, _KEY_END = range(6)
# The ways in which `_transcode` can end.
_DONE, _FOREIGN, _BAD_SYNTAX, _TOO_DEEP, _BAD_VALUE, _NOT_AN_ARRAY = range(6)
_HEADROOM = 32  # Enough bytes for a tag and either a length or a number.
_EXPECTED = {
    schema.MESSAGE: "an object",
    schema.TEXT: "a string",
    schema.ID: "a string of hex digits",
    schema.BOOL: "true or false",
    schema.DOUBLE: "a number",
    schema.ENUM: "an enum's number or name",
    schema.SIGNED: "an integer of {} bits",
    schema.UNSIGNED: "an unsigned integer of {} bits",
}


def json_to_protobuf(data: bytes) -> bytes:
    """Convert an ExportTraceServiceRequest from JSON to protobuf.

    Unknown keys are ignored, as OTLP asks. A document with only unknown keys is refused, because
    it is something else, such as logs, and its sender should be told.
    """
    text = np.frombuffer(data.removeprefix(codecs.BOM_UTF8), np.uint8)
    # The output is at most twice the input: the worst case is `{},` becoming a tag and a length.
    out = np.empty(2 * len(text) + _HEADROOM * MAX_DEPTH, np.uint8)
    stack = np.zeros((MAX_DEPTH, 6), np.int64)
    numerals = np.empty(len(text), np.uint8)
    slots = np.empty(len(text) // len('"doubleValue":0') + 1, np.int64)
    automaton = schema.STEPS, schema.MEANINGS
    outcome, at, depth, field, size, doubles, numerals_size = _transcode(
        text, automaton, schema.FIELDS, stack, out, numerals, slots
    )
    if outcome == _FOREIGN:
        raise MalformedError("This JSON is not OTLP traces: it has no resourceSpans.")
    if outcome != _DONE:
        raise MalformedError(_explain(outcome, text, at, stack[: depth + 1], field))
    if doubles:
        # Rounding decimals correctly is hard, so the kernel leaves it to CPython's parser.
        values = np.fromiter(map(float, numerals[:numerals_size].tobytes().split()), "<f8")
        out[slots[:doubles, None] + np.arange(8)] = values.view(np.uint8).reshape(-1, 8)
    return out[:size].tobytes()


def _explain(outcome: int, text: Array, at: int, stack: Array, field: int) -> str:
    if outcome == _BAD_SYNTAX:
        problem = "ends too early" if at >= len(text) else "has a syntax error"
        return f"The JSON {problem}, at byte {at}."
    if outcome == _TOO_DEEP:
        return f"The JSON is nested more than {MAX_DEPTH} deep, at byte {at}."
    path = "".join(
        f"[{frame[_MEMBERS] - 1}]"
        if frame[_CLOSER] == _CLOSE_ARRAY
        else "." + text[frame[_KEY_START] + 1 : frame[_KEY_END] - 1].tobytes().decode()
        for frame in stack
    )
    kind, bits = schema.FIELDS[field, [KIND, BITS]]
    expected = "an array" if outcome == _NOT_AN_ARRAY else _EXPECTED[kind].format(bits)
    return f"This is not OTLP/JSON: {path[1:] or 'the document'} must be {expected} (byte {at})."


@inlined
def _meaning(automaton: _Automaton, state: int, text: Array, start: int, end: int) -> int:
    steps, meanings = automaton
    for at in range(start, end):
        state = steps[np.uint64(state), text[np.uint64(at)]]
    return int(meanings[state])


@kernel
def _put_integer(out: Array, to: int, start: int, end: int, fields: Array, field: int) -> int:
    """Encode the digits in out[start:end] at `to`. Return INVALID if they do not fit the field."""
    negative = out[start] == MINUS
    magnitude, whole = parse_integer(out, start, end)
    limit = ~np.uint64(0) >> np.uint64(64 - fields[field, BITS])
    if fields[field, KIND] != schema.UNSIGNED:
        limit = (limit >> np.uint64(1)) + np.uint64(negative)
    elif negative:
        limit = np.uint64(0)
    if not whole or magnitude > limit:
        return INVALID
    value = np.uint64(0) - magnitude if negative else magnitude
    return put_number(out, to, value, fields[field, TAG] & 7)


@kernel
def _transcode(
    data: Array,
    automaton: _Automaton,
    fields: Array,
    stack: Array,
    out: Array,
    numerals: Array,
    slots: Array,
) -> tuple[int, int, int, int, int, int, int]:
    """Write the message to `out`, with a gap at each of `slots` for a double among `numerals`.

    Return the outcome; the offset, depth and field that it stopped at; and how much of `out`,
    `slots` and `numerals` it used.
    """
    size = doubles = numerals_size = 0
    at = skip_blanks(data, 0)
    if peek(data, at) != _OPEN_OBJECT:
        return _BAD_VALUE, at, -1, schema.REQUEST, 0, 0, 0
    at += 1
    depth, field, recognised = 0, schema.REQUEST, False
    stack[0, _FIELD], stack[0, _CLOSER] = field, _CLOSE_OBJECT
    outcome = _BAD_SYNTAX

    while size + len(data) - at + _HEADROOM <= len(out):
        at = skip_blanks(data, at)
        if peek(data, at) == stack[depth, _CLOSER]:
            at = skip_blanks(data, at + 1)
            if depth == 0:
                if peek(data, at) == END:
                    outcome = _DONE if recognised or not stack[0, _MEMBERS] else _FOREIGN
                break
            if stack[depth, _CONTENT]:
                put_length(out, stack[depth, _CONTENT], size)
            depth -= 1
            continue
        if stack[depth, _MEMBERS]:
            if peek(data, at) != _COMMA:
                break
            at = skip_blanks(data, at + 1)
        stack[depth, _MEMBERS] += 1

        field = stack[depth, _FIELD]
        wants_array = False
        if stack[depth, _CLOSER] == _CLOSE_OBJECT:
            if peek(data, at) != QUOTE:
                break
            stack[depth, _KEY_START] = at
            at, end = copy_token(data, at, out, size)
            stack[depth, _KEY_END] = at
            at = skip_blanks(data, at)
            if end == INVALID or peek(data, at) != _COLON:
                break
            at = skip_blanks(data, at + 1)
            field = _meaning(automaton, fields[field, WORDS], out, size, end)
            wants_array = fields[field, REPEATED] != 0
            recognised |= field != schema.UNKNOWN_FIELD

        # `size` moves past the tag only once the value turns out to be kept.
        kind, first = fields[field, KIND], peek(data, at)
        to = put_number(out, size, np.uint64(fields[field, TAG]), VARINT)
        start = to + LENGTH_BYTES
        refusal = _NOT_AN_ARRAY if wants_array else _BAD_VALUE

        if first in (_OPEN_OBJECT, _OPEN_ARRAY):
            is_array = first == _OPEN_ARRAY
            fits = wants_array if is_array else kind == schema.MESSAGE and not wants_array
            if not fits and kind != schema.IGNORED:
                outcome = refusal
                break
            if depth + 1 == len(stack):
                outcome = _TOO_DEEP
                break
            at, depth = at + 1, depth + 1
            stack[depth, _FIELD] = field
            stack[depth, _CLOSER] = _CLOSE_ARRAY if is_array else _CLOSE_OBJECT
            stack[depth, _MEMBERS] = stack[depth, _CONTENT] = 0
            if fits and not is_array:
                size = stack[depth, _CONTENT] = start
            continue

        value_at, quoted = at, first == QUOTE
        at, end = copy_token(data, at, out, start)
        if end == INVALID:
            break
        if quoted and kind in (schema.TEXT, schema.ID) and not wants_array:
            size = (
                decode_id(out, start, end, fields[field, BITS] // 8) if kind == schema.ID else end
            )
            put_length(out, start, size)
            continue
        literal = _meaning(automaton, schema.LITERALS, out, start, end)
        if not quoted and literal == schema.NOTHING:
            break
        if kind == schema.IGNORED or (literal == schema.NULL and not quoted):
            continue

        if kind >= schema.ENUM and literal == schema.NUMBER:
            size = _put_integer(out, to, start, end, fields, field)
        elif kind == schema.ENUM and quoted:  # An unknown name reads as zero: unspecified.
            out[to] = _meaning(automaton, fields[field, WORDS], out, start, end)
            size = to + 1
        elif kind == schema.BOOL and literal in (schema.FALSE, schema.TRUE) and not quoted:
            out[to] = literal == schema.TRUE
            size = to + 1
        elif kind == schema.DOUBLE and literal >= schema.NUMBER and doubles < len(slots):
            for index in range(start, end):
                numerals[numerals_size + index - start] = out[index]
            numerals_size += end - start + 1
            numerals[numerals_size - 1] = _SPACE
            slots[doubles] = to
            doubles, size = doubles + 1, to + 8
        else:
            size = INVALID
        if size == INVALID:
            outcome, at = refusal, value_at
            break

    return outcome, at, depth, field, size, doubles, numerals_size
