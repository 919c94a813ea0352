"""Finds the region, zone, cluster or pod in which the slow or failed requests gather."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from driftgate.causes.requests import Requests
from driftgate.documents.causes import Place
from driftgate.kernels.compiling import Array
from driftgate.kernels.hashing import distinct, numbered
from driftgate.measure.rows import REQUEST
from driftgate.traces.reading import NONE

_MOST_PLACES = 3
_LEAST_RATIO = 2
_LEAST_EVIDENCE = 24
"""As a G statistic. Chance gives one place this much about once in a million."""


def find_places(
    requests: Requests,
    project: str,
    attributes: Sequence[str],
    among: Array,
    is_marked: Array,
    trouble: Literal["slow", "failed"],
) -> list[Place]:
    """The values of the one attribute that best sets the marked requests apart in a project.

    Both masks are of requests. Of attributes that do equally well, the first is taken.
    """
    spans, owner = requests.traces.spans, requests.owner
    is_served = (spans["flags"] & REQUEST != 0) & (owner != NONE) & np.append(among, False)[owner]
    if project not in requests.projects:
        return []
    served = np.flatnonzero(is_served & (requests.project == requests.projects.index(project)))
    place_of, examples = distinct(spans["place"][served])
    places = [requests.traces.place(key) for key in spans["place"][served[examples]].tolist()]
    everyone = np.unique(owner[served])
    total, marked = len(everyone), int(is_marked[everyone].sum())

    best: list[tuple[float, Place]] = []
    for attribute in attributes:
        value_of, values = numbered([each.get(attribute) for each in places])
        _, firsts = distinct(owner[served], value_of[place_of])
        firsts = firsts[value_of[place_of[firsts]] != NONE]
        value = value_of[place_of[firsts]]
        sizes = np.bincount(value, minlength=len(values)).tolist()
        hits = np.bincount(value[is_marked[owner[served[firsts]]]], minlength=len(values)).tolist()
        found = []
        for name, size, hit in zip(values, sizes, hits, strict=True):
            rest, rest_hit = total - size, marked - hit
            if not rest or hit / size < _LEAST_RATIO * rest_hit / rest:
                continue
            evidence = 2 * (_fit(hit, size) + _fit(rest_hit, rest) - _fit(marked, total))
            if evidence >= _LEAST_EVIDENCE:
                place = Place(
                    project=project,
                    attribute=attribute,
                    value=name,
                    trouble=trouble,
                    requests=size,
                    share=hit / size,
                    share_elsewhere=rest_hit / rest,
                )
                found.append((evidence, place))
        found.sort(key=lambda each: -each[0])
        if found and (not best or found[0][0] > best[0][0]):
            best = found
    return [place for _, place in best[:_MOST_PLACES]]


def _fit(hits: int, size: int) -> float:
    """The log likelihood of so many hits, at their own rate."""
    return sum(part * math.log(part / size) for part in (hits, size - hits) if part)
