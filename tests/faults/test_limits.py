"""Every stated limit refuses its input, by name, under a memory cap."""

import json
import re
import subprocess
import sys

import pytest

from tests.faults.over_limits import LIMITS


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")
@pytest.mark.long
def test_each_limit_refuses_under_a_memory_cap(tmp_path, pytestconfig):
    done = subprocess.run(
        [sys.executable, "-m", "tests.faults.over_limits", tmp_path],
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    answers = json.loads((tmp_path / "answers.json").read_text())
    wrong = {
        name: answers[name]
        for name, (refusal, _) in LIMITS.items()
        if not re.search(refusal, answers[name] or "")
    }
    assert wrong == {}, done.stderr
