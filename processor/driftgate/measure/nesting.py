"""Finds the SERVER spans that are inside another of the same service, and so are no new request."""

import secrets

import numpy as np

from driftgate.kernels.compiling import Array, inlined, kernel
from driftgate.kernels.hashing import mix
from driftgate.measure import plans as plan_column
from driftgate.measure.conventions import NESTED
from driftgate.measure.rows import CALL, REQUEST, TOOL
from driftgate.otlp.keys import (
    CLIENT,
    KIND,
    MARKS,
    PARENT_ID,
    PRODUCER,
    SERVER,
    SHAPE,
    SPAN_FLAGS,
    SPAN_ID,
    STATUS,
    STATUS_ERROR,
    STATUS_UNSET,
    TRACE_HIGH,
    TRACE_LOW,
)

# Two bits of a span's flags say whether its parent is in another process. Older SDKs set neither.
_LOCAL_PARENT, _REMOTE_PARENT = 0x100, 0x300
_MOST_ANCESTORS = 32
_NOT_NESTED, _IN_ANOTHER_BATCH = -1, -2
_SEED = secrets.randbits(63)  # Secret, so that a sender cannot choose ids that collide.


def merge_nested(columns: Array, plans: Array, labels: Array) -> None:
    """Marks inner spans as NESTED, and passes what they know to the outermost one.

    An outer span that has no route gets the inner one's label, in `labels`.
    """
    _merge_nested(columns, plans, labels, np.zeros(2 << len(columns).bit_length(), np.int32), _SEED)


@inlined
def _slot(columns: Array, index: Array, seed: int, row: Array, span_id: int) -> int:
    """The slot that holds the span with this id in `row`'s trace, or else an empty one."""
    slot = mix(mix(mix(seed, span_id), row[TRACE_LOW]), row[TRACE_HIGH]) & len(index) - 1
    while index[slot]:
        held = columns[index[slot] - 1]
        same_trace = held[TRACE_LOW] == row[TRACE_LOW] and held[TRACE_HIGH] == row[TRACE_HIGH]
        if same_trace and held[SPAN_ID] == span_id:
            break
        slot = slot + 1 & len(index) - 1
    return int(slot)


@inlined
def _may_have_local_parent(row: Array) -> bool:
    return bool(row[PARENT_ID] != 0 and row[SPAN_FLAGS] & _REMOTE_PARENT != _REMOTE_PARENT)


@inlined
def _outermost(columns: Array, plans: Array, index: Array, seed: int, inner: int) -> int:
    """The highest SERVER span above this one, with no call over the network between them."""
    row, outer = columns[inner], _NOT_NESTED
    stream = plans[row[SHAPE], plan_column.STREAM]
    for _ in range(_MOST_ANCESTORS):
        if not _may_have_local_parent(row):
            return outer
        parent = index[_slot(columns, index, seed, row, row[PARENT_ID])] - 1
        if parent < 0:
            is_local = row[SPAN_FLAGS] & _REMOTE_PARENT == _LOCAL_PARENT
            return _IN_ANOTHER_BATCH if is_local and outer == _NOT_NESTED else outer
        if parent == inner:  # A span cannot be inside itself.
            return _NOT_NESTED
        row = columns[parent]
        if row[KIND] in (CLIENT, PRODUCER) or plans[row[SHAPE], plan_column.STREAM] != stream:
            return outer
        if row[KIND] == SERVER:
            outer = parent
    return outer


@kernel
def _merge_nested(columns: Array, plans: Array, labels: Array, index: Array, seed: int) -> None:
    is_indexed = False
    for inner in range(len(columns)):
        row = columns[inner]
        if row[KIND] != SERVER or not _may_have_local_parent(row):
            continue
        if not is_indexed:
            for each in range(len(columns)):
                index[_slot(columns, index, seed, columns[each], columns[each, SPAN_ID])] = each + 1
            is_indexed = True
        outer = _outermost(columns, plans, index, seed, inner)
        if outer >= 0:
            columns[outer, MARKS] |= row[MARKS] & ~NESTED
            if row[STATUS] == STATUS_ERROR and columns[outer, STATUS] == STATUS_UNSET:
                columns[outer, STATUS] = STATUS_ERROR
            own, above = plans[row[SHAPE]], plans[columns[outer, SHAPE]]
            roles = (own[plan_column.FLAGS] | above[plan_column.FLAGS]) & (CALL | TOOL)
            is_request = own[plan_column.FLAGS] & REQUEST and not roles
            if is_request and above[plan_column.LACKS_ROUTE] and not own[plan_column.LACKS_ROUTE]:
                labels[outer] = own[plan_column.LABEL]
        if outer != _NOT_NESTED:
            row[MARKS] |= NESTED
