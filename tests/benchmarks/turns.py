"""Receivers timed in turns, each time on studies that none of them has seen."""

import os
import statistics
import subprocess
import time
from typing import NamedTuple

import pydicom

from fisherline_workers.simulate.mammograms import simulate_study
from tests.benchmarks.rig import new_studies
from tests.support.dicom_files import transcoded

ROUNDS = 5  # after one that warms every side up


class Load(NamedTuple):
    """What is sent in one turn."""

    shape: tuple[int, int]
    studies: int
    senders: int = 1  # at once, each with whole studies
    syntax: str | None = None

    @property
    def images_in_all(self):
        return (1 + ROUNDS) * 4 * self.studies


def medians(measures):
    """Of each function's results, by its name. Whichever went first in a round goes last next."""
    results, order = {name: [] for name in measures}, list(measures)
    for _ in range(1 + ROUNDS):
        for name in order:
            results[name].append(measures[name]())
        order.reverse()
    return {name: statistics.median(each[1:]) for name, each in results.items()}


def views_of(load, folder):
    study = simulate_study(folder / "views", 1, mass=False, shape=load.shape)
    views = map(pydicom.dcmread, study.paths)
    return [transcoded(each, load.syntax) if load.syntax else each for each in views]


def images_a_second(commands, load, views, folder):
    """`commands` has, by receiver, a function from files to the command that sends them."""

    def turn(command):
        paths = new_studies(views, folder, load.studies)
        share = len(paths) // load.senders
        lines = [command(paths[n : n + share]) for n in range(0, len(paths), share)]
        os.sync()
        started = time.perf_counter()
        senders = [subprocess.Popen(line, stdout=subprocess.DEVNULL) for line in lines]
        assert [each.wait() for each in senders] == [0] * load.senders
        return len(paths) / (time.perf_counter() - started)

    return medians({name: lambda each=each: turn(each) for name, each in commands.items()})
