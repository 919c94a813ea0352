"""How the functions that read untrusted bytes are compiled.

Reference counting would dominate their time, so it is off, and callers allocate every array.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

from driftgate.otlp.kernel_cache import KernelCache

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
