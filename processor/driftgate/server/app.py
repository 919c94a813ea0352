"""Builds the application that answers on the HTTP port, and its OpenAPI description."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import PlainTextResponse
from pydantic import TypeAdapter
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from driftgate.clock import Clock
from driftgate.config import Settings
from driftgate.documents.loading import SAVED_RECORDS, LoadedRecord
from driftgate.errors import DriftgateError
from driftgate.ingest.http_receiver import JSON, PROTOBUF, HttpReceiver
from driftgate.ingest.intake import Counts
from driftgate.otlp.compression import ENCODINGS
from driftgate.server import rollouts
from driftgate.server.api import add_api
from driftgate.server.api_route import PREFIX
from driftgate.server.guard import Guard, role_for, turn_away
from driftgate.server.metrics import add_metrics
from driftgate.server.pages.routes import pages
from driftgate.service.service import Service
from driftgate.service.verdicts import VerdictCache
from driftgate.store.database import Database

_NOT_READY = {"description": "Why not", "content": {"text/plain": {"schema": {"type": "string"}}}}

Schema = dict[str, Any]

_BYTES = {"schema": {"type": "string", "format": "binary"}}
_TAKE_A_BASELINE_FILE = (f"{PREFIX}/check", f"{PREFIX}/baselines/import")
_CALLER_URL = {
    "name": "Driftgate-Url",
    "in": "header",
    "description": "The server's URL as the caller knows it, unless it has a `public_url`",
    "schema": {"type": "string", "format": "uri"},
}
_REFUSALS = {
    "400": "Malformed",
    "401": "No token, or an unknown one",
    "403": "Not allowed",
    "413": "Too large",
    "415": "Unknown type or encoding",
    "503": "Not stored; retry",
}


@dataclass(frozen=True)
class App:
    guard: Guard
    receiver: HttpReceiver
    api: FastAPI

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_export = scope["path"] == "/v1/traces" and scope["method"] == "POST"
        answer: ASGIApp = self.receiver if is_export else self.api
        try:
            receive = await self.guard.admit(scope, receive)
        except DriftgateError as error:
            answer = turn_away(Request(scope), error, self.receiver.refuse)
        except ClientDisconnect:
            return
        await answer(scope, receive, send)


def build_api(
    database: Database,
    settings: Settings,
    clock: Clock,
    trouble: Callable[[], str | None],
    counts: Counts,
    verdict_cache: VerdictCache,
) -> FastAPI:
    # The interactive docs are off, because their pages load scripts from another host.
    api = FastAPI(
        title="driftgate",
        version=version("driftgate"),
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )

    def service_for(request: Request) -> Service:
        caller_url = request.headers.get("driftgate-url") or str(request.base_url)
        return Service(
            database,
            settings,
            clock,
            caller_url=caller_url,
            verdict_cache=verdict_cache,
            store_trouble=trouble() is not None,
            grant=request.auth,
        )

    add_api(api, service_for)
    api.include_router(rollouts.router)
    add_metrics(api, database, clock, counts, trouble)
    api.include_router(pages)
    _complete_schema(api)

    @api.get("/healthz", response_class=PlainTextResponse)
    async def healthz() -> str:
        """The process is alive."""
        return "ok\n"

    @api.get("/readyz", response_class=PlainTextResponse, responses={503: _NOT_READY})
    async def readyz() -> PlainTextResponse:
        """The store is taking writes."""
        cause = trouble()
        if cause and settings.tokens:  # Anyone may ask, and the cause names the store.
            cause = "The store is not taking writes."
        return PlainTextResponse(f"{cause or 'ok'}\n", 503 if cause else 200)

    return api


def _complete_schema(app: FastAPI) -> None:
    """Add what FastAPI cannot infer: the OTLP receiver, tokens, and inputs that we parse first."""
    of_routes = app.openapi

    @cache
    def completed() -> Schema:
        schema = of_routes()
        paths = schema["paths"]
        for path, operations in paths.items():
            for operation in operations.values() if path.startswith(PREFIX) else ():
                operation.setdefault("parameters", []).append(_CALLER_URL)
        for path in _TAKE_A_BASELINE_FILE:
            body = paths[path]["post"]["requestBody"]["content"][JSON]
            file = paths[f"{PREFIX}/baselines/export"]["get"]["responses"]["200"]["content"][JSON]
            body["schema"] = {"anyOf": [body["schema"], file["schema"]]}
        paths["/v1/traces"] = {"post": _export()}
        _declare_tokens(schema)
        return schema

    app.openapi = completed  # type: ignore[method-assign]


def _declare_tokens(schema: Schema) -> None:
    schema["components"]["securitySchemes"] = {
        "token": {"type": "http", "scheme": "bearer", "description": "If the server has tokens"}
    }
    refused = schema["paths"][f"{PREFIX}/projects"]["get"]["responses"]["4XX"]
    schema["paths"]["/metrics"]["get"]["responses"]["4XX"] = refused
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            if role := role_for(method.upper(), path):
                operation["security"] = [{"token": [role]}]


def _object(name: str, **properties: Schema) -> Schema:
    return {"type": "object", "description": f"OTLP's `{name}`", "properties": properties}


def _export() -> Schema:
    text = {"type": "string"}
    objects = {"type": "array", "items": {"type": "object"}}
    request = _object("ExportTraceServiceRequest", resourceSpans=objects)
    partial = _object("ExportTracePartialSuccess", rejectedSpans=text, errorMessage=text)
    receipt = _object("ExportTraceServiceResponse", partialSuccess=partial)
    outcomes = {"type": "array", "items": TypeAdapter(LoadedRecord).json_schema()}
    status = _object("Status", code={"type": "integer"}, message=text, details=objects)
    refusal = {PROTOBUF: _BYTES, JSON: {"schema": status | {"required": ["code", "message"]}}}
    encoding = {"type": "string", "enum": [*ENCODINGS, "identity"]}
    return {
        "summary": "Export Traces",
        "description": "OTLP/HTTP, or the saved records that `driftgate ingest` sends.",
        "operationId": "export_traces",
        "parameters": [{"name": "Content-Encoding", "in": "header", "schema": encoding}],
        "requestBody": {
            "required": True,
            "content": {PROTOBUF: _BYTES, JSON: {"schema": request}, SAVED_RECORDS: _BYTES},
        },
        "responses": {
            "200": {
                "description": "Stored. Saved records get an array, with an outcome for each",
                "content": {PROTOBUF: _BYTES, JSON: {"schema": {"anyOf": [receipt, outcomes]}}},
            },
            **{code: {"description": why, "content": refusal} for code, why in _REFUSALS.items()},
        },
    }
