"""Receiving by C-STORE, against Orthanc. storescu sends, and both sides sync before they answer."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from pydicom.uid import JPEGLosslessSV1

from tests.benchmarks.figure import Figure
from tests.benchmarks.rig import FULL_SIZE
from tests.benchmarks.turns import Load, images_a_second, views_of
from tests.support.orthanc import Orthanc
from tests.support.pushing import input_rows, peak_memory_mb, storescu_command, write_huge_object
from tests.support.stack import Stack

COMPRESSED_SHAPE = (2750, 2294)
LOADS = {
    "27 MB images": Load(FULL_SIZE, 2),
    "130 kB images": Load((256, 256), 25),
    "3 MB compressed images": Load(COMPRESSED_SHAPE, 12, 1, JPEGLosslessSV1),
    "3 MB compressed images from four senders": Load(COMPRESSED_SHAPE, 16, 4, JPEGLosslessSV1),
}
TUNED = {"MaximumPduLength": 131_072, "StoreMD5ForAttachments": False}
NO_DELAY = "TCP_NODELAY"  # dcmtk, in Orthanc and storescu, reads this from the environment


def speeds(folder, stack, orthanc, loads):
    before = len(input_rows(stack.site))
    for name, load in loads.items():
        options = ["--propose-lossless"] if load.syntax else []
        ours = storescu_command(stack.settings["ingest__dicom_port"], *options)
        theirs = storescu_command(orthanc.dicom_port, *options, called="PACS")
        commands = {
            who: lambda paths, line=line: ["env", f"{NO_DELAY}=1", *line, *paths]
            for who, line in (("ours", ours), ("theirs", orthanc.inside(*theirs)))
        }
        rate = images_a_second(commands, load, views_of(load, folder), folder)
        yield Figure(f"Receive {name}", rate["ours"], "images/s", "Orthanc, tuned", rate["theirs"])
    sent = sum(load.images_in_all for load in loads.values())
    assert len(input_rows(stack.site)) == before + sent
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
        orthanc = Orthanc(folder / "orthanc", **TUNED)
        orthanc.options["env"] = {**os.environ, NO_DELAY: "1"}
        running.callback(orthanc.start().kill)
        yield from speeds(folder, stack, orthanc, LOADS)
        yield from memory(folder, stack, ingest)
