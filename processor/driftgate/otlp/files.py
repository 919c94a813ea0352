"""Saved traces as protobuf requests, one record at a time. Content tells the form, not the name."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from driftgate.errors import MalformedError, TooLargeError
from driftgate.otlp.compression import MAX_REQUEST_BYTES
from driftgate.otlp.files_json import BLANKS, REQUEST_START, TOO_LARGE, json_records
from driftgate.otlp.files_stream import CHUNK, Stream, decompressed, decompressed_message
from driftgate.otlp.from_json import json_to_protobuf

# A length, then protobuf, JSON or zstd; or a length of zero, for a request with no spans.
_PREFIXED = re.compile(rb"[\0-\x08]...[\n{(]|\0{4}(?!\0{4})", re.DOTALL)
_RESOURCE_SPANS = re.compile(rb"\n([\x80-\xff]{0,4}[\0-\x7f])")
# Protobuf opens with a line break too, but text never holds the tag of a span or of a value.
_PROTOBUF = re.compile(rb"\n.{0,1024}?\x12", re.DOTALL)
# The query APIs of Tempo and Jaeger put the request inside another object.
_ENVELOPE = re.compile(rb'\{\s*"(trace|result)"\s*:')

_Frames = Iterator[tuple[int, int | None, bytes | str]]


class Record(NamedTuple):
    number: int
    byte: int
    line: int | None
    request: bytes
    error: str | None


def read_records(chunks: Iterator[bytes]) -> Iterator[Record]:
    """A bad record has an `error`. Trouble with the whole file raises, after the last record."""
    stream = decompressed(Stream(chunks))
    for number, (byte, line, content) in enumerate(_frames(stream), 1):
        request, error = b"", None
        try:
            request = _request(content)
        except MalformedError as malformed:
            error = str(malformed)
        except TooLargeError:
            error = TOO_LARGE
        yield Record(number, byte, line, request, error)
    if stream.failure:
        raise MalformedError(stream.failure)


def _frames(stream: Stream) -> _Frames:
    head = stream.peek(CHUNK)
    if _PREFIXED.match(head):
        return _prefixed(stream)
    if _PROTOBUF.match(head):
        return _resources(stream)
    text = BLANKS.sub(b"", head, count=1)
    if text[:1] in b"{[" or REQUEST_START.search(text):
        return json_records(stream)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise MalformedError("The file is UTF-16. Save it as UTF-8.")
    raise MalformedError("The file is not OTLP traces: neither JSON in UTF-8, nor protobuf.")


def _prefixed(stream: Stream) -> _Frames:
    while head := stream.peek(8):
        offset = stream.offset
        if len(head) > 4 and not _PREFIXED.match(head):
            # The length may yet be sound, and only the message damaged.
            size = 4 + int.from_bytes(head[:4])
            if size == 4 or size > MAX_REQUEST_BYTES or not _next_is_sound(stream, size):
                yield offset, None, "No record starts here, so the rest of the file was not read."
                return
        if len(stream.take(4)) < 4:
            yield offset, None, "The record is cut short, inside its length."
        else:
            yield offset, None, _message(stream, int.from_bytes(head[:4]))


def _next_is_sound(stream: Stream, size: int) -> bool:
    return stream.fill(size + 8) >= size and bool(_PREFIXED.match(stream.data, stream.at + size))


def _resources(stream: Stream) -> _Frames:
    """Joined requests are one long request, so each resource's spans are taken as a record."""
    while head := stream.peek(6):
        offset = stream.offset
        if not (field := _RESOURCE_SPANS.match(head)):
            yield offset, None, "No record starts here, so the rest of the file was not read."
            return
        size = sum((digit & 0x7F) << 7 * place for place, digit in enumerate(field[1]))
        yield offset, None, _message(stream, field.end() + size)


def _message(stream: Stream, size: int) -> bytes | str:
    if size > MAX_REQUEST_BYTES:
        stream.skip(size)
        return TOO_LARGE
    message = stream.take(size)
    if len(message) < size:
        return f"The record is cut short: the file has {len(message):,} of its {size:,} bytes."
    return message


def _request(content: bytes | str) -> bytes:
    if isinstance(content, str):
        raise MalformedError(content)
    content = decompressed_message(content)
    if not content.startswith(b"{"):
        return content
    if envelope := _ENVELOPE.match(content):
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            members = msgspec.json.decode(content, type=dict[str, msgspec.Raw])
            content = bytes(members[envelope[1].decode()])
    return json_to_protobuf(content)
