import pytest
from playwright.sync_api import expect

from fisherline_services.results import screen_outputs
from fisherline_services.results.screen_outputs import ReportedCase, write_outputs
from fisherline_services.results.screen_problems import Fate, Problem
from tests.support.browser import browser, page
from tests.support.legibility import faults_of_layout, printed_text
from tests.support.verdicts import failed, finding, jpeg, mammogram, specimen, study, unscreened

__all__ = ["browser", "page"]  # fixtures

SHOWN = "details.row:visible"


def report(out, verdicts, problems=()):
    cases = (ReportedCase(each, {"id": f"scan-of-{each['key']}.dcm"}) for each in verdicts)
    write_outputs(out, cases, problems, lambda name: jpeg())
    return (out / "report.html").as_uri()


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    verdicts = [specimen(f"S-{n:03}", n / 120) for n in range(120)]
    problems = [
        Problem("notes.txt", "Not an image.", Fate.SKIPPED),
        Problem("cut.dcm", "Cut.", Fate.REFUSED),
    ]
    return report(tmp_path_factory.mktemp("busy"), [*verdicts, failed("cytology", "F")], problems)


def keys(page):
    return page.locator(f"{SHOWN} > summary b").all_text_contents()


def test_paging_search_and_the_filter_reach_every_case(page, busy):
    page.goto(busy)
    seen = keys(page)
    for _ in range(2):
        page.get_by_role("button", name="Next").press("Enter")
        seen += keys(page)
    assert seen == ["F"] + [f"S-{n:03}" for n in reversed(range(120))]
    expect(page.get_by_role("button", name="Next")).to_be_disabled()

    page.get_by_label("Search").fill(" SCAN-OF-s-007")
    assert keys(page) == ["S-007"]
    page.locator(f"{SHOWN} > summary").press("Enter")
    expect(page.get_by_role("img", name="Score and its interval")).to_be_visible()

    page.get_by_text("Show only these").click()
    assert keys(page) == ["F"]
    page.get_by_text("See each one’s reason").click()
    expect(page.locator("#problems .row:visible b")).to_have_text(["cut.dcm", "notes.txt"])


def test_printing_takes_every_case_that_the_filter_lets_through(page, busy):
    page.goto(busy)
    page.get_by_label("Outcome").select_option("Flagged")
    page.get_by_label("Search").fill("s-1")
    text = printed_text(page)
    assert "Filter: outcome “Flagged” and search “s-1”" in text
    assert "1 to 20 of 20 (101 filtered out)" in text
    assert text.count("Nuclei used") == 20  # every case is open
    assert "a weighted sum of its measurements, such as" in text
    assert "Written on 20" in text and "from the results in" in text
    expect(page.locator("details[open]:visible")).to_have_count(0)

    page.get_by_label("Search").fill("")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator(SHOWN)).to_have_count(59)


PEOPLE = {
    "1.2.10": (0.9991, {"accession": "A-10", "patient_id": "MÜLLER-7", "study_date": "20260304"}),
    "1.2.9": (0.9995, {"accession": "A-9", "patient_id": "O’Neil 8", "study_date": "20251231"}),
    "1.2.8": (0.2, {"accession": "Søn/山田", "patient_id": "", "study_date": "20260101"}),
}


@pytest.fixture(scope="module")
def described(tmp_path_factory):
    out = tmp_path_factory.mktemp("described")
    cases = [ReportedCase(study(key, score), {}, about) for key, (score, about) in PEOPLE.items()]
    held = Problem("Case 1.2.7", "Two patients.", Fate.HELD, described={"accession": "H-1"})
    write_outputs(out, cases, [held], lambda name: jpeg())
    return (out / "report.html").as_uri()


def test_every_heading_sorts_both_ways_from_the_keyboard(page, described):
    page.goto(described)
    for name, first, second in (
        ("Score", "9 10 8", "8 10 9"),
        ("Study", "8 9 10", "10 9 8"),
        ("Accession", "9 10 8", "8 10 9"),
        ("Patient id", "10 9 8", "9 10 8"),
        ("Study date", "9 8 10", "10 8 9"),
        ("Outcome", "10 9 8", "8 10 9"),
        ("Result", "10 9 8", "8 10 9"),
    ):
        heading = page.locator("#mammography").get_by_role("button", name=name, exact=True)
        for order in (first, second):
            heading.press("Enter")
            assert keys(page) == [f"1.2.{n}" for n in order.split()], name
    expect(page.locator("#mammography [role=status]")).to_contain_text("by result, descending")


def test_sorting_covers_every_page_and_keeps_the_filter(page, busy):
    page.goto(busy)
    page.get_by_label("Outcome").select_option("Flagged")
    page.get_by_role("button", name="Specimen").click()
    seen = keys(page)
    page.get_by_role("button", name="Next").click()
    assert seen + keys(page) == [f"S-{n:03}" for n in range(61, 120)]


def test_a_row_shows_and_search_finds_accession_patient_and_date(page, described):
    page.goto(described)
    for text in ("A-10", "MÜLLER-7", "2026-03-04"):
        expect(page.locator("summary").get_by_text(text)).to_be_visible()
    for key, phrases in {
        "1.2.10": ("a-10", "muller-7", "Mu\u0308ller", "2026-03-04", "20260304", "müller 2026"),
        "1.2.9": ("o'neil", "ONEIL 8", "2025-12"),
        "1.2.8": ("SON", "山田"),
    }.items():
        for phrase in phrases:
            page.get_by_label("Search").fill(phrase)
            assert keys(page) == [key], phrase
    page.get_by_label("Search").fill("h-1")
    expect(page.locator(".row:visible")).to_contain_text(["Case 1.2.7"])


def test_cases_that_need_a_person_come_first_and_in_full(page, tmp_path, monkeypatch):
    monkeypatch.setattr(screen_outputs, "MAX_CASES_IN_FULL", 2)
    verdicts = [study(f"high-{n}", 0.9 - n / 100) for n in range(3)]
    verdicts += [failed("mammography", "failed"), study("unclear", 0.1, outcome="unclear")]
    page.goto(report(tmp_path, verdicts, [Problem("held", "Two patients.", Fate.HELD)]))
    order = ["held", "unclear", "failed", "high-0", "high-1", "high-2"]
    expect(page.locator(".row b.key, .row .key b")).to_have_text(order)
    pictures = [row.locator("img").count() for row in page.locator("details.row").all()]
    assert pictures == [4, 0, 4, 4, 0]


def test_a_verdict_explains_its_numbers_and_its_marks_without_a_flag(page, tmp_path):
    mark = finding(0.97) | {"malignancy": 0.08, "evidence": {"network": 11.85}}
    page.goto(report(tmp_path, [study("a", 0.2, images=[mammogram("L", "CC", mark)])]))
    text = " ".join(page.locator("details.row").inner_text().split())
    for words in (
        "Why there are marks, but no flag",
        "+11.85 appearance, judged by a neural network",
        "0.080",
        "Malignancy (0 to 1) is how much",
        "Suspicion runs from 0 to 1",
    ):
        assert words in text


@pytest.mark.parametrize("width", [1280, 768, 375])
def test_the_report_fits_the_page(page, described, busy, width):
    page.set_viewport_size({"width": width, "height": 900})
    for url in (described, busy):
        page.goto(url)
        page.locator("details.row").nth(1).evaluate("(row) => (row.open = true)")
        assert faults_of_layout(page) == []


def test_without_scripts_every_case_is_listed(browser, busy):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(busy)
        expect(page.locator(SHOWN)).to_have_count(121)
        expect(page.get_by_label("Search")).to_be_hidden()


def test_a_mark_is_round_and_on_its_pixel_when_pixels_are_not_square(page, tmp_path):
    oblong = {"width": 1000, "height": 3000, "mm_x": 0.2, "mm_y": 0.1}
    images = [mammogram("L", "CC", finding(0.9, 250, 1800), **oblong), mammogram("R", "CC")]
    page.goto(report(tmp_path, [study("a", 0.9, images=images)]))
    right, left = (page.get_by_alt_text(f"Mammogram, {s} CC").bounding_box() for s in "RL")
    ring = page.locator(".mark circle").last.bounding_box()
    assert right["x"] < left["x"]
    assert left["width"] / left["height"] == pytest.approx(200 / 300, abs=0.01)
    assert ring["width"] == pytest.approx(ring["height"], abs=0.1)
    for start, size, share in (("x", "width", 0.25), ("y", "height", 0.6)):
        centre = ring[start] + ring[size] / 2
        assert centre == pytest.approx(left[start] + share * left[size], abs=1)

    page.get_by_label("Show marks").uncheck()
    expect(page.locator(".mark")).to_be_hidden()


def test_markup_stays_text_nothing_is_fetched_and_a_phone_needs_no_scrolling(page, tmp_path):
    markup = '"></script><i>' + "1.2" * 30
    images = [mammogram(markup, markup, finding(0.9)), unscreened("id", markup)]
    verdicts = [
        study(markup, 0.9, images=images, reasons=[markup]),
        specimen(markup, 0.9, label=markup, left_out={markup: 1}),
    ]
    url = report(
        tmp_path, verdicts, [Problem(markup, markup, Fate.HELD, described={"accession": markup})]
    )
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(url)
    assert keys(page) == [markup, markup]
    assert page.locator("i").count() == 0
    assert [each for each in fetched if not each.startswith("data:")] == [url]
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("[...document.images].map((each) => each.naturalWidth)") == [64]
