"""The wheel, installed away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from tests.support.stack import fisherline, written_verdicts

ROOT = Path(__file__).parents[2]


def test_the_demo_runs_from_the_wheel_and_says_that_it_is_simulated(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "installed")
    away = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(tmp_path / "installed")}}
    where = [sys.executable, "-c", "import fisherline_workers as w; print(w.__file__)"]
    assert subprocess.check_output(where, text=True, **away).startswith(str(tmp_path))

    fisherline("demo", "--out", "demo", **away)

    verdicts = written_verdicts(tmp_path / "demo").values()
    assert all(each["simulated"] for each in verdicts)
    seen = {(each["kind"], each["outcome"]) for each in verdicts}
    for kind in ("mammography", "cytology"):
        assert {(kind, "flagged"), (kind, "not_flagged")} <= seen
