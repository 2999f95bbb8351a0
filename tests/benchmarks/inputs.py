"""How fast cell tables become submissions."""

import csv
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from fisherline.formats.sources import Options, discover
from tests.benchmarks.figure import Figure

CELLS, FEATURES = 100, 43


def write_table(path: Path, specimens: int) -> Path:
    values = np.random.default_rng(0).lognormal(size=(10, CELLS, FEATURES))
    blocks = [[",".join(f"{value:.6g}" for value in cell) for cell in each] for each in values]
    with path.open("w") as file:
        print("specimen", *(f"feature_{index}" for index in range(FEATURES)), sep=",", file=file)
        for specimen in range(specimens):
            file.writelines(f"S{specimen},{row}\n" for row in blocks[specimen % len(blocks)])
    return path


def ours(path: Path) -> int:
    return sum(1 for _ in discover([path], Options()))


def plain_loop(path: Path) -> int:
    rows = defaultdict(list)
    with path.open(newline="") as file:
        next(file)
        for specimen, *cells in csv.reader(file):
            rows[specimen].append([float(cell) for cell in cells])
    return len([np.array(cells).tobytes() for cells in rows.values()])


def specimens_a_second(read: Callable[[Path], int], path: Path, repeats: int = 1) -> float:
    started = time.process_time()
    specimens = sum(read(path) for _ in range(repeats))
    return specimens / (time.process_time() - started)


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        small = write_table(Path(folder, "small.csv"), 1)
        large = write_table(Path(folder, "large.csv"), 5000)
        ours(small)  # pays for the imports
        yield Figure(
            f"Reading a table of 5,000 specimens × {CELLS} cells × {FEATURES} features",
            specimens_a_second(ours, large),
            "specimens a CPU second",
            "Python's csv module",
            specimens_a_second(plain_loop, large),
        )
        milliseconds = 1000 / specimens_a_second(ours, small, repeats=200)
        yield Figure("Reading a table of one specimen", milliseconds, "CPU ms")
