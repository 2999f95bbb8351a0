"""A whole night through the real services, and what each part of the system spent on it."""

import subprocess
import time
from collections.abc import Iterator
from itertools import cycle

import pydicom
from sqlalchemy import text

from fisherline_workers.simulate.mammograms import simulate_study
from tests.benchmarks import rig
from tests.benchmarks.figure import Figure
from tests.support.destinations import AT_ONCE
from tests.support.pushing import peak_memory_mb, storescu_command
from tests.support.sites import activate
from tests.support.waiting import wait_for

STUDIES, SPECIMENS, FULL_SIZE_STUDIES = 4_000, 2_000, 40
SMALL, SMALL_MM_PER_PX = (192, 144), 0.6
HOURS_AT_MOST = 3


def originals(folder, shape, kinds, mm_per_px=None):
    for seed in range(kinds):
        study = simulate_study(folder / "views", seed, mass=seed % 5 == 0, shape=shape)
        views = [pydicom.dcmread(path) for path in study.paths]
        for view in views if mm_per_px else ():
            view.ImagerPixelSpacing = view.PixelSpacing = [mm_per_px, mm_per_px]
        yield views


class Night:
    def __init__(self, stack):
        self.stack, self.cases, self.reports = stack, 0, stack.folder / "reports"
        self.reports.mkdir()
        url = self.reports.as_uri()
        stack.settings["destinations"] = [
            {"name": "pacs", "url": url, "send": ["cad-sr"]},
            {"name": "lab", "url": url, "send": ["oru"], "kinds": ["cytology"], **AT_ONCE},
        ]
        activate(stack.site, stack.table_model)
        self.parts = {
            "ingest": stack.start("ingest"),
            "workers": stack.start("worker", "--workers", "2"),
            "results": stack.start("results"),
            "PostgreSQL": stack.postgres,
            "Redis": stack.redis,
        }

    def push(self, studies, at_once, views):
        command = storescu_command(self.stack.settings["ingest__dicom_port"])
        for _, each in zip(range(studies // at_once), cycle(views)):
            subprocess.run(
                [*command, *rig.new_studies(each, self.stack.folder, at_once)], check=True
            )
        return studies

    def upload(self, specimens):
        rig.upload(self.stack, rig.new_table(self.stack.folder, specimens))
        return specimens

    def stage(self, name, send):
        """Send cases, wait until each has been reported, and give the costs of one."""
        before, started = self.costs(), time.monotonic()
        sent = send()
        self.cases += sent
        rig.wait_for_verdicts(self.stack.site, self.cases, HOURS_AT_MOST * 3600)
        wait_for(self.all_reported, "the reports", HOURS_AT_MOST * 3600)
        seconds, after = time.monotonic() - started, self.costs()
        assert rig.verdict_count(self.stack.site) == self.cases
        yield Figure(f"{sent:,} {name}, first sent to last reported", seconds, "s")
        for (what, unit), value in after.items():
            yield Figure(f"… {what}", (value - before[what, unit]) / sent, unit)

    def all_reported(self):
        time.sleep(1)  # listing thousands of files is no free question
        return sum(not each.name.startswith(".") for each in self.reports.iterdir()) == self.cases

    def costs(self):
        with self.stack.site.ledger.read() as tx:
            ledger = tx.execute(text("SELECT pg_database_size(current_database())")).scalar()
        blobs = sum(each.size for each in self.stack.site.blobs.listing())
        cpu = {(name, "CPU ms a case"): 1000 * rig.cpu_seconds(p) for name, p in self.parts.items()}
        return {**cpu, ("ledger", "kB a case"): ledger / 1000, ("blobs", "kB a case"): blobs / 1000}


def figures() -> Iterator[Figure]:
    with rig.durable_cluster(ingest__quiet_seconds=60) as stack:
        night = Night(stack)
        small = list(originals(stack.folder, SMALL, 20, SMALL_MM_PER_PX))
        full = list(originals(stack.folder, rig.FULL_SIZE, 2))
        list(night.stage("to warm up", lambda: night.push(10, 5, small) + night.upload(300)))
        yield from night.stage("small studies", lambda: night.push(STUDIES, 100, small))
        yield from night.stage("table specimens", lambda: night.upload(SPECIMENS))
        yield from night.stage("full-size studies", lambda: night.push(FULL_SIZE_STUDIES, 4, full))
        for name in ("ingest", "results"):
            yield Figure(
                f"Peak memory of {name}", peak_memory_mb(night.parts[name].process.pid), "MB"
            )
        stack.run("verify")
