"""A child process takes one core, and does not outlive its parent, even one that was killed."""

import multiprocessing
import os
import threading

_THREAD_POOLS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


def keep_to_one_thread() -> None:
    """Call it before any numerical library is imported."""
    os.environ.update(dict.fromkeys(_THREAD_POOLS, "1"))


def exit_with_parent() -> None:
    """Call it once, in a process that `multiprocessing` started."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
