"""Export requests with fresh ids and current times, patched into a template so as to be cheap."""

import base64
import json
import re
import secrets
import time
from random import Random

import numpy as np
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tests.support.spans import request, span

SPANS_PER_TRACE = 4

# What the template holds in the places that change from batch to batch.
_ID_PREFIX = bytes.fromhex("fa57c0ffee5a")
_START, _END = 1_111_111_111_111_111_111, 1_222_222_222_222_222_222
_PROJECT = "shop-?????"

_MODELS = ("gpt-4o", "gpt-4o-mini", "gpt-4.1")
_WORDS = re.findall(r"[a-z]+", json.__doc__)  # Any prose will do, to compress as prose does.


def project_name(index):
    return f"shop-{index:05}"


class Batches:
    """A quarter of the "mixed" load is LLM calls; all of the "agent" load is, with 4 KB prompts."""

    def __init__(self, load, size, *, as_json=False):
        self.size = size
        self._as_json = as_json
        self._template = _template(load, size)
        if as_json:
            self._template = _to_json(self._template)
        self._random = np.random.default_rng()
        self._places = {}

    def fresh(self, project):
        ends = time.time_ns() - self._random.integers(0, 10**9, self.size)
        durations = self._random.lognormal(np.log(120e6), 0.6, self.size).astype(np.int64)
        prefix = secrets.token_bytes(len(_ID_PREFIX))
        data = bytearray(self._template)
        for marker, values in (
            (self._spell(_START), self._spell(ends - durations)),
            (self._spell(_END), self._spell(ends)),
            (_ID_PREFIX, prefix),
            (_ID_PREFIX.hex().encode(), prefix.hex().encode()),
            (_PROJECT.encode(), project.encode()),
        ):
            if marker not in self._places:
                found = re.finditer(re.escape(marker), self._template)
                self._places[marker] = np.array([match.start() for match in found], np.intp)
            # Every run of bytes as long as the marker, so that one assignment writes them all.
            runs = np.ndarray(len(data) - len(marker) + 1, f"V{len(marker)}", data, strides=1)
            runs[self._places[marker]] = np.frombuffer(values, runs.dtype)
        return bytes(data)

    def _spell(self, instants):
        return np.asarray(instants).astype("S19" if self._as_json else "<i8").tobytes()


def _template(load, size):
    random, spans = Random(1), []
    for index in range(size):
        position = index % SPANS_PER_TRACE
        if load == "agent" or (load == "mixed" and position == SPANS_PER_TRACE - 1):
            name, attributes = _llm_call(random, prompt_size=4096 if load == "agent" else 0)
        else:
            name, attributes = _query(random) if position else _web_request(random)
        trace = index - position
        spans.append(
            span(
                _END,
                name=name,
                attributes=attributes,
                failed=random.random() < 0.01,
                start_time_unix_nano=_START,
                kind=Span.SPAN_KIND_CLIENT if position else Span.SPAN_KIND_SERVER,
                trace_id=_ID_PREFIX + Random(trace).randbytes(10),
                span_id=_ID_PREFIX + index.to_bytes(2),
                parent_span_id=_ID_PREFIX + trace.to_bytes(2)
                if position and load != "agent"
                else b"",
            )
        )
    resource = {"telemetry.sdk.language": "python", "host.name": "web-1"}
    return request(spans, _PROJECT, "1.4.0", "production", resource=resource)


def _web_request(random):
    route = "/api/" + random.choice(("cart", "search", "items", "orders", "chat"))
    return f"POST {route}", {
        "http.request.method": "POST",
        "http.route": route,
        "http.response.status_code": 200,
        "url.path": route,
        "url.scheme": "https",
        "server.address": "shop.example.com",
        "client.address": f"192.0.2.{random.randrange(256)}",
        "user_agent.original": "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0",
    }


def _query(random):
    table = random.choice(("items", "orders", "customers"))
    return f"SELECT {table}", {
        "db.system.name": "postgresql",
        "db.namespace": "shop",
        "db.collection.name": table,
        "db.query.text": f"SELECT id, name, price, updated_at FROM {table} WHERE id = $1",
        "db.response.returned_rows": random.randrange(50),
        "server.address": "db.example.com",
        "server.port": 5432,
    }


def _llm_call(random, prompt_size):
    model = random.choice(_MODELS)
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": model,
        "gen_ai.response.model": model,
        "gen_ai.response.id": f"chatcmpl-{_ID_PREFIX.hex()}{random.randbytes(4).hex()}",
        "gen_ai.usage.input_tokens": random.randrange(200, 4000),
        "gen_ai.usage.output_tokens": random.randrange(20, 800),
        "gen_ai.response.time_to_first_chunk": random.uniform(0.005, 0.02),
    }
    if prompt_size:
        prompt = " ".join(random.choices(_WORDS, k=prompt_size))[:prompt_size]
        message = {"role": "user", "parts": [{"type": "text", "content": prompt}]}
        attributes["gen_ai.input.messages"] = json.dumps([message])
    return f"chat {model}", attributes


def _to_json(protobuf):
    message = ExportTraceServiceRequest.FromString(protobuf)
    document = json_format.MessageToDict(message, use_integers_for_enums=True)
    for each in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for key in each.keys() & {"traceId", "spanId", "parentSpanId"}:
            each[key] = base64.b64decode(each[key]).hex()
    return json.dumps(document, separators=(",", ":")).encode()
