"""The fingerprints of recent spans, so that one which is sent again counts once."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from driftgate.kernels.compiling import Array, inlined, kernel, prefetch
from driftgate.measure.rows import Rows, take
from driftgate.store.journal import REMEMBERED_FOR, REMEMBERED_SPANS

_GENERATIONS = 8
_MAX_LOAD = 0.82
_AHEAD = 12

# A line is one of the processor's cache lines: 7 keys, then a byte for each with the generation
# that added it (0 when empty), then the latest generation that found the line full and went on.
_KEYS, _WORDS = 7, 8
_MARKS, _OVERFLOW, _BYTES = 56, 63, 64


class Seen:
    """A hash set that forgets its oldest generation when that is too old, or no longer needed.

    Not safe to share between threads.
    """

    def __init__(self, capacity: int = REMEMBERED_SPANS) -> None:
        self._capacity = capacity
        self._table = _empty_table(1 << 14)
        self._generation = 1  # to 255, and round again
        self._began = self._latest = self._added = self._size = 0
        self._closed: list[tuple[int, int, int]] = []  # generation, latest addition, size

    @contextmanager
    def admitting(self, now: int, count: int) -> Iterator["Admission"]:
        """Admit up to `count` spans. If the block raises, none of them has been seen."""
        self._make_room(now, count)
        admission = Admission(self._table, self._generation)
        try:
            yield admission
        except BaseException:
            admission.undo()
            raise
        self._added += admission.count
        self._size += admission.count
        self._latest = now

    def add(self, fingerprints: Array, now: int) -> None:
        with self.admitting(now, len(fingerprints)) as admission:
            admission.fresh(fingerprints)

    def _make_room(self, now: int, count: int) -> None:
        full = self._added >= self._capacity // _GENERATIONS
        if full or now - self._began >= REMEMBERED_FOR // _GENERATIONS:
            self._begin_generation(now)
        room = len(self._table) // _WORDS * _KEYS * _MAX_LOAD
        if self._size + count > room:
            usual = self._capacity * (1 + 1.3 / _GENERATIONS)
            grown = room * 8 if room * 32 < usual else usual
            table = _empty_table(max((self._size + count) * 1.05, grown))
            for generation in (*(closed[0] for closed in self._closed), self._generation):
                _move(self._table, table, generation)
            self._table = table

    def _begin_generation(self, now: int) -> None:
        if self._added:
            self._closed.append((self._generation, self._latest, self._added))
            self._generation = self._generation % 255 + 1
        self._began, self._added = now, 0
        while self._closed:
            generation, latest, size = self._closed[0]
            if now - latest <= REMEMBERED_FOR and self._size - size < self._capacity:
                break
            _forget(self._table, generation)
            self._size -= size
            del self._closed[0]


class Admission:
    """The fingerprints that one commit adds, which can be undone if the commit fails."""

    def __init__(self, table: Array, generation: int) -> None:
        self._table, self._generation = table, generation
        self._taken: list[Array] = []
        self.count = 0

    def fresh(self, fingerprints: Array) -> Array | None:
        """Adds the fingerprints. Returns a mask of those that were new, or None if all were."""
        marks = fingerprints.copy()
        added = _add_all(self._table, self._generation, marks)
        self._taken.append(marks)
        self.count += added
        return None if added == len(marks) else marks >= 0

    def unseen(self, rows: Rows) -> Rows:
        """Adds the rows' fingerprints, and returns the new rows: `rows` itself if all are new."""
        samples, calls = self._unseen(rows.samples), self._unseen(rows.calls)
        return rows if samples is rows.samples and calls is rows.calls else Rows(samples, calls)

    def _unseen(self, rows: Array) -> Array:
        fresh = self.fresh(rows["fingerprint"]) if len(rows) else None
        return rows if fresh is None else take(rows, fresh)

    def undo(self) -> None:
        for marks in self._taken:
            self._table.view(np.uint8)[marks[marks >= 0]] = 0


def _empty_table(spans: float) -> Array:
    words = (int(spans / _MAX_LOAD / _KEYS) + 1) * _WORDS
    memory = np.zeros(words + _WORDS, np.int64)
    aligned = -memory.ctypes.data % _BYTES // 8
    return memory[aligned : aligned + words]


@inlined
def _home(table: Array, key: int) -> int:
    return (key >> 32 & 0xFFFFFFFF) * (len(table) // _WORDS) >> 32


@inlined
def _next(table: Array, line: int) -> int:
    return line + 1 if (line + 1) * _WORDS < len(table) else 0


@inlined
def _holds(table: Array, marks: Array, key: int) -> bool:
    line = _home(table, key)
    for _ in range(len(table) // _WORDS):
        for slot in range(_KEYS):
            if (
                table[np.uint64(line * _WORDS + slot)] == key
                and marks[line * _BYTES + _MARKS + slot]
            ):
                return True
        if not marks[line * _BYTES + _OVERFLOW]:
            break
        line = _next(table, line)
    return False


@inlined
def _put(table: Array, marks: Array, key: int, generation: int) -> int:
    """Stores a key, and returns the index of the byte that holds its generation."""
    line = _home(table, key)
    while True:
        free = -1
        for slot in range(_KEYS):
            free = free if marks[np.uint64(line * _BYTES + _MARKS + slot)] else slot
        if free >= 0:
            table[line * _WORDS + free] = key
            marks[line * _BYTES + _MARKS + free] = generation
            return line * _BYTES + _MARKS + free
        marks[line * _BYTES + _OVERFLOW] = generation
        line = _next(table, line)


@kernel
def _add_all(table: Array, generation: int, keys: Array) -> int:
    """Replaces each key with the index of its mark, or with -1 if it was there already."""
    marks, added = table.view(np.uint8), 0
    for index in range(-_AHEAD, len(keys)):
        if index + _AHEAD < len(keys):
            ahead = _home(table, keys[index + _AHEAD]) * _WORDS
            prefetch(table, ahead)
            prefetch(table, ahead + _WORDS)
        if index >= 0:
            key = keys[index]
            keys[index] = -1 if _holds(table, marks, key) else _put(table, marks, key, generation)
            added += keys[index] >= 0
    return added


@kernel
def _move(table: Array, to_table: Array, generation: int) -> None:
    marks, to_marks = table.view(np.uint8), to_table.view(np.uint8)
    for line in range(len(table) // _WORDS):
        for slot in range(_KEYS):
            if marks[line * _BYTES + _MARKS + slot] == generation:
                _put(to_table, to_marks, table[line * _WORDS + slot], generation)


@kernel
def _forget(table: Array, generation: int) -> None:
    marks = table.view(np.uint8)
    for line in range(len(table) // _WORDS):
        for offset in range(_MARKS, _BYTES):
            at = np.uint64(line * _BYTES + offset)
            marks[at] *= marks[at] != generation
