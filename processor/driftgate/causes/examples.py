"""Picks traces that show a drift, and makes links to them."""

import numpy as np

from driftgate.causes.requests import Requests
from driftgate.clock import HOUR, SECOND
from driftgate.documents.causes import Example
from driftgate.kernels.compiling import Array

_RANKS = (0.5, 0.75, 1)


def pick_examples(
    requests: Requests, candidates: Array, sizes: Array, trace_url: str | None
) -> list[Example]:
    """Up to three of the candidate requests: from a middling one by `sizes`, to the largest."""
    if not len(candidates):
        return []
    in_order = requests.spans[candidates[np.argsort(sizes, kind="stable")]]
    picked = [int(in_order[int(rank * (len(in_order) - 1))]) for rank in _RANKS]
    ends = {requests.traces.trace_id(at): int(requests.traces.spans["end"][at]) for at in picked}
    return [example(trace_id, end, trace_url) for trace_id, end in ends.items()]


def example(trace_id: str, at: int, trace_url: str | None) -> Example:
    if trace_url is None:
        return Example(trace_id=trace_id, url=None)
    start, end = max(at - HOUR, 0) // SECOND, (at + HOUR) // SECOND
    values = {
        "trace_id": trace_id,
        "start_s": start,
        "end_s": end,
        "start_ms": start * 1000,
        "end_ms": end * 1000,
    }
    # Not `str.format`, because Grafana's links have braces of their own.
    for name, value in values.items():
        trace_url = trace_url.replace(f"{{{name}}}", str(value))
    return Example(trace_id=trace_id, url=trace_url)
