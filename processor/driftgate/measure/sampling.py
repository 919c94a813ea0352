"""Picks spans for the trace sample, and packs them for the store: see docs/formats.md.

A trace's rank is a hash of its id. A span is picked if that is under a threshold, so every service
and replica picks the same traces.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import msgspec
import numpy as np

from driftgate.kernels.compiling import Array, inlined, kernel
from driftgate.kernels.hashing import distinct, hash_bytes, mix
from driftgate.measure import plans as plan_column
from driftgate.measure.labels import stable_id
from driftgate.measure.quotas import shortened
from driftgate.measure.rows import CALL, CASE, USAGE, Layouts, Rows, take
from driftgate.otlp import keys
from driftgate.otlp.keys import ABSENT, KeyTable
from driftgate.otlp.scan import Spans
from driftgate.otlp.wire import INT_VALUE, STRING_VALUE, any_value
from driftgate.otlp.wire import unpack as unpack_extent

EVERY_TRACE = 1 << 32
"""The threshold that every rank is under."""

SAMPLED_SPAN = np.dtype(
    [
        # The bytes of each id are in the order in which they were sent.
        ("trace_high", "<i8"),
        ("trace_low", "<i8"),
        ("span_id", "<i8"),
        ("parent_id", "<i8"),  # 0 for a root
        ("start", "<i8"),
        ("end", "<i8"),
        ("label", "<i8"),  # its stream, and its operation, model or tool
        ("step", "<i8"),  # the label that has its name
        ("case", "<i8"),  # a key of `names`, or 0
        ("place", "<u4"),  # a key of `names`, or 0
        ("flags", "<u4"),
        ("kind", "<u4"),
        ("ahead_ms", "<u4"),  # how far `end` was in the future when the span arrived
        ("value", "<f4"),  # its duration in milliseconds, or a turn's response time
        ("weight", "<f4"),
    ]
)
SAMPLED_CALL = np.dtype(
    [
        ("response_id", "<u4"),
        ("first_token_ms", "<f4"),
        ("reported_cost", "<f4"),
        ("usage", "<f4", len(USAGE)),
    ]
)
_SPAN_LAYOUTS, _CALL_LAYOUTS = Layouts(SAMPLED_SPAN), Layouts(SAMPLED_CALL)

_RANK_SEED = 0x5DEECE66D  # Stores hold thresholds on ranks, so this must never change.
_LONGEST_CASE, _HASH_DIGITS = 256, 8
_LONGEST_PLACE = 100
_MAX_PLACES = _MAX_CASE_STREAMS = 10_000
_ZERO, _MINUS, _TILDE = b"0-~"
_HEX = tuple(b"0123456789abcdef")


@dataclass(frozen=True)
class Sampled:
    """Spans of the trace sample."""

    spans: Array
    calls: Array
    """One record for each of `spans` that is a call, in the same order."""
    names: dict[int, bytes]
    """The name of each case, and the resource attributes of each place as a JSON object."""

    def where(self, mask: Array) -> "Sampled":
        return self if mask.all() else self.at(np.flatnonzero(mask))

    def at(self, indexes: Array) -> "Sampled":
        return self.split(indexes, np.array([len(indexes)]))[0]

    def split(self, indexes: Array, sizes: Array) -> list["Sampled"]:
        """The spans at `indexes`, in parts of these sizes. Each has only its calls and names."""
        is_call = self.spans["flags"] & CALL != 0
        call_of_span, is_taken = np.cumsum(is_call) - 1, is_call[indexes]
        spans, calls = self.spans.take(indexes), self.calls.take(call_of_span[indexes[is_taken]])
        bounds = np.append(0, np.cumsum(sizes))
        call_bounds = np.append(0, np.cumsum(is_taken))[bounds]
        ranges = zip(pairwise(bounds.tolist()), pairwise(call_bounds.tolist()), strict=True)
        parts = [Sampled(spans[a:b], calls[c:d], {}) for (a, b), (c, d) in ranges]
        for column in (spans["case"], spans["place"]) if self.names else ():
            named = np.flatnonzero(column)
            part_of = np.searchsorted(bounds, named, side="right") - 1
            _, firsts = distinct(column[named], part_of)
            used = zip(part_of[firsts].tolist(), column[named[firsts]].tolist(), strict=True)
            for part, key in used:
                parts[part].names[key] = self.names[key]
        return parts

    def ranks(self) -> Array:
        ranks = np.empty(len(self.spans), np.int64)
        _rank_each(self.spans, ranks)
        return ranks

    def firsts(self) -> Array:
        """A mask that leaves out the repeats of spans that were sent more than once."""
        spans = self.spans
        # With its start, because a program that seeds `random` repeats the SDK's ids.
        trace = spans["trace_low"] ^ spans["trace_high"] * _RANK_SEED ^ spans["step"]
        _, firsts = distinct(trace, spans["span_id"] ^ spans["start"] * _RANK_SEED)
        mask = np.zeros(len(spans), np.bool_)
        mask[firsts] = True
        return mask


class _Packed(msgspec.Struct, array_like=True):
    spans_layout: int
    calls_layout: int
    spans: memoryview
    calls: memoryview
    names: dict[int, bytes]


_DECODER = msgspec.msgpack.Decoder(list[_Packed])


def pack(parts: Sequence[Sampled]) -> bytes:
    layouts = _SPAN_LAYOUTS.current, _CALL_LAYOUTS.current
    return msgspec.msgpack.encode(
        [
            (*layouts, part.spans.view(np.uint8).data, part.calls.view(np.uint8).data, part.names)
            for part in parts
        ]
    )


def unpack(blobs: Iterable[bytes]) -> Sampled:
    """The spans of all these results of `pack`, together."""
    parts = [part for blob in blobs for part in _DECODER.decode(blob)]
    spans = bytearray().join([_SPAN_LAYOUTS.widen(each.spans, each.spans_layout) for each in parts])
    calls = bytearray().join([_CALL_LAYOUTS.widen(each.calls, each.calls_layout) for each in parts])
    names: dict[int, bytes] = {}
    for part in parts:
        names |= part.names
    return Sampled(np.frombuffer(spans, SAMPLED_SPAN), np.frombuffer(calls, SAMPLED_CALL), names)


class Sampler:
    """Makes the records of picked spans. Python runs once for each place, and never for a case."""

    def __init__(self, table: KeyTable, resource_attributes: Sequence[str]) -> None:
        self._place_columns = {key: table.columns[f"place {key}"] for key in resource_attributes}
        self._layout = np.array([table.columns["case"], *self._place_columns.values()])
        self._seed = stable_id(*self._place_columns)
        self._places: dict[int, bytes] = {}
        self.thinned = np.zeros((2, 0), np.int64)
        """A row of sorted keys, each of a stream and an hour, and a row of their thresholds."""
        self.with_cases = np.zeros(0, np.int64)
        """The streams that have cases, sorted."""

    def follow(self, thresholds: Mapping[tuple[int, int], int], with_cases: Iterable[int]) -> None:
        """Takes the store's thresholds, by stream and hour, and its streams that have cases."""
        pairs = sorted((stream ^ hour, each) for (stream, hour), each in thresholds.items())
        self.thinned = np.array(pairs, np.int64).reshape(-1, 2).T.copy()
        # The store names only recent streams, and a file's cases may be old.
        known = self.with_cases if len(self.with_cases) < _MAX_CASE_STREAMS else self.with_cases[:0]
        self.with_cases = np.union1d(known, np.fromiter(with_cases, np.int64))

    def note_cases(self, plans: Array) -> Array:
        """Adds to `with_cases` the streams of the plans that name a case, and returns it."""
        streams = plans[plans[:, plan_column.FLAGS] & CASE != 0, plan_column.STREAM]
        self.with_cases = with_cases = np.union1d(self.with_cases, streams)
        return with_cases

    def take(self, spans: Spans, plans: Array, rows: Rows, picked: Array) -> Sampled:
        """`picked` is as `extract` left it."""
        records = np.empty(len(picked), SAMPLED_SPAN)
        calls = np.empty(len(rows.calls), SAMPLED_CALL)
        call_count, has_cases, has_places = _record(
            spans.data,
            spans.columns,
            plans,
            self._layout,
            self._seed,
            rows.samples,
            rows.calls,
            picked,
            records,
            calls,
        )
        names: dict[int, bytes] = {}
        if has_cases:
            examples = _examples(records["case"])
            texts = np.zeros((len(examples), _LONGEST_CASE), np.uint8)
            _spell_cases(spans.data, spans.columns[picked[examples, 0], self._layout[0]], texts)
            spelt = texts.view(f"S{_LONGEST_CASE}").ravel().tolist()
            names.update(zip(records["case"][examples].tolist(), spelt, strict=True))
        if has_places:
            examples = _examples(records["place"])
            places = records["place"][examples].tolist()
            for place, index in zip(places, picked[examples, 0].tolist(), strict=True):
                names[place] = self._places.get(place) or self._describe(place, spans, index)
        return Sampled(records, calls[:call_count], names)

    def _describe(self, place: int, spans: Spans, index: int) -> bytes:
        row = spans.columns[index].tolist()
        attributes = {
            key: shortened(spans.label(row[column]), _LONGEST_PLACE)
            for key, column in self._place_columns.items()
            if row[column] != ABSENT
        }
        if len(self._places) >= _MAX_PLACES:
            self._places = {}
        described = self._places[place] = msgspec.json.encode(attributes)
        return described


def _examples(column: Array) -> Array:
    """The index of the first of each value other than 0."""
    _, examples = distinct(column)
    return take(examples, column[examples] != 0)


@inlined
def _position(ordered: Array, key: int) -> int:
    """Where the key is in a sorted array, or -1."""
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < key else (low, middle)
    return low if low < len(ordered) and ordered[low] == key else -1


@kernel
def look_up(plans: Array, thinned: Array, with_cases: Array, found: Array) -> None:
    """Finds each plan's threshold, and whether its stream has cases."""
    for shape in range(len(plans)):
        stream = plans[shape, plan_column.STREAM]
        at = _position(thinned[0], stream ^ plans[shape, plan_column.HOUR_START])
        found[shape, 0] = thinned[1, at] if at >= 0 else EVERY_TRACE
        found[shape, 1] = _position(with_cases, stream) >= 0


@inlined
def trace_rank(high: int, low: int) -> int:
    return mix(mix(mix(_RANK_SEED, high), low), _RANK_SEED) & EVERY_TRACE - 1


@kernel
def _rank_each(spans: Array, ranks: Array) -> None:
    for index in range(len(spans)):
        ranks[index] = trace_rank(spans[index]["trace_high"], spans[index]["trace_low"])


@inlined
def hash_label(state: int, data: Array, extent: int) -> int:
    at, end = unpack_extent(extent)
    return hash_bytes(state, data, at, end)


@inlined
def _place(data: Array, row: Array, layout: Array, seed: int) -> int:
    place = 0
    for position in range(1, len(layout)):
        if row[layout[position]] != ABSENT:
            place = hash_label(mix(place ^ seed, position), data, row[layout[position]])
    return place & 0xFFFFFFFF


@inlined
def _copy_row(record: Array, rows: Array, at: int) -> None:
    row = rows[at]
    record["label"], record["flags"] = row["label"], row["flags"]
    record["value"], record["weight"] = row["value"], row["weight"]
    record["ahead_ms"] = -((row["end"] - record["end"]) // 1_000_000)


@kernel
def _record(
    data: Array,
    columns: Array,
    plans: Array,
    layout: Array,
    seed: int,
    samples: Array,
    calls: Array,
    picked: Array,
    records: Array,
    call_records: Array,
) -> tuple[int, bool, bool]:
    """Returns how many of the spans are calls, and whether any has a case, and any a place."""
    call_count, has_cases, has_places = 0, False, False
    place, last_scope = 0, -1
    for index in range(len(picked)):
        row, at, record = columns[picked[index, 0]], picked[index, 1], records[index]
        record["trace_high"], record["trace_low"] = row[keys.TRACE_HIGH], row[keys.TRACE_LOW]
        record["span_id"], record["parent_id"] = row[keys.SPAN_ID], row[keys.PARENT_ID]
        record["start"], record["end"] = row[keys.START], row[keys.END]
        record["kind"] = row[keys.KIND]
        record["step"] = plans[row[keys.SHAPE], plan_column.STEP]
        is_marked = row[layout[0]] != ABSENT
        record["case"] = hash_label(0, data, row[layout[0]]) if is_marked else 0
        # Spans whose scope's name is at the same bytes of the request share a resource.
        if row[keys.SCOPE] != last_scope or not last_scope:
            place, last_scope = _place(data, row, layout, seed), row[keys.SCOPE]
        record["place"] = place
        has_cases |= is_marked
        has_places |= place != 0
        if at >= 0:
            _copy_row(record, samples, at)
            continue
        call = calls[~at]
        _copy_row(record, calls, ~at)
        if call["flags"] & CALL:
            kept = call_records[call_count]
            kept["response_id"], kept["reported_cost"] = call["response_id"], call["reported_cost"]
            kept["first_token_ms"] = call["first_token_ms"]
            for usage in range(len(call["usage"])):
                kept["usage"][usage] = call["usage"][usage]
            call_count += 1
    return call_count, has_cases, has_places


@inlined
def _spell_number(number: int, text: Array) -> None:
    size, rest = 1 + (number < 0), abs(number)
    while rest >= 10:
        size, rest = size + 1, rest // 10
    text[0], rest = _MINUS, abs(number)
    for at in range(size - 1, (number < 0) - 1, -1):
        text[at], rest = _ZERO + rest % 10, rest // 10


@kernel
def _spell_cases(data: Array, extents: Array, texts: Array) -> None:
    """Writes each case's name. One that is too long, or of an odd type, ends in a hash of it."""
    for index in range(len(extents)):
        text = texts[index]
        at, end = unpack_extent(extents[index])
        tag, value, end = any_value(data, at, end)
        if tag == INT_VALUE:
            _spell_number(value, text)
            continue
        size = end - value if tag == STRING_VALUE else 0
        kept = size if size <= len(text) else len(text) - _HASH_DIGITS - 1
        for offset in range(kept):
            text[offset] = data[value + offset]
        if kept < size or not size:
            digest = hash_label(0, data, extents[index])
            text[kept] = _TILDE
            for digit in range(_HASH_DIGITS):
                text[kept + 1 + digit] = _HEX[digest >> 4 * digit & 15]
