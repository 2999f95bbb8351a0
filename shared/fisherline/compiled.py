"""Loops that numba compiles once, and that later processes load quickly."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _LoadOnlyCache(FunctionCache):
    """Numba's own sets up the whole compiler and SciPy before it loads, which takes 0.2 s."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


def compiled(function: _Function) -> _Function:
    """For plain loops over arrays, with no linear algebra. Other threads run meanwhile."""
    dispatcher: Any = numba.njit(cache=True, nogil=True)(function)
    dispatcher._cache = _LoadOnlyCache(function)
    return cast(_Function, dispatcher)
