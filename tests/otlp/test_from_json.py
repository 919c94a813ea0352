import base64
import codecs
import json
import math
from pathlib import Path
from random import Random

import pytest
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from driftgate.errors import MalformedError
from driftgate.otlp.from_json import MAX_DEPTH, json_to_protobuf
from tests.otlp.strategies import damaged, quick, requests

SAMPLES = Path(__file__).parents[3] / "shared" / "data" / "otlp"
DOCUMENT = rb"""{"resourceSpans": [{"other": [1.5e3, {"a": null}, true], "scopeSpans": [{"spans": [{
    "traceId": "5b8efff798038103d269b633813fc60c", "spanId": "7uGbfsPBsXQ=", "flags": 257,
    "name": "\u00e9\ud83d\ude00\n", "kind": "SPAN_KIND_SERVER", "endTimeUnixNano": 1.7e18,
    "attributes": [{"key": "a", "value": {"doubleValue": 0.1}}, {"value": {"intValue": "-3"}}]
}]}]}]}"""


def decode(data):
    return ExportTraceServiceRequest.FromString(json_to_protobuf(data))


def span_with(members):
    document = '{"resourceSpans": [{"scopeSpans": [{"spans": [{}, {' + members + "}]}]}]}"
    return decode(document.encode()).resource_spans[0].scope_spans[0].spans[1]


def value_with(members):
    return span_with('"attributes": [{"value": {' + members + "}}]").attributes[0].value


def with_hex_ids(members):
    for key in members.keys() & {"traceId", "spanId", "parentSpanId", "trace_id", "span_id"}:
        members[key] = base64.b64decode(members[key]).hex()
    return members


@quick
@given(requests(), st.lists(st.booleans(), min_size=5, max_size=5), st.sampled_from([None, 1]))
def test_any_request_survives_any_spelling(message, choices, indent):
    snake_case, enum_numbers, hex_ids, escaped, sort_keys = choices
    text = json_format.MessageToJson(
        message, preserving_proto_field_name=snake_case, use_integers_for_enums=enum_numbers
    )
    document = json.loads(text, object_hook=with_hex_ids if hex_ids else None)
    text = json.dumps(document, ensure_ascii=escaped, sort_keys=sort_keys, indent=indent)
    assert decode(text.encode()) == message


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        ('"1700000000000000001"', 1700000000000000001),
        ("1700000000000000001", 1700000000000000001),
        ("1.7e18", 1700000000000000000),
        ("1.700000000000000001E+18", 1700000000000000001),
        ("1200e-2", 12),
        ("12.000", 12),
        ("0e999999999999999999999", 0),
        ("18446744073709551615", 2**64 - 1),
        ("null", 0),
    ],
)
def test_integers_are_exact(spelling, expected):
    assert span_with(f'"endTimeUnixNano": {spelling}').end_time_unix_nano == expected


@pytest.mark.parametrize("spelling", ["0.1", '"0.1"', "3", "-2e-320", '"-Infinity"', "Infinity"])
def test_doubles_are_numbers_or_strings(spelling):
    assert value_with(f'"doubleValue": {spelling}').double_value == float(spelling.strip('"'))


def test_not_a_number_is_a_double():
    assert math.isnan(value_with('"doubleValue": "NaN"').double_value)


def test_hex_ids_take_either_case():
    assert span_with('"spanId": "EEE19b7ec3c1B174"').span_id.hex() == "eee19b7ec3c1b174"


@pytest.mark.parametrize("spelling", ["abc", "a" * 12, "a" * 18, "g" * 16, "!" * 11 + "="])
def test_a_bad_id_spoils_only_its_span(spelling):
    span = span_with(f'"spanId": "{spelling}", "name": "kept"')
    assert len(span.span_id) not in (0, 8)
    assert span.name == "kept"


def test_escapes_work_in_keys_and_half_an_emoji_is_replaced():
    assert span_with(r'"n\u0061me": "\/\ud83d\ude00\ud83d!\ude00"').name == "/😀\ufffd!\ufffd"


def test_unknown_keys_nulls_and_unknown_enum_names_are_ignored():
    members = '"new": {"name": [1, {}]}, "status": null, "events": null, "kind": "SPAN_KIND_NEW"'
    assert span_with(members) == span_with("")


def test_a_byte_order_mark_and_crlf_change_nothing():
    saved = codecs.BOM_UTF8 + DOCUMENT.replace(b"\n", b"\r\n") + b"\r\n"
    assert decode(saved) == decode(DOCUMENT)


def test_tempo_names_are_understood():
    document = b"""{"batches": [{"instrumentationLibrarySpans": [
        {"instrumentationLibrary": {"name": "lib"}, "spans": [{"name": "op"}]}]}]}"""
    group = decode(document).resource_spans[0].scope_spans[0]
    assert (group.scope.name, group.spans[0].name) == ("lib", "op")


@pytest.mark.parametrize(
    ("members", "complaint"),
    [
        ('"name": 7', "name must be a string"),
        ('"attributes": {}', "attributes must be an array"),
        ('"attributes": [[]]', "attributes[0] must be an object"),
        ('"status": "ok"', "status must be an object"),
        ('"kind": true', "kind must be an enum"),
        ('"flags": 4294967296', "flags must be an unsigned integer of 32 bits"),
        *(
            (f'"endTimeUnixNano": {bad}', "endTimeUnixNano must be an unsigned integer")
            for bad in ("-1", "1.5", '""', '"soon"', "1e20", "18446744073709551616", "NaN")
        ),
        (
            '"attributes": [{"value": {"intValue": 9223372036854775808}}]',
            "attributes[0].value.intValue must be an integer of 64 bits",
        ),
    ],
)
def test_a_wrong_type_is_refused_with_its_place(members, complaint):
    with pytest.raises(MalformedError) as error:
        span_with(members)
    assert f"resourceSpans[0].scopeSpans[0].spans[1].{complaint}" in str(error.value)


@pytest.mark.parametrize(
    "data",
    [b"[]", b"{} {}", b'{"a": 1,}', b'{"a": [1,]}', b'{"a" 1}', b'{"a": nul}', b'{"a": "\\x"}'],
)
def test_anything_but_one_json_object_is_refused(data):
    with pytest.raises(MalformedError):
        json_to_protobuf(data)


def test_deep_nesting_is_refused():
    with pytest.raises(MalformedError, match=f"nested more than {MAX_DEPTH}"):
        json_to_protobuf(b'{"a":' + b"[" * 100_000)


def test_the_densest_input_fits_the_output():
    assert len(decode(b'{"batches":[' + b"{}," * 50_000 + b"{}]}").resource_spans) == 50_001


def test_json_of_unknown_keys_alone_is_refused():
    logs = b'{"resourceLogs": [{"resource": {}}]}'
    assert json_to_protobuf(b"{}") == json_to_protobuf(b'{"new": 1, "resourceSpans": []}') == b""
    with pytest.raises(MalformedError, match="not OTLP traces"):
        json_to_protobuf(logs)


def test_every_truncation_is_refused():
    for size in range(len(DOCUMENT)):
        with pytest.raises(MalformedError):
            json_to_protobuf(DOCUMENT[:size])


def test_damaged_json_is_refused_or_gives_valid_protobuf():
    random, accepted = Random(1), 0
    for _ in range(5000):
        try:
            decode(damaged(DOCUMENT, random, b'{}[]",:\\u019.-eE= dn\0'))
        except MalformedError:
            continue
        accepted += 1
    assert 0 < accepted < 5000


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the public OTLP samples are absent")
@pytest.mark.parametrize(
    "name", ["kagent_tempo_batches.json", "jaeger_ui_single.json", "otel_proto_example.json"]
)
def test_public_samples_keep_their_spans(name):
    expected = json.loads((SAMPLES / "expected.json").read_bytes())[name]
    message = decode((SAMPLES / name).read_bytes())
    spans = [s for r in message.resource_spans for group in r.scope_spans for s in group.spans]
    assert len(spans) == expected["spans"]
    assert {(len(span.trace_id), len(span.span_id)) for span in spans} == {(16, 8)}
    assert sum(span.status.code == 2 for span in spans) == expected["errors"]
    assert max(span.end_time_unix_nano for span in spans) == int(expected["max_end_unix_nano"])
