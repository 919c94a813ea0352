"""OTLP/HTTP, as protobuf or JSON. Replies are OTLP's own, in the encoding of the request."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Annotated

import msgspec
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from driftgate.documents.loading import MAX_RECORDS, SAVED_RECORDS
from driftgate.errors import DriftgateError, MalformedError, OverloadedError, UnavailableError
from driftgate.ingest.intake import MAX_QUEUED_BYTES, Answer, Export, Intake
from driftgate.ingest.pipeline import Ingest, Receipt
from driftgate.ingest.replies import RETRY_SECONDS, ErrorReply, response_to
from driftgate.ingest.saved import commit_saved
from driftgate.otlp.compression import ENCODINGS, check_size, inflate
from driftgate.otlp.from_json import json_to_protobuf

UPLOAD_SECONDS = 60
PROTOBUF, JSON = "application/x-protobuf", "application/json"

_RECORDS = msgspec.msgpack.Decoder(Annotated[list[bytes], msgspec.Meta(max_length=MAX_RECORDS)])


class _UnsupportedError(DriftgateError):
    http_status = 415


class HttpReceiver:
    """A bare ASGI application: a framework's routing would cost as much as the scan."""

    def __init__(self, intake: Intake, ingest: Ingest) -> None:
        self._intake, self._ingest = intake, ingest
        self._held_bytes = 0
        self._loading = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            response = await self._receive(request, _media_type(request))
        except ClientDisconnect:
            return
        except Exception as error:
            response = self.refuse(request, error)
        await response(scope, receive, send)

    def refuse(self, request: Request, error: Exception) -> Response:
        refusal = ErrorReply.of(error)
        self._intake.counts.add_refusal(refusal.http_status)
        response = _reply(refusal.status(), _media_type(request), refusal.http_status)
        if refusal.retryable:
            response.headers["Retry-After"] = str(RETRY_SECONDS)
        return response

    async def _receive(self, request: Request, media_type: str) -> Response:
        encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
        if media_type not in (PROTOBUF, JSON, SAVED_RECORDS):
            raise _UnsupportedError(f"Content-Type must be {PROTOBUF} or {JSON}")
        if encoding != "identity" and encoding not in ENCODINGS:
            raise _UnsupportedError(f"Content-Encoding must be {', '.join(ENCODINGS)} or none")
        check_size(int(request.headers.get("content-length", 0)))
        if not self._intake.has_room():
            raise OverloadedError
        chunks, size = [], 0
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                async for chunk in request.stream():
                    chunks.append(chunk)
                    self._held_bytes += len(chunk)
                    check_size(size := size + len(chunk))
                    if self._held_bytes - size >= MAX_QUEUED_BYTES:
                        raise OverloadedError
            body = b"".join(chunks)
            chunks.clear()
            return await self._take(body, encoding, media_type, request.auth.projects)
        except TimeoutError:
            raise UnavailableError(f"The body took over {UPLOAD_SECONDS} s to arrive.") from None
        finally:
            chunks.clear()
            self._held_bytes -= size

    async def _take(
        self, body: bytes, encoding: str, media_type: str, projects: frozenset[str] | None
    ) -> Response:
        decode = partial(_decode, encoding, media_type)
        if media_type == SAVED_RECORDS:
            async with self._loading:  # One inflated body at a time.
                return await asyncio.to_thread(lambda: self._load(decode(body), projects))

        loop = asyncio.get_running_loop()
        answered: asyncio.Future[Answer] = loop.create_future()

        def answer(outcome: Answer) -> None:
            with suppress(RuntimeError):  # The loop has closed, and so has the connection.
                loop.call_soon_threadsafe(_settle, answered, outcome)

        self._intake.submit(Export(body, answer, decode, projects))
        if isinstance(outcome := await answered, Exception):
            raise outcome
        return _reply(response_to(outcome), media_type)

    def _load(self, body: bytes, projects: frozenset[str] | None) -> Response:
        """Commits records from `driftgate ingest`. They fill a commit, so they skip the queue."""
        try:
            records = _RECORDS.decode(body)
        except msgspec.DecodeError as error:
            raise MalformedError(f"the body is not an array of saved records: {error}") from None
        outcomes = commit_saved(self._ingest, records, any_age=False, projects=projects)
        self._intake.counts.add_receipts(
            Receipt(each.accepted + each.already_loaded, each.rejected, each.already_loaded)
            for each in outcomes
        )
        return Response(msgspec.json.encode(outcomes), media_type=JSON)


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _decode(encoding: str, media_type: str, body: bytes) -> bytes:
    body = body if encoding == "identity" else inflate(body, encoding)
    return json_to_protobuf(body) if media_type == JSON else body


def _settle(answered: asyncio.Future[Answer], outcome: Answer) -> None:
    if not answered.cancelled():
        answered.set_result(outcome)


def _reply(message: Message, media_type: str, status: int = 200) -> Response:
    if media_type == PROTOBUF:
        return Response(message.SerializeToString(), status, media_type=PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, media_type=JSON)
