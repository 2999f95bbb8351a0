"""`python -m tests.faults.over_limits FOLDER [NAME...]` writes FOLDER/answers.json."""

import json
import multiprocessing
import re
import resource
import sys
from pathlib import Path

from fisherline.errors import FisherlineError
from tests.faults.over_limits import LIMITS
from tests.support.dicom_files import view
from tests.support.micrographs import smear

HEADROOM_BYTES = 300 * 2**20  # above what the libraries take


def _provoke(name, folder):
    used_kb = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    resource.setrlimit(resource.RLIMIT_DATA, (used_kb * 1024 + HEADROOM_BYTES,) * 2)
    (folder / "in").mkdir(parents=True)
    try:
        said = LIMITS[name][1](folder / "in")
    except FisherlineError as error:
        said = error.args
    (folder / "said").write_text(str(said)[-2000:])


def main(folder, names):
    """Each in a fork, since a reader in native code aborts when it gets no memory."""
    view(), smear()
    answers = {}
    for name in names or LIMITS:
        child = multiprocessing.get_context("fork").Process(
            target=_provoke, args=(name, folder / name)
        )
        child.start()
        child.join()
        answers[name] = None if child.exitcode else (folder / name / "said").read_text()
    (folder / "answers.json").write_text(json.dumps(answers, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
