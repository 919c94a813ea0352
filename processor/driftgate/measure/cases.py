"""Makes each case one request. In a trace that has cases, a stream has no other requests."""

from collections.abc import Sequence

import numpy as np

from driftgate.kernels.compiling import Array
from driftgate.kernels.hashing import distinct
from driftgate.measure.labels import Label
from driftgate.measure.rows import ANSWERED, CALL, CASE, CLIENT_ERROR, NEAR_CASES, REQUEST

OF_A_REQUEST = np.uint32(REQUEST | ANSWERED | CLIENT_ERROR)
"""The flags that a span loses when it turns out to be no request."""


def settle_requests(rows: Array, label_of_row: Array, labels: Sequence[Label]) -> Array:
    """Clears the request flags of the rows that are inside a case, or around one.

    Rows are changed in place, so that the change lasts if they go back to the journal. Returns a
    mask of the requests whose parent, which ends after them, could still prove to be their case.
    """
    undecided = np.zeros(len(rows), np.bool_)
    near = np.flatnonzero(rows["flags"] & NEAR_CASES)
    if not len(near):
        return undecided
    found = rows.take(near)
    streams = np.array([label.stream.id for label in labels], np.int64)[label_of_row[near]]
    trace, _ = distinct(streams, found["trace_id"])
    is_marked = found["flags"] & CASE != 0
    is_extra = ~is_marked & np.isin(trace, trace[is_marked])

    # A marker that is copied to children, as baggage is, names one case. `response_id` holds a hash
    # of the case's name, except in a call, which is taken to be of its parent's case.
    own, parent = trace << 32 | found["span_id"], trace << 32 | found["parent_id"]
    is_inner = is_marked & np.isin(parent, own[is_marked]) & (own != parent)
    is_call, name = found["flags"] & CALL != 0, found["response_id"]
    named, _ = distinct(np.concatenate((own, parent)), np.tile(name, 2))
    own_named, parent_named = np.split(named, 2)
    is_alike = np.isin(parent_named, own_named[is_marked]) | np.isin(parent, own[is_call])
    is_copy = is_inner & (is_alike | is_call)
    is_suite = np.isin(own, parent[is_inner & ~is_copy])
    rows["flags"][near[is_extra | is_copy | is_suite]] &= ~OF_A_REQUEST

    undecided[near] = (rows["flags"][near] & REQUEST != 0) & (found["parent_id"] != 0)
    return undecided
