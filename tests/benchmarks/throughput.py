"""Cases a second through Celery, Redis and PostgreSQL, with warm workers."""

import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib import import_module

import numpy as np
import pydicom
from sqlalchemy import select

from fisherline.formats.sources import Options, discover
from fisherline.ledger.schema.screening import cases as schema_cases
from fisherline.ledger.screening import cases
from fisherline.model_file import read_model
from fisherline.settings.worker import WorkerSettings
from fisherline_services.ingest.intake import FileHandling, Intake
from fisherline_workers.pipeline import SHIPPED_MAMMOGRAPHY_MODEL, Pipeline
from fisherline_workers.process import confine
from fisherline_workers.simulate.mammograms import simulate_study
from tests.benchmarks import rig
from tests.benchmarks.figure import Figure
from tests.support.pushing import storescu_command
from tests.support.servers import Server
from tests.support.sites import activate

ROUNDS = 3
CLOSE_ROUNDS = 5  # beside the bare pipeline, where the gap is little more than the noise
STUDIES = 30  # 3.3 GB
SPECIMENS = 4000
STOCK_TASKS = 2000


def rate(count, timed):
    """A second, and a CPU second of every process that takes part."""
    os.sync()
    started, cpu = time.perf_counter(), rig.cpu_seconds()
    timed()
    return count / np.array([time.perf_counter() - started, rig.cpu_seconds() - cpu])


def rates(count, *works, rounds=ROUNDS):
    """The median of each, in rounds that take turns. A work returns the part that is timed."""
    return np.median([[rate(count, work()) for work in works] for _ in range(rounds)], axis=0)


def by_both_clocks(name, ours, unit, peer, theirs):
    yield Figure(name, ours[0], f"{unit}/s", peer, theirs[0])
    yield Figure("… by CPU time", ours[1], f"{unit} a CPU second", peer, theirs[1])


@cache
def pipeline():
    return Pipeline(read_model(SHIPPED_MAMMOGRAPHY_MODEL))


def screen_bare(inputs):
    return pipeline().screen(inputs).outcome


@contextmanager
def bare_pipeline(studies):
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(2, spawn, confine, (WorkerSettings(),)) as pool:
        list(pool.map(screen_bare, studies[:4]))
        yield lambda: lambda: list(pool.map(screen_bare, studies))


def until_decided(stack, count, begin):
    total = rig.verdict_count(stack.site) + count

    def timed():
        begin()
        while rig.verdict_count(stack.site) < total - count / 4:
            time.sleep(0.25)  # asking often would take the workers' time
        rig.wait_for_verdicts(stack.site, total)

    return timed


def distinct_studies(folder):
    """No two files are alike, nor are their pixels."""
    study = simulate_study(folder / "views", 1, mass=True, shape=rig.FULL_SIZE)
    views = [pydicom.dcmread(path) for path in study.paths]
    for number in range(STUDIES):
        for view in views:
            row = 2 * view.Columns
            view.PixelData = view.PixelData[row:] + view.PixelData[-row:]
        (folder / str(number)).mkdir()
        yield list(discover(rig.new_studies(views, folder / str(number), 1), Options()))


def mammograms(stack):
    studies = list(distinct_studies(stack.folder))
    arrivals = [each for study in studies for each in study]
    # Its blobs are links to these files, so both sides read the same bytes on the disk.
    intake = Intake(stack.site, "benchmark", FileHandling.SPOOLED)

    def screen_stored():
        def queue():
            with stack.site.ledger.write() as tx:
                cases.rescreen(
                    tx, tx.execute(select(schema_cases.c.id)).scalars().all(), "For the benchmark."
                )

        return until_decided(stack, STUDIES, queue)

    stack.start("worker")
    second = stack.start("worker")
    until_decided(stack, STUDIES, lambda: intake.receive(arrivals))()
    with bare_pipeline([[each.input for each in study] for study in studies]) as screen_barely:
        two, bare = rates(STUDIES, screen_stored, screen_barely, rounds=CLOSE_ROUNDS)
    second.stop()
    (one,) = rates(STUDIES, screen_stored, rounds=1)
    stack.start("worker")
    name = "Full-size studies in distinct files, queued to committed verdict"
    yield from by_both_clocks(name, two, "studies", "bare pipeline, same cores", bare)
    yield Figure("The same, two workers", two[0], "studies/s", "one worker", one[0])


def stock_celery_rate(stack):
    os.environ["STOCK_CELERY_URL"] = stack.redis.url.removesuffix("/0") + "/1"
    peer = import_module("tests.benchmarks.stock_celery")
    command = [sys.executable, "-m", "celery", "-A", peer.__name__, "worker", "-c", "2"]
    worker = Server(command, stack.folder / "stock.log").start()

    def run(count):
        results = [peer.nothing.delay(number) for number in range(count)]
        assert [each.get() for each in results] == list(range(count))

    try:
        run(100)
        return rates(STOCK_TASKS, lambda: lambda: run(STOCK_TASKS))[0]
    finally:
        worker.kill()


def specimens(stack):
    intake = Intake(stack.site, "benchmark", FileHandling.COPY)

    def from_intake():
        found = list(discover([rig.new_table(stack.folder, SPECIMENS)], Options()))
        return until_decided(stack, SPECIMENS, lambda: intake.receive(found))

    def from_upload():
        return until_decided(stack, SPECIMENS, uploading(stack, SPECIMENS))

    from_upload()()
    ours = rates(SPECIMENS, from_intake, from_upload)
    stock = stock_celery_rate(stack)
    for start, value in zip(("intake", "upload of their CSV"), ours, strict=True):
        name = f"Table specimens, from {start} to committed verdict"
        yield from by_both_clocks(name, value, "cases", "stock Celery, empty tasks", stock)


def tenfold(name, size, send):
    """From new services each time, so that their peak memory is that of this load alone."""
    seconds, megabytes = [], []
    for count in (size, 10 * size):
        with rig.durable_cluster() as stack:
            activate(stack.site, stack.table_model)
            parts = {
                "ingest": stack.start("ingest"),
                "a worker": stack.start("worker", "--workers", "2"),
            }
            until_decided(stack, size // 4, send(stack, size // 4))()
            seconds.append(1 / rate(1, until_decided(stack, count, send(stack, count)))[0])
            megabytes.append({who: rig.peak_mb(part) for who, part in parts.items()})
    peer = f"{size:,} of them"
    yield Figure(
        f"{10 * size:,} {name}, sent to committed verdict", seconds[1], "s", peer, seconds[0]
    )
    for who, peak in megabytes[1].items():
        yield Figure(f"… peak memory of {who}", peak, "MB", peer, megabytes[0][who])


def uploading(stack, count):
    table = rig.new_table(stack.folder, count)
    return lambda: rig.upload(stack, table)


def pushing(stack, count):
    study = simulate_study(stack.folder / "views", 1, mass=True, shape=(256, 192))
    paths = rig.new_studies([pydicom.dcmread(path) for path in study.paths], stack.folder, count)
    command = storescu_command(stack.settings["ingest__dicom_port"])
    return lambda: subprocess.run([*command, *paths], check=True)


def figures() -> Iterator[Figure]:
    with rig.durable_cluster() as stack:
        activate(stack.site, stack.table_model)
        stack.start("ingest")
        yield from mammograms(stack)
        yield from specimens(stack)
    yield from tenfold("specimens in one upload", 2000, uploading)
    yield from tenfold("small studies by C-STORE", 10, pushing)
