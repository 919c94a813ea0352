"""Reads a file of saved traces as protobuf requests, and detects its form from its content."""

import codecs
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
from isal import igzip_lib

from driftgate.errors import MalformedError, TooLargeError
from driftgate.kernels.compiling import Array, inlined, kernel
from driftgate.kernels.hashing import byte
from driftgate.otlp.compression import MAX_REQUEST_BYTES, check_size
from driftgate.otlp.from_json import MAX_DEPTH, json_to_protobuf
from driftgate.otlp.json_tokens import BACKSLASH, QUOTE, peek

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CHUNK = 1 << 20

_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b": partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_GZIP),
    b"\x28\xb5\x2f\xfd": zstd.ZstdDecompressor,
    b"\x50\x2a\x4d\x18": zstd.ZstdDecompressor,  # pzstd starts with this skippable frame.
}

# The Collector writes a length before protobuf, JSON or zstd. An empty request has length zero.
_PREFIXED = re.compile(rb"[\0-\x08]...[\n{(]|\0{4}(?!\0{4})", re.DOTALL)
_RESOURCE_SPANS = re.compile(rb"\n([\x80-\xff]{0,4}[\0-\x7f])")
# Protobuf starts with the byte of a line break, but it soon has a tag that text never contains.
_PROTOBUF = re.compile(rb"\n.{0,1024}?\x12", re.DOTALL)
# The query APIs of Tempo and Jaeger put the request inside another object.
_ENVELOPE = re.compile(rb'\{\s*"(trace|result)"\s*:')

_Frames = Iterator[tuple[int, int | None, bytes | str]]
"""Each record's offset, its line if it is text, and its bytes or else an error message."""

_TOO_LARGE = f"The record is over {MAX_REQUEST_BYTES >> 20} MiB. Save it as smaller requests."
_CUT = "The record is cut short, or lacks a quote or a brace."
_DEEP = f"The record is nested more than {MAX_DEPTH} deep, or lacks closing braces."
_BAD_DOCUMENT = "The document is cut short, or its quotes or braces do not match."
_NO_RECORD = "No record starts here, so the rest of the file was not read."

_REQUEST_START = re.compile(rb'\{\s{0,64}"(?:resourceSpans|resource_spans|batches)"')
_KEY_STARTS = np.frombuffer(b'{"resourceS{"resource_{"batches":', np.uint8).reshape(3, -1)
# A byte-order mark counts as a blank, because one appears wherever two files were joined.
_BLANKS = re.compile(rb"(?:\s+|\xef\xbb\xbf)*")
_ARRAY_START = re.compile(rb"\[\s*(?:[{\]]|\Z)")
# A pretty-printed document has its first brace alone on a line, or its second line indented.
_PRETTY = re.compile(rb'\{(?:\s*\n"|.*\n[ \t]+[^\s{])')
_LEFT_OVER = re.compile(rb'\s*[,\]}"]')
_LOOKAHEAD = 256
_OPEN, _CLOSE, _NEWLINE = b"{}\n"


class ByteReader:
    """Buffers chunks without seeking, so pipes work. `data[at:]` is read but not yet taken."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self.data, self.at = b"", 0
        self.offset = 0
        self.failure: str | None = None
        """Why the input ended early. The bytes before that point can still be taken."""

    def fill(self, size: int) -> int:
        """Hold at least `size` bytes, unless the input ends first. Return how many are held."""
        held = len(self.data) - self.at
        if held >= size:
            return held
        parts = []
        try:
            while held < size and (chunk := next(self._chunks, b"")):
                parts.append(chunk)
                held += len(chunk)
        except MalformedError as error:
            self.failure = str(error)
        if parts:
            self.data, self.at = b"".join([self.data[self.at :], *parts]), 0
        return held

    def peek(self, size: int) -> bytes:
        self.fill(size)
        return self.data[self.at : self.at + size]

    def take(self, size: int) -> bytes:
        taken = self.peek(size)
        self.at += len(taken)
        self.offset += len(taken)
        return taken

    def skip(self, size: int) -> None:
        while size and (taken := self.take(min(size, CHUNK))):
            size -= len(taken)

    def skip_line(self) -> None:
        """Move to the next line break, or to the end if there is none."""
        while (held := self.fill(1)) and (end := self.data.find(b"\n", self.at)) < 0:
            self.skip(held)
        self.skip(end - self.at if held else 0)


def _decompressed(reader: ByteReader) -> ByteReader:
    head = reader.peek(4)
    for magic, decompressor in _DECOMPRESSORS.items():
        if head.startswith(magic):
            return ByteReader(_inflate(reader, decompressor))
    return reader


def _decompressed_message(message: bytes) -> bytes:
    if not message.startswith(tuple(_DECOMPRESSORS)):
        return message
    reader = _decompressed(ByteReader(iter([message])))
    parts, size = [], 0
    while part := reader.take(CHUNK):
        parts.append(part)
        check_size(size := size + len(part))
    if reader.failure:
        raise MalformedError(reader.failure)
    return b"".join(parts)


def _inflate(source: ByteReader, new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """Decompress every frame in turn. A file that was appended to has several."""
    unused = b""
    while data := unused or source.take(CHUNK // 16):
        frame = new_decompressor()
        while not frame.eof:
            try:
                chunk = frame.decompress(data, CHUNK)
            except (igzip_lib.IsalError, zstd.ZstdError) as error:  # type: ignore[misc]
                raise MalformedError(f"The compressed data is damaged: {error}.") from None
            if chunk:
                yield chunk
            hungry = frame.needs_input and not frame.eof
            data = source.take(CHUNK // 16) if hungry else b""
            if not (chunk or data or frame.eof) and hungry:
                raise MalformedError("The compressed data is cut short.")
        unused = frame.unused_data


class SavedRequest(NamedTuple):
    number: int
    byte: int
    line: int | None
    request: bytes
    error: str | None


def read_records(chunks: Iterator[bytes]) -> Iterator[SavedRequest]:
    """Yield every record, with an `error` if it is bad. A fault of the whole file is raised."""
    reader = _decompressed(ByteReader(chunks))
    for number, (offset, line, content) in enumerate(_frames(reader), 1):
        request, error = b"", None
        try:
            request = _request(content)
        except MalformedError as malformed:
            error = str(malformed)
        except TooLargeError:
            error = _TOO_LARGE
        yield SavedRequest(number, offset, line, request, error)
    if reader.failure:
        raise MalformedError(reader.failure)


def _frames(reader: ByteReader) -> _Frames:
    head = reader.peek(CHUNK)
    if _PREFIXED.match(head):
        return _prefixed(reader)
    if _PROTOBUF.match(head):
        return _resources(reader)
    text = _BLANKS.sub(b"", head, count=1)
    if text[:1] in b"{[" or _REQUEST_START.search(text):
        return _json_frames(reader)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise MalformedError("The file is UTF-16. Save it as UTF-8.")
    raise MalformedError("The file is not OTLP traces: neither JSON in UTF-8, nor protobuf.")


def _prefixed(reader: ByteReader) -> _Frames:
    while head := reader.peek(8):
        offset = reader.offset
        if len(head) > 4 and not _PREFIXED.match(head):
            # If another record follows at this length, only the message is damaged.
            size = 4 + int.from_bytes(head[:4])
            if size == 4 or size > MAX_REQUEST_BYTES or not _next_is_sound(reader, size):
                yield offset, None, _NO_RECORD
                return
        if len(reader.take(4)) < 4:
            yield offset, None, "The record is cut short, inside its length."
        else:
            yield offset, None, _message(reader, int.from_bytes(head[:4]))


def _next_is_sound(reader: ByteReader, size: int) -> bool:
    return reader.fill(size + 8) >= size and bool(_PREFIXED.match(reader.data, reader.at + size))


def _resources(reader: ByteReader) -> _Frames:
    """Split plain protobuf by resource, because joined requests have no boundary between them."""
    while head := reader.peek(6):
        offset = reader.offset
        if not (field := _RESOURCE_SPANS.match(head)):
            yield offset, None, _NO_RECORD
            return
        size = sum((digit & 0x7F) << 7 * place for place, digit in enumerate(field[1]))
        yield offset, None, _message(reader, field.end() + size)


def _message(reader: ByteReader, size: int) -> bytes | str:
    if size > MAX_REQUEST_BYTES:
        reader.skip(size)
        return _TOO_LARGE
    message = reader.take(size)
    if len(message) < size:
        return f"The record is cut short: the file has {len(message):,} of its {size:,} bytes."
    return message


def _request(content: bytes | str) -> bytes:
    if isinstance(content, str):
        raise MalformedError(content)
    content = _decompressed_message(content)
    if not content.startswith(b"{"):
        return content
    if envelope := _ENVELOPE.match(content):
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            members = msgspec.json.decode(content, type=dict[str, msgspec.Raw])
            content = bytes(members[envelope[1].decode()])
    return json_to_protobuf(content)


def _json_frames(reader: ByteReader) -> _Frames:
    """Split JSON into its outermost objects. A damaged line is reported and then skipped."""
    line, in_array, skipped, pretty = 1, False, False, False
    while reader.fill(_LOOKAHEAD):
        data, at, offset = reader.data, reader.at, reader.offset
        fault = None
        if data[at] == _OPEN:
            depth, size, lines = _measure_object(reader)
            closed = depth == 0
            pretty = bool(lines or not closed) and bool(_PRETTY.match(reader.peek(_LOOKAHEAD)))
            if closed and pretty and not in_array:  # An extra brace closes a document too early.
                reader.fill(size + _LOOKAHEAD)
                end = reader.at + size
                closed = not _LEFT_OVER.match(reader.data, end, end + _LOOKAHEAD)
            if size > MAX_REQUEST_BYTES:
                fault = _TOO_LARGE
            elif not closed:
                fault = _DEEP if depth > MAX_DEPTH else _BAD_DOCUMENT if pretty else _CUT
            else:
                yield offset, line, reader.take(size)
                line, skipped = line + lines, False
        elif (blanks := _BLANKS.match(data, at, at + _LOOKAHEAD - 3)) and blanks[0]:
            line += reader.take(len(blanks[0])).count(b"\n")
        elif in_array and data[at] in b",]":
            in_array = reader.take(1) == b","
        elif not in_array and _ARRAY_START.match(data, at):
            in_array = bool(reader.take(1))
        else:
            fault = "This is not a JSON object."
        if fault and pretty:
            yield offset, line, f"{fault} The rest of the file was not read."
            return
        if fault:
            yield offset, line, fault
            reader.skip_line()
            skipped = True
    if in_array and not skipped:
        yield reader.offset, line, "The array is cut short: it has no closing bracket."


def _measure_object(reader: ByteReader) -> tuple[int, int, int]:
    """Call `_object_end`, reading more of the file until the object ends or is too large."""
    while True:
        data = np.frombuffer(reader.data, np.uint8, offset=reader.at)
        depth, size, lines = _object_end(data, _KEY_STARTS)
        wanted = min(4 * size, MAX_REQUEST_BYTES + 1)
        if depth == 0 or size < len(data) or reader.fill(wanted) == size:
            return depth, size, lines


@inlined
def _starts_request(data: Array, at: int, key_starts: Array) -> bool:
    for key in range(len(key_starts)):
        same = 0
        while same < key_starts.shape[1] and peek(data, at + same) == key_starts[key, same]:
            same += 1
        if same == key_starts.shape[1]:
            return True
    return False


@kernel
def _object_end(data: Array, key_starts: Array) -> tuple[int, int, int]:
    """Scan the object at the start of `data`. Return its unclosed braces, size and line breaks.

    The search stops at a line break inside a string or before another request, so that a line
    that was cut short does not swallow the lines after it.
    """
    at = depth = lines = 0
    while at < len(data) and depth <= MAX_DEPTH:
        char = byte(data, at)
        at += 1
        if char == QUOTE:
            while at < len(data):
                char = byte(data, at)
                at += 1
                if char == QUOTE:
                    break
                if char == _NEWLINE:
                    return depth, at, lines
                if char == BACKSLASH and peek(data, at) != _NEWLINE:
                    at += 1
        elif char == _OPEN:
            depth += 1
        elif char == _CLOSE:
            depth -= 1
            if depth == 0:
                return depth, at, lines
        elif char == _NEWLINE:
            lines += 1
            if _starts_request(data, at, key_starts):
                break
    return depth, min(at, len(data)), lines
