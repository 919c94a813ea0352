"""Numbering distinct keys, in linear time."""

from collections.abc import Hashable, Sequence
from typing import TypeVar

import numpy as np

from driftgate.kernels.compiling import Array, kernel
from driftgate.kernels.hashing import mix

Key = TypeVar("Key", bound=Hashable)


def numbered(keys: Sequence[Key | None]) -> tuple[Array, list[Key]]:
    """Each key's number (-1 for None), and the keys in the order of their numbers."""
    numbers: dict[Key, int] = {}
    index = [-1 if key is None else numbers.setdefault(key, len(numbers)) for key in keys]
    return np.array(index, np.int64), list(numbers)


def distinct(keys: Array, subkeys: Array | None = None) -> tuple[Array, Array]:
    """Numbers the distinct keys in order of appearance: each item's number, and an item of each."""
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
