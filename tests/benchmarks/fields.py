"""Intake of one specimen with many fields, and with four times as many, through each feed.

A ratio of 4 is work in proportion. Each function prepares a site, and returns the timed part.
"""

import io
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from fisherline.domain.cases import Kind
from fisherline.formats.sources import Options, discover
from fisherline.settings.ingest import WatchedFolder
from fisherline_services.ingest.named_paths import NamedPaths
from fisherline_services.ingest.watched.watcher import Watcher
from tests.benchmarks.figure import Figure
from tests.support.micrographs import dicom_field
from tests.support.pushing import input_rows, listening, storescu_command
from tests.support.servers import free_port
from tests.support.sites import new_site
from tests.support.uploading import Sender

FEW, MANY = 400, 1600
ROUNDS = 3


def fields(count):
    files = {}
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 255, (count, 32, 32))):
        Image.fromarray(pixels.astype(np.uint8)).save(content := io.BytesIO(), "png")
        files[f"S1/field{number}.png"] = content.getvalue()
    return files


def saved(folder, files):
    (folder / "S1").mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def one_upload(site, folder, files):
    sender = Sender(site)
    sender.upload({"note.txt": b"The first request sets up the application."})
    return lambda: sender.upload(files)


def an_upload_each(site, folder, files):
    sender = Sender(site)
    sender.upload({"note.txt": b"The first request sets up the application."})
    return lambda: [sender.upload({name: content}) for name, content in files.items()]


def c_store(site, folder, files):
    folder.mkdir()
    noise = np.random.default_rng(0).integers(0, 255, (len(files), 32, 32), np.uint8)
    paths = [dicom_field(folder / f"{n}.dcm", pixels).path for n, pixels in enumerate(noise)]

    def send():
        with listening(site):
            command = storescu_command(site.settings.ingest.dicom_port)
            subprocess.run(["env", "TCP_NODELAY=1", *command, *paths], check=True)

    return send


def watched_folder(site, folder, files):
    watcher = Watcher(site, WatchedFolder(path=saved(folder, files), kind=Kind.CYTOLOGY))
    watcher.step()
    site.ledger.clock.advance(60)
    return watcher.step


def screen_command(site, folder, files):
    saved(folder, files)
    return lambda: NamedPaths(site).take_in(discover([folder], Options(kind=Kind.CYTOLOGY)))


FEEDS = {
    "in one upload": one_upload,
    "in a watched folder": watched_folder,
    "named to `screen`": screen_command,
    "in an upload each": an_upload_each,
    "by C-STORE": c_store,
}


def seconds(prepare, count):
    with tempfile.TemporaryDirectory() as name:
        site = new_site(Path(name, "site"), ingest={"dicom_port": free_port()})
        timed = prepare(site, Path(name, "drop"), fields(count))
        started = time.perf_counter()
        timed()
        elapsed = time.perf_counter() - started
        rows = input_rows(site)
        assert len(rows) == count and len({row.case_id for row in rows}) == 1
        site.ledger.close()
    return elapsed


def figures() -> Iterator[Figure]:
    for how, prepare in FEEDS.items():
        seconds(prepare, 20)
        rounds = [(seconds(prepare, FEW), seconds(prepare, MANY)) for _ in range(ROUNDS)]
        few, many = map(statistics.median, zip(*rounds, strict=True))
        yield Figure(f"A specimen's {MANY:,} fields, {how}", many, "s", f"{FEW} fields", few)
