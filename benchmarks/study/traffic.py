"""Requests and their LLM calls as arrays, and as the bytes of an OTLP export."""

import struct
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span

MILLISECOND = 1_000_000
MODEL = "gpt-4o"

_CALL_ATTRIBUTES = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cost": "gen_ai.usage.cost",
    "ttft": "gen_ai.response.time_to_first_chunk",
}
_CASE_DIGITS = 4
# A template holds these values, so that the place of each field can be found in its bytes.
_MARKS = {
    "trace": b"<the trace's id>",
    "span": b"<spanid>",
    "parent": b"<parent>",
    "start": b"<starts>",
    "end": b"<ending>",
    "cost": b"<dollar>",
    "ttft": b"<1stout>",
    "case": b"####",
    "input_tokens": b"\xf1\xf2\xf3\x74",
    "output_tokens": b"\xf5\xf6\xf7\x78",
}


@dataclass(frozen=True)
class Traffic:
    """Both parts hold arrays of one length, by name. Durations are in milliseconds.

    Requests have `latency`, and may have `operation`, `failed`, `case` (a number) and `end` (in
    nanoseconds from the start of the traffic). Without `end` they run one after another.

    Calls have `request` (an index, in rising order), `latency`, `input_tokens` and
    `output_tokens`, and may have `model`, `cost` and `ttft`.
    """

    requests: dict
    calls: dict = field(default_factory=dict)

    def ends(self):
        if "end" in self.requests:
            return self.requests["end"]
        return np.cumsum(_nanoseconds(self.requests["latency"]) + MILLISECOND)

    def scaled(self, measures, factor):
        """The same traffic with those measures multiplied, in requests and calls alike."""

        def scale(part):
            return {
                name: each * factor if name in measures else each for name, each in part.items()
            }

        return replace(self, requests=scale(self.requests), calls=scale(self.calls))


def case_name(number):
    return f"case-{number:0{_CASE_DIGITS}}"


def encode(traffic, project, version, start, random):
    """One export request with a trace for each request. `random` gives the ids."""
    requests, count = traffic.requests, len(traffic.requests["latency"])
    ends = start + traffic.ends()
    roots = {
        "trace": random.integers(256, size=(count, 16), dtype=np.uint8),
        "span": random.integers(1, 2**63, count),
        "start": ends - _nanoseconds(requests["latency"]),
        "end": ends,
    }
    if "case" in requests:
        roots["case"] = requests["case"]
    spans = _call_spans(traffic.calls, roots, random) if traffic.calls else []
    operations = requests.get("operation", np.zeros(count, int))
    failed = requests.get("failed", np.zeros(count, bool))
    for operation in np.unique(operations):
        for fails in (False, True):
            template = _root_template(int(operation), fails, "case" in roots)
            spans.append(_fill(template, roots, (operations == operation) & (failed == fails)))
    group = ResourceSpans()
    for key, value in (("service.name", project), ("service.version", version)):
        group.resource.attributes.add(key=key, value={"string_value": value})
    group.scope_spans.add().MergeFromString(b"".join(spans))
    return ExportTraceServiceRequest(resource_spans=[group]).SerializeToString()


def _call_spans(calls, roots, random):
    """The calls of a request run one after another from its start."""
    request, lengths = calls["request"], _nanoseconds(calls["latency"])
    before = np.cumsum(lengths) - lengths
    starts = roots["start"][request] + before - before[np.searchsorted(request, request)]
    reported = tuple(name for name in _CALL_ATTRIBUTES if name in calls)
    columns = {name: calls[name] for name in reported} | {
        "trace": roots["trace"][request],
        "span": random.integers(1, 2**63, len(request)),
        "parent": roots["span"][request],
        "start": starts,
        "end": starts + lengths,
    }
    models = calls.get("model", np.full(len(request), MODEL))
    return [
        _fill(_call_template(str(model), reported), columns, models == model)
        for model in np.unique(models)
    ]


@cache
def _root_template(operation, failed, is_case):
    span = _marked_span("test" if is_case else f"GET /route{operation}")
    span.kind = Span.SPAN_KIND_INTERNAL if is_case else Span.SPAN_KIND_SERVER
    if failed:
        span.status.code = span.status.STATUS_CODE_ERROR
    if is_case:
        name = f"case-{_MARKS['case'].decode()}"
        span.attributes.add(key="test.case.name", value={"string_value": name})
    return ScopeSpans(spans=[span]).SerializeToString()


@cache
def _call_template(model, reported):
    span = _marked_span(f"chat {model}")
    span.kind, span.parent_span_id = Span.SPAN_KIND_CLIENT, _MARKS["parent"]
    span.attributes.add(key="gen_ai.operation.name", value={"string_value": "chat"})
    span.attributes.add(key="gen_ai.request.model", value={"string_value": model})
    for name in reported:
        value = span.attributes.add(key=_CALL_ATTRIBUTES[name]).value
        if name.endswith("tokens"):
            value.int_value = sum((byte & 127) << 7 * at for at, byte in enumerate(_MARKS[name]))
        else:
            (value.double_value,) = struct.unpack("<d", _MARKS[name])
    return ScopeSpans(spans=[span]).SerializeToString()


def _marked_span(name):
    return Span(
        name=name,
        trace_id=_MARKS["trace"],
        span_id=_MARKS["span"],
        start_time_unix_nano=int.from_bytes(_MARKS["start"], "little"),
        end_time_unix_nano=int.from_bytes(_MARKS["end"], "little"),
    )


def _fill(template, columns, chosen):
    """A copy of the template for each chosen row, with its values in place of the marks."""
    spans = np.tile(np.frombuffer(template, np.uint8), (chosen.sum(), 1))
    for name, values in columns.items():
        at = template.index(_MARKS[name])
        spans[:, at : at + len(_MARKS[name])] = _as_bytes(name, values[chosen])
    return spans.tobytes()


def _as_bytes(name, values):
    if name == "trace":
        return values
    if name == "case":
        return values[:, None] // 10 ** np.arange(_CASE_DIGITS)[::-1] % 10 + ord("0")
    if name.endswith("tokens"):  # A varint, padded to four bytes.
        return (values.round().astype(int)[:, None] >> [0, 7, 14, 21]) & 127 | [128, 128, 128, 0]
    if name == "ttft":
        values = values / 1000
    return values.astype("<f8" if name in ("cost", "ttft") else "<i8")[:, None].view(np.uint8)


def _nanoseconds(milliseconds):
    return (milliseconds * MILLISECOND).astype(np.int64)
