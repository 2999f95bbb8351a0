"""Working through a busy site's lists and cases in Chromium, on wide and narrow screens."""

import csv
from datetime import timedelta
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from fisherline.domain.cases import Kind, Patient
from fisherline.domain.roles import Role
from fisherline.domain.verdicts import Outcome, Screening
from fisherline.errors import Refused
from fisherline.ledger.screening import cases, models
from fisherline_services.results.dashboard import paging
from fisherline_services.results.dashboard import worklist as worklist_page
from tests.support.browser import browser, page
from tests.support.dashboard import (
    DAY,
    count_drift,
    decide_specimen,
    decide_study,
    new_token,
    pull,
    reject_next_report,
    served,
    troubled_night,
)
from tests.support.hl7 import order, tell
from tests.support.readings import clinician, diagnose, obx, record, result
from tests.support.sites import decide_waiting, new_site, receive, weightless_model
from tests.support.verdicts import because

__all__ = ["browser", "page"]

expect.set_options(timeout=60_000)

NAMES = {
    "A": "MÜLLER-LÜDENSCHEIDT^Renée",
    "B": "O'Neil^Mary",
    "C": "Smith, Ann",
    "D": "Yamada^Hanako=山田^花子=やまだ^はなこ",
}
UID = "1.2.826.0.1.3680043.8.498.12345678901234567890123456789012345678"


def fill_busy_site(site, folder):
    """Something on every page. Returns the ids of the cases that tests open."""
    troubles = troubled_night(site, folder)
    ids = {
        key: decide_study(site, folder, key, 0.89 - n / 100, Patient(f"P-{key}", name=name))
        for n, (key, name) in enumerate(NAMES.items())
    }
    tell(site, order("S1", placer="PL-31", filler="CY26-0042"))
    ids["ordered"] = decide_specimen(site, "S1", 0.7, accession="LAB-7781")
    for _ in ("T-FAILED", "S1"):
        reject_next_report(site)
    tell(site, order("LATE", placer="PL-30"))
    site.ledger.clock.advance(3600 * site.settings.ingest.hl7.overdue_hours + 1)
    tell(site, order("GONE", placer="PL-32"))
    decide_specimen(site, "GONE", 0.99)
    tell(site, order("GONE", "CA", placer="PL-32"))
    ids["again"] = decide_study(site, folder, "R", 0.2)
    with site.ledger.write() as tx:
        for case_id in (troubles.study, *ids.values()):
            cases.describe(tx, case_id, {"study_date": "20260304"})
        cases.rescreen(tx, [ids["again"]], "Asked for.")
    decide_waiting(site, Screening(Outcome.UNCLEAR, 0.5))
    shadow = weightless_model(Kind.CYTOLOGY, "another")
    site.register_model(shadow)
    with site.ledger.write() as tx:
        models.set_shadow(tx, Kind.CYTOLOGY, shadow.sha256)
    decide_specimen(site, UID, 0.6)
    decide_waiting(site)
    for days in range(1, 33):
        pull(site, [], lost=[UID] * (days == 1), day=DAY - timedelta(days))
    receive(site, Refused(f"incoming/{UID}.dcm", because("It is cut short.")))
    record(clinician(site), ids["A"], category="4A").raise_for_status()
    tell(site, result(obx("2"), key="B"))
    tell(site, result(obx("2"), key="UNKNOWN"))
    diagnose(site, {"A": True, "B": True, "C": False, "S1": True, UID: False})
    count_drift(site)
    return SimpleNamespace(**ids, troubles=troubles)


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """No test changes it."""
    folder = tmp_path_factory.mktemp("busy")
    site = new_site(folder / "site")
    busy = fill_busy_site(site, folder)
    with served(site) as busy.url:
        busy.site = site
        yield busy
    site.ledger.close()


@pytest.fixture
def visit(busy, page):
    def visit(path, role=Role.READER):
        token = new_token(busy.site, role)
        page.request.post(f"{busy.url}/sign-in", form={"token": token}, max_redirects=0)
        assert page.goto(busy.url + path).ok, path

    return visit


def click(page, name, role="link"):
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).first.press("Enter")


def listed(page):
    return page.locator("tbody th a").all_inner_texts()


def search(page, phrase):
    page.get_by_label("Search").fill(phrase)
    click(page, "Show", "button")
    return listed(page)


def test_a_name_is_found_as_the_worklist_shows_it_and_as_people_type_it(page, visit):
    visit("/worklist")
    for key, typed in zip(
        NAMES, ("renee muller", "O\u2019NEIL", "ann smith", "山田花子"), strict=True
    ):
        assert search(page, typed) == [f"ACC-{key}"]
        shown = page.locator("tbody td").nth(2).inner_text().splitlines()[0]
        assert search(page, shown) == [f"ACC-{key}"]
    assert shown == "Yamada, Hanako (山田, 花子; やまだ, はなこ)"


def test_a_specimen_is_found_by_the_numbers_of_its_order_and_shows_them(page, visit):
    visit("/worklist")
    numbers = ("PL-31", "CY26-0042", "LAB-7781")
    assert [search(page, each.lower()) for each in numbers] == [["S1"]] * 3
    click(page, "S1")
    assert set(numbers) < set(page.locator(".identity dd").all_inner_texts())


def test_controls_list_and_export_agree(page, visit):
    visit("/worklist?kind=Cytology&since=2020-01-02")
    outcome, everything = page.get_by_label("Outcome"), listed(page)
    assert page.get_by_label("Kind").input_value() == "cytology"
    assert page.get_by_label("Screened from").input_value() == "2020-01-02T00:00"
    outcome.select_option("failed")
    assert search(page, "t") == ["T-FAILED"]
    page.go_back()
    expect(outcome).to_have_value("")
    assert (page.get_by_label("Search").input_value(), listed(page)) == ("", everything)

    outcome.select_option("failed")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        assert [row["key"] for row in csv.DictReader(file)] == listed(page) == ["T-FAILED"]
    assert outcome.input_value() == "failed"


def test_flagged_cases_are_worked_down_by_page_and_by_case(page, visit, monkeypatch):
    monkeypatch.setattr(worklist_page, "CASES_A_PAGE", 2)
    visit("/worklist?outcome=flagged")
    pages = []
    for extent in ("1 to 2", "3 to 4", "5 to 6", "7 to 8", "9 to 9"):
        if pages:
            click(page, "Next page")
        expect(page.get_by_role("status")).to_have_text(f"{extent} of 9 cases")
        pages.append(listed(page))
    assert (pages[0], pages[-1]) == (["ACC-M1", "ACC-A"], ["GONE"])  # withdrawn, with 0.99
    for expected in pages[-2::-1]:
        click(page, "Previous page")
        assert listed(page) == expected
    assert page.get_by_role("link", name="Previous page").count() == 0

    visit("/worklist?outcome=flagged&kind=mammography")
    assert "2026-03-04" in page.locator("tbody tr").first.inner_text()
    click(page, "ACC-A")
    for link, key in (
        ("Next", "B"),
        ("Next", "C"),
        ("Previous", "B"),
        ("Next", "C"),
        ("Next", "D"),
    ):
        click(page, f"{link} case")
        expect(page.locator("h1")).to_have_text(f"ACC-{key}")
    click(page, "Next case")
    expect(page.get_by_text("That was the last case of this list.")).to_be_visible()
    assert page.get_by_label("Kind").input_value() == "mammography"


def test_a_picture_that_fails_says_so_and_is_asked_for_again(busy, page, visit):
    failing = {"preview", "original"}

    def answer(route):
        is_full = "full=true" in route.request.url
        if ("original" if is_full else "preview") in failing:
            route.fulfill(status=503)
        else:
            route.continue_()

    page.route("**/pictures/*", answer)
    page.clock.install()
    visit(f"/cases/{busy.A}")
    expect(page.get_by_text("Could not be loaded. Trying again")).to_have_count(4)
    expect(page.locator(".lightbox .mark").first).to_be_hidden()
    failing.remove("preview")
    page.clock.run_for(1000)
    expect(page.locator(".unloaded")).to_have_count(0)
    expect(page.locator(".lightbox .mark").first).to_be_visible()
    page.get_by_role("button", name="Zoom into L MLO").click()
    status = page.locator("#zoom [role=status]")
    expect(status).to_contain_text("Full resolution: Could not be loaded")
    failing.clear()
    page.keyboard.press("n")  # these studies have no original to draw from
    expect(status).to_have_text("R CC · 1.0× · Full resolution: Not available")


def test_the_viewer_skips_a_picture_that_is_gone(busy, page, visit):
    visit(f"/cases/{busy.A}")
    page.route(
        f"**{page.get_by_alt_text('L CC').get_attribute('src')}", lambda r: r.fulfill(status=404)
    )
    page.reload()
    expect(page.locator(".unloaded")).to_have_text(["No longer kept"])
    page.get_by_role("button", name="Zoom into R CC").click()
    page.keyboard.press("n")
    expect(page.locator("#zoom [role=status]")).to_contain_text("R MLO")


def test_a_case_that_was_screened_again_shows_what_stands_and_what_changed(busy, page, visit):
    visit(f"/cases/{busy.again}")
    expect(page.get_by_text("changed from “Not flagged” to “Unclear”")).to_be_in_viewport()
    expect(page.get_by_role("heading", name="Current verdict: Unclear")).to_be_in_viewport()
    expect(page.locator(".verdicts tbody th")).to_contain_text(
        ["Verdict 2 Current Screened again with the same inputs", "Verdict 1 Replaced First"]
    )
    click(page, "See the earlier verdict")
    expect(page.get_by_text("The current outcome is “Unclear”")).to_be_in_viewport()
    expect(page.get_by_role("heading", name="Earlier verdict: Not flagged")).to_be_in_viewport()


def test_older_batches_are_on_the_next_page(page, visit):
    visit("/batches")
    latest = listed(page)
    click(page, "Next page")
    assert latest + listed(page) == [str(DAY - timedelta(days)) for days in range(33)]
    click(page, "Previous page")
    assert listed(page) == latest


def test_a_rejected_report_shows_its_accession_and_outcome(page, visit):
    visit("/deliveries")
    expect(page.locator("tr", has_text="Accession LAB-7781")).to_contain_text("Flagged")


def test_every_list_that_can_grow_is_paged(busy, page, visit, monkeypatch):
    monkeypatch.setattr(paging, "ROWS_A_PAGE", 1)
    visit("/")
    case, batch = f"/cases/{busy.troubles.held}", f"/batches/{busy.troubles.batch}"
    for path, plural in (
        ("/deliveries", "rejected reports"),
        ("/refusals", "files"),
        ("/orders", "orders"),
        ("/incoming-results", "results"),
        ("/models", "alarms"),
        (batch, "studies"),
        (case, "inputs"),
        (case, "events"),
    ):
        page.goto(busy.url + path)
        pager = page.get_by_role("navigation", name=f"Pages of {plural}")
        rows = pager.locator("xpath=preceding-sibling::*[1]")
        first = rows.inner_text()
        with page.expect_navigation():
            pager.get_by_role("link", name="Next page").press("Enter")
        expect(pager).to_contain_text("2 to 2")
        assert rows.inner_text() != first, plural
    assert page.goto(f"{busy.url}/refusals?page=0").status == 422


FAULTS = r"""async () => {
  for (const each of document.querySelectorAll("details")) each.open = true;
  for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
  const faults = [...document.querySelectorAll("html, .card, .scroll, .note, .tile, td, th")]
    .filter((box) => box.clientWidth && box.scrollWidth > box.clientWidth + 1)
    .map((box) => `too wide: ${box.tagName} ${box.textContent.trim().slice(0, 60)}`);
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const range = new Range();
  for (let text; (text = texts.nextNode()); ) {
    if (text.parentElement.closest(".unseen")) continue;
    // Only what is longer than any word, such as a UID, may be broken.
    const words = text.data.replace(/\S{25,}/g, (long) => " ".repeat(long.length));
    for (const word of words.matchAll(/[\p{Script=Latin}\d]{2,}/gu)) {
      range.setStart(text, word.index);
      range.setEnd(text, word.index + word[0].length);
      const lines = new Set([...range.getClientRects()].map((box) => Math.round(box.top)));
      if (lines.size > 1) faults.push(`broken: ${word[0]}`);
    }
  }
  return faults;
}"""


def every_page(busy):
    troubles = busy.troubles
    ids = (busy.A, busy.ordered, busy.again, troubles.specimen, troubles.failed, troubles.held)
    return [
        *("/", "/worklist", "/batches", f"/batches/{troubles.batch}", "/deliveries", "/models"),
        *("/refusals", "/orders", "/incoming-results", "/readings/audit?month=2026-03"),
        *(f"/cases/{each}" for each in ids),
    ]


def test_every_page_is_readable_on_a_tablet_and_a_phone(busy, page, visit):
    faults = {}

    def look():
        for width in (1024, 768, 375):
            page.set_viewport_size({"width": width, "height": 900})
            faults[page.url, width] = page.evaluate(FAULTS)

    visit(f"/cases/{busy.B}", Role.CLINICIAN)
    look()
    visit("/", Role.OPERATOR)
    for path in every_page(busy):
        assert page.goto(busy.url + path).ok
        look()
    click(page, "Give each patient a case", "button")
    look()
    assert {where: found for where, found in faults.items() if found} == {}
