"""The fingerprints of recent spans, so that one which is sent again counts once."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from driftgate.clock import MINUTE
from driftgate.measure.rows import Rows, take
from driftgate.otlp.kernel import Array, inlined, kernel

REMEMBERED_FOR = 10 * MINUTE
REMEMBERED_SPANS = 4_000_000

_GENERATIONS = 8
_MAX_LOAD = 0.8
_FIRST_SIZE = 1 << 16
_AHEAD = 64


class Seen:
    """An open-addressed set that forgets its oldest generation when it is too old or too full.

    `_marks` holds each slot's generation, from 1 to 255 and round again, or 0 when it is empty.
    Not safe to share between threads.
    """

    def __init__(self, capacity: int = REMEMBERED_SPANS) -> None:
        self._capacity = capacity
        self._keys, self._marks = np.zeros(_FIRST_SIZE, np.int64), np.zeros(_FIRST_SIZE, np.uint8)
        self._generation = 1
        self._began = self._latest = self._added = self._size = 0
        self._closed: list[tuple[int, int, int]] = []  # generation, latest addition, size

    @contextmanager
    def admitting(self, now: int, count: int) -> Iterator["Admission"]:
        """Admit up to `count` spans. If the block raises, none of them has been seen."""
        self._make_room(now, count)
        admission = Admission(self._keys, self._marks, self._generation)
        try:
            yield admission
        except BaseException:
            admission.undo()
            raise
        self._added += admission.count
        self._size += admission.count
        self._latest = now

    def _make_room(self, now: int, count: int) -> None:
        full = self._added >= self._capacity // _GENERATIONS
        if full or now - self._began >= REMEMBERED_FOR // _GENERATIONS:
            self._begin_generation(now)
        needed = (self._size + count) / _MAX_LOAD
        if needed > len(self._keys):
            usual = self._capacity * (1 + 1.5 / _GENERATIONS) / _MAX_LOAD
            size = int(max(needed * 1.02, min(len(self._keys) * 4, usual)))
            keys, marks = np.zeros(size, np.int64), np.zeros(size, np.uint8)
            _move(self._keys, self._marks, keys, marks)
            self._keys, self._marks = keys, marks

    def _begin_generation(self, now: int) -> None:
        if self._added:
            self._closed.append((self._generation, self._latest, self._added))
            self._generation = self._generation % 255 + 1
        self._began, self._added = now, 0
        expired = np.zeros(256, np.bool_)
        while self._closed:
            generation, latest, size = self._closed[0]
            if now - latest <= REMEMBERED_FOR and self._size - size < self._capacity:
                break
            expired[generation] = True
            self._size -= size
            del self._closed[0]
        if expired.any():
            _forget(self._keys, self._marks, expired)


class Admission:
    def __init__(self, keys: Array, marks: Array, generation: int) -> None:
        self._keys, self._marks, self._generation = keys, marks, generation
        self._taken: list[Array] = []
        self.count = 0

    def fresh(self, fingerprints: Array) -> Array | None:
        """Which of these are new, or None when all are."""
        slots = np.empty(len(fingerprints), np.int64)
        added, _ = _add(self._keys, self._marks, self._generation, fingerprints.copy(), slots)
        self._taken.append(slots)
        self.count += added
        return None if added == len(slots) else slots >= 0

    def unseen(self, rows: Rows) -> Rows:
        """`rows` itself, when all are new."""
        samples, calls = self._unseen(rows.samples), self._unseen(rows.calls)
        return rows if samples is rows.samples and calls is rows.calls else Rows(samples, calls)

    def _unseen(self, rows: Array) -> Array:
        fresh = self.fresh(rows["fingerprint"]) if len(rows) else None
        return rows if fresh is None else take(rows, fresh)

    def undo(self) -> None:
        # Only later additions can have probed past these slots, and they all go too.
        for slots in self._taken:
            self._marks[slots[slots >= 0]] = 0


@inlined
def _home(key: int, size: int) -> int:
    return (key >> 32 & 0xFFFFFFFF) * size >> 32


@inlined
def _slot(keys: Array, marks: Array, key: int) -> int:
    """The slot that holds `key`, or the empty one where it belongs."""
    slot = _home(key, len(keys))
    while marks[slot] and keys[slot] != key:
        slot = slot + 1 if slot + 1 < len(keys) else 0
    return slot


@kernel
def _add(keys: Array, marks: Array, generation: int, new: Array, slots: Array) -> tuple[int, int]:
    added = touched = 0
    for index in range(len(new)):
        if index % _AHEAD == 0:
            # Independent loads overlap their cache misses. Returning the result keeps them.
            for later in range(index, min(index + _AHEAD, len(new))):
                home = _home(new[later], len(keys))
                touched ^= keys[home] ^ marks[home] ^ keys[min(home + 8, len(keys) - 1)]
        slot = _slot(keys, marks, new[index])
        slots[index] = -1 if marks[slot] else slot
        if not marks[slot]:
            keys[slot], marks[slot] = new[index], generation
            added += 1
    return added, touched


@kernel
def _move(keys: Array, marks: Array, to_keys: Array, to_marks: Array) -> None:
    for old in range(len(keys)):
        if marks[old]:
            slot = _slot(to_keys, to_marks, keys[old])
            to_keys[slot], to_marks[slot] = keys[old], marks[old]


@kernel
def _forget(keys: Array, marks: Array, expired: Array) -> None:
    """Empty the expired slots, and move up the keys that had probed past them."""
    old = 0
    while marks[old]:
        old += 1
    gap = False
    for _ in range(len(keys)):
        old = old + 1 if old + 1 < len(keys) else 0
        mark = marks[old]
        if not mark:
            gap = False
        elif expired[mark]:
            marks[old], gap = 0, True
        elif gap:
            marks[old] = 0
            slot = _slot(keys, marks, keys[old])
            keys[slot], marks[slot] = keys[old], mark
