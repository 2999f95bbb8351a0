"""The wheel, installed away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support.servers import program
from tests.support.stack import FISHERLINE, fisherline, written_verdicts

ROOT = Path(__file__).parents[2]


def reuse_compiled_code(installed):
    """Numba takes its cache for current if the source has the same size and time."""
    for package in ROOT.glob("*/fisherline*"):
        for cached in package.rglob("__pycache__/*.nb[ic]"):
            source = cached.parents[1] / f"{cached.name.partition('.')[0]}.py"
            copy = installed / source.relative_to(package.parent)
            if copy.exists():
                shutil.copystat(source, copy)
                (copy.parent / "__pycache__").mkdir(exist_ok=True)
                shutil.copy(cached, copy.parent / "__pycache__")


@pytest.mark.slow
def test_the_demo_runs_from_the_wheel_and_says_that_it_is_simulated(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "installed")
    reuse_compiled_code(tmp_path / "installed")
    away = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(tmp_path / "installed")}}
    where = [sys.executable, "-c", "import fisherline_workers as w; print(w.__file__)"]
    assert subprocess.check_output(where, text=True, **away).startswith(str(tmp_path))

    fisherline("demo", "--out", "demo", **away)

    verdicts = written_verdicts(tmp_path / "demo").values()
    assert all(each["simulated"] for each in verdicts)
    seen = {(each["kind"], each["outcome"]) for each in verdicts}
    for kind in ("mammography", "cytology"):
        assert {(kind, "flagged"), (kind, "not_flagged")} <= seen


@pytest.mark.server
def test_a_read_only_installation_starts_without_a_home_folder(tmp_path):
    mount = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    read_only = [program("unshare"), "--mount", "--map-root-user", "sh", "-c", mount, ROOT]
    if subprocess.run([*read_only, "true"], capture_output=True, check=False).returncode:
        pytest.skip("mount namespaces are not allowed here")
    locked_down = {"PATH": os.environ["PATH"], "HOME": ROOT, "TMPDIR": tmp_path}

    # Numba gives up as its functions are defined, so none need be compiled.
    command = [*read_only, *FISHERLINE, "measure", "none.png"]
    done = subprocess.run(command, cwd=tmp_path, env=locked_down, capture_output=True, text=True)

    assert done.stderr.startswith("none.png: It does not exist"), done.stderr
    assert list(tmp_path.iterdir()) == []
