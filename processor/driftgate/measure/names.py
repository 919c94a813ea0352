"""Replaces the ids in the names of operations and tools, so that alike work shares one name."""

import numpy as np

from driftgate.otlp.ids import next_id


def templated(name: str) -> str:
    """The name with `{id}` for each id, as the scanner finds them: `GET /orders/{id}`."""
    raw = name.encode(errors="replace")
    data, kept, at = np.frombuffer(raw, np.uint8), [], 0
    while True:
        start, stop = next_id(data, at, len(raw))
        kept.append(raw[at:start])
        if start == len(raw):
            return b"{id}".join(kept).decode()
        at = stop
