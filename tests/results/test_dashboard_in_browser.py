"""Every page and action of the dashboard, in Chromium."""

import csv

import pytest
from playwright.sync_api import expect

from fisherline.domain.cases import Kind
from fisherline.domain.roles import Role
from fisherline.domain.verdicts import Outcome, Screening
from fisherline.ledger.monitoring import diagnoses
from fisherline.ledger.monitoring.diagnoses import FinalDiagnosis
from fisherline.ledger.screening import models, workers
from tests.support.browser import browser, page
from tests.support.dashboard import (
    HOSTILE_NAME,
    decide_specimen,
    decide_study,
    drift_upwards,
    new_token,
    pull,
    reject_next_report,
    served,
    troubled_night,
    with_models,
)
from tests.support.history import fill
from tests.support.sites import case_row, decide_waiting, weightless_model

__all__ = ["browser", "page"]

expect.set_options(timeout=60_000)


@pytest.fixture
def visit(site, page):
    """Signs in at a path by keyboard. Loading anything from elsewhere fails the test."""
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    with served(site) as url:

        def visit(path="/", role=Role.OPERATOR):
            if page.goto(url + path).status == 401:
                page.get_by_label("Token").fill(new_token(site, role))
                with page.expect_navigation():
                    page.keyboard.press("Enter")

        yield visit
    assert all(each.startswith(url) for each in requested)


def press(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.press("Enter")


def follow(page, name):
    press(page, name, "link")


def text_of(page):
    return page.locator("main").inner_text()


def test_signing_in_leads_to_the_page_asked_for_and_signing_out_ends_it(page, visit):
    visit("/worklist?q=smith")
    assert page.get_by_label("Search").input_value() == "smith"
    assert page.evaluate("document.cookie") == ""
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_in_viewport()
    press(page, "Sign out")
    assert page.go_back().status == 401
    page.get_by_label("Token").fill("fl_wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("not valid")


def test_every_page_of_a_new_site_says_that_it_is_empty(page, visit):
    for path, words in {
        "/": "Start fisherline worker or",
        "/worklist": "There are no cases yet",
        "/batches": "No batch has been retrieved",
        "/deliveries": "No destination is set",
        "/models": "No cytology model is live",
        "/refusals": "No file has been refused",
        "/orders": "No order is overdue",
        "/cases/1": "There is no case 1",
        "/nowhere": "Not Found",
    }.items():
        visit(path)
        assert words in text_of(page), path


def test_a_good_night_leads_to_its_flagged_cases_and_its_batch(site, tmp_path, page, visit):
    with_models(site)
    for key, score in (("A", 0.9), ("B", 0.1)):
        decide_study(site, tmp_path, key, score)
    pull(site, ["A", "B"])
    with site.ledger.write() as tx:
        workers.beat(tx, "worker", list(Kind))
    visit()
    expect(page.locator("h1")).to_have_text("The night went well")
    follow(page, "1 Flagged")
    assert page.locator("tbody th a").all_inner_texts() == ["ACC-A"]
    follow(page, "Batches")
    follow(page, "2026-03-04")
    assert page.locator("tbody th a").all_inner_texts() == ["ACC-A", "ACC-B"]


def test_an_operator_mends_a_bad_night_from_the_overview(site, tmp_path, page, visit):
    troubled_night(site, tmp_path)
    for concern, link, button, done in [
        ("1 case failed", None, "Screen all failed cases again", "1 failed case is queued"),
        (
            "lab rejected 1 report",
            None,
            "Send again the report",
            "1 rejected report will be sent again",
        ),
        ("1 input was refused", None, "Mark as seen", "marked as seen"),
        ("2 devices are new", None, "Acknowledge", "Alarm 1 is acknowledged"),
        ("could not be retrieved", None, "Retrieve again", "PACS will be asked again"),
    ]:
        visit()
        for name in filter(None, (concern, link)):
            follow(page, name)
        press(page, button)
        expect(page.get_by_role("status").first).to_contain_text(done)
    visit()
    follow(page, "1 case is held")
    follow(page, "M3")
    press(page, "Give each patient a case")
    page.get_by_role("button", name="Confirm").dblclick()
    expect(page.get_by_role("status").first).to_contain_text("New case")
    assert decide_waiting(site) == 3
    assert case_row(site, "M3").patient_id == "LATEST"
    visit()
    assert page.locator(".concerns a").all_inner_texts()[-2:] == [
        "1 order is overdue",
        "1 device is new",
    ]
    follow(page, "1 order is overdue")
    assert "T-NEVER" in text_of(page)


def test_a_destination_is_paused_resumed_and_rid_of_its_dead_letters(site, tmp_path, page, visit):
    troubled_night(site, tmp_path)
    visit("/deliveries")
    for button, state in (
        ("Pause", "Paused"),
        ("Resume", "Rejecting"),
        ("Send all again", "Sending"),
    ):
        press(page, button)
        expect(page.locator("tbody .badge").first).to_have_text(state)
    reject_next_report(site)
    visit("/deliveries")
    page.get_by_text("Discard…").press("Enter")
    press(page, "Never send")
    assert "1 report will never be sent" in text_of(page)


def test_a_name_with_markup_stays_text_and_a_reader_gets_no_buttons(site, tmp_path, page, visit):
    troubles = troubled_night(site, tmp_path)
    cases = [f"/cases/{each}" for each in (troubles.study, troubles.specimen)]
    page.set_viewport_size({"width": 400, "height": 800})
    for path in ("/worklist", "/models", "/refusals", "/orders", *cases):
        visit(path, Role.READER)
        assert HOSTILE_NAME.removesuffix("^Ann") in text_of(page), path
        assert page.locator("#planted, main form[method=post]").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path


def test_the_worklist_is_paged_filtered_searched_and_exported(site, page, visit):
    fill(site, 120)
    visit("/worklist")
    rows = page.locator("tbody th a")
    first = rows.all_inner_texts()
    follow(page, "Next page")
    assert len(set(first + rows.all_inner_texts())) == 100
    page.get_by_label("Outcome").select_option("failed")
    press(page, "Show")
    assert rows.all_inner_texts() == ["A10000007", "A10000077"]
    page.get_by_label("Search").fill("family10000077, giv")
    press(page, "Search", "searchbox")
    assert rows.all_inner_texts() == ["A10000077"]
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").press("Enter")
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        assert [row["patient_id"] for row in csv.DictReader(file)] == ["P10000077"]


def test_views_hang_back_to_back_and_zoom_with_their_marks(site, tmp_path, page, visit):
    with_models(site)
    visit(f"/cases/{decide_study(site, tmp_path, 'A', 0.9)}")
    assert page.locator(".view figcaption").all_inner_texts() == ["R CC", "L CC", "R MLO", "L MLO"]
    page.get_by_role("button", name="Zoom into L CC").press("Enter")
    film, ring = page.locator(".stage .film"), page.locator(".stage .halo")

    def ring_on_film():
        outer, inner = film.bounding_box(), ring.bounding_box()
        return (inner["x"] + inner["width"] / 2 - outer["x"]) / outer["width"], outer["width"]

    _, fitted = ring_on_film()
    page.keyboard.type("+++")
    across, zoomed = ring_on_film()
    assert (across, zoomed / fitted) == pytest.approx((800 / 2400, 1.5**3), rel=0.01)
    top = film.bounding_box()["y"]
    page.mouse.move(600, 400)
    page.mouse.down()
    page.mouse.move(600, 300, steps=2)
    page.mouse.up()
    assert film.bounding_box()["y"] == pytest.approx(top - 100, abs=2)
    page.keyboard.press("m")
    expect(ring).to_be_hidden()
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#zoom [role=status]")).to_have_text("R MLO · 1.0×")
    page.keyboard.press("Escape")
    mark = page.locator(".lightbox .mark").first
    expect(mark).to_be_hidden()
    page.get_by_label("Show marks").check()
    expect(mark).to_be_visible()


def test_a_specimen_shows_its_plot_nuclei_and_earlier_verdicts(site, page, visit):
    with_models(site)
    visit(f"/cases/{decide_specimen(site, 'T', 0.9)}")
    press(page, "Screen again")
    assert "may no longer stand" in text_of(page)
    decide_waiting(site, Screening(Outcome.UNCLEAR, 0.5))
    page.reload()
    assert "Ada (token 1) asked for it to be screened again" in text_of(page)
    with page.expect_navigation():
        page.locator("a[href*='verdict=']").last.click()
    assert "This verdict has been replaced" in text_of(page)
    expect(page.get_by_role("img", name="Nuclei along the canonical variable")).to_be_visible()
    assert page.get_by_alt_text("Nucleus", exact=True).evaluate("image => image.naturalWidth") == 64
    with site.ledger.read() as tx:
        kept = [site.blobs.read(each) for each in models.live(tx).values()]
    for each in list(site.blobs.listing()):  # as a store that is not mounted
        site.blobs.delete(each.name)
    with page.expect_response(lambda answer: answer.status == 503):
        page.reload()
    expect(page.locator(".gallery").first).to_contain_text("Could not be loaded")
    for each in kept:
        site.blobs.put(each)
    expect(page.locator(".gallery").first).to_contain_text("No longer kept")


def test_the_models_page_shows_accuracy_and_the_shadow(site, page, visit):
    with_models(site)
    shadow = weightless_model(Kind.CYTOLOGY, "another")
    site.register_model(shadow)
    with site.ledger.write() as tx:
        models.set_shadow(tx, Kind.CYTOLOGY, shadow.sha256)
    for key, score in (("A", 0.9), ("B", 0.1)):
        decide_specimen(site, key, score)
        decide_waiting(site)  # the shadow flags nothing
    with site.ledger.write() as tx:
        diagnoses.record(tx, [FinalDiagnosis(key, "carcinoma", True) for key in "AB"])
    visit("/models")
    accuracy = page.locator("section", has_text="Against final diagnoses").last
    sensitivity = accuracy.locator("tbody tr", has_text="Sensitivity").first.locator("td")
    assert sensitivity.all_inner_texts() == ["50.0% (9.5% to 90.5%)", "1 of 2"]
    assert "Flagged by the live model alone: 1." in text_of(page)


def test_a_drifted_device_is_shown_and_can_be_accepted_as_normal(site, page, visit):
    with_models(site)
    drift_upwards(site)
    visit()
    follow(page, "Results have changed on 1 device")
    expect(page.get_by_role("img", name="Cases flagged, with 95% intervals")).to_be_visible()
    expect(page.locator(".drift .badge")).to_have_text("Changed")
    press(page, "Accept as normal")
    expect(page.locator(".drift .badge")).to_have_text("Too few cases")
