"""Protobuf requests, written out in each form that a file may have."""

import gzip
import json

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from driftgate.clock import MINUTE
from driftgate.otlp.files import zstd
from tests.support.clock import NOON
from tests.support.spans import request, span


def requests(count, spans=2, end=NOON - MINUTE, project="shop"):
    name = 'GET /caf\u00e9 }{ "\\'
    return [request([span(end, name=name) for _ in range(spans)], project) for _ in range(count)]


def as_json(message, indent=None):
    document = MessageToDict(ExportTraceServiceRequest.FromString(message))
    return json.dumps(document, indent=indent, ensure_ascii=False).encode()


def lines(messages):
    return b"".join(as_json(message) + b"\n" for message in messages)


def prefixed(messages):
    return b"".join(len(message).to_bytes(4) + message for message in messages)


def array(messages, indent=None):
    return b"[\n" + b",\n".join(as_json(message, indent) for message in messages) + b"\n]\n"


FORMS = {
    "lines": lines,
    "lines from Windows": lambda m: b"\xef\xbb\xbf\r\n" + lines(m).replace(b"\n", b"\r\n \r\n"),
    "lines with a mark each": lambda m: b"".join(b"\xef\xbb\xbf" + lines([one]) for one in m),
    "one-line array": lambda m: array(m).replace(b"\n", b""),
    "pretty and not": lambda m: (
        lines(m[:1]) + b"".join(as_json(one, 2) for one in m[1:2]) + lines(m[2:])
    ),
    "documents": lambda m: b"".join(map(as_json, m)),
    "pretty documents": lambda m: b"".join(b"\n" + as_json(one, 2) for one in m),
    "unindented documents": lambda m: b"".join(b"\n" + as_json(one, 0) for one in m),
    "envelopes": lambda m: b"".join(b'{"trace": %b, "metrics": {}}' % as_json(one) for one in m),
    "array": array,
    "pretty array": lambda m: array(m, 2),
    "protobuf": b"".join,
    "prefixed": prefixed,
    "prefixed zstd": lambda m: prefixed(map(zstd.compress, m)),
    "prefixed zstd JSON": lambda m: prefixed(zstd.compress(as_json(one)) for one in m),
    "gzip": lambda m: gzip.compress(lines(m)),
    "gzip members": lambda m: b"".join(gzip.compress(lines([one])) for one in m),
    "zstd": lambda m: zstd.compress(prefixed(m)),
    "zstd frames": lambda m: b"".join(zstd.compress(lines([one])) for one in m),
}
