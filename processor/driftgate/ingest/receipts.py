"""The requests that have been counted, by which any process recognises a retry."""

import os
from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection, bindparam, case, delete, false, update

from driftgate.clock import MINUTE
from driftgate.measure.measurer import Batch
from driftgate.measure.rows import Rows, take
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
    """Record a request. Of one that was rejected in part, which rows were counted too."""
    counted = batch.rows.fingerprints().tobytes() if batch.rejected else None
    return appender.insert(receipts, digest=batch.digest, expires=expires, partial=counted)


def are_first(appender: Appender, digests: Sequence[int], expires: int) -> bool:
    """Record many requests, of which nothing was rejected."""
    rows = [(digest, expires, None) for digest in digests]
    return appender.insert_many(receipts, ("digest", "expires", "partial"), rows)


def uncounted(appender: Appender, batch: Batch, rows: Rows, expires: int) -> Rows:
    """Record a request again. Returns those of `rows` that were rejected until now."""
    (packed,) = appender.update(_EXTEND, of=batch.digest, until=expires)
    if packed is None:
        return Rows(rows.samples[:0], rows.calls[:0])
    before = np.frombuffer(packed, "<i8")
    counted = np.union1d(before, batch.rows.fingerprints()).tobytes() if batch.rejected else None
    appender.update(_ADD_TO, of=batch.digest, counted=counted)
    parts = rows.samples, rows.calls
    return Rows(*(take(part, ~np.isin(part["fingerprint"], before)) for part in parts))


def write_trial(connection: Connection) -> None:
    """A receipt as large as a busy commit, which is already due to expire."""
    statement = upsert(connection.dialect, receipts).on_conflict_do_nothing()
    connection.execute(delete(journal).where(false()))  # PostgreSQL locks each table apart.
    connection.execute(delete(receipts).where(receipts.c.digest == 0))
    connection.execute(statement, {"digest": 0, "expires": 0, "partial": os.urandom(1 << 20)})


def expire(connection: Connection, now: int) -> None:
    connection.execute(delete(receipts).where(receipts.c.expires < now))
