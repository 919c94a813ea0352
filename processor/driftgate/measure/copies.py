"""Finds the calls that several instrumentations each reported, and merges those copies into one."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from driftgate.kernels.compiling import Array, inlined, kernel
from driftgate.measure.labels import GUESSED, Label, stable_id
from driftgate.measure.prices import plain_name
from driftgate.measure.rows import CALL, FAILED, REQUEST, USAGE

_TRAITS = np.dtype([(name, "i8") for name in ("stream", "reporter", "served", "asked", "trust")])
_INPUT, _OUTPUT = USAGE.index("input"), USAGE.index("output")

# Kinds of evidence, strongest first. Each is tried on all calls before the next.
_SAME_RESPONSE, _NESTED, _SAME_TOKENS, _SAME_TIMES = range(4)
_MAX_CANDIDATES = 1000
_SLACK_MS = 50.0


@lru_cache(maxsize=4096)
def _model_ids(served: str, asked: str) -> tuple[int, int]:
    return stable_id(served), stable_id(plain_name(asked))


def _traits(labels: Sequence[Label]) -> tuple[Array, Array]:
    """Returns each label's traits, and a mask of all the reporters in its stream, one bit each."""
    reporters: dict[int, dict[str, int]] = {}
    traits = [(0, 0, 0, 0, 0)] * len(labels)
    for index, label in enumerate(labels):
        stream, detail = label.stream.id, label.detail
        bits = reporters.setdefault(stream, {})
        if detail.reporter:
            if detail.reporter not in bits:
                bits[detail.reporter] = 1 << min(len(bits), 61)
            served, asked = _model_ids(detail.served_model, detail.model)
            traits[index] = stream, bits[detail.reporter], served, asked, detail.trust
    counts = np.array([len(reporters[label.stream.id]) for label in labels], np.int64)
    return np.array(traits, _TRAITS), (1 << np.minimum(counts, 62)) - 1


class Copies:
    """Groups calls that are copies of each other. `group[i]` is one member of call i's group."""

    def __init__(self, calls: Array, label_of_call: Array, labels: Sequence[Label]) -> None:
        self._calls = calls
        self.group = np.arange(len(calls))
        label_traits, every = _traits(labels)
        # Only a stream with several reporters can hold copies.
        self._is_reported = (label_traits["reporter"] != 0)[label_of_call]
        candidates = np.flatnonzero((every > 1)[label_of_call] & self._is_reported)
        self._trust = label_traits["trust"][label_of_call]
        if len(candidates):
            self._pair_up(candidates, label_traits.take(label_of_call), every[label_of_call])
        if (self._trust == GUESSED).any():
            self._demote_runs()

    def _pair_up(self, candidates: Array, traits: Array, complete: Array) -> None:
        calls = self._calls
        reporters = traits["reporter"].copy()
        in_time = candidates[np.argsort(calls["start"][candidates], kind="stable")]
        shared = traits["stream"] ^ calls["flags"] & CALL
        tokens = np.nan_to_num(calls["usage"][:, _INPUT]).astype(np.int64) << 8
        # One copy may know only the name that was asked for, which is often an alias.
        aliased = (traits["served"] != traits["asked"]).any()
        models = [traits["served"], traits["asked"]] if aliased else [traits["served"]]
        passes = (
            (_SAME_RESPONSE, shared ^ calls["response_id"].astype(np.int64) << 8),
            (_NESTED, shared),
            *((_SAME_TOKENS, shared ^ model ^ tokens) for model in models),
            *((_SAME_TIMES, shared ^ model) for model in models),
        )
        for evidence, key in passes:
            open_calls = in_time[reporters[self.group[in_time]] != complete[in_time]]
            order = open_calls[np.argsort(key[open_calls], kind="stable")]
            _pair(calls, order, key, evidence, reporters, self.group)

    def _demote_runs(self) -> None:
        """Clears the call flags of guessed calls that turn out to be the parent of a real call.

        Such a span is a run that repeats its call's tokens. Rows are changed in place, so that the
        change lasts if they go back to the journal.
        """
        calls, group = self._calls, self.group
        trace = calls["trace_id"].astype(np.int64) << 32
        is_parent = np.isin(
            trace | calls["span_id"], (trace | calls["parent_id"])[self._is_reported]
        )
        is_run = is_parent & (self._trust == GUESSED) & (np.bincount(group)[group] == 1)
        calls["flags"][is_run] &= ~np.uint32(CALL)

    def merged(self) -> Array:
        """The rows, with one call of each group filled in, and its copies made plain spans."""
        members = np.flatnonzero(np.bincount(self.group)[self.group] > 1)
        if not len(members):
            return self._calls
        calls = self._calls.copy()
        # The order must not depend on arrival, or a call would move between breakdown rows.
        ranking = (calls["label"][members], -self._trust[members], self.group[members])
        _merge(calls, members[np.lexsort(ranking)], self.group)
        return calls


@inlined
def _root(group: Array, call: int) -> int:
    while group[call] != call:
        call = group[call]
    return call


@inlined
def _are_copies(calls: Array, one: int, other: int, evidence: int, apart_ms: float) -> bool:
    a, b = calls[one], calls[other]
    if evidence == _SAME_RESPONSE:
        return bool(a["response_id"] != 0)
    reported = not np.isnan(a["usage"][_INPUT]), not np.isnan(b["usage"][_INPUT])
    same_output = abs(a["usage"][_OUTPUT] - b["usage"][_OUTPUT]) <= 1  # One library adds a token.
    if evidence == _NESTED:
        nested = a["span_id"] == b["parent_id"] or b["span_id"] == a["parent_id"]
        return bool(nested and (same_output or not (reported[0] and reported[1])))
    if a["response_id"] and b["response_id"] and a["response_id"] != b["response_id"]:
        return False
    if reported[0] and reported[1]:
        return bool(same_output and a["usage"][_INPUT] == b["usage"][_INPUT])
    close = apart_ms <= max(_SLACK_MS, 0.1 * max(a["duration_ms"], b["duration_ms"]))
    # `b` started no earlier than `a`, so this is how far apart they are when `a` contains it.
    contains = apart_ms <= a["duration_ms"] - b["duration_ms"] + 1
    close |= contains and a["trace_id"] == b["trace_id"]
    same_outcome = (a["flags"] ^ b["flags"]) & FAILED == 0
    return bool(evidence == _SAME_TIMES and close and same_outcome)


@kernel
def _pair(
    calls: Array, order: Array, key: Array, evidence: int, reporters: Array, group: Array
) -> None:
    """Join each call with the closest copy that starts before it ends, from another reporter."""
    for position in range(len(order)):
        one = order[position]
        own, best, least = _root(group, one), -1, np.inf
        duration = calls[one]["duration_ms"]
        for later in range(position + 1, min(position + _MAX_CANDIDATES, len(order))):
            other = order[later]
            lag = (calls[other]["start"] - calls[one]["start"]) / 1e6
            if key[other] != key[one] or lag > duration or lag >= least:
                break
            if reporters[_root(group, other)] & reporters[own]:
                continue
            apart = lag + abs(lag + calls[other]["duration_ms"] - duration)
            if apart < least and _are_copies(calls, one, other, evidence, apart):
                best, least = other, apart
        if best >= 0:
            joined = _root(group, best)
            group[joined] = own
            reporters[own] |= reporters[joined]
    for call in range(len(group)):
        group[call] = _root(group, call)


@kernel
def _merge(calls: Array, members: Array, group: Array) -> None:
    first = 0
    while first < len(members):
        last = first
        while last < len(members) and group[members[last]] == group[members[first]]:
            last += 1
        _merge_group(calls, members[first:last])
        first = last


@kernel
def _merge_group(calls: Array, members: Array) -> None:
    """Merges one group of copies in place. `members` are sorted with the most trusted first."""
    kept, request, inside_a_run = members[0], -1, False
    for member in members:
        if np.isnan(calls[kept]["usage"][_INPUT]) and not np.isnan(calls[member]["usage"][_INPUT]):
            kept = member
        nested = False
        for parent in members:
            nested |= calls[member]["parent_id"] == calls[parent]["span_id"]
        if calls[member]["flags"] & REQUEST:
            request = member if request < 0 else request
        elif not nested:
            inside_a_run = True

    call = calls[kept]
    for member in members:
        copy = calls[member]
        # A failed attempt inside a span that went on to succeed does not undo that success.
        if np.isnan(call["usage"][_INPUT]):
            call["flags"] |= copy["flags"] & FAILED
        elif copy["usage"][_INPUT] == call["usage"][_INPUT]:
            for index in range(_OUTPUT + 1, len(call["usage"])):
                call["usage"][index] = max(call["usage"][index], copy["usage"][index])
        if np.isnan(call["first_token_ms"]):
            call["first_token_ms"] = copy["first_token_ms"]
        if np.isnan(call["reported_cost"]):
            call["reported_cost"] = copy["reported_cost"]
        # A copy that is the root of its own trace is no request, if another is part of a run.
        if member != request or inside_a_run:
            copy["flags"] &= ~REQUEST
        if member != kept:
            copy["flags"] &= ~CALL
