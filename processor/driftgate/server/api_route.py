"""Makes every `/api/v1` route parse its input strictly and answer any failure with a verdict."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any

import msgspec
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException

from driftgate.cases.reading import is_xml, read_junit
from driftgate.documents.decoding import parse_json
from driftgate.documents.result import as_check_result, as_problem
from driftgate.errors import BugError, DriftgateError, MalformedError, TooLargeError

PREFIX = "/api/v1"
LARGEST_BODY = 32 * 2**20
_REPEATABLE = {"tolerance"}
_FAULTS_NAMED = 5

log = logging.getLogger(__name__)


def reply(document: object, status: int = 200) -> Response:
    # A cached pass could be served for newer traffic that was never checked.
    headers = {"Cache-Control": "no-store"}
    return Response(msgspec.json.encode(document), status, headers, "application/json")


def refuse(request: Request, error: DriftgateError, status: int | None = None) -> Response:
    describe = as_check_result if request.scope["path"].endswith(f"{PREFIX}/check") else as_problem
    return reply(describe(error), status or error.http_status)


class StrictRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_strictly(request: Request) -> Response:
            try:
                vet_query(request)
                return await handle(await _with_body_read(request))
            except DriftgateError as error:
                return refuse(request, error)
            except RequestValidationError as error:
                # FastAPI would answer 422, which here means inconclusive.
                return refuse(request, DriftgateError(explain_faults(error)))
            except HTTPException:
                raise
            except Exception:
                log.exception("%s %s failed", request.method, self.path)
                return refuse(request, BugError())

        return handle_strictly


async def refuse_unrouted(request: Request, error: Exception) -> Response:
    """Answer an unknown route with verdict `error`, so it is not taken for a missing baseline."""
    assert isinstance(error, HTTPException)
    if "/api/" not in request.url.path:
        reason = f"{error.detail}. The pages start at /, and /openapi.json lists the API.\n"
        return PlainTextResponse(reason, error.status_code, error.headers)
    reason = f"{request.method} {request.url.path}: {error.detail}. See /openapi.json."
    response = refuse(request, DriftgateError(reason), error.status_code)
    response.headers.update(error.headers or {})
    return response


def vet_query(request: Request) -> None:
    seen = set()
    for name, value in request.query_params.multi_items():
        if not value.strip():
            raise DriftgateError(f"The query parameter {name} is empty.")
        if name in seen and name not in _REPEATABLE:
            raise DriftgateError(f"The query parameter {name} is given more than once.")
        seen.add(name)


class _ReadRequest(Request):
    """Hands FastAPI the document that was already parsed, whatever form it came in."""

    def __init__(self, request: Request, body: bytes, document: Any) -> None:
        headers = MutableHeaders(raw=list(request.headers.raw))
        headers["content-type"] = "application/json"
        super().__init__({**request.scope, "headers": headers.raw}, request.receive)
        self._bytes, self._document = body, document

    async def body(self) -> bytes:
        return self._bytes

    async def json(self) -> Any:
        return self._document


async def _with_body_read(request: Request) -> Request:
    _vet_size(int(request.headers.get("content-length", 0)))
    received = bytearray()
    async for chunk in request.stream():
        received += chunk
        _vet_size(len(received))
    body = bytes(received)
    if request.method != "POST":
        if body:
            raise DriftgateError(f"A {request.method} takes no body.")
        return request
    # Content-Type is ignored, since curl labels any file as a form.
    return _ReadRequest(request, body, await asyncio.to_thread(_parse, body))


def _vet_size(size: int) -> None:
    if size > LARGEST_BODY:
        raise TooLargeError(f"The body is over the limit of {LARGEST_BODY // 2**20} MiB.")


def _parse(body: bytes) -> Any:
    try:
        return {"cases": read_junit(body)} if is_xml(body) else parse_json(body)
    except MalformedError as error:
        raise MalformedError(f"Cannot use the body. {error}") from None


def explain_faults(error: RequestValidationError) -> str:
    sentences = []
    for fault in error.errors()[:_FAULTS_NAMED]:
        place, *path = fault["loc"]
        noun = "query parameter" if place == "query" else "body key"
        subject = f"{noun} {'.'.join(map(str, path))}" if path else place
        if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            sentences.append(f"Unknown {subject}.")
        else:
            sentences.append(f"Bad {subject}: {fault['msg']}.")
    return " ".join(sentences)
