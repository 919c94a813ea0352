"""Sums up sampled requests as profiles: for each operation, what each step takes of a request."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from driftgate.causes.requests import Requests
from driftgate.causes.sample import Sample, Subject
from driftgate.clock import SECOND, to_datetime
from driftgate.documents.causes import Profile, Profiles, Step
from driftgate.kernels.compiling import Array
from driftgate.kernels.hashing import distinct

MOST_OPERATIONS, MOST_STEPS = 50, 30
THIN = 30
"""A sample of fewer requests than this is thin."""

_ONE_STALL_IN = 200
_DEVIATIONS = {"ms": "ms_deviation", "cost_usd": "cost_deviation"}


def read_requests(
    sample: Sample, subject: Subject, callees: Collection[str]
) -> tuple[Requests, Collection[str]]:
    """The subject's requests, and the callees that they were followed into.

    A much busier callee keeps few of these traces. If that leaves too few, none is followed.
    """

    def read(followed: Collection[str]) -> Requests:
        traces, whole_since = sample.read(subject, followed)
        return Requests(traces, subject, whole_since)

    requests = read(callees)
    is_thin = callees and len(requests.spans) < THIN
    if is_thin and len((alone := read(())).spans) > len(requests.spans):
        return alone, ()
    return requests, callees


def read_profiles(sample: Sample, subject: Subject) -> Profiles:
    """What a baseline keeps: the largest steps of the busiest operations."""
    requests, _ = read_requests(sample, subject, sample.find_callees(subject))
    sizes = np.bincount(requests.operation, minlength=len(requests.operations))
    busiest = [requests.operations[at] for at in np.argsort(-sizes, kind="stable") if sizes[at]]
    found = {name: profile_of(requests, name) for name in sorted(busiest[:MOST_OPERATIONS])}
    callees = defaultdict(list)
    for stream in requests.callees():
        callees[stream.project].append(stream.version)
    return Profiles(
        operations={name: _cut(profile) for name, profile in found.items() if profile},
        callees=dict(callees),
    )


def usable(requests: Requests, operation: str) -> Array:
    """A mask of the requests that a profile is made of.

    The very slowest are left out, because one stall could outweigh all the others.
    """
    mask = requests.of(operation) & requests.succeeded & requests.is_whole
    found = np.flatnonzero(mask)
    if len(found) >= THIN:
        stalls = -(-len(found) // _ONE_STALL_IN)
        mask[found[np.argsort(requests.ms[found], kind="stable")[-stalls:]]] = False
    return np.asarray(mask)


def profile_of(requests: Requests, operation: str) -> Profile | None:
    mask = usable(requests, operation)
    if not (count := int(mask.sum())):
        return None
    cells, size = requests.cells, len(requests.steps)
    mine = mask[cells.request]
    step = cells.step[mine]
    columns = {}
    for name, amounts in cells.amounts.items():
        columns[name] = mean = np.bincount(step, amounts[mine], size) / count
        if name in _DEVIATIONS:
            squares = np.bincount(step, amounts[mine] ** 2, size) / count
            columns[_DEVIATIONS[name]] = np.sqrt(np.maximum(squares - mean**2, 0))
    callees = _waits(requests, mask)
    steps = []
    for at in np.unique(step).tolist():
        fields: dict[str, Any] = {name: _rounded(each[at]) for name, each in columns.items()}
        for name, deviation in _DEVIATIONS.items():  # Rounding errors would clutter the file.
            fields[deviation] *= fields[deviation] > fields[name] * 1e-4
        steps.append(replace(requests.steps[at], callees=callees[at], **fields))

    ms = requests.ms[mask]
    usual = int(requests.spans[mask][np.argsort(ms, kind="stable")[count // 2]])
    return Profile(
        requests=count,
        ms=_rounded(ms.mean()),
        slow_ms=_rounded(np.quantile(ms, 0.9)),
        trace_id=requests.traces.trace_id(usual),
        at=to_datetime(int(requests.traces.spans["end"][usual]) // SECOND * SECOND),
        steps=sorted(steps, key=lambda each: (each.project or "", each.name, each.model or "")),
    )


def _waits(requests: Requests, mask: Array) -> dict[int, dict[str, float]]:
    """For each step, how long it waited for each other project in a mean request."""
    waits, count = requests.waits, mask.sum()
    mine = mask[waits.request]
    step, callee = waits.step[mine], waits.callee[mine]
    pair, firsts = distinct(step, callee)
    found: dict[int, dict[str, float]] = defaultdict(dict)
    for first, ms in zip(firsts, np.bincount(pair, waits.ms[mine]), strict=True):
        found[int(step[first])][requests.projects[callee[first]]] = _rounded(ms / count)
    return found


def _cut(profile: Profile) -> Profile:
    if len(profile.steps) <= MOST_STEPS:
        return profile
    cost = sum(each.cost_usd for each in profile.steps)

    def share(step: Step) -> float:
        ms = step.ms + sum(step.callees.values())
        return max(ms / (profile.ms or 1), step.cost_usd / (cost or 1))

    kept = {each.key for each in sorted(profile.steps, key=share)[-MOST_STEPS:]}
    return replace(profile, steps=[each for each in profile.steps if each.key in kept], is_cut=True)


def _rounded(amount: float) -> float:
    return float(f"{round(float(amount), 9):.4g}")
