"""Most spans are steps inside a request, which are only counted. Two rows can stand for many."""

from collections.abc import Sequence

import numpy as np

from driftgate.clock import SECOND
from driftgate.measure.rows import MANY, SAMPLE, WORK
from driftgate.otlp.kernel import Array, kernel
from driftgate.otlp.wire import mix

_SLOTS = 256


def condense(parts: Sequence[Array]) -> tuple[Array, Array]:
    """Rows that fold as all these samples would, and the fingerprints of those left out."""
    samples = np.frombuffer(bytearray().join([part.view(np.uint8).data for part in parts]), SAMPLE)
    absorbed = np.empty(len(samples), np.int64)
    kept = _condense(samples, absorbed, np.zeros((_SLOTS, 2), np.int32))
    return samples[:kept], absorbed[: len(samples) - kept]


@kernel
def _condense(rows: Array, absorbed: Array, slots: Array) -> int:
    """In place. Of alike rows in one second, one keeps the earliest end, and one the latest."""
    kept = 0
    for index in range(len(rows)):
        row = rows[index]
        if not row["flags"] & WORK:
            second = row["end"] // SECOND
            pair = slots[mix(row["label"], second) & _SLOTS - 1]  # Each is a row's index, plus 1.
            earliest = rows[max(pair[0] - 1, 0)]
            alike = earliest["label"] == row["label"] and earliest["weight"] == row["weight"]
            if not (pair[0] and alike and earliest["end"] // SECOND == second):
                pair[0], pair[1] = kept + 1, 0
            else:
                end = max(earliest["end"], row["end"])
                earliest["end"] = min(earliest["end"], row["end"])
                if pair[1]:
                    latest = rows[pair[1] - 1]
                    latest["end"] = max(latest["end"], end)
                    latest["value"] += 1
                    absorbed[index - kept] = row["fingerprint"]
                    continue
                row["end"], row["value"], row["flags"], pair[1] = end, 1, MANY, kept + 1
        rows[kept] = row
        kept += 1
    return kept
