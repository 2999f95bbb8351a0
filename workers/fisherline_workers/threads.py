"""A worker with cores to spare spreads one case over them. Results do not depend on it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

MAX_THREADS = 4  # each holds a whole image in memory

cores = ContextVar("cores", default=1)

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def map_on_cores(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    if (count := min(cores.get(), len(items), MAX_THREADS)) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(count, initializer=cores.set, initargs=(1,)) as pool:
        return list(pool.map(work, items))
