"""Archives that refuse queries or ask us to wait. Orthanc holds the studies behind each."""

from dataclasses import replace
from datetime import date
from urllib.parse import parse_qsl, urlsplit

import pytest
from pynetdicom import AE, evt
from pynetdicom.sop_class import (
    StudyRootQueryRetrieveInformationModelFind,
    StudyRootQueryRetrieveInformationModelMove,
)

from fisherline.domain.batches import MAX_RETRIEVAL_ATTEMPTS
from fisherline.formats.dicom.writing import dataset
from fisherline.ledger.feeds import pulls
from fisherline_services.ingest.batches import dicomweb, pacs
from fisherline_services.ingest.batches.puller import Puller, configured_pacs
from fisherline_services.ingest.batches.search import find_studies
from fisherline_services.ingest.dispatch import Dispatcher
from tests.support.destinations import steer
from tests.support.pushing import altered
from tests.support.sites import decide_waiting, new_site

ONLY_OUR_REPORT = b'[{"0020000E": {"Value": ["2.25.1"]}, "00080060": {"Value": ["SR"]}}]'


def behind(night, web, rule):
    """`rule` answers a request, given its path and parameters, or leaves it to Orthanc."""

    def answer(request):
        address = urlsplit(request.path)
        if own := rule(address.path, dict(parse_qsl(address.query))):
            return own
        got = night.pacs.rest.get(request.path, headers={"Accept": request.headers["Accept"]})
        return got.status_code, got.content, {"Content-Type": got.headers.get("content-type", "")}

    web.usual = answer
    batch = night.site.settings.batch.model_copy(update={"pacs": f"{web.url}/dicom-web"})
    settings = night.site.settings.model_copy(update={"batch": batch})
    night.puller = Puller(replace(night.site, settings=settings))


def as_azure(_, asked):
    """By its conformance statement: a limit of 200, no search by time, and no wildcards."""
    if int(asked.get("limit", 100)) > 200 or "StudyTime" in asked:
        return 400
    return 204 if "*" in asked.get("PatientID", "") else None


def test_a_batch_from_azure_is_screened_and_the_day_before_shows_that_it_is_whole(open_night, web):
    night = open_night("dicomweb")
    behind(night, web, as_azure)
    first, *_ = [night.study(seed, views=1) for seed in range(3)]
    new = {f"{level}InstanceUID": f"{first.uid}.9" for level in ("Study", "Series", "SOP")}
    before = date.fromordinal(night.day.toordinal() - 1)
    night.pacs.put(altered(first.paths[0], StudyDate=f"{before:%Y%m%d}", **new))
    night.pull()
    assert (decide_waiting(night.site), night.fates()) == (3, {"screened": 3})
    assert not night.batch().needs_attention
    assert sum("StudyDate=" in each.path for each in web.received) == 4


def test_a_batch_whose_checks_are_all_refused_is_screened_and_says_so(open_night, web):
    def rule(_, asked):
        checks = {"StudyTime", "PatientID"} & asked.keys() or "-" in asked.get("StudyDate", "")
        return 400 if checks or int(asked.get("offset", 0)) else None

    night = open_night("dicomweb")
    behind(night, web, rule)
    for seed in range(2):
        night.study(seed, views=1)
    night.pull()
    assert (decide_waiting(night.site), night.fates()) == (2, {"screened": 2})
    assert "refused or failed the queries" in night.batch().doubt and night.batch().needs_attention


def test_a_full_page_that_ignores_the_offset_is_not_the_whole_series(open_night, web, monkeypatch):
    def rule(path, asked):
        if path.endswith("/instances") and int(asked["offset"]):
            return web.usual(web.received[-2])
        return None

    monkeypatch.setattr(dicomweb, "PAGE_SIZE", 3)
    night = open_night("dicomweb")
    behind(night, web, rule)
    study = night.study(1)
    night.pull()
    assert "cut off its answer" in night.studies()[study.uid].cause


@pytest.mark.parametrize("refusal", [0xC000, 0xA900, 0xA700, "abort"])
@pytest.mark.parametrize("refused", ["StudyTime", "PatientID"])
def test_one_kind_of_c_find_that_is_refused_loses_no_study(tmp_path, refusal, refused):
    studies = {f"2.25.{n}": {"StudyTime": f"0{n}0000", "PatientID": f"P{n}"} for n in range(1, 4)}

    def find(event):
        asked = event.identifier
        if asked[refused].value or "-" in asked.StudyDate:
            if refusal == "abort":
                event.assoc.abort()
            yield (0xC000 if refusal == "abort" else refusal), None
            return
        first, _, last = (asked.StudyTime or "0-3").partition("-")
        matches = [
            dataset(StudyInstanceUID=uid, **each)
            for uid, each in studies.items()
            if first <= each["StudyTime"] <= last
            and each["PatientID"].endswith(asked.PatientID.lstrip("*"))
        ]
        yield from ((0xFF00, each) for each in matches[:2])

    entity = AE("PACS")
    entity.add_supported_context(StudyRootQueryRetrieveInformationModelFind)
    entity.add_supported_context(StudyRootQueryRetrieveInformationModelMove)
    server = entity.start_server(("127.0.0.1", 0), False, evt_handlers=[(evt.EVT_C_FIND, find)])
    url = f"dicom://PACS@127.0.0.1:{server.server_address[1]}"
    site = new_site(tmp_path, batch={"pacs": url, "retrieve": "move", "requests_per_second": 1000})
    try:
        with configured_pacs(site).session() as session:
            found = find_studies(session, date(2026, 3, 2), ["MG"])
    finally:
        server.shutdown()
    assert (found.accessions.keys(), found.doubt) == (studies.keys(), "")


def test_a_short_wait_that_the_pacs_asks_for_is_kept_in_place(open_night, web, monkeypatch):
    pauses = []
    monkeypatch.setattr(pacs.RateLimit, "pause", lambda _, seconds: pauses.append(seconds))
    night = open_night("dicomweb")
    behind(night, web, lambda *_: len(web.received) % 2 and (429, b"", {"Retry-After": "7"}))
    night.study(1, views=1)
    night.pull()
    assert (decide_waiting(night.site), night.fates()) == (1, {"screened": 1})
    assert pauses == [7] * (len(web.received) // 2)


@pytest.mark.parametrize("busy_for", ["the day", "the check", "the listing", "the images"])
def test_a_long_wait_puts_every_batch_off_and_costs_no_study(open_night, web, busy_for):
    def rule(path, asked):
        stage = {
            "the day": "StudyDate" in asked,
            "the check": "-" in asked.get("StudyDate", ""),
            "the listing": path.endswith("/series"),
            "the images": not asked,
        }
        return is_busy and stage[busy_for] and (503, b"", {"Retry-After": "1800"})

    night, is_busy = open_night("dicomweb"), True
    behind(night, web, rule)
    for seed in range(2):
        night.study(seed, views=1)
    steer(night.site, pulls.request, [date(2001, 1, 1)])
    night.pull()
    assert "asks to wait 1800 s" in night.batch().trouble
    asked, is_busy = len(web.received), False
    Dispatcher(night.site).mind_clock()
    night.site.ledger.clock.advance(1799)
    assert not night.puller.step() and len(web.received) == asked
    night.retry()
    assert (decide_waiting(night.site), night.fates()) == (2, {"screened": 2})
    assert bool(night.batch().doubt) == (busy_for == "the check")


def test_a_study_for_which_the_pacs_is_always_busy_holds_up_no_other(open_night, web):
    night = open_night("dicomweb")
    cold = min(night.study(seed, views=1).uid for seed in range(2))
    behind(night, web, lambda path, _: cold in path and (503, b"", {"Retry-After": "30"}))
    night.pull()
    for _ in range(MAX_RETRIEVAL_ATTEMPTS):
        night.retry()
    assert (decide_waiting(night.site), night.fates()) == (1, {"screened": 1, "pending": 1})


@pytest.mark.parametrize("listing", [204, 404, (200, ONLY_OUR_REPORT)], ids=["none", "404", "SR"])
def test_a_screened_study_stays_so_when_the_pacs_no_longer_lists_its_images(
    open_night, web, listing
):
    night = open_night("dicomweb")
    night.study(1, views=1)
    night.pull()
    decide_waiting(night.site)
    behind(night, web, lambda path, _: path.endswith("/series") and listing)
    night.pull()
    while night.batch().status != "finished":
        night.retry()
    assert (night.fates(), night.batch().needs_attention) == ({"screened": 1}, False)
