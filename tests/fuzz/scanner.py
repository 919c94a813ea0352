"""A request, as protobuf or JSON: refused as malformed, or else read rightly, folded and shown."""

import json
import re
from contextlib import suppress
from random import Random

import pytest
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from driftgate.errors import MalformedError
from driftgate.otlp.from_json import json_to_protobuf
from driftgate.series.cells import MAX_CENTROIDS
from tests.files.forms import as_json
from tests.fuzz.mutations import messages_in, mutate_json, mutate_message
from tests.fuzz.pipeline import figures_of, strict_json
from tests.fuzz.seeds import requests
from tests.otlp.test_from_json import DOCUMENT
from tests.otlp.test_scan import SAMPLE, expected_rows, scanned_rows, scrambled

# Where a field comes twice, protobuf merges two messages and the scanner takes the last.
_UNMERGED = ("times", "names")


def seeds():
    own = [SAMPLE, *requests()]
    shuffled = scrambled(ExportTraceServiceRequest.FromString(SAMPLE), Random(1))
    return [*own, shuffled, DOCUMENT, *map(as_json, own[:6])]


def run(data):
    """Whether any span was shown."""
    request = _transcoded(data) if data.startswith(b"{") else data
    if request is None:
        return False
    message = _parsed(request)
    try:
        rows = scanned_rows(request)
    except MalformedError as error:
        assert request is data, "the transcoder wrote bad protobuf"
        if message is not None and not _is_stricter(error):
            raise
        return False
    if message is not None:
        assert _parts(rows) == _parts(expected_rows(message))
        _compare_in_full(message)
    repeats = 1 if len(data) % 8 else MAX_CENTROIDS + 1  # Enough for sketches to be compressed.
    return bool([strict_json(figures) for figures in figures_of(request, repeats=repeats)])


def mutate(data, seed):
    """None leaves it to libFuzzer."""
    random = Random(seed)
    if random.random() < 0.4:
        return None
    if data.startswith(b"{"):
        return (mutate_json(data, random) or "").encode()
    if (message := _parsed(data)) is None:
        return None
    for _ in range(random.randint(1, 3)):
        mutate_message(message, random)
    return as_json(message.SerializeToString()) if seed % 20 == 0 else message.SerializeToString()


def _parsed(request):
    with suppress(DecodeError):
        return ExportTraceServiceRequest.FromString(request)
    return None


def _is_stricter(error):
    """Protobuf skips groups, which no proto3 message can hold."""
    return "unknown wire type" in str(error)


def _parts(rows):
    return [[row[part] for part in _UNMERGED] for row in rows]


def _transcoded(data):
    try:
        request = json_to_protobuf(data)
    except MalformedError:
        return None
    # Raises if bad syntax was let through, other than leading zeros, which leave no doubt.
    json.loads(re.sub(r"(?<![\w.])0+(?=\d)", "", data.decode("latin-1")), parse_int=float)
    with suppress(json_format.ParseError, UnicodeDecodeError):
        message = json_format.Parse(data, ExportTraceServiceRequest(), ignore_unknown_fields=True)
        # The reference goes through a double for a number with a point or an exponent.
        for ours, theirs in zip(scanned_rows(request), expected_rows(message), strict=True):
            assert ours["names"] == theirs["names"]
            assert ours["times"] == pytest.approx(theirs["times"], rel=1e-15)
    return request


def _compare_in_full(message):
    message.DiscardUnknownFields()
    for part in messages_in(message):
        if "string_value_strindex" in part.DESCRIPTOR.fields_by_name:
            part.ClearField("string_value_strindex")  # It is for profiles, and absent in traces.
    rows = scanned_rows(message.SerializeToString())
    for ours, theirs in zip(rows, expected_rows(message), strict=True):
        if [*map(len, theirs["ids"])] != [16, 8, 8]:
            del ours["ids"], theirs["ids"]
        if theirs["time"] is not None and ours["time"] is None:
            continue  # A decimal of a hundred digits is not read.
        assert ours | {"time": 0} == theirs | {"time": 0}
        assert ours["time"] == theirs["time"] or abs(ours["time"] / theirs["time"] - 1) < 1e-12
