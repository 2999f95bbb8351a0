"""Whole commands, start-up included, on an input and on one ten times its size."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pydicom

from fisherline_workers.simulate.mammograms import simulate_study
from tests.benchmarks import rig
from tests.benchmarks.figure import Figure
from tests.support.stack import FISHERLINE

RELEASE = "961434e"
REPOSITORY = Path(__file__).parents[2]
PACKAGES = ("shared", "services", "workers")
ROUNDS = 5

# A child starts with its parent's peak memory, so it is measured from a small go-between.
MEASURED = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def run(folder, *arguments, **environment):
    """Seconds, and the peak memory of its largest process in MB."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    command = [FISHERLINE[0], "-c", MEASURED, *FISHERLINE, *arguments]
    started = time.perf_counter()
    peak_kb = subprocess.check_output(command, cwd=folder, env={**os.environ, **environment})
    return time.perf_counter() - started, int(peak_kb) / 1024


def released_code(folder):
    """The environment in which the same command runs the first release."""
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE, *PACKAGES], cwd=REPOSITORY)
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    return {"PYTHONPATH": os.pathsep.join(str(folder / each) for each in PACKAGES)}


def beside_the_release(folder, study):
    """Medians of runs that take turns, after one of each that leaves its compiled code."""
    command = [*FISHERLINE, "screen", *study.paths, "--out", "out"]

    def seconds(environment):
        started, cpu = time.perf_counter(), sum(os.times()[2:4])
        subprocess.check_output(command, cwd=folder, env={**os.environ, **environment})
        return time.perf_counter() - started, sum(os.times()[2:4]) - cpu

    def fresh_and_again(environment):
        shutil.rmtree(folder / "out", ignore_errors=True)
        return *seconds(environment), seconds(environment)[0]

    sides = ({}, released_code(folder / "release"))
    rounds = [list(map(fresh_and_again, sides)) for _ in range(1 + ROUNDS)]
    ours, theirs = np.median(rounds[1:], axis=0)
    names = ("`screen` one full-size study, second run", "… CPU time", "… into the same `--out`")
    for name, our, their in zip(names, ours, theirs, strict=True):
        yield Figure(name, our, "s", "release 0.1.0", their)


def written(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.nb?")}


def tenfold(name, size, measure):
    (small_s, small_mb), (large_s, large_mb) = measure(size), measure(10 * size)
    name, peer = name.format(f"{10 * size:,}"), f"{size:,} of them"
    yield Figure(name, large_s, "s", peer, small_s)
    yield Figure("… peak memory", large_mb, "MB", peer, small_mb)


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = rig.table_model(folder)
        study = simulate_study(folder / "study", 7, mass=True, shape=rig.FULL_SIZE)
        small = simulate_study(folder / "small", 7, mass=True, shape=(256, 192))
        views = [pydicom.dcmread(path) for path in small.paths]

        def screen(*arguments, **environment):
            return run(folder, "screen", *arguments, "--out", "out", **environment)

        def studies(count):
            (folder / str(count)).mkdir()
            rig.new_studies(views, folder / str(count), count)
            return screen(str(count))

        def specimens(count):
            return screen(rig.new_table(folder, count), "--model", model)

        def training(verb):
            def measure(count):
                table = rig.new_table(folder, count, labelled=True)
                return run(folder, verb, "cytology", table, "--positive", "carcinoma")

            return measure

        yield Figure("`--help`", min(run(folder, "--help")[0] for _ in range(3)), "s")
        cache = {"NUMBA_CACHE_DIR": str(folder / "numba")}
        first, compiled = screen(*study.paths, **cache)[0], written(folder / "numba")
        second = screen(*study.paths, **cache)[0]
        assert compiled and written(folder / "numba") == compiled, "the second run compiled"
        yield from beside_the_release(folder, study)
        yield Figure("… first run, which compiles", first, "s", "second run", second)
        yield from tenfold("`screen` {} studies", 30, studies)
        yield from tenfold("`screen` {} table specimens", 2000, specimens)
        for verb in ("train", "evaluate"):
            yield from tenfold(f"`{verb} cytology`, {{}} specimens", 50, training(verb))
