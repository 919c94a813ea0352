"""Which spans failed, which were refused, and which are timed."""

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from driftgate.documents.requests import Selection
from tests.support.calls import IN_A_RUN, call
from tests.support.requests import GRPC_CODE, HTTP_CODE, drifted, served
from tests.support.spans import key_values, request, span

RPC_CODE = "rpc.response.status_code"
TOOL = {"gen_ai.operation.name": "execute_tool"}


def outcome(figures):
    """The error rate, the client error rate, and how many requests could be timed."""
    metrics = figures.metrics
    timed = metrics["latency_p50_ms"].eligible if "latency_p50_ms" in metrics else 0
    return metrics["error_rate"].value, metrics["client_error_rate"].value, timed


@pytest.mark.parametrize(
    "attributes",
    [
        *({HTTP_CODE: code} for code in (500, 599, "503", 502.0, "504 Gateway Timeout")),
        {"http.status_code": 500},
        *({GRPC_CODE: code} for code in (2, 4, 12, 13, "14", 15)),
        *({RPC_CODE: code} for code in ("UNAVAILABLE", "internal", "DeadlineExceeded")),
        {HTTP_CODE: 200, GRPC_CODE: 13},
        {HTTP_CODE: 400, GRPC_CODE: 13},
    ],
)
def test_a_server_fault_fails_a_span_that_has_no_status(read, clock, attributes):
    assert outcome(read(served(clock.now(), attributes=attributes))) == (1, 0, 0)


@pytest.mark.parametrize("failed", [False, True])
@pytest.mark.parametrize(
    "attributes",
    [
        *({HTTP_CODE: code} for code in (400, "401", 499)),
        {"http.status_code": 429},
        *({GRPC_CODE: code} for code in (1, 5, 8, 16)),
        {RPC_CODE: "UNAUTHENTICATED"},
        {"rpc.connect_rpc.error_code": "canceled"},
    ],
)
def test_a_caller_fault_is_a_client_error_whatever_the_status(read, clock, attributes, failed):
    assert outcome(read(served(clock.now(), attributes=attributes, failed=failed))) == (0, 1, 0)


@pytest.mark.parametrize(
    "attributes",
    [
        *({HTTP_CODE: code} for code in (200, 304, 399, 600, 13, -500, 1e300, "", "5xx", [], True)),
        *({GRPC_CODE: code} for code in (0, 17, 500, "OK")),
        {
            "url.scheme": "https",
            "http.request.header.accept": "application/json, text/event-stream",
        },
        {"messaging.operation.type": "process"},
    ],
)
def test_any_other_request_is_timed(read, clock, attributes):
    assert outcome(read(served(clock.now(), attributes=attributes))) == (0, 0, 1)


def test_a_status_that_the_service_set_to_ok_outranks_a_server_fault(read, clock):
    handled = served(clock.now(), attributes={HTTP_CODE: 503}, status=Status(code=1))
    assert outcome(read(handled)) == (0, 0, 1)


@pytest.mark.parametrize("failed", [False, True])
def test_a_refusal_is_a_failure_when_the_service_is_the_caller(read, clock, failed):
    now, refused = clock.now(), {HTTP_CODE: 429}
    figures = read(
        span(now, attributes=refused, kind=Span.SPAN_KIND_CLIENT, failed=failed),
        call(now, None, attributes=refused, failed=failed),
    )
    assert (figures.metrics["error_rate"].value, figures.totals.llm_errors) == (1, 1)
    assert "client_error_rate" not in figures.metrics


@pytest.mark.parametrize(
    ("name", "good", "bad", "failed"),
    [
        *(("POST /login", {HTTP_CODE: 200}, {HTTP_CODE: code}, False) for code in (401, 404, 429)),
        ("shop.Accounts/Login", {GRPC_CODE: 0}, {GRPC_CODE: 16}, True),
    ],
)
def test_a_route_that_only_refuses_is_drift_and_is_named(compare, name, good, bad, failed):
    def release(version, code, failed):
        return lambda now: request(
            [served(now, attributes=good) for _ in range(900)]
            + [served(now, name=name, attributes=code, failed=failed) for _ in range(100)],
            version=version,
        )

    result = compare(release("1", good, False), release("2", bad, failed))
    assert result.verdict == "drift"
    assert "client_error_rate" in drifted(result)
    assert name in drifted(result)


@pytest.mark.parametrize(
    "fields",
    [
        {"attributes": {"url.scheme": "wss"}},
        {"attributes": {"http.scheme": "ws"}},
        {"attributes": {HTTP_CODE: 101}},
        {"attributes": {"http.response.header.content_type": ["text/event-stream; charset=utf-8"]}},
        {"name": "WS /chat"},
        {"attributes": {"messaging.operation": "receive"}, "kind": Span.SPAN_KIND_CONSUMER},
        {"attributes": {"messaging.operation.type": "receive"}, "kind": Span.SPAN_KIND_CLIENT},
        {"name": "orders receive", "kind": Span.SPAN_KIND_CONSUMER},
    ],
)
def test_connections_and_polls_are_counted_and_may_last_any_time(compare, service, fields):
    def release(version, ms):
        return lambda now: request(
            [served(now) for _ in range(100)]
            + [served(now, ms, **{"name": "GET /feed"} | fields) for _ in range(200)],
            version=version,
        )

    assert compare(release("1", 20_000), release("2", 90_000)).verdict == "pass"
    figures = service.figures(Selection(project="shop", service_version="2"))
    latency = figures.metrics["latency_p95_ms"]
    assert (figures.totals.requests, latency.samples, latency.eligible) == (300, 100, 100)


def raised(name):
    return {
        "events": [Span.Event(name="exception", attributes=key_values({"exception.type": name}))]
    }


@pytest.mark.parametrize(
    ("fields", "error_rate"),
    [
        (raised("langgraph.errors.GraphInterrupt"), 0),
        (raised("pydantic_ai.exceptions.ApprovalRequired"), 0),
        ({"attributes": TOOL | {"error.type": "NodeInterrupt"}}, 0),
        ({"status": Status(code=2, message="GraphInterrupt((Interrupt(value='ok?'),))")}, 0),
        (raised("KeyboardInterrupt"), 1),
        (raised("java.lang.InterruptedException"), 1),
        ({"status": Status(code=2, message="ValueError: expected a GraphInterrupt")}, 1),
    ],
)
def test_only_an_interrupt_that_waits_for_a_person_is_no_failure(read, clock, fields, error_rate):
    tool = span(clock.now(), name="ask", failed=True, **{"attributes": TOOL} | IN_A_RUN | fields)
    (row,) = read(tool).breakdown
    assert row.metrics["error_rate"].value == error_rate
