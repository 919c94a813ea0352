"""Finds the releases in a scope's activity. A release is one run of a version."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from statistics import fmean, pstdev

from driftgate.clock import HOUR, MINUTE, SECOND
from driftgate.series.reading import Slot

FEWEST_TO_RETURN = 20
"""Fewer spans than this, after an absence, are strays and do not bring a version back."""

_SHORTEST_ABSENCE = 2 * MINUTE
_MARGIN = 30 * SECOND
_PAUSES_COMPARED = 60
_A_WHOLE_RUN = 200
_BURST_RATIO = 100


@dataclass(frozen=True)
class Release:
    version: str
    began: int
    slots: list[Slot]
    """Its work, in order. It has none if it only answered probes, or its spans were rejected."""
    last_seen: int
    is_return: bool = False
    """Whether its version had run before, as in a rollback."""
    strays: Sequence[Slot] = ()
    """The few spans that came after its last absence, if nothing has followed them yet."""

    @cached_property
    def last(self) -> int:
        """When it last worked, or else when it was last seen."""
        return max((each.last_work for each in self.slots), default=self.last_seen)

    def is_silent(self, now: int, at_least: int) -> bool:
        """Whether it has been quiet for that long, and for longer than its own rate explains."""
        if now - self.last <= at_least:
            return False
        slots = self.slots[-_PAUSES_COMPARED:]
        return now - self.last > _longest_usual_pause(slots, _pauses(slots))


def find_releases(
    slots: Sequence[Slot], *, fewest: int = FEWEST_TO_RETURN, needs_other: bool = True
) -> list[Release]:
    """With `needs_other`, a version is only absent while another one works."""
    by_version: dict[str, list[Slot]] = defaultdict(list)
    for slot in slots:
        by_version[slot.version].append(slot)
    moments = sorted(at for s in slots if s.works for at in (s.first_work, s.last_work))
    releases = []
    for version, own in by_version.items():
        work = sorted((each for each in own if each.works), key=lambda each: each.first_work)
        runs: list[list[Slot]] = [[]]
        strays: list[Slot] = []
        for piece in _split_at_absences(work, moments, needs_other):
            is_stray = bool(runs[0]) and _is_stray(piece, moments, fewest)
            strays = piece if is_stray else []
            if runs[0] and not is_stray:
                runs.append([])
            runs[-1] += piece
        last_seen = max(each.last for each in own)
        for number, run in enumerate(runs):
            began = run[0].first_work if number else own[0].first
            own_strays = strays if run is runs[-1] else []
            releases.append(Release(version, began, run, last_seen, number > 0, own_strays))
    return releases


def _is_stray(piece: list[Slot], moments: list[int], fewest: int) -> bool:
    """Whether these spans, which follow an absence, are too few to be a return."""
    spans = sum(each.spans for each in piece)
    first, last = piece[0].first_work, max(each.last_work for each in piece)
    # One late request may have many spans. It is brief, and another version works on around it.
    if fewest > 1 and spans < _A_WHOLE_RUN and last - first < _MARGIN:
        before, after = moments[bisect_left(moments, first) - 1], bisect_right(moments, last)
        if first - before < MINUTE and after < len(moments) and moments[after] - last < MINUTE:
            return True
    return spans < fewest


def _split_at_absences(work: list[Slot], moments: list[int], needs_other: bool) -> list[list[Slot]]:
    pauses = _pauses(work)
    cuts = []
    for index, pause in enumerate(pauses):
        if pause < _SHORTEST_ABSENCE:
            continue
        back = work[index + 1]
        other = bisect_right(moments, back.first_work - pause + _MARGIN)
        other_worked = moments[other] < back.first_work - _MARGIN
        if needs_other and not other_worked:
            continue
        start, end = max(0, index - _PAUSES_COMPARED // 2), index + _PAUSES_COMPARED // 2
        around = pauses[start:index] + pauses[index + 1 : end]
        is_unusual = pause > _longest_usual_pause(work[start : index + 1], around)
        # Versions that take turns, as CI runs do, are absent however regular the turns are.
        is_run = pause >= HOUR or back.spans >= _A_WHOLE_RUN
        before = moments[bisect_right(moments, back.first_work - 1) - 1]
        after = bisect_right(moments, back.last_work)
        has_turn = other_worked and back.first_work - before > MINUTE
        has_turn &= after == len(moments) or moments[after] - back.last_work > MINUTE
        if is_unusual or (is_run and has_turn):
            cuts.append(index + 1)
    return [work[a:b] for a, b in zip([0, *cuts], [*cuts, len(work)], strict=True)]


def _pauses(slots: Sequence[Slot]) -> list[int]:
    """The time between each slot and the next. Slots of late spans may overlap others."""
    ends = accumulate((each.last_work for each in slots), max)
    return [max(0, each.first_work - end) for end, each in zip(ends, slots[1:], strict=False)]


def _longest_usual_pause(slots: Sequence[Slot], pauses: Sequence[int]) -> float:
    """How long a sender like this may be quiet by chance, or by its schedule."""
    # The longest few are left out, so that an earlier outage does not excuse the next.
    usual = sorted(pauses)[: len(pauses) - (len(pauses) + 15) // 20]
    # The gaps inside a burst would make a regular schedule look erratic.
    between_bursts = [each for each in usual if each * _BURST_RATIO >= usual[-1]]
    by_pauses = min(
        max(1.25 * fmean(each), fmean(each) + 6 * pstdev(each)) if each else 0
        for each in (usual, between_bursts)
    )
    # Pauses inside a slot are not known, but the number of its spans bounds them.
    busy = sum(each.last_work - each.first_work for each in slots)
    return max(by_pauses, 7 * busy / max(1, sum(each.spans - 1 for each in slots)))
