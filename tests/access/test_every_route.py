"""Each route with no token, an unknown one, the wrong role, the wrong project and the right one."""

import json
import socket
import threading
from dataclasses import dataclass, field

import grpc
import msgspec
import pytest
from fastapi.routing import iter_route_contexts
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from driftgate.config import split_address
from driftgate.documents.loading import SAVED_RECORDS
from tests.access.tokens import bearer, secret
from tests.support.grpcio import on_both_receivers
from tests.support.spans import request, span

SHOP = {"project": "shop"}
CANDIDATE = SHOP | {"service_version": "2"}
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


@dataclass
class Route:
    role: str | None
    query: dict = field(default_factory=dict)
    body: dict | None = None
    status: int = 200
    """For a caller who is let in."""
    lists: bool = False
    """It shows every project that the caller may see."""

    @property
    def names_the_project(self):
        return "shop" in json.dumps([self.query, self.body])


ROUTES = {
    "GET /healthz": Route(None),
    "GET /readyz": Route(None),
    "GET /static/{name}": Route(None),
    "GET /openapi.json": Route("read"),
    "HEAD /openapi.json": Route("read"),
    "GET /": Route("read", lists=True),
    "GET /project": Route("read", SHOP),
    "GET /metrics": Route("read", lists=True),
    "GET /api/v1/projects": Route("read", lists=True),
    "GET /api/v1/figures": Route("read", SHOP),
    "GET /api/v1/calibration": Route("read", SHOP, status=400),  # There is too little history.
    "GET /api/v1/check": Route("read", SHOP),
    "POST /api/v1/check": Route("read", SHOP, {}),
    "POST /api/v1/argo/check": Route("read", body=CANDIDATE),
    "POST /api/v1/flagger/confirm-promotion": Route("read", body={"metadata": CANDIDATE}),
    "POST /api/v1/flagger/rollback": Route("read", body={"metadata": CANDIDATE}, status=409),
    "GET /api/v1/baselines": Route("read", lists=True),
    "GET /api/v1/baselines/export": Route("read", SHOP),
    "GET /api/v1/baselines/history": Route("read", SHOP),
    "POST /api/v1/baselines": Route("pin", SHOP, {}),
    "DELETE /api/v1/baselines": Route("pin", SHOP),
    "POST /api/v1/baselines/restore": Route("pin", SHOP, {"revision": 1}),
    "POST /api/v1/baselines/import": Route(
        "pin", SHOP, {"cases": {"greets": {"pass": True}}, "force": True}
    ),
    "POST /v1/traces": Route("ingest", body={}),  # With spans, it is in `test_exports`.
}


def test_the_table_has_every_route_and_the_schema_has_its_role(server):
    api = server.app.api
    routed = {
        f"{method} {route.path}"
        for route in iter_route_contexts(api.routes)
        for method in route.methods
    }
    described = {
        f"{method.upper()} {path}": operation.get("security")
        for path, operations in api.openapi()["paths"].items()
        for method, operation in operations.items()
    }
    assert routed | described.keys() == ROUTES.keys()
    for name, security in described.items():
        assert security == (ROUTES[name].role and [{"token": [ROUTES[name].role]}]), name
    assert api.openapi()["components"]["securitySchemes"]["token"]["scheme"] == "bearer"


@pytest.mark.parametrize("name", ROUTES)
def test_a_route(name, pinned, http, service):
    route, (method, path) = ROUTES[name], name.format(name="pages.css").split()

    def call(token):
        reply = http.request(
            method, path, params=route.query, json=route.body, headers=bearer(token)
        )
        assert not token or secret(token) not in f"{reply.text}{reply.headers}"
        return reply

    if route.role is None:
        assert [call(token).status_code for token in (None, "stranger")] == [200, 200]
        return

    refusals = {None: 401, "stranger": 401, f"all-but-{route.role}": 403}
    if route.names_the_project:
        refusals["hr-team"] = 403
    for token, status in refusals.items():
        reply = call(token)
        assert reply.status_code == status, token
        assert ("www-authenticate" in reply.headers) == (status == 401)
        if path.startswith("/api/"):
            assert (reply.json()["verdict"], reply.json()["exit_code"]) == ("error", 5)
    assert len(service.history("shop", None)) == 1

    whole, limited = call(f"only-{route.role}"), call("shop-team")
    assert whole.status_code == limited.status_code == route.status
    assert "payroll" not in limited.text
    assert ("payroll" in whole.text) == route.lists
    assert "shop" in limited.text or not route.lists


def _over_grpc(server, http, body, token):
    with grpc.insecure_channel(server.grpc_address) as channel:
        try:
            reply = channel.unary_unary(EXPORT)(body, metadata=[*bearer(token).items()], timeout=60)
        except grpc.RpcError as error:
            return {"UNAUTHENTICATED": 401, "PERMISSION_DENIED": 403}[error.code().name], None
    return 200, ExportTraceServiceResponse.FromString(reply).partial_success.rejected_spans


def _over_http(server, http, body, token):
    headers = bearer(token) | {"content-type": "application/x-protobuf"}
    reply = http.post("/v1/traces", content=body, headers=headers)
    if not reply.is_success:
        return reply.status_code, None
    return 200, ExportTraceServiceResponse.FromString(reply.content).partial_success.rejected_spans


def _as_saved_records(server, http, body, token):
    headers = bearer(token) | {"content-type": SAVED_RECORDS}
    reply = http.post("/v1/traces", content=msgspec.msgpack.encode([body]), headers=headers)
    if not reply.is_success:
        return reply.status_code, None
    return 200, reply.json()[0]["rejected"].get("forbidden_project", 0)


@pytest.mark.parametrize("transport", [_over_grpc, _over_http, _as_saved_records])
@on_both_receivers
def test_exports(transport, server, http, service, clock):
    def send(token):
        return transport(server, http, request([span(clock.now()) for _ in range(3)]), token)

    # The right token goes first and last: neither answer may be remembered for the other.
    assert send("only-ingest") == (200, 0)
    assert send(None) == (401, None)
    assert send("stranger") == (401, None)
    assert send("all-but-ingest") == (403, None)
    assert send("hr-team") == (200, 3)
    assert send("shop-team") == (200, 0)

    assert {each.project: (each.spans, each.rejected) for each in service.projects()} == {
        "shop": (6, {}),
        "(overflow)": (0, {"forbidden_project": 3}),
    }
    scrape = http.get("/metrics", headers=bearer("admin")).text
    assert 'requests_refused_total{status="401"} 2.0' in scrape
    assert 'requests_refused_total{status="403"} 1.0' in scrape
    assert 'spans_rejected_total{reason="forbidden_project"} 3.0' in scrape


@pytest.mark.parametrize("name", [name for name in ROUTES if name.startswith("POST")])
def test_a_wrong_token_is_refused_before_the_body_is_sent(name, server):
    with socket.create_connection(split_address(server.url.removeprefix("http://")), 30) as line:
        line.sendall(
            f"{name} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {secret('stranger')}\r\n"
            "Content-Type: application/json\r\nContent-Length: 1000\r\n\r\n".encode()
        )
        assert line.recv(12) == b"HTTP/1.1 401"


@on_both_receivers
def test_a_wrong_token_is_refused_before_a_grpc_message_is_sent(server):
    answered = threading.Event()
    with grpc.insecure_channel(server.grpc_address) as channel:
        silence = iter(answered.wait, True)
        metadata = [*bearer("stranger").items()]
        code = channel.stream_unary(EXPORT).future(silence, 30, metadata).code()
        answered.set()
    assert code == grpc.StatusCode.UNAUTHENTICATED


def test_a_path_that_is_no_route_is_closed_too(http):
    for path in ("/nothing", "/api/v1/nothing", "//metrics", "/healthz/", "/healthz/x"):
        assert http.get(f"{http.base_url}{path}").status_code == 401, path
    assert http.get("/static/..%2Fmetrics").status_code == 404
    # An SDK's other signals are told that they have no route, not that the token is wrong.
    assert http.post("/v1/logs", headers=bearer("only-ingest")).status_code == 404


@pytest.mark.parametrize(
    "header",
    [b"Bearer", b"Basic", b"Basic %%%", b"Basic \xff", b"Bearer \xff", secret("admin").encode()],
)
def test_a_garbled_header_is_401(http, header):
    assert http.get("/api/v1/projects", headers={"authorization": header}).status_code == 401


def test_a_token_in_the_address_does_not_count(http):
    for name in ("token", "access_token"):
        assert http.get("/api/v1/projects", params={name: secret("admin")}).status_code == 401
