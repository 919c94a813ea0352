"""A window's samples, added up: what figures are made from."""

from dataclasses import dataclass, field

from fastdigest import TDigest

from driftgate.documents.figures import Dimension
from driftgate.measure.labels import Rates


@dataclass(frozen=True)
class Tally:
    """One measure's samples. Counts are of real spans; the sums carry sampling weights."""

    count: int = 0
    eligible: int = 0
    """Spans that could have reported the measure."""
    weight: float = 0.0
    weight_squares: float = 0.0
    total: float = 0.0
    squares: float = 0.0
    digest: TDigest | None = None

    def without(self, part: "Tally") -> "Tally":
        """As if those spans had not reported it. A digest cannot follow."""
        # Beside a huge weight the rest can round to nothing, but each span weighs at least 1.
        count = self.count - part.count
        weight = max(self.weight - part.weight, count)
        return Tally(
            count=count,
            eligible=self.eligible,
            weight=weight,
            weight_squares=max(self.weight_squares - part.weight_squares, weight**2 / (count or 1)),
            total=self.total - part.total,
            squares=self.squares - part.squares,
        )


NOTHING = Tally()


@dataclass(frozen=True)
class Tallies:
    """Tallies by measure name, for the whole window and for each row of its breakdown."""

    overall: dict[str, Tally] = field(default_factory=dict)
    rows: dict[tuple[Dimension, str], dict[str, Tally]] = field(default_factory=dict)
    rates: dict[str, list[Rates | None]] = field(default_factory=dict)
    """By model: each set of rates that priced it. None stands for costs read from spans."""
