"""Decorators that compile kernels, and two processor instructions that Numba does not offer.

A kernel is a function that Numba compiles to machine code. Reference counting would dominate its
time, so that is turned off, and callers allocate every array.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from driftgate.kernels.cache import KernelCache

Array = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    return _compiled(function, forceinline=False)


def inlined(function: _Function) -> _Function:
    """A kernel so small and hot that calling it would cost more than running it."""
    return _compiled(function, forceinline=True)


def _compiled(function: _Function, *, forceinline: bool) -> _Function:
    dispatcher = numba.njit(nogil=True, _nrt=False, forceinline=forceinline)(function)
    dispatcher._cache = KernelCache(function)
    return cast(_Function, dispatcher)


def _folded_product(_: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide, narrow = ir.IntType(128), ir.IntType(64)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), narrow)

    return types.int64(types.int64, types.int64), generate


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(array)(context, builder, arguments[0]).data
        number, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        address = builder.bitcast(builder.gep(start, [arguments[1]]), pointer)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        instruction = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(instruction, [address, number(0), number(3), number(1)])

    return types.void(array, types.int64), generate


folded_product: Callable[[int, int], int] = intrinsic(_folded_product)
"""The two halves of a 128-bit product, combined by exclusive or."""

prefetch: Callable[[Array, int], None] = intrinsic(_prefetch)
"""Start to fetch an element of a contiguous array. It reads nothing, so any index is safe."""
