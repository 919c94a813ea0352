"""Hashing bytes inside kernels, and numbering distinct keys with a hash table."""

from collections.abc import Hashable, Sequence
from typing import TypeVar

import numpy as np

from driftgate.kernels.compiling import Array, folded_product, inlined, kernel

_ODD = 0x9E3779B97F4A7C15 - (1 << 64)
Key = TypeVar("Key", bound=Hashable)


@inlined
def byte(data: Array, at: int) -> int:
    # An unsigned index spares the test for a negative one.
    return int(np.int64(data[np.uint64(at)]))


@inlined
def word(data: Array, at: int) -> int:
    """Eight bytes, little-endian. Compiles to one load."""
    value = 0
    for index in range(8):
        value |= byte(data, at + index) << 8 * index
    return value


@inlined
def mix(state: int, value: int) -> int:
    """Fold one word into a hash. Stores hold its results, so it must never change."""
    return folded_product(state ^ value, _ODD)


@inlined
def hash_bytes(state: int, data: Array, at: int, end: int) -> int:
    state = mix(state, end - at)
    if end - at < 8:
        tail = 0
        for index in range(at, end):
            tail = tail << 8 | byte(data, index)
        return mix(state, tail)
    while at < end - 8:
        state = mix(state, word(data, at))
        at += 8
    return mix(state, word(data, end - 8))


def numbered(keys: Sequence[Key | None]) -> tuple[Array, list[Key]]:
    """Numbers the distinct keys. Returns each item's number (-1 for None), and those keys."""
    numbers: dict[Key, int] = {}
    index = [-1 if key is None else numbers.setdefault(key, len(numbers)) for key in keys]
    return np.array(index, np.int64), list(numbers)


def distinct(keys: Array, subkeys: Array | None = None) -> tuple[Array, Array]:
    """Numbers the distinct pairs of key and subkey, in order of appearance.

    Returns each item's number, and for each number the index of the first item that has it.
    """
    keys = np.ascontiguousarray(keys, np.int64)
    numbers, examples = np.empty((2, len(keys)), np.int64)
    slots = np.zeros(2 << len(keys).bit_length(), np.int32)
    subkeys = keys if subkeys is None else np.ascontiguousarray(subkeys, np.int64)
    count = _distinct(keys, subkeys, slots, numbers, examples)
    return numbers, examples[:count]


@kernel
def _distinct(keys: Array, subkeys: Array, slots: Array, numbers: Array, examples: Array) -> int:
    count, mask = 0, len(slots) - 1
    for item in range(len(keys)):
        slot = mix(mix(0, keys[item]), subkeys[item]) & mask
        while slots[slot]:
            example = examples[slots[slot] - 1]
            if keys[example] == keys[item] and subkeys[example] == subkeys[item]:
                break
            slot = slot + 1 & mask
        if not slots[slot]:
            examples[count] = item
            count += 1
            slots[slot] = count
        numbers[item] = slots[slot] - 1
    return count
