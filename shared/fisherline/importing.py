"""Importing large libraries without the garbage collector, which would search them in vain."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing(*, for_good: bool = True) -> Iterator[None]:
    """`for_good` keeps all that exists by then from later collections, and from the one at exit.

    That is for a process of our own, and not for a user's program.
    """
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if for_good:
            gc.freeze()
        if was_collecting:
            gc.enable()
