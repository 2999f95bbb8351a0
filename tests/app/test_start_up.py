"""What makes a command start quickly, and that none of it changes a result."""

import contextvars
import os
import signal
import threading

import pytest

from fisherline_workers import threads
from fisherline_workers.pool_process import PoolProcess
from fisherline_workers.simulate.mammograms import simulate_study
from tests.support.stack import fisherline, written_verdicts

OF_OTHER_COMMANDS = {
    *("alembic", "celery", "fastapi", "httpx", "pandas", "pyarrow", "pynetdicom", "redis"),
    *("scipy.linalg", "scipy.spatial", "skimage", "sklearn", "uvicorn"),
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return simulate_study(tmp_path_factory.mktemp("study"), 7, mass=True, shape=(460, 350)).paths


def imported_by(*arguments):
    """By the command or by a process that it starts."""
    done = fisherline(*arguments, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_imports_no_numerical_library():
    loaded = imported_by("--help")
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "sqlalchemy", "pydantic", "pydicom", *OF_OTHER_COMMANDS}


def test_one_thread_or_several_give_the_same_verdict_and_screen_imports_little(study, tmp_path):
    fisherline("screen", *study, "--out", tmp_path / "one", "--workers", "1")  # it may compile
    loaded = imported_by("screen", *study, "--out", tmp_path / "four", "--workers", "4")
    assert {"sqlalchemy", "onnxruntime"} <= loaded
    assert not loaded & OF_OTHER_COMMANDS
    assert [each.name for each in (tmp_path / "four").rglob("*.sqlite*")] == ["ledger.sqlite"]
    (one,), (four,) = (written_verdicts(tmp_path / name).values() for name in ("one", "four"))
    assert one["outcome"] == "flagged"
    assert {**one, "decided_at": None} == {**four, "decided_at": None}


def test_work_is_spread_over_spare_cores_once_and_keeps_its_order():
    both = threading.Barrier(2, timeout=20)

    def work(number):
        both.wait()
        return number, threads.cores.get()

    def spread():
        threads.cores.set(2)
        return threads.map_on_cores(work, range(4))

    assert contextvars.copy_context().run(spread) == [(0, 1), (1, 1), (2, 1), (3, 1)]


def test_a_process_on_standby_is_not_waited_for_if_no_work_comes():
    with PoolProcess() as standby:
        pass
    assert standby.process.exitcode == -signal.SIGKILL
