"""How the loops over a nucleus's pixels are compiled, and the arrays that they work on."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.uint8]
Plane = NDArray[np.float32]
Row = NDArray[np.float64]

_Function = TypeVar("_Function", bound=Callable[..., object])


def compiled(function: _Function) -> _Function:
    """0 / 0 is NaN: a speck gets empty features, not an exception.

    No `fastmath`: with it, fresh code and cached code round differently, and workers disagree.
    """
    return cast(_Function, numba.njit(cache=True, error_model="numpy")(function))
