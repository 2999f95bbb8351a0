"""What the systemd unit takes away from the service leaves it able to work."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import program

UNIT = (Path(__file__).parents[2] / "deploy/systemd/fisherline@.service").read_text()
ASK = """
import pathlib, sys
from fisherline_services.ingest.watched.folder_scan import _is_open_for_writing
print(_is_open_for_writing(pathlib.Path(sys.argv[1])))
"""


def capabilities(setting):
    return set(re.search(f"(?m)^{setting}=(.*)", UNIT)[1].lower().replace("cap_", "+").split())


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's file")
def test_with_its_capabilities_it_sees_that_another_user_is_still_writing_a_file(tmp_path):
    held = capabilities("CapabilityBoundingSet") & capabilities("AmbientCapabilities")
    confined = [
        program("setpriv"),
        "--inh-caps=-all",
        f"--bounding-set={','.join(['-all', *held])}",
    ]
    table = tmp_path / "cells.csv"
    with table.open("w"):
        table.chmod(0o644)
        shutil.chown(table, "nobody")
        answer = subprocess.check_output([*confined, sys.executable, "-c", ASK, table], text=True)
    assert answer == "True\n"
