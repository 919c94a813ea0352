"""Builds Plotly figures as plain JSON. A colour names a CSS variable, which the page resolves."""

import html
import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any

import numpy as np

from driftgate.documents.figures import UNSET, Sketch, Window
from driftgate.documents.wording import amount, counted
from driftgate.releases.timeline import Point, Timeline
from driftgate.report.escaping import printable

Json = dict[str, Any]
Band = tuple[float | None, float | None]
"""The lowest and highest values within tolerance. None is no limit."""

_FEW_SAMPLES = 20
_MOST_RELEASES = 12
_LONGEST_LABEL = 14
_LETTERS_ACROSS = 42
_BINS = 32
_WIDEST_LINEAR = 30
_TICKS: dict[str, Json] = {
    "ms": {"ticksuffix": " ms", "tickformat": ",~r"},
    "usd": {"tickprefix": "$", "tickformat": "~r"},
    "rate": {"tickformat": "~%"},
}
_DATES: Json = {
    "type": "date",
    "showgrid": False,
    # Formats are chosen by the milliseconds between ticks. Plotly's defaults would overlap.
    "tickformatstops": [
        {"dtickrange": [None, 59_999], "value": "%H:%M:%S\n%b %-d"},
        {"dtickrange": [None, 86_399_999], "value": "%H:%M\n%b %-d"},
        {"value": "%b %-d"},
    ],
}


def over_time(
    name: str,
    unit: str,
    timeline: Timeline,
    pinned: float | None,
    band: Band | None,
    judged: Window | None,
) -> Json | None:
    lines = {"--other": timeline.others, "--current": timeline.points}
    values = [v for points in lines.values() for p in points if (v := _value(p, name)) is not None]
    if not values:
        return None
    start, end = timeline.points[0].start, timeline.points[-1].end
    bottom, top = _range([*values, *(each for each in (pinned, *(band or ())) if each is not None)])
    shapes = []
    if band:
        low, high = bottom if band[0] is None else band[0], top if band[1] is None else band[1]
        shapes.append(_across(low, high, type="rect", fillcolor="--band", line={"width": 0}))
    if pinned is not None:
        line = {"color": "--pinned", "width": 1.5, "dash": "dash"}
        shapes.append(_across(pinned, pinned, type="line", line=line))
    if judged and judged.start and judged.start < end:
        edges = {"x0": _time(max(judged.start, start)), "x1": _time(min(judged.end, end))}
        bar = {"yref": "paper", "y0": 0, "y1": 0.025, "fillcolor": "--current"}
        shapes.append({"type": "rect", **edges, **bar, "line": {"width": 0}})
    marks, labels = _releases(timeline, start, end)
    return {
        "data": [_line(name, unit, points, colour) for colour, points in lines.items() if points],
        "layout": _layout(
            {**_DATES, "range": [_time(start), _time(end)]},
            {"range": [bottom, top], **_TICKS.get(unit, {})},
            shapes=shapes + marks,
            annotations=labels,
        ),
    }


def distributions(unit: str, pinned: Sketch | None, current: Sketch | None) -> Json:
    """Draw the pinned and current samples as histograms with the same bins."""
    sides = {
        colour: np.array([(each.m, each.c) for each in sketch.centroids])
        for colour, sketch in (("--pinned", pinned), ("--current", current))
        if sketch and sketch.centroids
    }
    means = np.concatenate([side[:, 0] for side in sides.values()])
    low, high = means.min(), means.max()
    is_wide = bool(low > 0 and high / low > _WIDEST_LINEAR)
    spaced = np.geomspace(low, high, _BINS + 1) if is_wide else None
    edges = np.histogram_bin_edges(means, _BINS) if spaced is None else spaced
    ranges = [f"{amount(a, unit)} to {amount(b, unit)}" for a, b in pairwise(edges.tolist())]
    data = []
    for colour, side in sides.items():
        shares = (
            np.histogram(side[:, 0], edges, weights=side[:, 1] / side[:, 1].sum())[0]
        ).tolist()
        hints = [f"{share:.1%} from {span}" for share, span in zip(shares, ranges, strict=True)]
        dash = "dash" if colour == "--pinned" else "solid"
        data.append(
            {
                "x": [edges[0].item(), *edges.tolist()],
                "y": [0, *shares, 0],
                "text": ["", *hints, ""],
                "hoverinfo": "text",
                "mode": "lines",
                "line": {"shape": "hv", "color": colour, "dash": dash, "width": 1.5},
                "fill": "tozeroy",
                "fillcolor": f"{colour}-fill",
            }
        )
    across = {"type": "log", "dtick": 1} if is_wide else {}
    return {
        "data": data,
        "layout": _layout(
            {**across, "nticks": 4, "showgrid": False, **_TICKS.get(unit, {})},
            {"rangemode": "tozero", **_TICKS["rate"]},
        ),
    }


def _line(name: str, unit: str, points: Sequence[Point], colour: str) -> Json:
    shape, dash = ("circle", "solid") if colour == "--current" else ("diamond", "dot")
    samples = [point.metrics[name].samples if name in point.metrics else 0 for point in points]
    values = [_value(point, name) for point in points]
    return {
        "x": [_time(point.start + (point.end - point.start) / 2) for point in points],
        "y": values,
        "text": [*_hints(unit, points, values, samples)],
        "hoverinfo": "text",
        "mode": "lines+markers",
        "cliponaxis": False,
        "line": {"color": colour, "width": 1.75, "dash": dash},
        "marker": {
            "color": colour,
            "size": 6,
            "symbol": [shape + "-open" * (count < _FEW_SAMPLES) for count in samples],
        },
    }


def _hints(
    unit: str, points: Sequence[Point], values: Sequence[float | None], samples: Sequence[int]
) -> Iterator[str]:
    for point, value, count in zip(points, values, samples, strict=True):
        size = "" if value is None else f"{amount(value, unit)}, of {counted(count, 'sample')}"
        yield f"{size}<br>from {point.start:%b %d %H:%M:%S} UTC"


def _releases(timeline: Timeline, start: datetime, end: datetime) -> tuple[list[Json], list[Json]]:
    """Mark where each version began. A label that would overlap a newer one becomes a dot."""
    begun = [r for r in timeline.releases if start <= r.first < end and r.version != UNSET]
    marks, labels = [], []
    free = math.inf
    for release in sorted(begun, key=lambda each: each.first, reverse=True)[:_MOST_RELEASES]:
        at, name = _time(release.first), printable(release.version)
        line = {"color": "--muted", "width": 1, "dash": "dot"}
        marks.append(
            {"type": "line", "x0": at, "x1": at, "yref": "paper", "y0": 0, "y1": 1} | {"line": line}
        )
        short = name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}…"
        place, half = (
            (release.first - start) / (end - start),
            (len(short) + 1) / _LETTERS_ACROSS / 2,
        )
        is_at_end = place + half > 1
        middle = place - half * is_at_end
        fits = middle + half <= free
        free = middle - half if fits else free
        if not fits and place > free:
            continue
        labels.append(
            {
                # Plotly reads a subset of HTML in any text.
                "text": html.escape(short, quote=False) if fits else "•",
                "hovertext": html.escape(name, quote=False),
                "x": at,
                "y": 1,
                "yref": "paper",
                "xanchor": "right" if fits and is_at_end else "center",
                "yanchor": "bottom",
                "showarrow": False,
            }
        )
    return marks, labels


def _layout(across: Json, up: Json, **rest: Any) -> Json:
    axis = {"fixedrange": True, "automargin": True, "zeroline": False, "gridcolor": "--grid"}
    return {
        "xaxis": axis | {"nticks": 6, "tickangle": 0, "linecolor": "--line"} | across,
        "yaxis": axis | {"nticks": 5, "ticklabelstandoff": 4} | up,
        "margin": {"l": 8, "r": 24, "t": 20, "b": 8},
        "font": {"family": "system-ui, sans-serif", "size": 11, "color": "--muted"},
        "hoverlabel": {"bgcolor": "--card", "bordercolor": "--line", "font": {"color": "--text"}},
        "paper_bgcolor": "--card",
        "plot_bgcolor": "--card",
        "showlegend": False,
        "dragmode": False,
        **rest,
    }


def _across(low: float, high: float, **style: Any) -> Json:
    return {"xref": "paper", "x0": 0, "x1": 1, "y0": low, "y1": high, "layer": "below", **style}


def _range(values: Sequence[float]) -> tuple[float, float]:
    low, high = min(values), max(values)
    # The margin is wide enough that small noise does not look like a change.
    margin = max((high - low) * 0.12, (abs(high) * 0.3 - (high - low)) / 2) or 0.01
    # Stop just below zero, so that a point at zero is drawn whole and no tick is negative.
    return max(low - margin, -(high + margin) / 16) if low >= 0 else low - margin, high + margin


def _value(point: Point, name: str) -> float | None:
    return point.metrics[name].value if name in point.metrics else None


def _time(when: datetime) -> str:
    return when.replace(tzinfo=None).isoformat()
