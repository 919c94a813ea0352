"""A file's bytes, decompressed and held a little at a time. Nothing seeks, so pipes work."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from isal import igzip_lib

from driftgate.errors import MalformedError
from driftgate.otlp.compression import check_size

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CHUNK = 1 << 20

_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b": partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_GZIP),
    b"\x28\xb5\x2f\xfd": zstd.ZstdDecompressor,
    b"\x50\x2a\x4d\x18": zstd.ZstdDecompressor,  # A skippable frame, with which pzstd begins.
}


class Stream:
    """`data[at:]` is what has been read and not yet taken."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self.data, self.at = b"", 0
        self.offset = 0
        self.failure: str | None = None
        """Why it ended early. What came before that can still be taken."""

    def fill(self, size: int) -> int:
        """Hold at least `size` bytes, unless the stream ends first. Returns how many are held."""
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


def decompressed(stream: Stream) -> Stream:
    head = stream.peek(4)
    for magic, decompressor in _DECOMPRESSORS.items():
        if head.startswith(magic):
            return Stream(_inflate(stream, decompressor))
    return stream


def decompressed_message(message: bytes) -> bytes:
    if not message.startswith(tuple(_DECOMPRESSORS)):
        return message
    stream = decompressed(Stream(iter([message])))
    parts, size = [], 0
    while part := stream.take(CHUNK):
        parts.append(part)
        check_size(size := size + len(part))
    if stream.failure:
        raise MalformedError(stream.failure)
    return b"".join(parts)


def _inflate(source: Stream, new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """One frame after another, as appending to a compressed file leaves them."""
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
