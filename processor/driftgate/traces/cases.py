"""Reads the figures of each try of each case from the trace sample."""

from collections.abc import Collection

import numpy as np
from sqlalchemy import Connection

from driftgate.clock import HOUR, TimeRange
from driftgate.documents.figures import Scope
from driftgate.grant import Grant
from driftgate.kernels.compiling import Array
from driftgate.kernels.hashing import distinct
from driftgate.measure.extract import MAX_CLOCK_LEAD
from driftgate.measure.labels import Stream
from driftgate.measure.rows import CALL, CLIENT_ERROR, FAILED, TURN, UNTIMED
from driftgate.measure.sampling import EVERY_TRACE
from driftgate.otlp.keys import CONSUMER, SERVER
from driftgate.series.measures import COST, MEASURES
from driftgate.store import journal
from driftgate.traces import stretches
from driftgate.traces.reading import NONE, Traces, assemble, load

MAX_CASES, MAX_TRIES = 5_000, 10

_DIGITS = 4
_MEASURES = {measure.name: measure for measure in MEASURES}
# Each of these is the mean of a measure over a try's calls.
_MEANS = {
    **{name: _MEASURES[name] for name in ("llm_latency", "llm_ttft", "tts_ttfb", "stt_ttfb")},
    "cost_per_call_usd": COST,
    "input_tokens_per_call": _MEASURES["input_tokens"],
    "output_tokens_per_call": _MEASURES["output_tokens"],
}


def read_case_figures(
    connection: Connection, scope: Scope, versions: Collection[str], window: TimeRange, grant: Grant
) -> dict[str, dict[str, list[float]]]:
    """For each case, each figure's value in the tries that measured it, oldest first.

    A try counts if it ended in the window, is complete, and did not fail. The last MAX_TRIES of
    each case are kept, for the first MAX_CASES in the order of a hash of their names.
    """
    grant.require_project(scope.project)
    streams = [Stream(scope.project, scope.environment, version).id for version in versions]
    edges = window.start // HOUR * HOUR, window.end + MAX_CLOCK_LEAD
    marked = stretches.hours_with_cases(connection, streams, *edges)
    if not marked:
        return {}

    # A case's other spans may have ended in the hour before it, or just after.
    wanted = {(stream, hour + step) for stream, hour in marked for step in (-HOUR, 0, HOUR)}
    scope_id = stretches.scope_id(scope.project, scope.environment)
    nearby = stretches.of_scope(connection, scope_id, edges[0] - HOUR, edges[1] + HOUR)
    stored = [stretch for stretch in nearby if (stretch.stream, stretch.hour) in wanted]
    fresh = journal.read_sampled(connection)
    stream_of, found = stretches.streams_of(connection, fresh.spans)
    is_wanted = np.isin([stream.id for stream in found], streams)
    sampled = load(connection, stored, fresh.where(is_wanted[stream_of]))
    traces = assemble(connection, sampled, EVERY_TRACE)

    spans = traces.spans
    tries = np.flatnonzero(traces.case == np.arange(len(traces)))
    own = spans.take(tries)
    counts = traces.ended_in(window)[tries] & (own["flags"] & (FAILED | CLIENT_ERROR) == 0)
    counts &= ~_lacks_a_span(traces, tries) & (own["start"] >= own["end"] // HOUR * HOUR - HOUR)
    ranks = sampled.ranks()[tries]
    stream_of, found = stretches.streams_of(connection, own)
    stream_ids = np.array([stream.id for stream in found], np.int64)[stream_of]
    for stretch in stored:
        if stretch.threshold < EVERY_TRACE:
            overlaps = (own["start"] < stretch.hour + HOUR) & (own["end"] >= stretch.hour)
            counts &= ~(overlaps & (stream_ids == stretch.stream) & (ranks >= stretch.threshold))
    tries = _latest(spans, tries[counts])
    return _by_case(traces, tries, _figures(traces, tries))


def _lacks_a_span(traces: Traces, tries: Array) -> Array:
    """Marks each try during which its trace has a span that is cut off from every case.

    Where several tries ran at that moment, nothing says whose span it is, and none is marked.
    """
    spans = traces.spans
    # The parent of a served request may be in another project.
    is_stray = (
        traces.is_orphan & (traces.case == NONE) & ~np.isin(spans["kind"], (SERVER, CONSUMER))
    )
    tops = traces.nearest(traces.is_orphan)[tries]
    is_stray[tops[tops != NONE]] = False  # A suite's own parent is often a CI job, and not sent.
    strays = np.flatnonzero(is_stray)
    lacks = np.zeros(len(tries), np.bool_)
    if not len(strays):
        return lacks
    # Go through each trace in time, and keep the count and the sum of the numbers of open tries.
    events = np.concatenate((tries, strays, tries))
    times = np.concatenate((spans["start"][tries], spans["start"][strays], spans["end"][tries] - 1))
    steps = np.repeat([1, 0, -1], [len(tries), len(strays), len(tries)])
    numbers = np.concatenate((np.arange(len(tries)), strays, np.arange(len(tries))))
    order = np.lexsort((times, traces.trace[events]))
    is_alone = (steps[order] == 0) & (np.cumsum(steps[order]) == 1)
    lacks[np.cumsum((steps * numbers)[order])[is_alone]] = True
    return lacks


def _latest(spans: Array, tries: Array) -> Array:
    """The tries that are within the limits, by case and then from oldest to newest."""
    tries = tries[np.lexsort((spans["start"][tries], spans["case"][tries]))]
    case, _ = distinct(spans["case"][tries])
    later = np.cumsum(np.bincount(case))[case] - np.arange(len(tries))
    return np.asarray(tries[(later <= MAX_TRIES) & (case < MAX_CASES)])


def _figures(traces: Traces, tries: Array) -> dict[str, Array]:
    """Each figure's value in each try, or NaN where it was not measured."""
    spans, calls = traces.spans, traces.calls
    number = np.full(len(traces) + 1, len(tries))  # The spans of no try go to one extra total.
    number[tries] = np.arange(len(tries))
    try_of_span = number[traces.case]
    try_of_call = try_of_span[traces.call_spans]

    def totals(try_of: Array, values: Array, counts: Array) -> tuple[Array, Array]:
        counts = counts & ~np.isnan(values)
        sums = np.bincount(try_of[counts], values[counts], len(tries) + 1)[:-1]
        sizes = np.bincount(try_of[counts], minlength=len(tries) + 1)[:-1]
        return np.where(sizes > 0, sums, np.nan), np.maximum(sizes, 1)

    own, flags = spans.take(tries), calls.rows["flags"]
    latency = np.where(own["flags"] & UNTIMED, np.nan, (own["end"] - own["start"]) / 1e6)
    turns = totals(try_of_span, spans["value"], spans["flags"] & (TURN | FAILED) == TURN)
    figures = {"latency": latency, "response_speed": np.divide(*turns)}
    for name, measure in _MEANS.items():
        counts = (flags & measure.of != 0) & (flags & measure.unless == 0)
        figures[name] = np.divide(*totals(try_of_call, calls.column(measure.column), counts))
    figures["cost_per_request_usd"], _ = totals(
        try_of_call, calls.column("cost"), flags & CALL != 0
    )
    figures["calls"], _ = totals(try_of_call, calls.column("one"), flags & CALL != 0)
    return figures


def _rounded(values: Array) -> Array:
    """Rounds to significant digits. Both powers are exact, so 0.3 does not become 0.30000001."""
    places = _DIGITS - 1 - np.floor(np.log10(np.where(values > 0, values, 1)))
    up, down = 10 ** np.maximum(places, 0), 10 ** np.maximum(-places, 0)
    return np.asarray(np.round(values * up / down) * down / up)


def _by_case(
    traces: Traces, tries: Array, figures: dict[str, Array]
) -> dict[str, dict[str, list[float]]]:
    keys = traces.spans["case"][tries]
    case_of, firsts = distinct(keys)
    cases: list[dict[str, list[float]]] = [{} for _ in firsts]
    for name, values in figures.items():
        is_measured = ~np.isnan(values)
        kept, start = _rounded(values[is_measured]).tolist(), 0
        ends = np.cumsum(np.bincount(case_of[is_measured])).tolist()
        for case, end in zip(cases, ends, strict=False):
            if end > start:
                case[name], start = kept[start:end], end
    named = zip(map(traces.case_name, keys[firsts].tolist()), cases, strict=True)
    return dict(sorted(named, key=lambda each: each[0]))
