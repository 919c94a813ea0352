"""Receipts for the requests that were counted, by which any process recognises a retry."""

import os
from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection, bindparam, case, delete, false, update

from driftgate.clock import MINUTE
from driftgate.kernels.compiling import Array, kernel
from driftgate.kernels.hashing import mix
from driftgate.measure.measurer import Batch
from driftgate.measure.rows import CUSTOM, Rows, take
from driftgate.otlp.scan import count_spans
from driftgate.store.appender import Appender, upsert
from driftgate.store.schema import journal, receipts

KEPT_FOR = 15 * MINUTE

_THE_RECEIPT = update(receipts).where(receipts.c.digest == bindparam("of"))
_UNTIL = bindparam("until", type_=receipts.c.expires.type)
_EXTEND = _THE_RECEIPT.values(
    expires=case((receipts.c.expires < _UNTIL, _UNTIL), else_=receipts.c.expires)
).returning(receipts.c.partial)
_ADD_TO = _THE_RECEIPT.values(partial=bindparam("counted")).returning(receipts.c.digest)


def is_first(appender: Appender, batch: Batch, expires: int) -> bool:
    """Stores a request's receipt, and returns whether it is new.

    If some spans were rejected, the receipt lists the others, so that a retry can add the rest.
    """
    counted = batch.rows.fingerprints().tobytes() if batch.rejected else None
    return appender.insert(receipts, digest=batch.digest, expires=expires, partial=counted)


def are_first(appender: Appender, digests: Sequence[int], expires: int) -> bool:
    """Stores receipts for requests that had no rejections. Returns whether all are new."""
    rows = [(digest, expires, None) for digest in digests]
    return appender.insert_many(receipts, ("digest", "expires", "partial"), rows)


def uncounted(appender: Appender, batch: Batch, rows: Rows, expires: int) -> Rows:
    """Renews a repeated request's receipt. Returns those of `rows` that were rejected before."""
    (packed,) = appender.update(_EXTEND, of=batch.digest, until=expires)
    if packed is None:
        return Rows(rows.samples[:0], rows.calls[:0])
    before = np.frombuffer(packed, "<i8")
    counted = np.union1d(before, batch.rows.fingerprints()).tobytes() if batch.rejected else None
    appender.update(_ADD_TO, of=batch.digest, counted=counted)
    parts = rows.samples, rows.calls
    return Rows(*(take(part, ~np.isin(part["fingerprint"], before)) for part in parts))


def write_trial(connection: Connection) -> None:
    """Tests the store by writing an expired receipt that is as large as a busy commit."""
    statement = upsert(connection.dialect, receipts).on_conflict_do_nothing()
    connection.execute(delete(journal).where(false()))  # PostgreSQL locks each table apart.
    connection.execute(delete(receipts).where(receipts.c.digest == 0))
    connection.execute(statement, {"digest": 0, "expires": 0, "partial": os.urandom(1 << 20)})


def expire(connection: Connection, now: int) -> None:
    connection.execute(delete(receipts).where(receipts.c.expires < now))


def hold_one_span(requests: Sequence[bytes]) -> list[bool]:
    """Whether each request holds exactly one span.

    Raises if one is malformed, because joined to the next it might be read as something else.
    """
    ends = np.cumsum([len(request) for request in requests], dtype=np.int64)
    has_one = np.empty(len(requests), np.bool_)
    _hold_one_span(np.frombuffer(b"".join(requests), np.uint8), ends, has_one)
    return list(has_one.tolist())


def one_span_digests(rows: Rows) -> list[int]:
    """The `Batch.digest` that each span would have in a request of its own, sorted."""
    digests = Rows(
        take(rows.samples, rows.samples["flags"] & CUSTOM == 0), rows.calls
    ).fingerprints()
    _digest_each(digests)
    return list(np.sort(digests).tolist())


@kernel
def _hold_one_span(data: Array, ends: Array, has_one: Array) -> None:
    start = 0
    for index in range(len(ends)):
        has_one[index] = count_spans(data[start : ends[index]]) == 1
        start = ends[index]


@kernel
def _digest_each(fingerprints: Array) -> None:
    for index in range(len(fingerprints)):
        fingerprints[index] = mix(0, fingerprints[index])
