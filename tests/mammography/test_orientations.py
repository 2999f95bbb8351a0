"""The way that a mammogram is stored changes neither its verdict nor its reports."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest

from fisherline.domain.cases import Patient, Region
from fisherline.formats.dicom import read_submission
from fisherline.formats.orientation import Turn, hanging_turn, stated_orientation
from fisherline.model_file import read_model
from fisherline_services.results.renderers.dicom import ReportedStudy
from fisherline_workers.mammography.views import are_same_picture, open_view
from fisherline_workers.pipeline import SHIPPED_MAMMOGRAPHY_MODEL, Pipeline
from fisherline_workers.simulate.mammograms import simulate_study
from tests.support import dicom_files
from tests.support.dicom_reports import received
from tests.support.orientations import WAYS, orientation_as, point_as, store_as, stored_as
from tests.support.verdicts import verdict

SHAPE = (1100, 840)  # fine enough for calcifications
HUNG = [
    ("R", "CC", "P", "L"),
    ("L", "CC", "A", "R"),
    ("R", "XCCL", "P", "LH"),
    ("R", "MLO", "P", "FL"),
    ("L", "MLO", "A", "FR"),
    ("L", "MLO", "A", "RF"),
    ("R", "SIO", "P", "RF"),
    ("R", "ML", "P", "F"),
    ("L", "ML", "A", "F"),
    ("L", None, "A", "F"),
]


@pytest.mark.parametrize(("side", "view", "right", "down"), HUNG)
def test_every_orientation_is_turned_to_the_usual_hanging(side, view, right, down):
    hung = np.arange(15).reshape(5, 3)
    for way in WAYS:
        stored = stored_as(way, hung)
        turn = hanging_turn(stated_orientation(orientation_as(way, right, down)), side, view)
        assert np.array_equal(turn.pixels(stored), hung)
        assert np.array_equal(turn.back.pixels(hung), stored)
        corner = stored.shape[1] - 1, stored.shape[0] - 1
        assert turn.point(*point_as(way, 2, 1, hung.shape), *corner) == (2, 1)


@pytest.mark.parametrize("values", [[], ["CC"], ["", ""], ["A", "P"], ["L", "F"], ["A", "F", "R"]])
def test_an_orientation_that_is_not_a_mammograms_turns_nothing(values):
    assert hanging_turn(stated_orientation(values), "R", "CC") == Turn()


def opened(path, **changes):
    return open_view(replace(read_submission(path).input, **changes))


def test_a_header_that_puts_the_chest_wall_in_the_wrong_place_is_not_followed(tmp_path):
    for stale in (["P", "L"], ["R", "A"]):
        view = opened(dicom_files.save(dicom_files.view(PatientOrientation=stale), tmp_path / "a"))
        assert (view.turn, view.stored.orientation) == (Turn(), None)


def test_a_region_and_oblong_pixels_are_those_of_the_file(tmp_path):
    pixels = np.repeat(dicom_files.pixels(), 2, axis=1)
    image = dicom_files.view(pixels, ImagerPixelSpacing=[0.4, 0.2])
    usual = opened(dicom_files.save(image, tmp_path / "a"), regions=(Region(200, 300, 5),))
    for way in WAYS:
        region = Region(*point_as(way, 200, 300, pixels.shape), 5)
        view = opened(store_as(way, dicom_files.save(image, tmp_path / "a")), regions=(region,))
        assert np.array_equal(view.image, usual.image)
        assert np.array_equal(view.marked, usual.marked)
        (back,) = view.regions(view.marked)
        assert (back.x, back.y) == pytest.approx((region.x, region.y))
        assert are_same_picture(stored_as(way, view.signature()), usual.signature())


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """One study as it is usually stored, and twice more with each view stored in another way."""
    pipeline, made = Pipeline(read_model(SHIPPED_MAMMOGRAPHY_MODEL)), []
    for ways in (WAYS[:1] * 4, WAYS[:4], WAYS[4:]):
        study = simulate_study(
            tmp_path_factory.mktemp("s"), 1, mass=True, cluster=True, shape=SHAPE
        )
        inputs = [read_submission(each).input for each in map(store_as, ways, study.paths)]
        found = pipeline.screen(inputs)
        reported = ReportedStudy(
            verdict("mammography", study.uid, found.outcome, found.score, **found.detail),
            Patient(),
            {each.id: pydicom.dcmread(each.path) for each in inputs},
            found.pictures.get,
            "report-1",
        )
        made.append((dict(zip((each.id for each in inputs), ways, strict=True)), reported))
    return made


def test_scores_are_the_same_and_findings_are_in_the_stored_pixels(studies):
    usual = studies[0][1].verdict
    assert {each.finding["type"] for each in studies[0][1].marks} == {"mass", "calcification"}
    for ways, study in studies[1:]:
        assert study.verdict["breasts"] == usual["breasts"]
        for image, plain in zip(study.verdict["images"], usual["images"], strict=True):
            header = study.headers[image["id"]]
            assert (image["height"], image["width"]) == (header.Rows, header.Columns)
            assert image["orientation"] == list(header.PatientOrientation)
            for ours, theirs in zip(image["findings"], plain["findings"], strict=True):
                assert ours | {"x": 0, "y": 0} == theirs | {"x": 0, "y": 0}
                expected = point_as(ways[image["id"]], theirs["x"], theirs["y"], SHAPE)
                assert (ours["x"], ours["y"]) == pytest.approx(expected, abs=0.51)


def test_the_secondary_capture_looks_the_same(studies):
    usual, *others = (received("sc", study)[0].pixel_array.astype(int) for _, study in studies)
    for page in others:
        # The previews are JPEGs, and a mark's line may fall a pixel aside.
        assert (abs(page - usual) > 30).mean() < 0.001


def test_a_presentation_state_shows_the_whole_image_as_it_is_hung(studies):
    for _, study in studies[1:]:
        for state in received("gsps", study):
            image_id = state.ReferencedSeriesSequence[0].ReferencedImageSequence[0]
            stored, hung = (
                each.headers[image_id.ReferencedSOPInstanceUID].pixel_array
                for each in (study, studies[0][1])
            )
            numbers = np.arange(stored.size).reshape(stored.shape)
            shown = np.rot90(numbers, -state.get("ImageRotation", 0) // 90)
            shown = np.fliplr(shown) if state.get("ImageHorizontalFlip") == "Y" else shown
            assert np.array_equal(stored.ravel()[shown], hung)
            (area,) = state.DisplayedAreaSelectionSequence
            corners = area.DisplayedAreaTopLeftHandCorner, area.DisplayedAreaBottomRightHandCorner
            assert [numbers[y - 1, x - 1] for x, y in corners] == [shown[0, 0], shown[-1, -1]]
