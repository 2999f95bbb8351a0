"""`train` and `evaluate mammography` as whole commands, on a manifest and one ten times as long."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.commands import run, tenfold
from tests.benchmarks.figure import Figure
from tests.support.mass_sets import labelled_rows, write_manifest

IMAGES = 40  # two of each patient


def figures() -> Iterator[Figure]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        rows = labelled_rows(folder, patients=10 * IMAGES // 2)

        def command(*arguments):
            def measure(images):
                return run(folder, *arguments, write_manifest(folder / "set.csv", rows[:images]))

            return tenfold(f"`{' '.join(arguments)}`, {{}} images", IMAGES, measure)

        yield from command("train", "mammography")
        yield from command("evaluate", "mammography")
        yield from command("evaluate", "mammography", "--method", "gabor")
