"""How the functions that read untrusted bytes are compiled.

Reference counting would dominate their time, so it is off, and callers allocate every array.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

Array = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"cache": True, "nogil": True, "_nrt": False}


def kernel(function: _Function) -> _Function:
    return cast(_Function, numba.njit(**_OPTIONS)(function))


def inlined(function: _Function) -> _Function:
    """A kernel so small and hot that calling it would cost more than running it."""
    return cast(_Function, numba.njit(forceinline=True, **_OPTIONS)(function))
