"""Small requests that between them follow every convention."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from driftgate.clock import DAY, SECOND
from tests.measure.test_captures import CAPTURES, single_spans
from tests.support.calls import CACHE_READ, CACHE_WRITE, FIRST_TOKEN, IN_A_RUN, call
from tests.support.clock import NOON
from tests.support.spans import request, span

END = NOON - SECOND
_LONGEST_VALUE = 700


def traffic(count):
    scored = {"app.score": 0.5}
    streamed = {FIRST_TOKEN: 0.2, CACHE_READ: 10}
    spans = [span(END, 10 + n, "judge", attributes=scored, failed=n == 1) for n in range(count)]
    spans += [call(END, (900 + n, 50), "own", streamed, ms=300 + n) for n in range(count)]
    return request(spans)


def requests():
    yield traffic(2)
    yield request([call(END, (300_000, 10), "gemini-2.5-pro", {CACHE_READ: 10, CACHE_WRITE: 10})])
    yield request([call(END, trace_state="ot=th:8"), call(END - 9 * DAY, (5, 0), "unpriced")])
    yield request([span(END, attributes={"http.route": "/healthz"})], environment="ci", version=2)
    yield request([call(END, attributes={"operation.cost": 0.1}, failed=True), call(END, None)])
    twice = call(END, attributes={"gen_ai.response.id": "1"}, **IN_A_RUN)
    inner = call(END, trace_id=twice.trace_id, parent_span_id=twice.span_id)
    yield request([twice], scope="one") + request([inner], scope="other")
    yield request([span(END, name=f"GET /v{n}/{n}") for n in range(6)])
    yield b"".join(request([span(END)], *names) for names in ("a1", "a2", "a3", "b1", "c1"))
    yield from _recorded()


def _recorded():
    """One span of each name from each real library."""
    distinct = {}
    for capture in CAPTURES:
        for end, alone in single_spans(capture):
            message = ExportTraceServiceRequest.FromString(alone)
            scope = message.resource_spans[0].scope_spans[0]
            one = scope.spans[0]
            one.start_time_unix_nano += END - end
            one.end_time_unix_nano = END
            del one.events[2:]
            for pair in one.attributes:
                if pair.ByteSize() > _LONGEST_VALUE:
                    pair.value.string_value = ""
            distinct.setdefault((scope.scope.name, one.name.partition(" ")[0]), message)
    return [message.SerializeToString() for message in distinct.values()]
