"""OTLP requests, built with the generated protobuf classes."""

import itertools

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

_FIELDS = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}
_serials = itertools.count(1)


def any_value(value):
    if isinstance(value, list):
        return AnyValue(array_value={"values": map(any_value, value)})
    return AnyValue(**{_FIELDS[type(value)]: value})


def key_values(attributes):
    return [
        KeyValue(key=key, value=any_value(value))
        for key, value in attributes.items()
        if value is not None
    ]


def span(end, ms=100.0, name="GET /items", *, failed=False, attributes=None, **fields):
    """A root span with fresh ids. `fields` sets any other field of the message."""
    serial = next(_serials)
    defaults = {
        "trace_id": serial.to_bytes(16),
        "span_id": serial.to_bytes(8),
        "kind": Span.SPAN_KIND_INTERNAL,
        "start_time_unix_nano": end - round(ms * 1e6),
        "end_time_unix_nano": end,
        "status": Status(code=2 if failed else 0),
        "attributes": key_values(attributes or {}),
    }
    return Span(name=name, **defaults | fields)


def request(spans, project="shop", version="1", environment=None, *, scope="app", resource=None):
    """The bytes of one export request."""
    message = ExportTraceServiceRequest()
    group = message.resource_spans.add()
    attributes = {
        "service.name": project,
        "service.version": version,
        "deployment.environment.name": environment,
    }
    group.resource.attributes.extend(key_values(attributes | (resource or {})))
    group.scope_spans.add(scope={"name": scope}, spans=spans)
    return message.SerializeToString()
