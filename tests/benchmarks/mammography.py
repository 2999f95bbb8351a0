"""Screening a mammogram and selecting features, beside stock libraries. CPU time."""

import os
import re
import subprocess
import sys
import time
import timeit
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pydicom
from pydicom.pixels import apply_voi_lut, pixel_array

from fisherline.formats.dicom import read_submission
from fisherline.model_file import read_model
from fisherline_workers.pipeline import SHIPPED_MAMMOGRAPHY_MODEL, Pipeline
from fisherline_workers.simulate.mammograms import simulate_study
from fisherline_workers.stats.greedy import select_greedily
from tests.benchmarks.figure import Figure

# What a Celery worker's child imports, then one study. Linux counts the peak in VmHWM.
_WORKER = """
import sys
from pathlib import Path
import fisherline_workers.celery_app
from fisherline.formats.dicom import read_submission
from fisherline.model_file import read_model
from fisherline_workers.pipeline import SHIPPED_MAMMOGRAPHY_MODEL, Pipeline
inputs = [read_submission(Path(each)).input for each in sys.argv[1:]]
screening = Pipeline(read_model(SHIPPED_MAMMOGRAPHY_MODEL)).screen(inputs)
assert all(each["screened"] for each in screening.detail["images"])
print(Path("/proc/self/status").read_text())
"""


def _ms(action, repeat=7):
    return 1000 * min(timeit.repeat(action, timer=time.process_time, repeat=repeat, number=1))


def _file_to_verdict() -> Figure:
    path = Path(os.environ["FISHERLINE_REFERENCE_DATA"]) / "dicom" / "GH133.dcm"
    pipeline = Pipeline(read_model(SHIPPED_MAMMOGRAPHY_MODEL))

    def ours():
        assert pipeline.screen([read_submission(path).input]).score is not None

    def stock():
        dataset = pydicom.dcmread(path)
        apply_voi_lut(pixel_array(dataset, decoding_plugin="gdcm"), dataset)

    peer = "pydicom with GDCM, decode and window only"
    return Figure("GH133.dcm: file to verdict, warm", _ms(ours), "ms CPU", peer, _ms(stock))


def _greedy_selection() -> Figure:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.feature_selection import SequentialFeatureSelector

    rng = np.random.default_rng(0)
    positive = np.arange(2400) % 2 == 0
    rows = rng.normal(size=(2400, 100)) + np.outer(positive, rng.normal(0, 0.2, 100))
    rows = rows @ rng.normal(size=(100, 100))
    # The same criterion as ours, accuracy on the training set: one fit a candidate, not five.
    stock = SequentialFeatureSelector(
        LinearDiscriminantAnalysis(), n_features_to_select=41, cv=[(np.arange(2400),) * 2]
    )
    return Figure(
        "Greedy selection: 41 of 100 features, 2,400 regions",
        _ms(lambda: select_greedily(rows, positive, 41)),
        "ms CPU",
        "scikit-learn SequentialFeatureSelector",
        _ms(lambda: stock.fit(rows, positive), repeat=1),
    )


def _peak_memory() -> Figure:
    with TemporaryDirectory() as folder:
        study = simulate_study(Path(folder), 1, mass=True, shape=(4096, 3328))
        status = subprocess.check_output([sys.executable, "-c", _WORKER, *study.paths], text=True)
    kilobytes = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    return Figure("Four views of 3328 × 4096: a worker's peak memory", kilobytes * 1024 / 1e6, "MB")


def figures() -> Iterator[Figure]:
    yield _file_to_verdict()
    yield _greedy_selection()
    yield _peak_memory()
