"""The manual's export of a timm network, imported and compared with PyTorch itself."""

import re
from pathlib import Path

import cv2
import pydicom
import pytest
import torch
from typer.testing import CliRunner

from fisherline.model_file import read_model
from fisherline_services.cli import application
from fisherline_workers.pipeline import Pipeline
from fisherline_workers.simulate.mammograms import simulate_study
from tests.support.mass_sets import inputs_of

MANUAL = Path(__file__).parents[2] / "docs/models.md"


def test_the_documented_export_scores_as_it_does_in_pytorch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1], names)
    done = CliRunner().invoke(application(), "model import net.onnx --threshold 0.5 --out m")
    assert done.exit_code == 0, done.exception
    monkeypatch.chdir(tmp_path.parent)  # away from the exporter's file of weights
    study, expected = simulate_study(tmp_path / "study", 1, mass=True, shape=(920, 700)), {}
    for image in map(pydicom.dcmread, study.paths):
        grey = pydicom.pixels.apply_voi_lut(image.pixel_array, image) / 4095
        left = grey[:, ::-1] if image.ImageLaterality == "R" else grey
        small = cv2.resize(left, (384, 512), interpolation=cv2.INTER_AREA)
        logit = names["net"](torch.tensor(small).float()[None, None])
        expected[image.SOPInstanceUID] = logit.sigmoid().item()
    result = Pipeline(read_model(tmp_path / "m")).screen(inputs_of(study))
    scores = {each["id"]: each["score"] for each in result.detail["images"]}
    assert scores == pytest.approx(expected, abs=1e-5)
    assert result.score == max(scores.values())
