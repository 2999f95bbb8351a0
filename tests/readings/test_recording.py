"""A clinician records a reading, corrects it, and goes on to the next case."""

import re

import pytest
from sqlalchemy import delete, update
from sqlalchemy.exc import IntegrityError

from fisherline.domain.roles import Role
from fisherline.domain.verdicts import Outcome, Screening
from fisherline.ledger.schema.readings import current_readings, readings
from fisherline.ledger.storage import invariants
from tests.support.commands import command
from tests.support.dashboard import (
    audited,
    client,
    decide_specimen,
    decide_study,
    hold,
    signed_in,
    with_models,
)
from tests.support.readings import clinician, counting, record
from tests.support.sites import case_row, correct, decide_waiting, receive, specimen, view


def test_readings_are_corrected_by_their_reader_and_counted_once(any_site, tmp_path):
    site = any_site
    with_models(site)
    case = decide_study(site, tmp_path, "M1", 0.9)
    ada, bo = clinician(site), clinician(site, "Dr Bo")
    first, again = (record(ada, case, category="4a", agrees=True).json() for _ in range(2))
    assert first == again
    assert first["reading"]["verdict_id"] == case_row(site, "M1").verdict_id
    assert record(bo, case, category=2).status_code == 200
    assert counting(site, case) == {"Dr Ada": ("4A", True), "Dr Bo": ("2", False)}

    assert record(clinician(site), case, category="3", recall=False).status_code == 200  # new token
    assert counting(site, case) == {"Dr Ada": ("3", False), "Dr Bo": ("2", False)}
    kept = ada.get(f"/api/v1/cases/{case}").json()["readings"]
    assert [(e["category"], e["counts"]) for e in kept] == [("4A", False), ("2", True), ("3", True)]
    assert [e.case_ids for e in audited(site, action="record reading")] == [[case]] * 3
    for change in (delete(readings), update(readings).values(recall=True)):
        with pytest.raises(IntegrityError), site.ledger.write() as tx:
            tx.execute(change)
    with site.ledger.write() as tx:
        assert list(invariants.broken(tx, 0, 99)) == []
        tx.execute(update(current_readings).values(reading_id=kept[0]["id"]))
        assert "not its reader's latest" in dict(invariants.broken(tx, 0, 99))[case]


def test_a_reading_that_is_incomplete_or_of_the_wrong_scale_says_so(site, tmp_path):
    with_models(site)
    smear, held = decide_specimen(site, "S1", 0.8), hold(site, tmp_path, "M3")
    ada = clinician(site)
    for terms, words in [
        ({"category": "4A"}, "Bethesda I, II"),
        ({"agrees": True}, "whether the patient is recalled"),
        ({"category": "II", "verdict_id": None}, "verdict_id"),
        ({"category": "II", "recalled": True}, "recalled"),
    ]:
        answer = record(ada, smear, **terms)
        assert (answer.status_code, words in answer.text) == (422, True), answer.text
    assert record(ada, held, category="1").status_code == 409
    assert ada.post("/api/v1/cases/99/readings", json={"recall": True}).status_code == 404
    assert counting(site, smear) == counting(site, held) == {}
    assert record(ada, smear, category="4").json()["reading"]["category"] == "IV"
    receive(site, specimen("S2"))  # nothing has screened it
    assert record(ada, case_row(site, "S2").id, recall=True).json()["reading"]["verdict_id"] is None


def form_of(browser, path):
    page = browser.get(path).text
    form = re.search(r'<form id="reading".*?action="(.*?)".*?</form>', page, re.S)
    hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', form[0]))
    return form[1].replace("&amp;", "&"), hidden


def test_agreement_is_never_filed_under_a_verdict_that_she_did_not_see(site, tmp_path):
    with_models(site)
    case, browser = decide_study(site, tmp_path, "M1", 0.9), signed_in(site, Role.CLINICIAN)
    action, hidden = form_of(browser, f"/cases/{case}")
    filled = hidden | {"category": "0", "agrees": "true"}
    assert browser.post(action, data=filled | {"csrf": ""}).status_code == 403
    client(site, Role.OPERATOR).post(f"/api/v1/cases/{case}/retry")
    assert "waiting for a new verdict" in browser.post(action, data=filled).text
    decide_waiting(site, Screening(Outcome.FAILED, None))
    answer = browser.post(action, data=filled)
    assert (answer.status_code, "has another verdict" in answer.text) == (409, True)
    assert counting(site, case) == {}
    assert 'id="reading"' not in signed_in(site).get(f"/cases/{case}").text


def test_a_reading_stops_counting_when_images_leave_its_case(site, tmp_path):
    with_models(site)
    case, other = (decide_study(site, tmp_path, key, 0.9) for key in ("M1", "M2"))
    ada = clinician(site)
    for each in (case, other):
        record(ada, each, category="5")
    receive(site, view(tmp_path, "M1", 4, patient="P-M1"))
    assert counting(site, case) == {"Dr Ada": ("5", True)}
    correct(site, case, "move", inputs=[1], to=other, change_patient=True)
    assert (counting(site, case), counting(site, other)) == ({}, {"Dr Ada": ("5", True)})


def test_the_next_case_is_the_next_of_her_list_that_she_has_not_read(any_site, tmp_path):
    site = any_site
    with_models(site)
    c, a, d, b = (decide_specimen(site, f"S{s}", s) for s in (0.7, 0.9, 0.1, 0.8))
    decide_study(site, tmp_path, "M1", 0.85)
    ada, bo, smears = clinician(site), clinician(site, "Dr Bo"), "?kind=cytology"

    def listed(api, which):
        return [e["id"] for e in api.get(f"/api/v1/cases{smears}&reading={which}").json()["items"]]

    assert record(bo, c, smears, category="II").json()["next_case"] == d
    assert record(ada, b, smears, category="II").json()["next_case"] == c  # though Dr Bo read it
    assert record(ada, a, f"{smears}&reading=unread", category="II").json()["next_case"] == d
    assert listed(ada, "unread") == [d]
    assert listed(ada, "unread_by_me") == [c, d]
    assert listed(ada, "awaiting_second_reader") == [c]
    assert (listed(ada, "read"), listed(ada, "read_by_me")) == ([a, b, c], [a, b])
    assert record(ada, d, smears, category="II").json()["next_case"] == c  # round to the top
    assert record(ada, c, smears, category="II").json()["next_case"] is None


def test_the_command_makes_a_clinicians_token(site):
    with_models(site)
    case, api = decide_specimen(site, "S1", 0.8), client(site)
    token = command(site, "token", "create", "--role", "clinician").split()[0]
    api.headers["Authorization"] = f"Bearer {token}"
    assert record(api, case, recall=True).json()["reading"]["reader"] == "clinician (token 1)"
