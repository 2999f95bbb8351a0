"""Readings and final diagnoses that come as ORU^R01."""

from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select

from fisherline.domain.cases import Patient
from fisherline.domain.readings.results import Topic
from fisherline.domain.roles import Role
from fisherline.formats.hl7.messages import Unacceptable
from fisherline.formats.hl7.observations import Vocabulary
from fisherline.formats.hl7.requests import Conventions
from fisherline.formats.hl7.results import read_results
from fisherline.ledger.schema.monitoring import diagnoses
from fisherline.settings.hl7 import Hl7Settings
from fisherline_services.ingest.hl7_feed.service import apply_waiting_results
from tests.support.dashboard import (
    HOSTILE_NAME,
    client,
    decide_specimen,
    decide_study,
    morning,
    with_models,
)
from tests.support.destinations import AT_ONCE, drain, start_couriers
from tests.support.hl7 import ASPIRATE, answers_to, listening, merge, order, tell, with_hl7
from tests.support.mllp import codes, exchange
from tests.support.readings import DIAGNOSIS, counting, obr, obx, result
from tests.support.servers import free_port
from tests.support.sites import case_row, correct, decide_waiting, new_site, receive, specimen, view
from tests.support.waiting import wait_for

RECALL, AGREES = "RECALL^Recall^L", "AGREE^Agreement with AI^L"
USUAL = Hl7Settings()


def read(content):
    site = Conventions(USUAL.specimen_id, USUAL.accession, (), "", "utf-8", "P")
    (one,) = read_results(content.encode(), site, Vocabulary({"X9": Topic.CATEGORY}, {}))
    return one


def said(*observations, **request):
    try:
        one = read(result(*observations, **request))
    except Unacceptable:
        return "refused"
    return [(each.category, each.recall) for each in one.readings]


@pytest.fixture
def case(site, tmp_path):
    with_models(site)
    return decide_study(site, tmp_path, "M1", 0.9)


def fates(site):
    listed = client(site, Role.READER).get("/api/v1/incoming-results").json()["items"]
    return [each["fate"] for each in reversed(listed)]


def refusals(site):
    return [e["cause"] for e in client(site, Role.READER).get("/api/v1/refusals").json()["items"]]


def diagnosed(site):
    with site.ledger.read() as tx:
        rows = tx.execute(select(diagnoses).where(~diagnoses.c.unscored))
        return {row.case_id: row.positive for row in rows}


@pytest.mark.parametrize(
    ("observations", "expected"),
    [
        ([obx("6121000179106^Category 4A^SCT", "36625-2^MG Breast Views^LN")], [("4A", None)]),
        ([obx("4^Suspicious^L", "BIRADS^^L"), obx("N", RECALL)], [("4", False)]),
        ([obx("2", "BRL^BI-RADS left"), obx("0", "BRR^BI-RADS right breast")], [("0", None)]),
        ([obx("^3", "X9^Mystery", kind="SN")], [("3", None)]),
        ([obx("Probably benign", kind="ST")], [("3", None)]),
        ([obx("BI-RADS 5", "19005-8^Impression^LN", kind="TX")], [("5", None)]),
        ([obx("Y^Yes^HL70136", RECALL)], [(None, True)]),
        ([obx("1"), obx("A" * 400_000, "PDF^Report", kind="ED")], [("1", None)]),
        ([obx("1", reader="1^A^B"), obx("4", reader="2^C^D")], [("1", None), ("4", None)]),
        ([obx("BI-RADS 3", "DEN^BI-RADS density"), obx("4", "P^Prior BI-RADS")], []),
        ([obx("No BI-RADS 4 lesion.", "19005-8^Impression^LN", kind="TX")], []),
        ([obx(line, "GDT^Report", kind="TX") for line in ("Last year:", "BI-RADS 4")], []),
        ([obx("not BI-RADS 4")], "refused"),
        ([obx(">^3", kind="SN")], "refused"),
        ([obx("2^Suspicious")], "refused"),
        ([obx("2"), obx("perhaps", RECALL)], "refused"),
    ],
)
def test_a_reading_is_taken_from_codes_and_short_text_and_never_from_prose(observations, expected):
    assert said(*observations) == expected


def test_the_order_tells_the_scale_and_other_exams_are_not_read():
    assert said(obx("3", "X9"), service=ASPIRATE) == [("III", None)]
    assert said(obx("3"), service="X") == [("3", None)]
    assert said(obx("BI-RADS 4"), service="USB^Breast ultrasound", f24="US") == []
    assert said(obx("3", "X9"), service="X") == said(obx("3", status=""), status="") == "refused"


@pytest.mark.parametrize(
    ("positive", "values"),
    [
        (True, ["Malignant", "C50.4^Neoplasm^I10", "8500/3^^ICDO3", "Invasive ductal carcinoma"]),
        (True, ["254837009^Malignant neoplasm of breast^SCT", "Invasive carcinoma, NST", "DCIS"]),
        (False, ["benign", "D24^Benign neoplasm of breast^I10", "NEG^Negative^L"]),
        (None, ["No carcinoma", "Negative for malignancy", "carcinoma?", "Suspicious for cancer"]),
        (None, ["D05.0^LCIS^I10", "CANCER^No cancer^L", "Lobular carcinoma in situ", "Z80.3^^I10"]),
    ],
)
def test_a_diagnosis_is_a_known_code_or_term(positive, values):
    for value in values:
        one = read(result(obx(value, DIAGNOSIS)))
        assert (one.positive if one.diagnosis else None) == positive, value
        assert bool(one.unread) == (positive is None)


@given(st.lists(st.text("^~&\\ 14ABIRDS-FCWY", max_size=8), min_size=6, max_size=6))
def test_any_observation_is_read_or_refused(fields):
    value, code, status, reader, author, parent = fields
    for name in (code, "BIRADS", RECALL, DIAGNOSIS):
        found = said(obx(value, name, status, reader=reader), reader=author, f29=parent)
        assert found == "refused" or len(found) <= 1


def test_a_report_is_preliminary_final_resent_corrected_and_deleted(site, case):
    tell(site, result(obx("5", status="P"), status="P"), result(obx("5"), status="P"))
    assert counting(site, case) == {}
    final = result(obx("0"), obx("Y", AGREES))
    tell(site, final, final, result(obx("0"), obx("Y", AGREES)), result(obx("2"), reader="8^Poe"))
    assert counting(site, case) == {"7": ("0", True), "8": ("2", False)}
    first = client(site, Role.READER).get(f"/api/v1/cases/{case}").json()["readings"][0]
    assert (first["reader_name"], first["agrees"]) == ("Rita Roe (7)", True)
    tell(site, result(obx("1", status="C"), status="C"), result(obx("0"), obx("Y", AGREES)))
    assert counting(site, case) == {"7": ("1", False), "8": ("2", False)}
    tell(site, result(obx("", status="D")))
    assert counting(site, case) == {"8": ("2", False)}
    tell(site, result(obx("4", status="C"), status="C", reader="9&Lee", f22="20260305"))
    tell(site, result(obx("3"), reader="9&Lee", f22="20260304"))  # overtaken on its way
    assert counting(site, case) == {"9": ("4", True)}
    tell(site, result(status="X", reader=""))
    assert counting(site, case) == {}
    assert "".join(each[0] for each in fates(site)) == "iiaiaaiaaia"
    assert refusals(site) == []


def test_a_result_for_the_wrong_patient_or_several_cases_is_refused(site, case, tmp_path):
    for patient in ("P-OTHER", ""):
        assert codes(answers_to(site, result(obx("5"), patient=patient))) == ["AE"]
    about = {"accession": "ACC-M1", "patient": Patient("P-M1"), "study_date": "20260304"}
    receive(site, *(replace(view(tmp_path, "M9", n), **about) for n in range(4)))
    decide_waiting(site)
    twin = case_row(site, "M9").id
    assert codes(answers_to(site, result(obx("5")))) == ["AE"]
    assert ["another patient" in e or "no patient" in e for e in refusals(site)] == [
        False,
        True,
        True,
    ]
    assert (counting(site, case), counting(site, twin), fates(site)) == ({}, {}, [])
    tell(site, result(obx("5"), "ZDS|M1"), result(obx("1"), f7="202603041015"))
    assert (counting(site, case), counting(site, twin)) == ({"7": ("5", True)}, {"7": ("1", False)})


def test_a_message_is_applied_whole_or_not_at_all(site, case, tmp_path):
    decide_study(site, tmp_path, "M2", 0.9)
    assert codes(answers_to(site, result(obx("5"), obr("ACC-M2"), obx("1")))) == ["AE"]
    assert counting(site, case) == {}


def test_results_that_come_early_wait_and_are_applied_in_order(any_site, tmp_path):
    site = any_site
    with_models(site)
    tell(site, result(obx("2"), obx("Y", AGREES)), result(obx("4", status="C"), obx("Y", AGREES)))
    tell(site, result(obx("5"), key="M2", patient="OLD"), result(obx("1"), key="NEVER"))
    tell(site, result(obx("malignant", DIAGNOSIS), number="BIOPSY", f29="^ACC-M1"))
    site.ledger.clock.advance(25 * 3600)
    assert "5 readings or diagnoses have no case" in morning(site)[2]
    case, other = (decide_study(site, tmp_path, key, 0.9) for key in ("M1", "M2"))
    for _ in range(2):
        apply_waiting_results(site)
    assert (counting(site, case), diagnosed(site)) == ({"7": ("4", True)}, {case: True})
    kept = client(site, Role.READER).get(f"/api/v1/cases/{case}").json()["readings"]
    assert [each["agrees"] for each in kept] == [None, None]  # there was no verdict to agree with
    assert (counting(site, other), len(refusals(site))) == ({}, 1)

    tell(site, merge("OLD", "P-M2"))
    apply_waiting_results(site)
    assert counting(site, other) == {"7": ("5", True)}
    assert client(site, Role.OPERATOR).post("/api/v1/incoming-results/4/dismiss").status_code == 200
    assert fates(site) == ["applied", "applied", "applied", "ignored", "applied"]


def test_a_specimen_is_found_by_its_order_but_never_as_its_neighbour(site):
    with_models(site)
    tell(site, order("S1", placer="PL1"), order("S2", placer="PL2") + "SPM|2|S3\r")
    receive(site, specimen("S1"), specimen("S2"))
    about = {"number": "", "patient": "P1", "service": ASPIRATE}
    tell(site, result(obx("Bethesda VI", DIAGNOSIS), f2="PL1", **about))
    tell(site, result(obx("II", "B^Bethesda category"), "SPM|1|S3", f2="PL2", **about))
    decide_waiting(site)
    site.ledger.clock.advance(3600)
    apply_waiting_results(site)
    assert counting(site, case_row(site, "S1").id) == {"7": ("VI", True)}
    assert (counting(site, case_row(site, "S2").id), diagnosed(site)) == ({}, {})


def test_a_reading_is_not_filed_under_last_years_specimen_of_that_id(site):
    with_models(site)
    old = decide_specimen(site, "S1", 0.9)
    site.ledger.clock.advance(365 * 86_400)
    tell(site, result(obx("Bethesda II"), number="S1", service=ASPIRATE))
    new = decide_specimen(site, "S1", 0.1, cells=b"other cells")
    apply_waiting_results(site)
    assert (counting(site, old), counting(site, new)) == ({}, {"7": ("II", False)})


def test_the_manuals_message_is_applied_when_its_study_comes(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/reference/hl7.md").read_text()
    (example,) = (each for each in manual.split("```") if "111005^" in each)
    site = new_site(tmp_path / "site", ingest={"hl7_port": free_port()})
    with_models(site)
    about = {"accession": "ACC26-0107", "patient": Patient("90417")}
    with listening(site) as port:
        assert codes(exchange(port, example.strip().encode())) == ["AA"]
        receive(site, *(replace(view(tmp_path, "M1", n), **about) for n in range(4)))
        decide_waiting(site)
        wait_for(lambda: counting(site, 1) == {"4411": ("0", True)}, "the reading")


def test_a_cancer_gives_way_only_to_a_correction(site, case):
    site = with_hl7(site, positive=["B5b"], negative=["B2"])
    tell(site, result(obx("b5b", DIAGNOSIS)))
    tell(site, result(obx("B2", DIAGNOSIS), number="SECOND", f29="^ACC-M1"))
    assert diagnosed(site) == {case: True}
    tell(site, result(obx("B2", DIAGNOSIS, "C")))
    assert diagnosed(site) == {case: False}
    tell(site, result(obx("B2", DIAGNOSIS, "W")))
    assert diagnosed(site) == {}


def test_what_cannot_be_used_is_shown_only_if_it_names_a_case(site, case):
    prose = obx("There is no carcinoma in this core.", DIAGNOSIS, kind="TX")
    glucose = obx("5.4", "2345-7^Glucose^LN", kind="NM")
    for unrelated in (
        result(prose, key="X"),
        result(glucose, key="X"),
        result(key="X", status="X"),
    ):
        assert codes(answers_to(site, unrelated)) == ["AR"]
    only_smears = with_hl7(site, services=["FNA"])
    assert codes(answers_to(only_smears, result(obx("2"), key="X"))) == ["AR"]
    assert refusals(site) == fates(site) == []
    assert codes(answers_to(site, result(prose))) == ["AE"]
    tell(site, result(obx("2"), prose))
    assert ["prose is not read" in each for each in refusals(site)] == [True, True]
    assert (counting(site, case), diagnosed(site)) == ({"7": ("2", False)}, {})


def test_a_result_can_be_sent_again_after_its_case_was_corrected(site, case):
    tell(site, result(obx("2"), reader=HOSTILE_NAME))
    correct(site, case, "remove", inputs=[1])
    tell(site, result(obx("2"), reader=HOSTILE_NAME))
    assert counting(site, case) == {}
    decide_waiting(site)
    apply_waiting_results(site)
    assert list(counting(site, case).values()) == [("2", False)]
    for path in ("/incoming-results", f"/cases/{case}"):
        page = client(site, Role.READER).get(path).text
        assert "&lt;script&gt;" in page and "<script>document" not in page


def test_our_own_report_sent_back_is_acknowledged_and_ignored(site, tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    lab = {"name": "lab", "url": folder.as_uri(), "send": ["oru"], **AT_ONCE}
    couriers = start_couriers(site, lab)
    case = decide_specimen(site, "S1", 0.9)
    drain(couriers)
    (own,) = (each.read_bytes().decode() for each in folder.rglob("*.hl7"))
    finalised = (
        own.replace("|P|||", "|F|||").replace("|CP|P", "|CP|F").replace("Flagged.", "Bethesda VI")
    )
    tell(site, own, finalised)
    assert (counting(site, case), fates(site)) == ({}, ["ignored"] * 2)
