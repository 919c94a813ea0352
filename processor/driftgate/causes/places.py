"""Finds the region, zone, cluster or pod in which the slow or failed requests gather."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from driftgate.causes.ranking import FEWEST_REQUESTS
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


@dataclass(frozen=True)
class Trouble:
    """Which requests were slow, or failed. Every array has an item for each request."""

    kind: Literal["slow", "failed"]
    requests: Requests
    among: Array
    """Whether it is one of those that the finding is about."""
    is_marked: Array
    level: Array
    """How badly it did: 1 or 0 for a failure, and on a log scale for a duration."""


def find_places(trouble: Trouble, project: str, attributes: Sequence[str]) -> list[Place]:
    """The values of the one attribute that best sets the marked requests apart in a project.

    Of attributes that do equally well, the first is taken.
    """
    if project not in trouble.requests.projects:
        return []
    owner, is_marked = trouble.requests.owner, trouble.is_marked
    served, place_of, places = _served(trouble, project)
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
                    trouble=trouble.kind,
                    requests=size,
                    share=hit / size,
                    share_elsewhere=rest_hit / rest,
                )
                found.append((evidence, place))
        found.sort(key=lambda each: -each[0])
        if found and (not best or found[0][0] > best[0][0]):
            best = found
    return [place for _, place in best[:_MOST_PLACES]]


def has_worsened(place: Place, before: Trouble, after: Trouble) -> bool:
    """Whether the place got worse by more than the others did. True if `before` cannot tell."""
    was, now = _levels(before, place), _levels(after, place)
    if was is None or now is None:
        return True
    here, elsewhere = now[0] - was[0], now[1] - was[1]
    return here > _LEAST_RATIO * max(elsewhere, 0)


def _levels(trouble: Trouble, place: Place) -> tuple[float, float] | None:
    """The mean level in the place and elsewhere, if both had enough requests."""
    if place.project not in trouble.requests.projects:
        return None
    served, place_of, places = _served(trouble, place.project)
    is_here = np.array([each.get(place.attribute) == place.value for each in places], np.bool_)
    here = np.unique(trouble.requests.owner[served[is_here[place_of]]])
    elsewhere = np.setdiff1d(trouble.requests.owner[served], here)
    if min(len(here), len(elsewhere)) < FEWEST_REQUESTS:
        return None
    return float(trouble.level[here].mean()), float(trouble.level[elsewhere].mean())


def _served(trouble: Trouble, project: str) -> tuple[Array, Array, list[dict[str, str]]]:
    """The spans in which a project served the requests, each one's place, and those places."""
    requests = trouble.requests
    spans = requests.traces.spans
    is_served = (spans["flags"] & REQUEST != 0) & np.append(trouble.among, False)[requests.owner]
    served = np.flatnonzero(is_served & (requests.project == requests.projects.index(project)))
    place_of, examples = distinct(spans["place"][served])
    keys = spans["place"][served[examples]].tolist()
    return served, place_of, [*map(requests.traces.place, keys)]


def _fit(hits: int, size: int) -> float:
    """The log likelihood of so many hits, at their own rate."""
    return sum(part * math.log(part / size) for part in (hits, size - hits) if part)
