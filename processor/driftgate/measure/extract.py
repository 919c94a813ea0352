"""The kernel that turns scanned spans into rows, following the plan for each span's shape.

It also rejects spans with bad ids or times, and reads sampling weights from the trace state.
"""

from typing import NamedTuple

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from driftgate.clock import MINUTE
from driftgate.kernels.compiling import Array, inlined, kernel
from driftgate.kernels.hashing import byte, hash_bytes, mix
from driftgate.measure import plans as plan_column
from driftgate.measure.conventions import (
    CALLER_FAULT,
    HAS_CODE,
    NESTED,
    OPEN_ENDED,
    PAUSED,
    SAMPLER,
    SERVER_FAULT,
)
from driftgate.measure.rows import (
    ANSWERED,
    CALL,
    CASE,
    CLIENT_ERROR,
    CUSTOM,
    FAILED,
    NEAR_CASES,
    REQUEST,
    STT,
    TAIL_SAMPLED,
    TOOL,
    TURN,
    UNTIMED,
    USAGE,
    WORK,
)
from driftgate.measure.sampling import hash_label, look_up, trace_rank
from driftgate.otlp.keys import (
    ABSENT,
    CLIENT,
    DROPPED_EVENTS,
    END,
    KIND,
    MARKS,
    PARENT_ID,
    SERVER,
    SHAPE,
    SPAN_ID,
    START,
    STATUS,
    STATUS_ERROR,
    STATUS_UNSET,
    TRACE_HIGH,
    TRACE_LOW,
    TRACE_STATE,
)
from driftgate.otlp.wire import unpack

MAX_CLOCK_LEAD = 5 * MINUTE

REASONS = ("bad_id", "bad_time", "future", "too_old", "limit")
_BAD_ID, _BAD_TIME, _FUTURE, _TOO_OLD, _LIMIT = range(len(REASONS))
_ACCEPTED = -1

_NS_PER_MS = 1e6
_LARGEST = 1e15  # Beyond this a value is garbage, and its square could overflow a sum.
_INPUT, _CACHE_READ, _CACHE_WRITE = map(USAGE.index, ("input", "cache_read", "cache_write"))
_USAGE_CLASSES = len(USAGE)
_JSON_ID = tuple(b'{"id":"')
_QUOTE = ord('"')

# The sampling threshold in a trace state: `ot=th:` and up to 14 hexadecimal digits.
_COMMA, _SEMICOLON, _SPACE, _TAB = b",; \t"
_ZERO, _NINE, _A, _F = b"09af"
_VENDOR, _THRESHOLD = int.from_bytes(b"ot="), int.from_bytes(b"th:")
_DIGITS = 14
_RANGE = 1 << 4 * _DIGITS


class Columns(NamedTuple):
    """The numbers of the columns that the kernel reads. The rest of USAGE follows `input`."""

    input: int
    first_token_ms: int
    first_token_at: int
    transcription_ms: int
    response_ms: int
    reported_cost: int
    tool_failed: int
    response_id: int
    reply: int
    case: int


_LAYOUT_WIDTH = len(Columns._fields)


@inlined
def _rejection(row: Array, plan: Array, now: int, oldest: int) -> int:
    if row[SPAN_ID] == 0 or row[TRACE_HIGH] | row[TRACE_LOW] == 0:
        return _BAD_ID
    # Times are unsigned, so one that reads as negative is centuries ahead.
    if row[START] <= 0 or 0 <= row[END] < row[START]:
        return _BAD_TIME
    if row[END] < 0 or row[END] > now + MAX_CLOCK_LEAD:
        return _FUTURE
    if row[END] < oldest:
        return _TOO_OLD
    return _LIMIT if plan[plan_column.REFUSED] else _ACCEPTED


@inlined
def _with_outcome(flags: int, row: Array) -> int:
    """Adds to a plan's flags what this span's status and marks say."""
    marks = row[MARKS]
    if marks & NESTED and not flags & CASE:
        flags &= ~REQUEST
    if marks & OPEN_ENDED:
        flags |= UNTIMED
    # When the service is itself the caller, a refusal means that its work failed.
    answers = flags & REQUEST and not flags & (CALL | TOOL) and row[KIND] != CLIENT
    if answers and (marks & HAS_CODE or row[KIND] == SERVER):
        flags |= ANSWERED
        if marks & (CALLER_FAULT | SERVER_FAULT) == CALLER_FAULT:
            return flags | CLIENT_ERROR
    if row[STATUS] == STATUS_ERROR and marks & (PAUSED | SERVER_FAULT) != PAUSED:
        return flags | FAILED
    if row[STATUS] == STATUS_UNSET and marks & (CALLER_FAULT | SERVER_FAULT):
        return flags | FAILED
    return flags


@inlined
def _positive(value: float) -> float:
    """The value, or NaN if it is implausible. Libraries write 0 or -1 for "not measured"."""
    return value if 0 < value < _LARGEST else np.nan


@inlined
def _fill(
    rows: Array, at: int, fingerprint: int, label: int, end: int, value: float, weight: float
) -> None:
    rows[at]["fingerprint"] = fingerprint
    rows[at]["label"] = label
    rows[at]["end"] = end
    rows[at]["value"] = value
    rows[at]["weight"] = weight


@kernel
def _leading_id(data: Array, at: int, end: int) -> tuple[int, int]:
    """The start and end of the id in JSON that begins `{"id": "...`, or (0, 0)."""
    for expected in _JSON_ID:
        at += at < end and byte(data, at) == _SPACE
        if at == end or byte(data, at) != expected:
            return 0, 0
        at += 1
    stop = at
    while stop < end and byte(data, stop) != _QUOTE:
        stop += 1
    return (at, stop) if stop < end else (0, 0)


@inlined
def _fill_usage(usage: Array, numbers: Array, first: int, input_excludes_cache: int) -> None:
    used = 0.0
    for index in range(_USAGE_CLASSES):
        count = numbers[first + index]
        usage[index] = count if 0 < count < _LARGEST else 0
        used += usage[index]
    cached = usage[_CACHE_READ] + usage[_CACHE_WRITE]
    if input_excludes_cache or cached > usage[_INPUT]:
        usage[_INPUT] += cached
    if used == 0:  # No call is free of tokens: all zeros means that usage went unreported.
        for index in range(_USAGE_CLASSES):
            usage[index] = np.nan


@inlined
def _fill_call(
    calls: Array, at: int, data: Array, row: Array, numbers: Array, plan: Array, where: Columns
) -> None:
    call = calls[at]
    call["start"] = row[START]
    call["duration_ms"] = (row[END] - row[START]) / _NS_PER_MS
    call["trace_id"] = mix(mix(0, row[TRACE_HIGH]), row[TRACE_LOW])
    call["span_id"] = mix(0, row[SPAN_ID])
    call["parent_id"] = mix(0, row[PARENT_ID])
    start, end = unpack(max(row[where.response_id], 0))
    if start == end and row[where.reply] != ABSENT:
        start, end = unpack(row[where.reply])
        start, end = _leading_id(data, start, end)
    call["response_id"] = hash_bytes(0, data, start, end) if start < end else 0

    first_token = numbers[where.first_token_ms]
    if np.isnan(first_token) and plan[plan_column.FLAGS] & STT:
        first_token = numbers[where.transcription_ms]
    # An SDK that drops events drops the oldest, so the earliest one left is not the first token.
    if np.isnan(first_token) and row[where.first_token_at] != ABSENT and not row[DROPPED_EVENTS]:
        first_token = (row[where.first_token_at] - row[START]) / _NS_PER_MS
    call["first_token_ms"] = _positive(first_token)
    # Some gateways report a cost of 0 for a model that they cannot price.
    call["reported_cost"] = _positive(numbers[where.reported_cost])
    _fill_usage(call["usage"], numbers, where.input, plan[plan_column.INPUT_EXCLUDES_CACHE])


@inlined
def _member(data: Array, at: int, end: int, prefix: int, separator: int) -> tuple[int, int]:
    """The start and end of the value in the list member that begins with `prefix` (3 bytes)."""
    while at < end:
        stop = at
        while stop < end and byte(data, stop) != separator:
            stop += 1
        following = stop + 1
        while at < stop and byte(data, at) in (_SPACE, _TAB):
            at += 1
        while at < stop and byte(data, stop - 1) in (_SPACE, _TAB):
            stop -= 1
        if stop - at >= 3 and (
            byte(data, at) << 16 | byte(data, at + 1) << 8 | byte(data, at + 2) == prefix
        ):
            return at + 3, stop
        at = following
    return 0, 0


@kernel
def _threshold(data: Array, at: int, end: int) -> tuple[int, int]:
    """The start and end of the sampling threshold in a trace state. They are equal without one."""
    at, end = _member(data, at, end, _VENDOR, _COMMA)
    return _member(data, at, end, _THRESHOLD, _SEMICOLON)


@kernel
def adjusted_count(data: Array, at: int, end: int) -> float:
    """How many spans a sampled one stands for, by its trace state. 1 without a valid threshold."""
    at, end = _threshold(data, at, end)
    if end - at > _DIGITS:
        return 1.0
    threshold = 0
    for index in range(at, end):
        digit = byte(data, index)
        if not (_ZERO <= digit <= _NINE or _A <= digit <= _F):
            return 1.0
        threshold = threshold << 4 | (digit - _ZERO if digit <= _NINE else digit - _A + 10)
    return _RANGE / (_RANGE - (threshold << 4 * (_DIGITS - (end - at))))


@kernel
def extract(
    data: Array,
    columns: Array,
    plans: Array,
    labels: Array,
    layout: Array,
    now: int,
    oldest: int,
    samples: Array,
    calls: Array,
    rejected: Array,
    thinned: Array,
    with_cases: Array,
    stretches: Array,
    picked: Array,
) -> tuple[int, int, int, int, int]:
    """Returns how many samples, calls, picked and accepted spans there are, and a hash of the ids.

    `labels` has, for each span, a label to use instead of its plan's, or 0.
    `layout` is a `Columns`, then each user-defined metric's column (0 for the span's duration).
    `thinned` and `with_cases` are the Sampler's, and `stretches` is room for `look_up`'s results.
    `picked` gets each span under the threshold, and its row: in `samples`, or inverted in `calls`.
    """
    look_up(plans, thinned, with_cases, stretches)
    where = Columns(*to_fixed_tuple(layout, _LAYOUT_WIDTH))
    all_numbers = columns.view(np.float64)
    sample_count = call_count = picked_count = accepted = digest = 0
    for index in range(len(columns)):
        row, numbers = columns[index], all_numbers[index]
        plan = plans[row[SHAPE]]
        trace = mix(mix(plan[plan_column.SALT], row[TRACE_HIGH]), row[TRACE_LOW])
        # With its times, because a program that seeds `random` repeats the SDK's ids.
        fingerprint = mix(mix(mix(trace, row[SPAN_ID]), row[START]), row[END])
        digest = mix(digest, fingerprint)
        reason = _rejection(row, plan, now, oldest)
        if reason != _ACCEPTED:
            rejected[row[SHAPE], reason] += 1
            continue
        accepted += 1

        label = labels[index] if labels[index] else plan[plan_column.LABEL]
        flags = _with_outcome(plan[plan_column.FLAGS], row)
        if flags & TOOL and numbers[where.tool_failed] > 0:
            flags |= FAILED
        end, duration = min(row[END], now), (row[END] - row[START]) / _NS_PER_MS
        value = _positive(numbers[where.response_ms]) if flags & TURN else duration
        state, state_end = unpack(row[TRACE_STATE])
        weight = adjusted_count(data, state, state_end) if state < state_end else 1.0
        if row[MARKS] & SAMPLER and flags & WORK:
            digits, digits_end = _threshold(data, state, state_end)
            flags |= TAIL_SAMPLED if digits == digits_end else 0
        if flags & REQUEST and stretches[row[SHAPE], 1]:
            flags |= NEAR_CASES
        may_change = flags & (CALL | NEAR_CASES)
        if trace_rank(row[TRACE_HIGH], row[TRACE_LOW]) < stretches[row[SHAPE], 0]:
            picked[picked_count, 0] = index
            picked[picked_count, 1] = ~call_count if may_change else sample_count
            picked_count += 1
        if may_change:
            _fill(calls, call_count, fingerprint, label, end, value, weight)
            _fill_call(calls, call_count, data, row, numbers, plan, where)
            if flags & (CASE | CALL) == CASE:  # It has no response, so its case takes that place.
                calls[call_count]["response_id"] = hash_label(0, data, row[where.case])
            calls[call_count]["flags"] = flags
            calls[call_count]["received"] = now
            call_count += 1
        else:
            _fill(samples, sample_count, fingerprint, label, end, value, weight)
            samples[sample_count]["flags"] = flags
            sample_count += 1

        for metric in range(len(layout) - len(where)):
            label, column = plan[plan_column.CUSTOM_LABELS + metric], layout[len(where) + metric]
            value = numbers[abs(column)] if column else duration
            value = value if abs(value) < _LARGEST else np.nan
            # A negative column marks a metric of any span, which none is expected to report.
            went_wrong = flags & (FAILED | CLIENT_ERROR)
            excused = np.isnan(value) and (column < 0 or went_wrong)
            if not label or excused or (went_wrong and not column):
                continue
            _fill(samples, sample_count, mix(fingerprint, metric), label, end, value, weight)
            samples[sample_count]["flags"] = CUSTOM
            sample_count += 1
    return sample_count, call_count, picked_count, accepted, digest
