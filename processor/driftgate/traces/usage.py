"""Reads what each sampled request spent, which the sketches only know in total."""

from collections.abc import Collection

import numpy as np
from sqlalchemy import Connection

from driftgate.clock import TimeRange
from driftgate.documents.figures import Scope
from driftgate.grant import Grant
from driftgate.kernels.compiling import Array
from driftgate.kernels.hashing import distinct
from driftgate.measure.rows import CALL, FAILED, REQUEST
from driftgate.traces.reading import NONE, read_traces

_COLUMNS = {"calls": "one", "cost_usd": "cost", "input_tokens": "input", "output_tokens": "output"}
_LEAST_IN_REQUESTS = 0.8


def read_request_usage(
    connection: Connection, scope: Scope, versions: Collection[str], window: TimeRange, grant: Grant
) -> tuple[list[str], dict[str, Array]]:
    """Each sampled request's operation, and its calls, cost and tokens.

    There are none if many calls belong to no request, because the rest would mislead.
    """
    traces = read_traces(connection, [scope], window, grant)
    is_request = traces.spans["flags"] & REQUEST != 0
    requests = np.flatnonzero(is_request & traces.ended_in(window))
    label_of, examples = distinct(traces.spans["label"][requests])
    labels = [traces.labels[each] for each in traces.spans["label"][requests[examples]].tolist()]
    is_wanted = np.array([each.stream.version in versions for each in labels], bool)[label_of]
    owner = traces.nearest(is_request)[traces.call_spans]
    if not len(owner) or np.mean(owner != NONE) < _LEAST_IN_REQUESTS:
        return [], {}
    flags = traces.calls.rows["flags"]
    counts = (owner != NONE) & (flags & CALL != 0) & (flags & FAILED == 0)
    usage = {
        name: np.bincount(
            owner[counts], np.nan_to_num(traces.calls.column(column))[counts], len(traces)
        )[requests[is_wanted]]
        for name, column in _COLUMNS.items()
    }
    return [labels[each].detail.operation for each in label_of[is_wanted].tolist()], usage
