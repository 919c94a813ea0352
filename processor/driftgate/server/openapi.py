"""What FastAPI cannot read off the routes: the OTLP receiver, and inputs taken before it looks."""

from functools import cache
from typing import Any

from fastapi import FastAPI
from pydantic import TypeAdapter

from driftgate.documents.loading import SAVED_RECORDS, Outcome
from driftgate.ingest.http_receiver import JSON, PROTOBUF
from driftgate.otlp.compression import ENCODINGS
from driftgate.server.api_route import PREFIX
from driftgate.server.guard import role_for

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


def complete_schema(app: FastAPI) -> None:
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
    outcomes = {"type": "array", "items": TypeAdapter(Outcome).json_schema()}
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
