"""One process of the local pool. It can start before its parent has imported or read anything."""

import multiprocessing
import signal
import sys
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any, Self

from fisherline.importing import importing
from fisherline_workers.child_process import exit_with_parent, keep_to_one_thread

_LIKELY_NEEDED = ("numpy", "numba")  # imported while there is nothing else to do


class PoolProcess:
    """It imports what it will need, and touches no ledger until it is told to `begin`."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        # It also sees this pipe close. Unlike an Event, that has no lock for it to die holding.
        reader, self._orders = context.Pipe(duplex=False)
        self.process = context.Process(target=_follow, args=(reader,))
        self.process.start()
        reader.close()
        self._has_begun = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self.process.join()

    def prepare(self, module: str) -> None:
        self._send(module)

    def begin(self, *arguments: object) -> None:
        """With the arguments of `local_pool.serve`."""
        self._has_begun = True
        self._send(arguments)

    def stop(self, *, at_once: bool = False) -> None:
        """A run under way is finished, unless `at_once`."""
        if at_once or not self._has_begun:
            self.process.kill()
        self._orders.close()

    def _send(self, order: object) -> None:
        with suppress(BrokenPipeError):  # the pool finds that it has died
            self._orders.send(order)


def _follow(orders: Connection) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the parent says when to stop
    exit_with_parent()
    keep_to_one_thread()
    with importing():
        pool = import_module(f"{__package__}.local_pool")
        for module in _LIKELY_NEEDED:
            if not orders.poll():
                import_module(module)
        while isinstance(order := _next(orders), str):
            with suppress(Exception):  # the run that needs it meets the same error, and tells of it
                import_module(order)
    pool.serve(*order, orders)


def _next(orders: Connection) -> Any:
    try:
        return orders.recv()
    except EOFError:  # the parent has died
        sys.exit(1)
