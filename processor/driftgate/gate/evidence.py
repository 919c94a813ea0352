"""A figure, with what is known of the samples behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftgate.documents.figures import Figure, Row, Sketch
from driftgate.gate.metrics import Metric, Quantile

MOST_EVIDENCE = 1e9
"""More samples add nothing that a sketch resolves, and would cost the arithmetic its precision."""

# In thousandths. Closest where the bounds of a median and of a tail percentile fall.
_KEPT_RANKS = (
    *(0, 20, 50, 100, 150, 200, 250, 300, 330, 360, 390, 420, 450, 475, 500, 525, 550, 580, 610),
    *(640, 670, 700, 750, 800, 830, 860, 880, 900, 920, 935, 950, 960, 970, 980, 990, 995, 1000),
)


@dataclass(frozen=True)
class Evidence:
    figure: Figure
    count: float
    """How many independent, unweighted samples these are worth."""
    values: Sequence[float] = ()
    """Of a percentile: some of the samples, in order."""
    shares: Sequence[float] = ()
    """For each of those, the share of all samples that lie below its middle."""

    wander: float = 0
    """On the pinned side: the standard deviation that wander adds to the change."""

    def rank(self, index: int) -> float:
        return min(max(self.shares[index] * self.count + 0.5, 1), self.count)

    def masses(self) -> NDArray[Any]:
        """The share of all samples that each value stands for: those that are nearest to it."""
        shares = np.asarray(self.shares)
        return np.diff(np.concatenate(([0], (shares[1:] + shares[:-1]) / 2, [1])))

    def grown(self, factor: float) -> "Evidence":
        """The same, had there been `factor` times the samples."""
        return replace(self, count=min(max(self.count * factor, 1), MOST_EVIDENCE))


@lru_cache(maxsize=4096)
def sample_ranks(samples: int) -> tuple[int, ...]:
    """Which samples, counted from the smallest as 0, a row keeps. Part of the baseline format."""
    return tuple(sorted({(rank * (samples - 1) + 500) // 1000 for rank in _KEPT_RANKS}))


def sketch_name(metric: Metric) -> str:
    return f"metrics.{metric.name}" if metric.definition else metric.measure


def of_window(metric: Metric, figure: Figure, sketches: Mapping[str, Sketch]) -> Evidence:
    sketch = sketches.get(sketch_name(metric))
    if sketch is None or not isinstance(metric.statistic, Quantile):
        return Evidence(figure, _count(figure))
    return Evidence(figure, _count(figure), *sketch.ranked)


def of_row(metric: Metric, figure: Figure, row: Row | None) -> Evidence:
    values = row.ladders.get(metric.measure, ()) if row else ()
    if not (values and figure.samples) or len(values) != len(sample_ranks(figure.samples)):
        return Evidence(figure, _count(figure))
    return Evidence(figure, _count(figure), values, _rank_shares(figure.samples))


@lru_cache(maxsize=4096)
def _rank_shares(samples: int) -> tuple[float, ...]:
    return tuple((rank + 0.5) / samples for rank in sample_ranks(samples))


def _count(figure: Figure) -> float:
    return min(figure.effective or figure.samples, MOST_EVIDENCE)
