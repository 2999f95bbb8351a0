"""Images are hung alike however they are stored, on the case page and in the report."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from fisherline.domain.cases import Kind
from fisherline.domain.roles import Role
from fisherline.domain.verdicts import Outcome, Screening
from fisherline.formats.dicom import read_submission
from fisherline_services.results.orientations import with_orientations
from fisherline_services.results.screen_outputs import ReportedCase, write_outputs
from fisherline_workers.simulate.mammograms import simulate_study
from tests.support.browser import browser, page
from tests.support.dashboard import served
from tests.support.orientations import WAYS, orientation_as, point_as, store_as, stored_as
from tests.support.sites import (
    activate,
    bearer,
    current_verdicts,
    decide_waiting,
    receive,
    weightless_model,
)
from tests.support.verdicts import finding, jpeg, mammogram, study

__all__ = ["browser", "page"]

SHAPE, SPOT = (300, 200), (50, 90)  # of a hung image; the spot is x, y
HUNG = {
    "R CC": "P L",
    "L CC": "A R",
    "R MLO": "P FL",
    "L MLO": "A FR",
    "R ML": "P F",
    "L ML": "A F",
}


def marked_image(name, way, keep, **more):
    """Its picture is black, but for a white spot under its mark."""
    pixels = np.zeros(SHAPE, np.uint8)
    pixels[SPOT[1] - 6 : SPOT[1] + 7, SPOT[0] - 6 : SPOT[0] + 7] = 255
    stored, file = stored_as(way, pixels), BytesIO()
    Image.fromarray(stored).save(file, "JPEG")
    size = {"height": len(stored), "width": stored.shape[1], "mm_x": 0.8, "mm_y": 0.8}
    mark = finding(0.9, *point_as(way, *SPOT, SHAPE))
    return mammogram(*name.split(), mark, picture=keep(file.getvalue()), **size, **more)


def assert_hung(page, count, films=".film"):
    """From one screenshot: each white spot is where the hung image has it, and inside its mark."""
    page.wait_for_function("[...document.images].every((each) => each.complete)")
    boxes = page.locator(films).evaluate_all(
        """(films) => films.map((film) => [film, film.querySelector("circle")].map((each) => {
          const { x, y, width, height } = each.getBoundingClientRect();
          return [x + scrollX, y + scrollY, width, height];
        }))"""
    )
    assert len(boxes) == count
    shot = Image.open(BytesIO(page.screenshot(full_page=True))).convert("RGB")
    for (x, y, width, height), ring in boxes:
        assert width / height == pytest.approx(SHAPE[1] / SHAPE[0], abs=0.01)
        expected = (width * (SPOT[0] + 0.5) / SHAPE[1], height * (SPOT[1] + 0.5) / SHAPE[0])
        white = np.asarray(shot.crop((x, y, x + width, y + height))).min(axis=2) > 240
        assert np.median(np.argwhere(white), axis=0)[::-1] == pytest.approx(expected, abs=2)
        centre = ring[0] + ring[2] / 2 - x, ring[1] + ring[3] / 2 - y
        assert centre == pytest.approx(expected, abs=1)


def test_the_report_hangs_every_view_from_every_orientation(page, tmp_path):
    pictures = {}

    def keep(jpeg):
        pictures[name := str(len(pictures))] = jpeg
        return name

    images = [
        marked_image(name, way, keep, orientation=orientation_as(way, *directions.split()))
        for way in WAYS
        for name, directions in HUNG.items()
    ]
    write_outputs(tmp_path, [ReportedCase(study("a", 0.9, images=images), {})], [], pictures.get)
    page.goto((tmp_path / "report.html").as_uri())
    assert_hung(page, 48)


def test_a_left_breast_with_no_partner_stays_on_the_viewers_right(page, tmp_path):
    case = ReportedCase(study("a", 0.9, images=[mammogram("L", "ML")]), {})
    write_outputs(tmp_path, [case], [], lambda name: jpeg())
    page.goto((tmp_path / "report.html").as_uri())
    pair, film = (page.locator(each).bounding_box() for each in (".pair", ".film"))
    assert film["x"] == pytest.approx(pair["x"] + pair["width"] / 2, abs=2)


@pytest.mark.parametrize("ways", [WAYS[:4], WAYS[4:]])
def test_a_verdict_that_records_no_orientation_is_hung_by_its_headers(page, site, tmp_path, ways):
    activate(site, weightless_model(Kind.MAMMOGRAPHY))
    paths = simulate_study(tmp_path, 1, mass=False, shape=(92, 70)).paths
    sent = [read_submission(each) for each in map(store_as, ways, paths)]
    receive(site, *sent)
    images = [
        marked_image(name, way, site.blobs.put, id=each.input.id)
        for name, way, each in zip(HUNG, ways, sent, strict=False)
    ]
    decide_waiting(site, Screening(Outcome.FLAGGED, 0.9, detail={"images": images}))
    (verdict,) = current_verdicts(site)

    page.set_extra_http_headers(bearer(site, Role.READER))
    # The zoom would ask for the file's own pixels, which have no spot.
    page.route("**/*full=true", lambda route: route.continue_(url=route.request.url.split("?")[0]))
    with served(site) as url:
        page.goto(f"{url}/cases/{verdict['case']}")
        assert_hung(page, 4)
        page.locator(".film").last.click()
        assert_hung(page, 1, "#zoom .film")

    cases = [ReportedCase(verdict, {})]
    write_outputs(tmp_path, cases, [], site.blobs.read, lambda it: with_orientations(site, it))
    page.goto((tmp_path / "report.html").as_uri())
    assert_hung(page, 4)
    assert current_verdicts(site) == [verdict]
