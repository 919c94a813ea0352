"""Coverage from inside compiled kernels, where atheris cannot see.

Numba is made to count each basic block that runs, in an array that libFuzzer reads as it reads
clang's counters. So the code that guides the search is the compiled code under test, with its
64-bit arithmetic.
"""

import ctypes
import gc
import zlib
from functools import cache
from importlib.util import find_spec
from types import FunctionType

import numpy as np
from llvmlite import binding, ir
from numba.core.lowering import Lower
from numba.core.registry import CPUDispatcher

_SLOTS = 1 << 16
_SYMBOL = "driftgate_block_counters"

counters = np.zeros(_SLOTS, np.uint8)
_addresses = np.zeros((_SLOTS, 2), np.uint64)  # libFuzzer wants an entry for each counter.


def count_blocks(listing):
    """Call before any kernel is compiled. Each block's slot and place are added to `listing`."""
    enter = Lower.pre_block

    def enter_and_count(lower, block):
        enter(lower, block)
        if not lower.fndesc.modname.startswith("driftgate."):
            return
        label = next(label for label, each in lower.blocks.items() if each is block)
        place = f"{lower.fndesc.modname}.{lower.fndesc.qualname}:{block.loc.line}#{label}"
        slot = zlib.crc32(place.encode()) % _SLOTS  # The same in every run, as kernels are cached.
        with listing.open("a") as file:
            print(slot, place, file=file)
        builder, byte = lower.builder, ir.IntType(8)
        array = builder.module.globals.get(_SYMBOL) or ir.GlobalVariable(
            builder.module, ir.ArrayType(byte, _SLOTS), _SYMBOL
        )
        counter = builder.gep(array, [ir.IntType(32)(0), ir.IntType(32)(slot)])
        builder.store(builder.add(builder.load(counter), byte(1)), counter)

    Lower.pre_block = enter_and_count
    binding.add_symbol(_SYMBOL, counters.ctypes.data)


def uncompiled_functions():
    """Those for atheris to instrument. Numba could not compile a kernel that it had changed."""
    objects = gc.get_objects()
    kernels = {each.py_func for each in objects if type(each) is CPUDispatcher}
    functions = {each for each in objects if type(each) is FunctionType} - kernels
    return [each for each in functions if "/processor/driftgate/" in each.__code__.co_filename]


@cache
def show_to_libfuzzer():
    """Only once fuzzing has begun: a libFuzzer that is loaded earlier misses the mutator."""
    libfuzzer = ctypes.CDLL(find_spec("atheris.core_with_libfuzzer").origin)
    for kind, array in (("8bit_counters", counters), ("pcs", _addresses)):
        ends = (array.ctypes.data, array.ctypes.data + array.nbytes)
        libfuzzer[f"__sanitizer_cov_{kind}_init"](*map(ctypes.c_void_p, ends))


def summary(listing, reached):
    """For each module that was entered: how many of its blocks ran, and those that did not."""
    modules = {}
    for line in sorted(set(listing.read_text().splitlines())):
        slot, place = line.split()
        module, _, block = place.rpartition(".")
        modules.setdefault(module, {})[block] = bool(reached[int(slot)])
    for module, blocks in sorted(modules.items()):
        if ran := sum(blocks.values()):
            missed = sorted({block.partition("#")[0] for block in blocks if not blocks[block]})
            yield " ".join([f"{module}: {ran} of {len(blocks)} blocks", *missed[:12]])
