"""Turns opentelemetry-proto's trace schema into arrays that the JSON converter's kernels read.

One automaton recognises every word: keys, enum names, literals and numbers. Each vocabulary
starts at its own state, and `MEANINGS` says what the state at the end of a word stands for.
"""

from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor as Field
from numpy.typing import NDArray
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from driftgate.otlp.wire import BYTES, FIXED32, FIXED64, VARINT

# Columns of FIELDS. WORDS is the state where a message's keys, or an enum's names, start.
KIND, TAG, REPEATED, WORDS, BITS = range(5)
# Kinds of field.
IGNORED, MESSAGE, TEXT, ID, BOOL, DOUBLE, ENUM, SIGNED, UNSIGNED = range(9)
# Rows of FIELDS that belong to no message.
UNKNOWN_FIELD, REQUEST = 0, 1
# States of the automaton. It enters DEAD on an unknown word, and stays there.
DEAD, LITERALS = 0, 1
# Meanings among the literals. A key means its row in FIELDS, and an enum name its number.
NOTHING, NULL, FALSE, TRUE, NUMBER, NOT_FINITE = range(6)

_TYPES = {
    Field.TYPE_MESSAGE: (MESSAGE, BYTES, 0),
    Field.TYPE_STRING: (TEXT, BYTES, 0),
    Field.TYPE_BOOL: (BOOL, VARINT, 0),
    Field.TYPE_DOUBLE: (DOUBLE, FIXED64, 0),
    Field.TYPE_ENUM: (ENUM, VARINT, 32),
    Field.TYPE_INT32: (SIGNED, VARINT, 32),
    Field.TYPE_INT64: (SIGNED, VARINT, 64),
    Field.TYPE_UINT32: (UNSIGNED, VARINT, 32),
    Field.TYPE_FIXED32: (UNSIGNED, FIXED32, 32),
    Field.TYPE_FIXED64: (UNSIGNED, FIXED64, 64),
}
# Ids are the only bytes fields that are kept, since a `bytesValue` is never measured.
_IDS = {
    "trace_id": (ID, BYTES, 128),
    "span_id": (ID, BYTES, 64),
    "parent_span_id": (ID, BYTES, 64),
}
_TEMPO_NAMES = {
    "resource_spans": ["batches"],
    "scope_spans": ["instrumentationLibrarySpans", "instrumentation_library_spans"],
    "scope": ["instrumentationLibrary", "instrumentation_library"],
}


class _Tables:
    def __init__(self) -> None:
        self.steps: list[dict[int, int]] = [{}, {}]
        self.meanings = [NOTHING, NOTHING]
        self.fields = [(IGNORED, 0, 0, DEAD, 0)] * 2
        self._messages: dict[str, int] = {}
        self._add_literals()
        keys = self._add_message(ExportTraceServiceRequest.DESCRIPTOR)
        self.fields[REQUEST] = (MESSAGE, 0, 0, keys, 0)

    def step_array(self) -> NDArray[np.int16]:
        array = np.zeros((len(self.steps), 256), np.int16)
        for state, steps in enumerate(self.steps):
            array[state, list(steps)] = list(steps.values())
        return array

    def _add_state(self, meaning: int = NOTHING) -> int:
        self.steps.append({})
        self.meanings.append(meaning)
        return len(self.steps) - 1

    def _add_word(self, state: int, word: str, meaning: int) -> None:
        for byte in word.encode():
            if byte not in self.steps[state]:
                self.steps[state][byte] = self._add_state()
            state = self.steps[state][byte]
        self.meanings[state] = meaning

    def _add_literals(self) -> None:
        minus, point, e, e_sign = (self._add_state() for _ in range(4))
        whole, fraction, exponent = (self._add_state(NUMBER) for _ in range(3))
        digits = b"0123456789"
        for states, characters, target in (
            ([LITERALS], b"-", minus),
            ([LITERALS, minus, whole], digits, whole),
            ([whole], b".", point),
            ([point, fraction], digits, fraction),
            ([whole, fraction], b"eE", e),
            ([e], b"+-", e_sign),
            ([e, e_sign, exponent], digits, exponent),
        ):
            for state in states:
                self.steps[state].update(dict.fromkeys(characters, target))
        for word, meaning in (("null", NULL), ("false", FALSE), ("true", TRUE)):
            self._add_word(LITERALS, word, meaning)
        for word in ("NaN", "Infinity", "-Infinity"):
            self._add_word(LITERALS, word, NOT_FINITE)

    def _add_message(self, message: Any) -> int:
        if message.full_name not in self._messages:
            keys = self._messages[message.full_name] = self._add_state()
            for field in message.fields:
                if field.type in _TYPES or field.name in _IDS:
                    row = self._add_field(field)
                    for key in (field.name, field.json_name, *_TEMPO_NAMES.get(field.name, ())):
                        self._add_word(keys, key, row)
        return self._messages[message.full_name]

    def _add_field(self, field: Any) -> int:
        kind, wire_type, bits = _IDS.get(field.name) or _TYPES[field.type]
        words = DEAD
        if kind == MESSAGE:
            words = self._add_message(field.message_type)
        elif kind == ENUM:
            words = self._add_state()
            for value in field.enum_type.values:
                self._add_word(words, value.name, value.number)
        self.fields.append((kind, field.number << 3 | wire_type, field.is_repeated, words, bits))
        return len(self.fields) - 1


_tables = _Tables()
STEPS = _tables.step_array()
MEANINGS = np.array(_tables.meanings, np.int16)
FIELDS = np.array(_tables.fields, np.int64)
