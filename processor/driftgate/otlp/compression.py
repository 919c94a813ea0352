"""Decompresses request bodies, and refuses those that exceed the size limit."""

from isal import isal_zlib

from driftgate.errors import MalformedError, TooLargeError

MAX_REQUEST_BYTES = 64 << 20
ENCODINGS = {"gzip": 31, "deflate": 15}
"""Each `Content-Encoding`, with the window bits that select its container."""


def check_size(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        raise TooLargeError(
            f"a request may be {MAX_REQUEST_BYTES >> 20} MiB after decompression; "
            "send smaller batches"
        )


def inflate(body: bytes, encoding: str) -> bytes:
    inflater = isal_zlib.decompressobj(ENCODINGS[encoding])
    try:
        inflated = inflater.decompress(body, MAX_REQUEST_BYTES + 1)
    except isal_zlib.error as error:  # type: ignore[misc]
        raise MalformedError(f"the body is not valid {encoding}: {error}") from None
    check_size(len(inflated))
    if not inflater.eof or inflater.unused_data:
        raise MalformedError(f"the body is not one complete {encoding} stream")
    return inflated
