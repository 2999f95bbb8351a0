"""Receiving by C-STORE, against Orthanc. storescu sends, and both sides sync before they answer."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pydicom

from fisherline_workers.simulate.mammograms import simulate_study
from tests.benchmarks.figure import Figure
from tests.benchmarks.rig import new_studies
from tests.support.orthanc import Orthanc
from tests.support.pushing import input_rows, peak_memory_mb, storescu_command, write_huge_object
from tests.support.stack import Stack

ROUNDS = 3
SIZES = {"27 MB images": ((4096, 3328), 3), "130 kB images": ((256, 256), 15)}  # shape, studies
TUNED = {"MaximumPduLength": 131_072, "StoreMD5ForAttachments": False}
NO_DELAY = {**os.environ, "TCP_NODELAY": "1"}  # dcmtk, in Orthanc and storescu, reads this


def images_a_second(command, paths, environment):
    os.sync()
    start = time.perf_counter()
    subprocess.run([*command, *paths], check=True, env=environment)
    return len(paths) / (time.perf_counter() - start)


def speeds(folder, stack, plain, tuned):
    ours = storescu_command(stack.settings["ingest__dicom_port"])
    senders = {
        "ours": (ours, None),
        "plain": (plain.inside(*storescu_command(plain.dicom_port, called="PACS")), None),
        "ours tuned": (ours, NO_DELAY),
        "tuned": (tuned.inside(*storescu_command(tuned.dicom_port, called="PACS")), NO_DELAY),
    }
    sent, before = 0, len(input_rows(stack.site))
    for name, (shape, studies) in SIZES.items():
        study = simulate_study(folder / "views", 1, mass=False, shape=shape)
        views = [pydicom.dcmread(path) for path in study.paths]
        rates = {who: [] for who in senders}
        for _ in range(ROUNDS):
            for who, (command, environment) in senders.items():
                paths = new_studies(views, folder, studies)
                rates[who].append(images_a_second(command, paths, environment))
            sent += len(paths)
        rate = {who: statistics.median(each) for who, each in rates.items()}
        yield Figure(f"Receive {name}", rate["ours"], "images/s", "Orthanc", rate["plain"])
        yield Figure(
            f"Receive {name}, TCP_NODELAY at the sender",
            rate["ours tuned"],
            "images/s",
            "Orthanc, tuned",
            rate["tuned"],
        )
    assert len(input_rows(stack.site)) == before + 2 * sent
    for orthanc in (plain, tuned):
        assert orthanc.rest.get("/statistics").json()["CountInstances"] == sent


def memory(folder, stack, ingest):
    command = storescu_command(stack.settings["ingest__dicom_port"])
    for megabytes in (1, 2000):
        subprocess.run([*command, write_huge_object(folder, megabytes)], check=True)
        name = f"Ingest's peak memory after an object of {megabytes:,} MB"
        yield Figure(name, peak_memory_mb(ingest.process.pid), "MB")


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name, ExitStack() as running:
        folder = Path(name)
        stack = Stack(folder)
        running.callback(stack.close)
        ingest = stack.start("ingest")
        plain, tuned = Orthanc(folder / "plain"), Orthanc(folder / "tuned", **TUNED)
        tuned.options["env"] = NO_DELAY
        for orthanc in (plain, tuned):
            running.callback(orthanc.start().kill)
        yield from memory(folder, stack, ingest)
        yield from speeds(folder, stack, plain, tuned)
