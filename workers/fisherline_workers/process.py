"""Preparing a process to be one worker among several on a machine."""

import os
import resource
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from fisherline.logs import log
from fisherline.settings.worker import WorkerSettings
from fisherline_workers.child_process import keep_to_one_thread


def confine(limits: WorkerSettings) -> None:
    """Keep to one core and a share of memory. Call it before any numerical library is imported."""
    keep_to_one_thread()
    wanted, (allowed, ceiling) = (
        limits.memory_limit_mb * 2**20,
        resource.getrlimit(resource.RLIMIT_DATA),
    )
    if os.uname().sysname == "Linux" and (allowed == resource.RLIM_INFINITY or wanted < allowed):
        resource.setrlimit(resource.RLIMIT_DATA, (wanted, ceiling))


@contextmanager
def exit_on_error() -> Iterator[None]:
    """End only this process, for its runner to replace.

    Left to escape, a MemoryError stops a whole Celery worker, and any error prints its message.
    """
    try:
        yield
    except Exception as error:  # noqa: BLE001
        try:
            log.error("worker process failed", error=error)
        finally:
            os._exit(1)


def process_count(limits: WorkerSettings) -> int:
    if limits.processes:
        return limits.processes
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def worker_name(runner: str, pid: int | str) -> str:
    return f"{runner}@{socket.gethostname()}/{pid}"
