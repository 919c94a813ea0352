"""The rows that spans become. The journal stores them as they are: see docs/formats.md."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from driftgate.errors import UnavailableError
from driftgate.kernels.compiling import Array

Blob = TypeVar("Blob", bytes, memoryview)

# A row's flags.
FAILED = 1
REQUEST = 2
TURN = 4  # a request whose `value` is a voice response time, not its duration
TOOL = 8
CUSTOM = 16  # not a span, but one more value taken from a span
LLM = 32
STT = 64
TTS = 128
EMBEDDING = 256  # an LLM call that has no output tokens
MANY = 512  # stands for `value` spans that are only counted
ANSWERED = 1024  # a request that could have been refused with a status code
CLIENT_ERROR = 2048  # a request that was refused, as the caller's fault
UNTIMED = 4096  # a request that lasts as long as a connection or a wait, such as a websocket
TAIL_SAMPLED = 8192  # kept by a tail sampler that did not say how many spans it stands for
CASE = 16384  # names a case. Only the outermost such span stays a request
NEAR_CASES = 32768  # a request that may turn out to be inside a case, or around one
CALL = LLM | STT | TTS
WORK = REQUEST | TURN | TOOL | CUSTOM | CALL  # unlike a health probe, or a step inside a request

_SHARED = [
    ("fingerprint", "<i8"),
    ("label", "<i8"),
    ("end", "<i8"),
    ("value", "<f8"),
    ("weight", "<f4"),
    ("flags", "<u4"),
]
SAMPLE = np.dtype(_SHARED)

USAGE = (
    "input",
    "output",
    "cache_read",
    "cache_write",
    "audio_input",
    "audio_output",
    "audio_cache_read",
    "characters",
    "audio_seconds",
)
"""`input` includes cached and audio input; `output` includes audio and reasoning."""

CALL_SAMPLE = np.dtype(
    [
        *_SHARED,
        ("received", "<i8"),
        ("start", "<i8"),  # by the sender's clock, on which copies agree
        ("response_id", "<u4"),
        ("span_id", "<u4"),
        ("parent_id", "<u4"),
        ("duration_ms", "<f4"),
        ("first_token_ms", "<f4"),
        ("reported_cost", "<f4"),
        ("usage", "<f4", len(USAGE)),  # all NaN when none was reported
        ("trace_id", "<u4"),
    ]
)


class Layouts:
    """Every layout in which one kind of record has been stored, oldest first, numbered from 1.

    To add a field, keep the old dtype in the list and append the new one. Older records get 0 for
    that field, or its value in `fill`.
    """

    def __init__(self, *dtypes: np.dtype[np.void], fill: Mapping[str, float] | None = None) -> None:
        self._dtypes, self._fill = dtypes, fill or {}
        self.current = len(dtypes)

    def widen(self, blob: Blob, layout: int) -> Blob | bytes:
        """Converts records that were stored in `layout` to the current one."""
        if layout == self.current:
            return blob
        if layout > self.current:
            raise UnavailableError("The store holds data from a newer driftgate. Upgrade this one.")
        old = np.frombuffer(blob, self._dtypes[layout - 1])
        new = np.zeros(len(old), self._dtypes[-1])
        for name, value in self._fill.items():
            new[name] = value
        for name in old.dtype.names or ():
            # A field that is an array, such as `usage`, may have grown at its end.
            new[name][tuple(map(slice, old[name].shape))] = old[name]
        return new.tobytes()


SAMPLE_LAYOUTS = Layouts(SAMPLE)
CALL_LAYOUTS = Layouts(CALL_SAMPLE)


@dataclass(frozen=True)
class Rows:
    """Each span is in one of the two arrays.

    `calls` has those that a later span can change: provider calls, and requests near cases.
    """

    samples: Array
    calls: Array

    def __len__(self) -> int:
        return len(self.samples) + len(self.calls)

    def spans(self) -> int:
        return len(self) - int(np.count_nonzero(self.samples["flags"] & CUSTOM))

    def fingerprints(self) -> Array:
        return np.concatenate((self.samples["fingerprint"], self.calls["fingerprint"]))

    @staticmethod
    def decode(samples: bytearray, calls: bytearray) -> "Rows":
        # Writable, as every other array of rows is: Numba would compile read-only ones apart.
        return Rows(np.frombuffer(samples, SAMPLE), np.frombuffer(calls, CALL_SAMPLE))


def take(rows: Array, mask: Array) -> Array:
    """The same as `rows[mask]`, but many times faster, because NumPy copies that field by field."""
    return rows if mask.all() else rows.take(np.flatnonzero(mask))
