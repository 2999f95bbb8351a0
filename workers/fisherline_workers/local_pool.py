"""The runner for one machine and no broker: processes that take runs straight from the ledger."""

import logging
import os
import time
from collections.abc import Collection
from contextlib import AbstractContextManager, suppress
from multiprocessing.connection import Connection
from typing import Self

from fisherline.domain.cases import Kind
from fisherline.errors import FisherlineError, RetryLater
from fisherline.ledger.screening import runs, workers
from fisherline.logs import configure_logs, log
from fisherline.settings import Settings
from fisherline.site import Site
from fisherline_workers import threads
from fisherline_workers.execute import Worker
from fisherline_workers.pipeline import screener_module
from fisherline_workers.pool_process import PoolProcess
from fisherline_workers.process import confine, exit_on_error, process_count, worker_name

RETRY_SECONDS = 2
GIVEN_BACK_SECONDS = 10  # that such a run rests, while those behind it are tried
LONGEST_IDLE_SECONDS = 0.25
MAX_DEATHS_WITHOUT_A_RUN = 10


class LocalPool:
    """Each process stands alone, so one that a case kills takes no other case with it."""

    def __init__(
        self,
        site: Site,
        kinds: Collection[Kind] = tuple(Kind),
        log_level: int = logging.INFO,
        standby: PoolProcess | None = None,
    ) -> None:
        """`standby` becomes the first process, once there is work."""
        self._site = site
        self._arguments = (site.settings, kinds, log_level)
        self._standby = standby
        self._members: list[PoolProcess] = []
        self._idle_deaths = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        """Let runs under way finish, unless leaving on an error or Ctrl-C."""
        for member in self._members:
            member.stop(at_once=error_type is not None)
        for member in self._members:
            member.process.join()
        if names := [worker_name("local", str(each.process.pid)) for each in self._members]:
            with suppress(RetryLater), self._site.ledger.write() as tx:
                workers.forget(tx, names)

    def expect(self, kind: Kind) -> None:
        """Have the process on standby import what cases of this kind need."""
        if self._standby:
            self._standby.prepare(screener_module(kind))

    def keep(self, size: int) -> None:
        """Have at least `size` processes, replacing dead ones and freeing their runs.

        If that is fewer than the settings allow, the first ones share the cores that are left.
        """
        cores = 1
        if not self._members:
            cores = max(1, process_count(self._site.settings.worker) // size)
            # What an earlier pool left. Should it be alive after all, its tokens no longer hold.
            with self._site.ledger.write() as tx:
                runs.take_over(tx, worker_name("local", ""))
        for member in [each for each in self._members if not each.process.is_alive()]:
            process = member.process
            log.error("worker process died", exit_code=process.exitcode)
            with self._site.ledger.write() as tx:
                held = runs.reclaim(tx, worker_name("local", str(process.pid)))
            member.stop()
            self._members.remove(member)
            self._idle_deaths = 0 if held else self._idle_deaths + (process.exitcode == 1)
        if self._idle_deaths >= MAX_DEATHS_WITHOUT_A_RUN:
            self._idle_deaths = 0  # a service tries again, in case the cause has passed
            raise FisherlineError("Worker processes keep failing to start. Their log says why.")
        while len(self._members) < size:
            self._members.append(self._standby or PoolProcess())
            self._standby = None
            self._members[-1].begin(*self._arguments, cores)


class ThisProcess(AbstractContextManager["ThisProcess"]):
    """Takes a pool's place in a user's program, which may not be safe to start a second time."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._worker = Worker(site, worker_name("local", os.getpid()))

    def __exit__(self, *_: object) -> None:
        pass

    def expect(self, kind: Kind) -> None:
        pass

    def keep(self, size: int) -> None:
        """Do all the runs that are waiting."""
        for kind in Kind:
            while _take_one(self._site, self._worker, kind):
                pass


Runner = LocalPool | ThisProcess


@exit_on_error()
def serve(
    settings: Settings, kinds: Collection[Kind], log_level: int, cores: int, stop: Connection
) -> None:
    """What a process of the pool does, until the other end of `stop` is closed."""
    threads.cores.set(cores)
    confine(settings.worker)
    configure_logs(log_level)
    site = Site.open(settings)
    worker = Worker(site, worker_name("local", os.getpid()), kinds)
    worker.start_heartbeat()
    pause = 0.0
    while not stop.poll(pause):
        try:
            busy = [_take_one(site, worker, kind) for kind in kinds]
            pause = 0 if any(busy) else min(pause + 0.01, LONGEST_IDLE_SECONDS)
        except RetryLater as error:
            log.warning("no runs taken", error=error)
            pause = RETRY_SECONDS
    os._exit(0)  # all is committed, and unloading the numerical libraries is slow


def _take_one(site: Site, worker: Worker, kind: Kind) -> bool:
    with site.ledger.read() as tx:
        messages = runs.offer(tx, kind, 1, GIVEN_BACK_SECONDS)
    for message in messages:
        worker.execute(message.run_ids)
        if worker.is_troubled:
            time.sleep(LONGEST_IDLE_SECONDS)
    return bool(messages)
