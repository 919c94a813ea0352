"""What a baseline must satisfy before anything is compared with it or it is recorded."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import MAXYEAR

import msgspec

from driftgate.clock import period_start
from driftgate.documents.baseline import Baseline
from driftgate.documents.cases import case_fault
from driftgate.documents.figures import MAX_NAME_LENGTH, Figure, Usage
from driftgate.documents.source import is_usable_name, normalise_source
from driftgate.errors import DriftgateError, MalformedError
from driftgate.gate.metrics import METRICS, Rate

FORMAT_VERSION = 2
_LARGEST_WANDER = 1e30
_FIRST_YEAR = 1970
_MOST_SAMPLES = 2**63


@dataclass
class _Versioned:
    version: int


def decode_baseline(text: str) -> Baseline:
    try:
        # The version comes first, since a newer document may differ in every other field.
        require_known_version(msgspec.json.decode(text, type=_Versioned).version)
        baseline = msgspec.json.decode(text, type=Baseline)
    except msgspec.DecodeError as error:
        raise MalformedError(f"The baseline is not valid: {error}.") from None
    validate_baseline(baseline)
    return baseline


def validate_baseline(baseline: Baseline) -> None:
    require_known_version(baseline.version)
    if fault := next(_faults(baseline), None):
        raise MalformedError(f"The baseline is not valid: {fault.removesuffix('.')}.")


def require_known_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise MalformedError(
            f"The baseline has format version {version}, and this driftgate reads up to version "
            f"{FORMAT_VERSION}. Upgrade driftgate, or pin the baseline again."
        )


def _faults(baseline: Baseline) -> Iterator[str]:
    yield from _source_faults(baseline)
    yield from _time_faults(baseline)
    yield from _profile_faults(baseline)
    yield from _figure_faults("metrics", baseline.metrics)
    for index, row in enumerate(baseline.breakdown):
        yield from _figure_faults(f"breakdown[{index}].metrics", row.metrics)
        for measure, ladder in row.ladders.items():
            if not _are_amounts(ladder) or ladder != sorted(ladder):
                yield f"breakdown[{index}].ladders[{measure!r}] must be amounts in rising order"
        if not _are_amounts(list(row.per_request.values())):
            yield f"breakdown[{index}].per_request must be finite and not negative"
        if row.usage and not _are_amounts(_dollars(row.usage)):
            yield f"the cost and rates of breakdown[{index}] must be finite and not negative"
    for key, by_length in baseline.history.wander.items():
        is_named = all(re.fullmatch(r"run|[1-9][0-9]{0,5}m", length) for length in by_length)
        if not (is_named and all(0 <= each <= _LARGEST_WANDER for each in by_length.values())):
            yield f"history.wander[{key!r}] must map `run`, or lengths such as `60m`, to amounts"
    for key, levels in baseline.history.cycle.items():
        if len(levels) not in (24, 7 * 24) or not all(1e-3 <= each <= 1e3 for each in levels):
            yield f"history.cycle[{key!r}] must be 24 or 168 factors from 0.001 to 1,000"
    for name, tries in baseline.case_figures.items():
        if not all(values and _are_amounts(values) for values in tries.values()):
            yield f"case_figures[{name!r}] must hold lists of amounts that are not negative"
    quietest = baseline.history.quietest
    if len(quietest) not in (0, 24) or not _are_amounts([each or 0 for each in quietest]):
        yield "history.quietest must be empty, or 24 rates that are finite and not negative"
    for name, case in baseline.cases.items():
        if fault := case_fault(name, case):
            yield f"the {fault}"
    for name, sketch in baseline.sketches.items():
        means, weights = [c.m for c in sketch.centroids], [c.c for c in sketch.centroids]
        amounts = weights if name.startswith("metrics.") else means + weights
        if not (all(map(math.isfinite, means)) and _are_amounts(amounts)):
            yield f"the centroids of sketches[{name!r}] must be finite and not negative"


def _source_faults(baseline: Baseline) -> Iterator[str]:
    source = baseline.source
    for field, name in (("project", source.project), ("environment", source.environment)):
        if name is not None and len(name) > MAX_NAME_LENGTH:
            yield f"source.{field} is longer than {MAX_NAME_LENGTH} characters"
        if name is not None and not is_usable_name(name):
            yield f"source.{field} cannot be {name!r}"
    try:
        normalise_source(source)
    except DriftgateError as error:
        yield f"source.url: {error}"


def _time_faults(baseline: Baseline) -> Iterator[str]:
    window = baseline.window
    times = {"at": baseline.at, "window.start": window.start, "window.end": window.end}
    for field, when in times.items():
        if when is not None and when.tzinfo is None:
            yield f"{field} must state its time zone, as in 2026-03-01T09:00:00Z"
        if when is not None and not _FIRST_YEAR <= when.year < MAXYEAR:
            yield f"{field} cannot be in the year {when.year}"
    if window.start is not None and window.start > window.end:
        yield "window.start is after window.end"
    if window.period is not None:
        try:
            period_start(window.period, 0)
        except DriftgateError as error:
            yield f"window.period: {error}"


def _profile_faults(baseline: Baseline) -> Iterator[str]:
    for name, profile in baseline.profiles.operations.items():
        where = f"profiles.operations[{name!r}]"
        if not re.fullmatch("[0-9a-f]{32}", profile.trace_id):
            yield f"{where}.trace_id must be 32 hexadecimal digits"
        if profile.at.tzinfo is None or not _FIRST_YEAR <= profile.at.year < MAXYEAR:
            yield f"{where}.at must be a time with its zone, as in 2026-03-01T09:00:00Z"
        amounts = [profile.ms, profile.slow_ms]
        for step in profile.steps:
            amounts += [each for each in vars(step).values() if isinstance(each, int | float)]
            amounts += step.callees.values()
        if not (_are_amounts(amounts) and 0 < profile.requests < _MOST_SAMPLES):
            yield f"{where} must have requests, and amounts that are finite and not negative"


def _figure_faults(path: str, figures: dict[str, Figure]) -> Iterator[str]:
    for name, figure in figures.items():
        where = f"{path}[{name!r}]"
        if not all(
            0 <= count < _MOST_SAMPLES
            for count in (figure.samples, figure.reporting, figure.eligible or 0)
        ):
            yield f"{where} has an impossible count of samples"
        if figure.effective is not None and not 1 <= figure.effective <= figure.samples:
            yield f"the effective samples of {where} must be from 1 to its samples"
        spreads = figure.deviation, figure.detectable, figure.log_deviation, figure.wander
        if not all(
            _is_amount(each or 0) for each in (*spreads, figure.typical, figure.request_deviation)
        ):
            yield f"the deviation and detectable change of {where} must be finite and not negative"
        if figure.definition and name in METRICS:
            yield f"{where} is built in, so it cannot have a definition"
        if figure.gated and (figure.value is None or figure.samples == 0):
            yield f"{where} is gated, so it needs a value and samples"
        if figure.value is None:
            continue
        if not (math.isfinite if figure.definition else _is_amount)(figure.value):
            yield f"the value of {where} must be finite and not negative"
        if name in METRICS and METRICS[name].statistic == Rate() and figure.value > 1:
            yield f"the value of {where} is a share, so it cannot be over 1"


def _dollars(usage: Usage) -> list[float]:
    return [usage.cost_usd or 0, *(price for each in usage.rates for price in each.usd.values())]


def _are_amounts(numbers: list[float]) -> bool:
    return all(map(math.isfinite, numbers)) and min(numbers, default=0) >= 0


def _is_amount(number: float) -> bool:
    return math.isfinite(number) and number >= 0
