"""OTLP/HTTP, as protobuf or JSON. Replies are OTLP's own, in the encoding of the request."""

import asyncio
from concurrent.futures import Executor

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from driftgate.errors import DriftgateError
from driftgate.otlp.compression import ENCODINGS, check_size, inflate
from driftgate.otlp.from_json import json_to_protobuf
from driftgate.server.intake import Intake
from driftgate.server.receiving import RETRY_SECONDS, Refusal, response_to
from driftgate.service.ingest import Receipt

PROTOBUF, JSON = "application/x-protobuf", "application/json"


class _UnsupportedError(DriftgateError):
    http_status = 415


class HttpReceiver:
    """A bare ASGI application: a framework's routing would cost as much as the scan."""

    def __init__(self, intake: Intake, workers: Executor) -> None:
        self._intake, self._workers = intake, workers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            response = _reply(response_to(await self._receive(request, media_type)), media_type)
        except ClientDisconnect:
            return
        except Exception as error:
            refusal = Refusal.of(error)
            response = _reply(refusal.status(), media_type, refusal.http_status)
            if refusal.retryable:
                response.headers["Retry-After"] = str(RETRY_SECONDS)
        await response(scope, receive, send)

    async def _receive(self, request: Request, media_type: str) -> Receipt:
        encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
        if media_type not in (PROTOBUF, JSON):
            raise _UnsupportedError(f"Content-Type must be {PROTOBUF} or {JSON}")
        if encoding != "identity" and encoding not in ENCODINGS:
            raise _UnsupportedError(f"Content-Encoding must be {', '.join(ENCODINGS)} or none")
        check_size(int(request.headers.get("content-length", 0)))
        chunks, size = [], 0
        async for chunk in request.stream():
            chunks.append(chunk)
            check_size(size := size + len(chunk))

        def decode() -> bytes:
            body = b"".join(chunks)
            chunks.clear()
            body = body if encoding == "identity" else inflate(body, encoding)
            return json_to_protobuf(body) if media_type == JSON else body

        return await asyncio.get_running_loop().run_in_executor(
            self._workers, self._intake.export, decode
        )


def _reply(message: Message, media_type: str, status: int = 200) -> Response:
    if media_type == PROTOBUF:
        return Response(message.SerializeToString(), status, media_type=PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, media_type=JSON)
