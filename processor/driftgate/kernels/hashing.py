"""Reading bytes and hashing them inside kernels."""

import numpy as np

from driftgate.kernels.compiling import Array, folded_product, inlined

_ODD = 0x9E3779B97F4A7C15 - (1 << 64)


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
