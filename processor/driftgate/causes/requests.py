"""Divides each sampled request's time and cost among its steps."""

from dataclasses import dataclass, replace

import numpy as np

from driftgate.causes.sample import Subject
from driftgate.documents.causes import Step, StepKind
from driftgate.kernels.compiling import Array
from driftgate.kernels.hashing import distinct, numbered
from driftgate.measure.labels import Label, Stream
from driftgate.measure.rows import CALL, CLIENT_ERROR, FAILED, REQUEST, TOOL, UNTIMED
from driftgate.traces.reading import NONE, Traces

_SERVER, _CLIENT, _PRODUCER, _CONSUMER = 2, 3, 4, 5  # OTLP's kinds of span
_KINDS: tuple[StepKind, ...] = ("code", "model", "tool")
_NS_PER_MS = 1e6


@dataclass(frozen=True)
class Cells:
    """What one step came to in one request. Every array has an item for each such pair."""

    request: Array
    step: Array
    amounts: dict[str, Array]
    """Under the names of `Step`'s fields."""


@dataclass(frozen=True)
class Waits:
    """Every array has an item for each call from one project to another."""

    request: Array
    step: Array
    callee: Array
    ms: Array


class Requests:
    """The subject's requests, each with the spans that it waited for.

    `spans` has each request's own span, and `owner` has each span's request or NONE. `project` and
    `step` have each span's index in `projects` and `steps`.
    """

    def __init__(self, traces: Traces, subject: Subject, whole_since: int) -> None:
        self.traces = traces
        spans = traces.spans
        label_of, examples = distinct(spans["label"])
        labels = [traces.labels[each] for each in spans["label"][examples].tolist()]
        project_of, self.projects = numbered([each.stream.project for each in labels])
        self.project = project_of[label_of]
        self._label_of, self._labels = label_of, labels
        self._is_own = np.array([subject.owns(each.stream) for each in labels], np.bool_)[label_of]
        self._duration = (spans["end"] - spans["start"]) / _NS_PER_MS

        is_wanted = traces.ended_in(subject.window) & (spans["start"] >= whole_since)
        self.spans, self.owner = self._find_requests(is_wanted)
        self.ms, self.flags = self._duration[self.spans], spans["flags"][self.spans]
        operation_of, self.operations = numbered([each.detail.operation for each in labels])
        self.operation = operation_of[label_of[self.spans]]
        self.succeeded = self.flags & (FAILED | CLIENT_ERROR | UNTIMED) == 0
        self.is_whole = self._find_whole()

        holder = traces.nearest(spans["flags"] & (CALL | TOOL | REQUEST) != 0)
        held_by = np.append(spans["flags"], 0)[holder]
        kind = np.where(held_by & CALL, 1, np.where(held_by & TOOL, 2, 0))
        # Whatever happens inside a model's call, such as its HTTP request, is that call's time.
        shown_as = np.where(held_by & CALL, holder, np.arange(len(spans)))
        step, self.steps = self._name_steps(kind, subject.scope.project)
        self.step = step[shown_as]
        self.cells, self.waits = self._divide(shown_as == np.arange(len(spans)))

    def of(self, operation: str) -> Array:
        """A mask of the operation's requests."""
        if operation not in self.operations:
            return np.zeros(len(self.spans), np.bool_)
        return np.asarray(self.operation == self.operations.index(operation))

    def callees(self) -> list[Stream]:
        """The streams of other projects that took part in any request."""
        used = np.unique(self._label_of[(self.owner != NONE) & ~self._is_own])
        return sorted({self._labels[each].stream for each in used.tolist()})

    def with_failed_call(self) -> Array:
        flags = self.traces.spans["flags"]
        failed = self.owner[(flags & CALL != 0) & (flags & FAILED != 0) & self._is_own]
        return np.isin(np.arange(len(self.spans)), failed)

    def _find_requests(self, is_wanted: Array) -> tuple[Array, Array]:
        traces, spans, parent = self.traces, self.traces.spans, self.traces.parent
        is_served = spans["flags"] & REQUEST != 0
        served_in = np.append(traces.nearest(is_served), NONE)[parent]
        # Nobody waits for a message's consumer, or for work that starts after the reply.
        is_apart = (parent != NONE) & (
            (spans["kind"] == _CONSUMER)
            | (is_served & (spans["kind"][parent] == _PRODUCER))
            | (~is_served & (served_in != NONE) & (spans["start"] > spans["end"][served_in]))
        )
        is_request = is_served & self._is_own
        above = np.append(traces.nearest(is_request | is_apart), NONE)[parent]
        is_outermost = is_request & (is_apart | ~np.append(is_request, False)[above])
        requests = np.flatnonzero(is_outermost & is_wanted)
        number = np.full(len(spans) + 1, NONE)
        number[requests] = np.arange(len(requests))
        return requests, number[traces.nearest(is_outermost | is_apart)]

    def _find_whole(self) -> Array:
        """A request is not whole if a span in one of its projects lacks its parent."""
        traces = self.traces
        visit, _ = distinct(traces.trace, self.project)
        is_adrift = traces.is_orphan & (traces.spans["flags"] & REQUEST == 0)
        broken = self.owner[np.isin(visit, visit[is_adrift])]
        return ~np.isin(np.arange(len(self.spans)), broken)

    def _name_steps(self, kind: Array, own_project: str) -> tuple[Array, list[Step]]:
        spans = self.traces.spans
        is_call = spans["flags"] & CALL != 0
        named, _ = distinct(spans["step"], spans["label"])
        alike, examples = distinct(named, kind * 2 + is_call)

        def key(index: int) -> tuple[str | None, str, StepKind, str | None]:
            label: Label = self.traces.labels[int(spans["label"][index])]
            name = self.traces.labels[int(spans["step"][index])].detail.step
            tool, project = label.detail.tool, label.stream.project
            return (
                None if project == own_project else project,
                name if tool in name else f"{name} {tool}",
                _KINDS[kind[index]],
                label.detail.model if is_call[index] else None,
            )

        step_of, keys = numbered([*map(key, examples.tolist())])
        steps = [Step(project=p, name=name, kind=k, model=model) for p, name, k, model in keys]
        return step_of[alike], steps

    def _divide(self, is_counted: Array) -> tuple[Cells, Waits]:
        spans, owner, duration = self.traces.spans, self.owner, self._duration
        is_inner = owner != NONE
        is_inner[self.spans] = False
        child = np.flatnonzero(is_inner)
        parent = self.traces.parent[child]
        is_callee = self.project[child] != self.project[parent]
        start = (spans["start"][child] - spans["start"][parent]) / _NS_PER_MS
        # Another machine's clock may be off, so its span is moved to lie inside its caller's.
        inside = np.clip(start, 0, np.maximum(duration[parent] - duration[child], 0))
        start = np.where(is_callee | (spans["kind"][child] == _SERVER), inside, start)
        own_ms = np.maximum(duration - _covered(parent, start, duration[child], duration), 0)
        for step in np.unique(self.step[parent[is_counted[child]]]).tolist():
            self.steps[step] = replace(self.steps[step], has_children=True)

        # What a client span spends outside the span that it called is the callee's time.
        callee, caller = child[is_callee], parent[is_callee]
        is_plain = is_counted[caller] & (spans["flags"][caller] & (REQUEST | CALL | TOOL) == 0)
        is_alone = np.bincount(parent, minlength=len(spans))[caller] == 1
        is_client = is_plain & ((spans["kind"][caller] == _CLIENT) | is_alone)
        charged_to = np.arange(len(spans))
        charged_to[caller[is_client]] = callee[is_client]
        waited = np.minimum(duration[callee], duration[caller])
        waited += own_ms[caller] * (charged_to[caller] == callee)
        waits = Waits(owner[callee], self.step[caller], self.project[callee], waited)

        amounts = {"count": is_counted, "ms": np.bincount(charged_to, own_ms, len(spans))}
        is_billed = self.traces.calls.rows["flags"] & (CALL | FAILED)
        is_billed = (is_billed != 0) & (is_billed & FAILED == 0)
        columns = {"cost_usd": "cost", "input_tokens": "input", "output_tokens": "output"}
        for name, column in columns.items():
            amounts[name] = np.zeros(len(spans))
            spent = np.nan_to_num(self.traces.calls.column(column)) * is_billed
            amounts[name][self.traces.call_spans] = spent
        owned = np.flatnonzero(owner != NONE)
        cell, firsts = distinct(owner[owned], self.step[owned])
        sums = {name: np.bincount(cell, each[owned]) for name, each in amounts.items()}
        return Cells(owner[owned[firsts]], self.step[owned[firsts]], sums), waits


def _covered(parent: Array, start: Array, length: Array, duration: Array) -> Array:
    """For each span, how long at least one of its children was running.

    The first three arrays have an item for each child. `start` counts from its parent's start.
    """
    # The parents are laid end to end, so that one running maximum serves them all.
    offset = (np.cumsum(duration) - duration)[parent]
    low = np.clip(start, 0, duration[parent]) + offset
    high = np.clip(start + length, 0, duration[parent]) + offset
    order = np.argsort(low, kind="stable")
    low, high = low[order], high[order]
    reached = np.append(0, np.maximum.accumulate(high))[:-1]
    return np.bincount(parent[order], np.maximum(high - np.maximum(low, reached), 0), len(duration))
