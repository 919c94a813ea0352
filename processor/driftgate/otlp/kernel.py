"""How the functions that read untrusted bytes are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile without reference counts, which would dominate. So callers allocate the arrays."""
    return cast(_Function, numba.njit(cache=True, nogil=True, _nrt=False)(function))
