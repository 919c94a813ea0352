"""Journal rows with their labels, and the value that each row gives a measure."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property

import numpy as np

from driftgate.measure.costs import call_costs
from driftgate.measure.labels import Label
from driftgate.measure.rows import EMBEDDING, FAILED, USAGE, take
from driftgate.otlp.kernel import Array
from driftgate.windows.grouping import distinct

FindLabels = Callable[[Collection[int]], Mapping[int, Label]]


class Labelled:
    """An array of rows, with the labels that they name: `labels[index[row]]`."""

    def __init__(self, rows: Array, index: Array, labels: list[Label]) -> None:
        self.rows, self.index, self.labels = rows, index, labels

    @staticmethod
    def of(rows: Array, find: FindLabels) -> "Labelled":
        index, examples = distinct(rows["label"])
        ids = rows["label"][examples].tolist()
        found = find(ids)
        return Labelled(rows, index, [found[label] for label in ids])

    def where(self, mask: Array) -> "Labelled":
        return Labelled(take(self.rows, mask), take(self.index, mask), self.labels)

    def in_project(self, project: str) -> "Labelled":
        wanted = np.array([label.stream.project == project for label in self.labels], np.bool_)
        return self.where(wanted[self.index])

    def column(self, name: str) -> Array:
        """The values of a measure's column, as float64."""
        rows = self.rows
        if name == "one":
            return np.ones(len(rows))
        if name == "failed":
            return np.asarray(rows["flags"] & FAILED, np.float64)
        if name in ("input", "output"):  # No call is free of either, so 0 means unreported.
            tokens = rows["usage"][:, USAGE.index(name)].astype(np.float64)
            return np.where(tokens == 0, np.nan, tokens)
        if name in USAGE:
            return rows["usage"][:, USAGE.index(name)].astype(np.float64)
        if name == "cost":
            return self._costs
        if name == "cost_from_span":
            return np.where(self._costs == rows["reported_cost"], self._costs, np.nan)
        if name == "failed_cost":
            return np.where(rows["flags"] & FAILED, self._costs, np.nan)
        if name == "half_priced":
            lacks_output = np.isnan(self.column("output")) & (rows["flags"] & EMBEDDING == 0)
            from_rates = ~np.isnan(self._costs) & (self._costs != rows["reported_cost"])
            is_half = from_rates & (lacks_output | np.isnan(self.column("input")))
            return np.where(is_half, self._costs, np.nan)
        if name == "unpriced":
            return np.where(np.isnan(self._costs) & ~np.isnan(rows["usage"][:, 0]), 1.0, np.nan)
        return rows[name].astype(np.float64)

    @cached_property
    def _costs(self) -> Array:
        return call_costs(self.rows, self.index, [label.detail.rates for label in self.labels])
