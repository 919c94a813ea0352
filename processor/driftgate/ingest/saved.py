"""Records from files into the store. Each is remembered on its own, so a file may grow."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress

import numpy as np

from driftgate.documents.loading import Outcome
from driftgate.errors import MalformedError, TooLargeError
from driftgate.ingest.pipeline import Ingest, NotNewError
from driftgate.kernels.compiling import Array, kernel
from driftgate.kernels.hashing import mix
from driftgate.measure.measurer import Batch
from driftgate.measure.rows import CUSTOM, Rows, take
from driftgate.otlp.scan import count_spans

_SMALL_BYTES = 16 << 10
_WORTH_JOINING = 16

_Measure = Callable[[bytes], Batch]


def commit_saved(
    ingest: Ingest,
    records: Sequence[bytes],
    *,
    any_age: bool,
    projects: frozenset[str] | None = None,
) -> list[Outcome]:
    """A bad record does not hold up the others."""
    measure = partial(ingest.measure, any_age=any_age, projects=projects)
    outcomes = dict.fromkeys(_commit_singles(ingest, measure, records), Outcome(1, 0, {}))
    batches = {}
    for index, record in enumerate(records):
        try:
            if index not in outcomes:
                batches[index] = measure(record)
        except (MalformedError, TooLargeError) as error:
            outcomes[index] = Outcome(0, 0, {}, str(error))
    receipts = ingest.commit(list(batches.values()), saved=True) if batches else []
    for index, receipt in zip(batches, receipts, strict=True):
        new = receipt.accepted - receipt.repeated
        outcomes[index] = Outcome(new, receipt.repeated, receipt.rejected)
    return [outcomes[index] for index in range(len(records))]


def _commit_singles(ingest: Ingest, measure: _Measure, records: Sequence[bytes]) -> list[int]:
    """The records of one span, at once, if all are sound and new. Returns which were committed."""
    small = [index for index, record in enumerate(records) if len(record) <= _SMALL_BYTES]
    with suppress(MalformedError, NotNewError):
        singles = list(compress(small, are_single([records[index] for index in small])))
        if len(singles) >= _WORTH_JOINING:
            batch = measure(b"".join([records[index] for index in singles]))
            if not batch.rejected:
                ingest.commit([batch], saved=True, joined=lone_digests(batch.rows))
                return singles
    return []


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
