"""Requests of one span each, as an SDK without a batch processor saves them, measured as one."""

from collections.abc import Sequence

import numpy as np

from driftgate.measure.rows import CUSTOM, Rows, take
from driftgate.otlp.kernel import Array, kernel
from driftgate.otlp.scan import count_spans
from driftgate.otlp.wire import mix


def are_single(requests: Sequence[bytes]) -> list[bool]:
    """Raises if one is malformed so that, joined to the next, it might read as something else."""
    ends = np.cumsum([len(request) for request in requests], dtype=np.int64)
    single = np.empty(len(requests), np.bool_)
    _are_single(np.frombuffer(b"".join(requests), np.uint8), ends, single)
    return list(single.tolist())


def lone_digests(rows: Rows) -> list[int]:
    """The `Batch.digest` that each span has in a request of its own, in rising order."""
    digests = Rows(
        take(rows.samples, rows.samples["flags"] & CUSTOM == 0), rows.calls
    ).fingerprints()
    _digest_each(digests)
    return list(np.sort(digests).tolist())


@kernel
def _are_single(data: Array, ends: Array, single: Array) -> None:
    start = 0
    for index in range(len(ends)):
        single[index] = count_spans(data[start : ends[index]]) == 1
        start = ends[index]


@kernel
def _digest_each(fingerprints: Array) -> None:
    for index in range(len(fingerprints)):
        fingerprints[index] = mix(0, fingerprints[index])
