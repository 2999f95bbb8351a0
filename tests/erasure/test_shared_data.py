"""Where an erased patient's data has met another's, the other loses nothing."""

import random
from contextlib import suppress
from dataclasses import replace

import pytest

from fisherline.blobs.entries import fetched
from fisherline.domain.cases import Patient
from fisherline.domain.lifecycle import State
from fisherline.errors import FisherlineError
from fisherline.formats.dicom import read_submission
from fisherline.ledger.screening import cases, inputs
from tests.support import hl7
from tests.support.dashboard import signed_in
from tests.support.destinations import AT_ONCE, drain, start_couriers, steer
from tests.support.erasure import (
    OLGA,
    ZELDA,
    Exam,
    decide_with_pictures,
    erase,
    rows,
    traces,
    words_of,
)
from tests.support.pushing import altered
from tests.support.sites import (
    case_row,
    claim,
    correct,
    current_verdicts,
    finish,
    receive,
    specimen,
    view,
    waiting_runs,
)
from tests.support.upkeep import faults, name_of, stored, with_models


def settle(site):
    site.ledger.clock.advance(3600)
    steer(site, cases.freeze_due, 100)
    decide_with_pictures(site)


def contents(site, case_id):
    """The bytes of the case's current inputs."""
    entries = [
        e for e in steer(site, inputs.of_cases, [case_id])[case_id] if e.standing == "current"
    ]
    with fetched(site.blobs, entries) as found:
        return [e.data if isinstance(e.data, bytes) else e.data.read_bytes() for e in found]


def misfiled(exam, into):
    """One of its images, with the other exam's Study Instance UID."""
    path = altered(exam.paths[0], f"{exam.patient.id}.dcm", StudyInstanceUID=into.key)
    return replace(read_submission(path), source=path.name)


def test_a_table_is_packed_again_and_a_run_that_had_the_old_blob_starts_again(any_site):
    sent = [specimen("A", b"first"), specimen("Z", b"hers", patient=ZELDA), specimen("B", b"last")]
    receive(with_models(any_site), *sent)
    lease = claim(any_site, *waiting_runs(any_site))

    erase(any_site, ZELDA.id)

    assert stored(any_site) == {name_of(b"firstlast")}
    assert [contents(any_site, case_row(any_site, key).id) for key in "AB"] == [
        [b"first"],
        [b"last"],
    ]
    assert finish(any_site, lease) == 0
    decide_with_pictures(any_site)
    assert [each["key"] for each in current_verdicts(any_site)] == ["A", "B"]
    assert faults(any_site) == []


def test_her_rows_also_leave_a_table_that_she_has_since_been_sent_apart_from(site):
    receive(site, specimen("A", b"first"), hers := specimen("Z", b"hers", patient=ZELDA))
    receive(site, hers)
    erase(site, ZELDA.id)
    assert stored(site) == {name_of(b"first")}


def test_the_same_content_and_a_file_that_is_just_arriving_stay(site, tmp_path):
    image = view(tmp_path, "A", 0, patient=ZELDA.id)
    receive(site, image, replace(image, key="B", patient=OLGA))
    arriving = site.blobs.put(Exam.of(OLGA, tmp_path).paths[0].read_bytes())
    erase(site, ZELDA.id)
    assert stored(site) == {name_of(image.input.path.read_bytes()), arriving}
    assert faults(site) == []


def test_another_patients_case_is_released_from_the_hold_that_she_caused(any_site, tmp_path):
    hers, other = Exam.of(ZELDA, tmp_path), Exam.of(OLGA, tmp_path, 2)
    receive(with_models(any_site), *other.views, misfiled(hers, other))
    assert (held := case_row(any_site, other.key)).state == State.HELD

    assert erase(any_site, ZELDA.id).shared_cases == [held.id]

    settle(any_site)
    assert traces(any_site, hers.words) == set() and faults(any_site) == []
    (verdict,) = current_verdicts(any_site)
    assert (verdict["case"], len(verdict["images"])) == (held.id, 4)
    assert signed_in(any_site).get(f"/cases/{held.id}").status_code == 200


@pytest.mark.parametrize("set_aside", [False, True])
def test_another_patients_image_in_her_case_gets_a_case_of_its_own(any_site, tmp_path, set_aside):
    hers, other = Exam.of(ZELDA, tmp_path), Exam.of(OLGA, tmp_path, 2)
    receive(with_models(any_site), *hers.views, image := misfiled(other, hers))
    if set_aside:
        correct(any_site, 1, "remove", inputs=[5])

    account = erase(any_site, ZELDA.id)

    case = case_row(any_site, hers.key)
    assert (account.parted_inputs, case.patient_id) == (1, OLGA.id)
    if set_aside:
        correct(any_site, case.id, "restore", inputs=[rows(any_site)["inputs"][0].id])
    settle(any_site)
    assert contents(any_site, case.id) == [image.input.path.read_bytes()]
    assert traces(any_site, hers.words - {hers.key}) == set() and faults(any_site) == []


def test_a_verdict_made_with_her_image_keeps_what_it_says_of_the_others(any_site, tmp_path):
    lab = {"name": "lab", "url": (tmp_path / "lab").as_uri(), "send": ["json"]} | AT_ONCE
    couriers = start_couriers(any_site, lab)
    hers, other = Exam.of(ZELDA, tmp_path), Exam.of(OLGA, tmp_path, 2)
    receive(any_site, *other.views, replace(misfiled(hers, other), patient=Patient()))
    receive(any_site, *hers.views[1:])
    settle(any_site)
    drain(couriers)
    correct(
        any_site, 1, "move", inputs=[5], to=case_row(any_site, hers.key).id, change_patient=True
    )
    settle(any_site)

    assert erase(any_site, ZELDA.id).sent == {"lab": 2}

    assert traces(any_site, hers.words) == set() and faults(any_site) == []
    history = current_verdicts(any_site, history=True)
    assert [(each["key"], len(each["images"])) for each in history] == [(other.key, 4)] * 2
    assert signed_in(any_site).get("/cases/1").status_code == 200


def test_an_input_that_was_given_to_another_patient_stays_and_is_reported(site, tmp_path):
    couriers = start_couriers(site, {"name": "lab", "url": tmp_path.as_uri(), "send": ["json"]})
    receive(site, specimen("SP-88123", b"misfiled", patient=ZELDA))
    hl7.tell(site, hl7.order("SP-11111", patient=OLGA.id))
    _, new = correct(site, 1, "link", order="PL1", change_patient=True)

    assert erase(site, ZELDA.id).refiled == [new]

    settle(site)
    drain(couriers)
    assert contents(site, new) == [b"misfiled"] and len(list(tmp_path.glob("*.json"))) == 1
    assert traces(site, words_of(ZELDA)) == set() and faults(site) == []


def test_her_order_no_longer_holds_a_case_and_anothers_order_waits_again(any_site):
    receive(with_models(any_site), specimen("A", b"a", patient=OLGA), specimen("Z", patient=ZELDA))
    hl7.tell(any_site, hl7.order("A", placer="771", patient=ZELDA.id))
    hl7.tell(any_site, hl7.order("Z", placer="552", patient=OLGA.id))

    erase(any_site, ZELDA.id)

    settle(any_site)
    now = rows(any_site)
    assert [(row.placer_number, row.state) for row in now["orders"]] == [("552", "waiting")]
    assert not any("771" in repr(row[-1]) for row in (*now["events"], *now["search_terms"]))
    assert [each["key"] for each in current_verdicts(any_site)] == ["A"]


@pytest.mark.parametrize("seed", range(12))
def test_after_any_corrections_the_other_patient_has_all_that_was_in_use(site, tmp_path, seed):
    draw = random.Random(seed)
    with_models(site)
    for number in range(8):
        image = view(tmp_path, draw.choice("AB"), number % 4, f"pixels{number}")
        receive(
            site, replace(image, patient=(ZELDA, OLGA, draw.choice([ZELDA, Patient()]))[number % 3])
        )
        for _ in range(3):
            now = rows(site)
            row = draw.choice(now["inputs"])
            terms = {"inputs": [row.origin or row.id], "to": draw.choice(now["cases"]).id}
            terms |= {"keep": draw.choice(["first", "latest", "both", "separate"])}
            action = draw.choice(["resolve", "remove", "restore", "move", "move", "split", "undo"])
            with suppress(FisherlineError):
                correct(site, row.case_id, action, change_patient=draw.random() < 0.5, **terms)
        settle(site)

    def olgas():
        now = rows(site)
        own = {row.id for row in now["cases"] if row.patient_id == OLGA.id}
        return {
            row.blob
            for row in now["inputs"]
            if (row.standing == "current" and row.case_id in own)
            or (row.standing == "contested" and row.patient["patient_id"] == OLGA.id)
        }

    before = olgas()
    erase(site, ZELDA.id)
    settle(site)
    assert olgas() == before
    assert traces(site, words_of(ZELDA)) == set() and faults(site) == []
