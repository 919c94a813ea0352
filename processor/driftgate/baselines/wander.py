"""Measures how far one series moves by itself: its cycles, and its wander beyond sampling."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from driftgate.clock import FIRST_MONDAY, HOUR, HOURS_A_WEEK
from driftgate.kernels.compiling import Array

_FEWEST_STRETCHES = 4
_MAD_TO_DEVIATION = 1.4826
_CLIPPED_AT = 3.5
"""An incident in the history counts as this many deviations, however bad it was."""
_CYCLE_EXPLAINS = 0.2
_WEEKEND_EXPLAINS, _LEAST_WEEKEND, _WEEKEND_ERRORS = 0.5, 0.05, 5
_SATURDAY, _WEEKEND_HOURS = 5 * 24, 48
_LEAST_STEP, _STEP_DEVIATIONS, _MOST_STEPS = 0.2, 6, 3


@dataclass(frozen=True)
class Series:
    """A figure in consecutive blocks of time. The arrays have an item for each block."""

    values: Array
    variances: Array
    """What sampling alone gives each value."""
    slots: Array
    """Each block's start, in block widths since the epoch."""
    groups: Array
    """Blocks of one group, such as one version, should be at one level."""

    def where(self, keep: Array) -> "Series":
        return Series(self.values[keep], self.variances[keep], self.slots[keep], self.groups[keep])

    def hours(self, width: int) -> Array:
        """Each block's hour of the week."""
        return np.asarray((self.slots * width - FIRST_MONDAY) // HOUR % HOURS_A_WEEK)

    def less(self, amounts: Array) -> "Series":
        return Series(self.values - amounts, self.variances, self.slots, self.groups)


def split_at_steps(series: Series) -> Series:
    """Starts a new group at a rare, lasting jump, which is a release that set no new version."""
    order = np.lexsort((series.slots, series.groups))
    series = series.where(order)
    values, same = series.values, np.diff(series.groups) == 0
    if same.sum() < 2 * _FEWEST_STRETCHES:
        return series
    jumps = np.abs(np.diff(values)) * same
    least = max(_LEAST_STEP, _STEP_DEVIATIONS * _MAD_TO_DEVIATION * np.median(jumps[same]))
    steps = [
        at
        for at in (np.flatnonzero(jumps > least) + 1).tolist()
        if abs(np.median(values[at : at + 6]) - np.median(values[max(0, at - 6) : at])) > least / 2
    ]
    starts = np.concatenate(([0], ~same))
    starts[steps if len(steps) <= _MOST_STEPS else []] = 1
    return Series(values, series.variances, series.slots, np.cumsum(starts))


def weekend(hourly: Series) -> Array:
    """Each hour of the week's level, which is 0 unless the weekend has a level of its own.

    One week cannot show that a change recurs. So a change counts only if it fits Saturday and
    Sunday, in some time zone, and explains most of what the time of day does not.
    """
    levels = np.zeros(HOURS_A_WEEK)
    if len(hourly.values) < 2 * _WEEKEND_HOURS:
        return levels
    hours, weights = hourly.hours(HOUR), _weights(hourly)

    def unexplained(values: Array) -> Array:
        for key in (hourly.groups, hours % 24) * 3:
            total = np.maximum(np.bincount(key, weights), 1e-300)
            values = values - (np.bincount(key, weights * values) / total)[key]
        return values

    rest = unexplained(hourly.values)
    squares = weights @ rest**2
    best = max(
        _WEEKEND_EXPLAINS * (squares - weights @ hourly.variances),
        _WEEKEND_ERRORS**2 * squares / len(rest),
    )
    for offset in range(-12, 13):
        is_in = (np.arange(HOURS_A_WEEK) - _SATURDAY - offset) % HOURS_A_WEEK < _WEEKEND_HOURS
        shape = unexplained(is_in[hours] * 1.0)
        if shape @ shape < _WEEKEND_HOURS / 4:  # No version ran through enough of both.
            continue
        size = (weights @ (shape * rest)) / (weights @ shape**2)
        if (explained := size**2 * (weights @ shape**2)) > best and abs(size) > _LEAST_WEEKEND:
            best, levels = explained, is_in * size
    return levels


def daily_cycle(hourly: Series) -> tuple[Array, Array] | None:
    """Each hour's level, and each block's level as the other days predict it.

    None unless the other days predict a day much better than a flat line does.
    """
    hours = hourly.slots % 24
    if np.count_nonzero(np.bincount(hours, minlength=24) > 1) < 6:
        return None
    weights = _weights(hourly)
    total = np.bincount(hours, weights, 24)
    levels = np.zeros(24)
    for _ in range(4):  # The groups' levels and the hours' levels are each fitted given the other.
        rest = _centred(hourly.less(levels[hours]), weights)
        values = levels[hours] + _clipped(rest, hourly)
        sums = np.bincount(hours, weights * values, 24)
        levels = sums / np.maximum(total, 1e-300)
    others = total[hours] - weights
    has_others = others > 1e-9 * weights
    predicted = np.where(
        has_others, (sums[hours] - weights * values) / np.maximum(others, 1e-300), 0
    )
    before = weights @ _clipped(_centred(hourly, weights), hourly) ** 2
    after = weights @ _clipped(_centred(hourly.less(predicted), weights), hourly) ** 2
    if after > (1 - _CYCLE_EXPLAINS) * before or before == 0:
        return None
    seen = np.flatnonzero(total)
    return np.interp(np.arange(24), seen, levels[seen], period=24), predicted


def wander(series: Series, blocks: int) -> float | None:
    """The deviation between stretches of that many blocks, beyond sampling. None if too few."""
    if not len(series.values):
        return None
    # Before blocks are averaged, or one bad hour would move a whole day.
    series = replace(series, values=_clipped(_centred(series, _weights(series)), series))
    first = np.full(series.groups.max() + 1, series.slots.max())
    np.minimum.at(first, series.groups, series.slots)
    numbers = (series.slots - first[series.groups]) // blocks
    _, examples, stretch = np.unique(
        series.groups * (numbers.max() + 1) + numbers, return_index=True, return_inverse=True
    )
    weights = _weights(series)
    total = np.bincount(stretch, weights)
    stretches = Series(
        np.bincount(stretch, weights * series.values) / total,
        np.bincount(stretch, weights**2 * series.variances) / total**2,
        numbers[examples],
        series.groups[examples],
    ).where(np.bincount(stretch) * 2 > blocks)
    sizes = np.bincount(stretches.groups)
    stretches = stretches.where(sizes[stretches.groups] > 1)
    if len(stretches.values) - np.count_nonzero(sizes > 1) < _FEWEST_STRETCHES - 1:
        return None
    weights, size = _weights(stretches), sizes[stretches.groups]
    squares = _clipped(_centred(stretches, weights), stretches) ** 2 * size / (size - 1)
    return float(np.sqrt(max(0, np.average(squares - stretches.variances, weights=weights**2))))


def never_rising(by_length: dict[int, float]) -> dict[str, float]:
    """A shorter stretch wanders at least as much as a longer one."""
    lengths = sorted(by_length, reverse=True)
    for longer, shorter in pairwise(lengths):
        by_length[shorter] = max(by_length[shorter], by_length[longer])
    return {f"{minutes}m": float(f"{by_length[minutes]:.2g}") for minutes in reversed(lengths)}


def _weights(series: Series) -> Array:
    """Thin blocks count for less, and no busy one counts for everything."""
    spread = (_MAD_TO_DEVIATION * np.median(np.abs(series.values - np.median(series.values)))) ** 2
    variances: Array = series.variances + max(spread, np.median(series.variances), 1e-30)
    return np.asarray(variances.min() / variances)


def _centred(series: Series, weights: Array) -> Array:
    """Each value less its group's level: a mean in which outliers count for little."""

    def means(values: Array) -> Array:
        total = np.maximum(np.bincount(series.groups, weights), 1e-300)
        return np.asarray((np.bincount(series.groups, weights * values) / total)[series.groups])

    order = np.lexsort((series.values, series.groups))
    sizes = np.bincount(series.groups)
    starts = np.cumsum(sizes)[series.groups] - sizes[series.groups]
    middles = (order[starts + (sizes[series.groups] - each) // 2] for each in (0, 1))
    rough = series.values - sum(series.values[each] for each in middles) / 2
    return np.asarray(rough - means(_clipped(rough, series)))


def _clipped(residuals: Array, series: Series) -> Array:
    spread = (_MAD_TO_DEVIATION * np.median(np.abs(residuals))) ** 2
    limit = _CLIPPED_AT * np.sqrt(np.maximum(spread, series.variances))
    return np.asarray(np.clip(residuals, -limit, limit))
