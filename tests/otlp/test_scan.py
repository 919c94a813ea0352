"""The scanner against opentelemetry-proto, on requests in every shape that the wire allows."""

import math
import struct
from random import Random

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import ArrayValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from driftgate.errors import MalformedError
from driftgate.otlp import keys, wire
from driftgate.otlp.keys import ABSENT, KeyTable, Wanted
from driftgate.otlp.scan import SHAPE_PERIOD, scan
from tests.otlp.strategies import damaged, quick, requests
from tests.support.clock import NOON
from tests.support.spans import request, span

WANTED = Wanted(
    resource={"project": ["b", "a"]},
    labels={"model": ["a", "a.longer.key"]},
    flags={"marked": ["b"]},
    paths={"probe": ["a"]},
    known_paths=["/healthz"],
    numbers={"time": {"a.longer.key": 1000.0, "b": 1.0}},
    texts={"note": ["b", "a"]},
    events={"first": ["token"]},
)
TABLE = KeyTable(WANTED)
REQUESTS = requests(
    keys=st.sampled_from(["a", "b", "a.longer.key", "a.longer.kez", ""]),
    extra_values=st.builds(dict, bytes_value=st.binary(max_size=4))
    | st.builds(dict, string_value=st.sampled_from(["-1.5", "12", "/healthz", "/healthz?x"])),
)
SAMPLE = request(
    [
        span(
            NOON,
            attributes={"a": "/healthz?x", "b": "1.5", "a.longer.key": 2.5, "c": -1},
            events=[{"name": "token", "time_unix_nano": NOON}],
            parent_span_id=b"12345678",
            trace_state="ot=th:8",
            failed=True,
        ),
        span(NOON),
    ],
    resource={"a": "shop"},
)


def varint(value, padding=0):
    value %= 2**64
    size = min(max(1, math.ceil(value.bit_length() / 7)) + padding, 10)
    return bytes(value >> 7 * at & 0x7F | (at < size - 1) << 7 for at in range(size))


def scrambled(message, random):
    """`message` with its fields in any order, padded lengths and unknown fields among them."""

    def delimited(number, content):
        return varint(number << 3 | 2) + varint(len(content), random.choice([0, 0, 2])) + content

    unknown = [
        varint(99 << 3) + varint(-1),
        varint(99 << 3 | 1) + random.randbytes(8),
        varint(99 << 3 | 5) + random.randbytes(4),
        delimited(5000, random.randbytes(9)),
        varint(2 << 3 | 5) + random.randbytes(4),  # A known number with another wire type.
    ]
    queues = [[each] for each in unknown if random.random() < 0.2]
    for field, value in message.ListFields():
        if field.message_type:
            items = value if field.is_repeated else [value]
            queues.append([delimited(field.number, scrambled(item, random)) for item in items])
        else:
            queues.append([type(message)(**{field.name: value}).SerializeToString()])
    turns = [queue for queue in queues for _ in queue]
    random.shuffle(turns)
    return b"".join(queue.pop(0) for queue in turns)


def winner(attributes, aliases, convert):
    """The first alias with a usable value; of a repeated key, the last such value."""
    values = (
        convert(alias, each.value)
        for alias in aliases
        for each in reversed(attributes)
        if each.key == alias
    )
    return next((value for value in values if value is not None), None)


def held(value):
    member = value.WhichOneof("value")
    return getattr(value, member) if member else None


def as_label(_, value):
    content = held(value)
    if content is None or content == "" or (isinstance(content, ArrayValue) and not content.values):
        return None
    if isinstance(content, bool):
        return str(content).lower()
    return str(content).replace("\0", "\ufffd") if isinstance(content, str | int | float) else ""


def as_number(key, value):
    try:
        number = float(None if isinstance(held(value), bytes) else held(value))
    except (TypeError, ValueError):
        return None
    if value.string_value.strip("-.0123456789"):
        return None
    number *= WANTED.numbers["time"][key]
    return number if math.isfinite(number) else None


def as_text(_, value):
    return value.string_value.encode() if value.HasField("string_value") else None


def expected_rows(message):
    return [
        {
            "ids": (each.trace_id, each.span_id, each.parent_span_id or bytes(8)),
            "times": (each.start_time_unix_nano, each.end_time_unix_nano),
            "codes": (each.kind, each.status.code, each.dropped_events_count),
            "names": (each.name.encode(), scope.scope.name.encode(), each.trace_state.encode()),
            "project": winner(group.resource.attributes, ["b", "a"], as_label),
            "model": winner(each.attributes, ["a", "a.longer.key"], as_label),
            "marked": any(pair.key == "b" for pair in each.attributes),
            "probe": any(
                pair.key == "a" and pair.value.string_value.split("?")[0] == "/healthz"
                for pair in each.attributes
            ),
            "time": winner(each.attributes, ["a.longer.key", "b"], as_number),
            "note": winner(each.attributes, ["b", "a"], as_text),
        }
        for group in message.resource_spans
        for scope in group.scope_spans
        for each in scope.spans
    ]


def scanned_rows(data):
    spans = scan(data, TABLE)

    def cell(row, name, read):
        value = row[TABLE.columns[name]]
        return None if value == ABSENT else read(value)

    return [
        {
            "ids": (
                struct.pack("<qq", row[keys.TRACE_HIGH], row[keys.TRACE_LOW]),
                struct.pack("<q", row[keys.SPAN_ID]),
                struct.pack("<q", row[keys.PARENT_ID]),
            ),
            "times": (row[keys.START] % 2**64, row[keys.END] % 2**64),
            "codes": (row[keys.KIND], row[keys.STATUS], row[keys.DROPPED_EVENTS]),
            "names": tuple(spans.raw(row[at]) for at in (keys.NAME, keys.SCOPE, keys.TRACE_STATE)),
            "project": cell(row, "project", spans.label),
            "model": cell(row, "model", spans.label),
            "marked": row[TABLE.columns["marked"]] != ABSENT,
            "probe": row[TABLE.columns["probe"]] != ABSENT,
            "time": cell(row, "time", lambda bits: float(np.int64(bits).view(np.float64))),
            "note": cell(row, "note", spans.raw),
        }
        for row in spans.columns.tolist()
    ]


@quick
@given(REQUESTS, st.integers(0, 2**32))
def test_columns_match_the_reference_in_any_field_order(message, seed):
    for data in (message.SerializeToString(), scrambled(message, Random(seed))):
        assert expected_rows(ExportTraceServiceRequest.FromString(data)) == expected_rows(message)
        assert scanned_rows(data) == expected_rows(message)


def test_spans_share_a_shape_exactly_when_their_labels_agree():
    random = Random(1)
    choices = [
        [random.choice(options) for options in ("xy", (1, 2), (0, SHAPE_PERIOD), "mn", (1, None))]
        for _ in range(300)
    ]
    batch = [
        span(NOON + age, name=name, kind=kind, attributes={"a": model, "b": mark, "c": serial})
        for serial, (name, kind, age, model, mark) in enumerate(choices)
    ]
    spans = scan(request(batch), TABLE)
    assert len(spans.shapes) == len(set(map(tuple, choices)))
    assert [choices[spans.examples[shape]] for shape in spans.columns[:, keys.SHAPE]] == choices


def test_the_earliest_wanted_event_is_kept():
    events = [("token", 7), ("other", 1), ("token", 5), ("token", 0), ("token", 9)]
    batch = [span(NOON, events=[Span.Event(name=n, time_unix_nano=t) for n, t in events])]
    spans = scan(request([*batch, span(NOON)]), TABLE)
    assert spans.columns[:, TABLE.columns["first"]].tolist() == [5, ABSENT]


@pytest.mark.parametrize("field", ["span_id", "parent_span_id"])
def test_an_id_of_the_wrong_length_leaves_the_span_without_an_id(field):
    spans = scan(request([span(NOON, **{field: b"short"}), span(NOON)]), TABLE)
    assert (spans.columns[:, keys.SPAN_ID] != 0).tolist() == [False, True]


def test_bounds_are_checked_in_these_tests():
    with pytest.raises(IndexError):
        wire.byte(np.frombuffer(b"1", np.uint8), 1)


def test_every_truncation_is_refused():
    for size in range(1, len(SAMPLE)):
        with pytest.raises(MalformedError):
            scan(SAMPLE[:size], TABLE)


def test_damaged_bytes_are_refused_or_read_as_the_reference_reads_them():
    random, compared, refused = Random(1), 0, 0
    for _ in range(10_000):
        data = bytearray(damaged(SAMPLE, random) if random.random() < 0.3 else SAMPLE)
        data[random.randrange(len(data))] = random.randrange(256)
        try:
            rows = scanned_rows(bytes(data))
        except MalformedError:
            refused += 1
            continue
        try:
            expected = expected_rows(ExportTraceServiceRequest.FromString(bytes(data)))
        except DecodeError:  # The scanner skips what it does not need, and takes any UTF-8.
            continue
        compared += 1
        for part in ("times", "names"):
            assert [row[part] for row in rows] == [row[part] for row in expected]
    assert min(compared, refused) > 1000
