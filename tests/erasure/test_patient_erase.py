"""`patient erase` leaves no trace of a patient, and a site that goes on working."""

import re
import time
from dataclasses import replace

import pytest
from sqlalchemy import JSON, LargeBinary, Text, text
from sqlalchemy.exc import IntegrityError

from fisherline.domain.batches import Retrieval
from fisherline.domain.cases import Kind, Patient
from fisherline.domain.deliveries import Form
from fisherline.domain.roles import Role
from fisherline.domain.verdicts import Outcome, Screening
from fisherline.errors import NotFound, NotNow, Refused, RetryLater
from fisherline.formats.dicom import read_submission
from fisherline.ledger.erasure import compaction
from fisherline.ledger.erasure.columns import TREATMENTS
from fisherline.ledger.erasure.traces import Place, Traces
from fisherline.ledger.feeds import batches, leases, listings, pulls
from fisherline.ledger.monitoring import canaries
from fisherline.ledger.reporting import sending
from fisherline.ledger.schema import metadata
from fisherline.ledger.screening.verdicts import Result
from fisherline.settings.ingest import WatchedFolder
from fisherline.upkeep import erasure
from fisherline_services.ingest.watched.watcher import Watcher
from fisherline_workers.execute import Worker
from tests.support import hl7
from tests.support.commands import command
from tests.support.dashboard import DAY, audited, client, morning, pull, signed_in
from tests.support.destinations import AT_ONCE, drain, start_couriers, steer
from tests.support.erasure import (
    OLGA,
    ZELDA,
    Exam,
    decide_with_pictures,
    erase,
    found_in,
    rows,
    traces,
    words_of,
)
from tests.support.pushing import altered
from tests.support.readings import clinician, diagnose, obx, record, result
from tests.support.rejection_notes import note_for
from tests.support.sites import case_row, current_verdicts, new_site, receive, specimen
from tests.support.upkeep import faults, name_of, stored, with_models
from tests.support.verdicts import because

FORMER_ID, CELLS = "ZF3309172", b"the rows of her specimen"
NUMBERS = {"SP-88123", "PL-88124", "FL-88125", "SP-99001", "PL-99002", "AC-99003", "1.2.9.88126"}


def pid(patient, patient_id=None):
    return f"PID|1||{patient_id or patient.id}^^^HOSP^MR||{patient.name}||{patient.birth_date}|F"


def order(patient, specimen_id, placer, filler="", patient_id=None):
    numbers = f"{placer}^LIS|{filler}"
    segments = (f"ORC|NW|{numbers}", f"OBR|1|{numbers}|{hl7.ASPIRATE}", f"SPM|1|{specimen_id}")
    return hl7.message("OML^O21^OML_O21", pid(patient, patient_id), *segments)


def counters(site):
    page = client(site).get("/metrics").text
    return set(re.findall(r"^fisherline_(?:\w+_total|cases)\{.*", page, re.MULTILINE))


def long_history(site, folder):
    """Zelda is in every table that can name a patient. Returns her exam and Olga's."""
    (folder / "out").mkdir()
    lab, pacs = ((folder / "out" / name).as_uri() for name in ("lab", "pacs"))
    couriers = start_couriers(
        site,
        {"name": "lab", "url": lab, "send": ["json"]} | AT_ONCE,
        {"name": "pacs", "url": pacs, "send": ["cad-sr"], "kinds": ["mammography"]},
    )
    hers, other = Exam.of(ZELDA, folder), Exam.of(OLGA, folder, 2)
    hl7.tell(site, order(ZELDA, "SP-88123", "PL-88124", "FL-88125", FORMER_ID))
    hl7.tell(site, order(ZELDA, "SP-99001", "PL-99002"), order(OLGA, "SP-11111", "PL-11112"))
    receive(site, specimen("SP-11111", b"Olga's rows"), specimen("SP-88123", CELLS), *other.views)
    receive(site, specimen("SP-88123", CELLS), *hers.views)
    receive(site, read_submission(altered(hers.paths[0], StationName="Another way")))
    hl7.tell(site, hl7.message("ADT^A40^ADT_A39", pid(ZELDA), f"MRG|{FORMER_ID}^^^HOSP^MR"))
    hl7.tell(site, hl7.message("ADT^A08^ADT_A01", pid(replace(ZELDA, birth_date="19430722"))))
    decide_with_pictures(site)
    drain(couriers)
    case = case_row(site, hers.key)
    assert record(clinician(site), case.id, category="2").status_code < 300
    hl7.tell(site, result(obx("1"), number=case.accession, patient=ZELDA.id))
    hl7.tell(site, result(obx("1"), number="AC-99003", patient=ZELDA.id))
    pull(site, [hers.key, other.key], lost=["1.2.9.88126"])
    with site.ledger.write() as tx:
        listings.record(tx, "1.2.9.88126", listings.Listing(ZELDA.id, {"1.2.9.88126.1": "1.2.7"}))
        pulls.ignore(tx, ["1.2.9.88126.2"])
    diagnose(site, {hers.key: True, "1.2.9.88126": False})
    receive(site, read_submission(note_for(hers.paths[3], title="113001")))
    receive(site, Refused(f"scans/{ZELDA.name.upper()}.pdf", because("It is no image.")))
    site.ledger.clock.advance(3600)
    steer(site, lambda tx: pulls.record_attempt(tx, 1, hers.key, Retrieval.WHOLE))
    decide_with_pictures(site)
    with site.ledger.write() as tx:
        (due,) = sending.next_due(tx, "lab", [Form.JSON], "test")
        sending.begin(tx, [due], "test", {})
        sending.give_up(tx, due, f"The lab does not know {ZELDA.id}.")
    api = client(site, Role.OPERATOR)
    for query in ("cases?q=quixo", f"verdicts?key={hers.key}", "cases?q=okonk"):
        assert api.get(f"/api/v1/{query}").json()["items"]
    (site.spool / "killed").write_bytes(hers.paths[1].read_bytes()[:3000])
    return hers, other


def test_no_trace_of_the_patient_is_left_and_nobody_else_loses_anything(any_site, tmp_path):
    site = any_site
    hers, other = long_history(site, tmp_path)
    words = {*hers.words, *NUMBERS, FORMER_ID, "19430722", "quixo", CELLS}
    assert {word for word, _ in traces(site, words)} == words
    api, olgas = client(site, Role.OPERATOR), (other.key, "SP-11111")
    details = [api.get(f"/api/v1/cases/{case_row(site, key).id}").json() for key in olgas]
    erased_case, counted = case_row(site, hers.key).id, counters(site)

    said = command(site, "patient", "erase", ZELDA.id, "--yes")

    assert traces(site, words) == set()
    assert faults(site) == []
    assert counters(site) == counted
    assert [each["key"] for each in current_verdicts(site, history=True)] == list(olgas)
    assert [api.get(f"/api/v1/cases/{each['case']['id']}").json() for each in details] == details
    assert len(api.get("/api/v1/cases").json()["items"]) == 2
    assert api.get(f"/api/v1/cases/{erased_case}").status_code == 404
    assert "The destination lab has 2 reports" in said and "destination pacs has 1 report" in said
    (entry,) = audited(site, action="erase")
    assert erased_case in entry.case_ids and entry.detail == "2 cases, 5 inputs, 2 orders"
    assert sum("search=okonk" in each.detail for each in audited(site)) == 1
    browser = signed_in(site)
    pages = ("", "worklist", "batches", "batches/1", "deliveries", "refusals", "orders", "models")
    assert {browser.get(f"/{page}").status_code for page in (*pages, "incoming-results")} == {200}
    assert not any("stuck" in each or "outbox" in each for each in morning(site)[2])
    assert steer(site, canaries.recent_runs, Kind.CYTOLOGY) == []


def test_postgresql_keeps_nothing_in_the_files_of_its_tables(postgres, tmp_path):
    site = new_site(tmp_path / "site", database_url=postgres.new_database())
    exam = Exam.of(ZELDA, tmp_path)
    receive(with_models(site), *exam.views, *Exam.of(OLGA, tmp_path, 2).views)

    def on_disk():
        with site.ledger.write() as tx:
            tx.execute(text("CHECKPOINT"))
            number = tx.execute(text("SELECT oid FROM pg_database WHERE datname = current_catalog"))
            return found_in(postgres.folder / f"data/base/{number.scalar()}", exam.words)

    steer(site, lambda tx: tx.execute(text("ANALYZE cases, inputs")))
    assert on_disk()
    erase(site, ZELDA.id)
    assert on_disk() == set()
    site.ledger.close()


def test_without_yes_it_shows_what_would_go_and_changes_nothing(site, tmp_path):
    hers, _ = long_history(site, tmp_path)
    before = rows(site), stored(site), list(site.spool.iterdir())

    said = command(site, "patient", "erase", FORMER_ID)

    assert (rows(site), stored(site), list(site.spool.iterdir())) == before
    assert hers.key in said and "SP-88123" in said and "Quixotry, Zeldamaria" in said
    assert "--yes" in said and OLGA.id not in said


def test_every_table_and_column_of_text_has_a_decision_on_erasure():
    decided = {name: sorted(" ".join(each.values()).split()) for name, each in TREATMENTS.items()}
    assert decided == {
        name: sorted(c.name for c in table.c if isinstance(c.type, Text | JSON | LargeBinary))
        for name, table in metadata.tables.items()
    }


def test_ordinary_changes_are_still_refused_afterwards(any_site, tmp_path):
    receive(with_models(any_site), specimen("A", patient=ZELDA), specimen("B", b"b", patient=OLGA))
    decide_with_pictures(any_site)
    assert record(clinician(any_site), case_row(any_site, "B").id, category="II").status_code < 300
    erase(any_site, ZELDA.id)
    for table in ("verdicts", "events", "audit", "readings"):
        for statement in (f"DELETE FROM {table}", f"UPDATE {table} SET id = id"):
            with pytest.raises(IntegrityError, match="append-only"), any_site.ledger.write() as tx:
                tx.execute(text(statement))


def test_an_id_that_several_patients_have_is_never_guessed(site):
    elsewhere, unclear = replace(OLGA, id=ZELDA.id, issuer="CLINIC"), Patient(ZELDA.id)
    for key, patient in zip("ABC", (ZELDA, elsewhere, unclear), strict=True):
        receive(site, specimen(key, key.encode(), patient=patient))
    before = rows(site)
    with pytest.raises(NotNow, match=r"(?s)--issuer.*CLINIC.*no issuer"):
        command(site, "patient", "erase", ZELDA.id, "--yes")
    with pytest.raises(NotFound, match="only with other details"):
        command(site, "patient", "erase", ZELDA.id, "--yes", "--issuer", "NOWHERE")
    with pytest.raises(NotFound, match="no patient with this id"):
        command(site, "patient", "erase", ZELDA.id[:-1], "--yes")
    assert rows(site) == before

    said = command(site, "patient", "erase", ZELDA.id, "--yes", "--issuer", "hosp")

    assert [row.key for row in rows(site)["cases"]] == ["B", "C"]
    assert "issuer CLINIC" in said and "no issuer" in said


def test_two_people_with_one_id_and_no_issuer_are_told_apart_by_birth_date(site):
    for key, patient in (("A", ZELDA), ("B", OLGA)):
        receive(site, specimen(key, key.encode(), patient=replace(patient, id="7", issuer="")))
    with pytest.raises(NotNow):
        erase(site, "7")
    command(site, "patient", "erase", "7", "--yes", "--birth-date", "1943-07-21")
    assert [row.key for row in rows(site)["cases"]] == ["B"]


def test_a_specimen_that_names_nobody_is_found_by_its_key(site):
    receive(site, specimen(ZELDA.id, b"a"), specimen(OLGA.id, b"b"), specimen("S", patient=OLGA))
    assert len(erase(site, ZELDA.id).cases) == 1
    assert erase(site, OLGA.id).same_key == [case_row(site, OLGA.id).id]


def test_no_number_of_an_erased_case_is_given_out_again(any_site, tmp_path):
    couriers = start_couriers(any_site, {"name": "lab", "url": tmp_path.as_uri(), "send": ["json"]})
    tables, used = ("cases", "runs", "verdicts", "deliveries"), set()
    for _ in range(2):
        receive(any_site, specimen("A", patient=ZELDA))
        decide_with_pictures(any_site)
        case_id, now = case_row(any_site, "A").id, rows(any_site)
        hers = {(t, r.id) for t in tables for r in now[t] if getattr(r, "case_id", r.id) == case_id}
        assert len(hers) == len(tables) and not hers & used
        used |= hers
        erase(any_site, ZELDA.id)
    drain(couriers)
    assert faults(any_site) == [] and not list(tmp_path.glob("*.json"))


def test_a_run_in_flight_leaves_no_verdict_and_no_picture(site, monkeypatch):
    receive(with_models(site), specimen("A", patient=ZELDA))
    worker, picture = Worker(site, "test"), b"her nuclei"

    def screen(run):
        erase(site, ZELDA.id)
        pictures = {site.blobs.put(picture): picture}
        return Result(Screening(Outcome.FLAGGED, 0.9, pictures=pictures))

    monkeypatch.setattr(worker, "screen", screen)
    assert worker.execute([1]) == 0
    assert current_verdicts(site) == [] and stored(site) == set() and faults(site) == []


def test_a_report_in_flight_leaves_nothing_of_what_the_peer_answers(site, tmp_path, monkeypatch):
    couriers = start_couriers(site, {"name": "lab", "url": tmp_path.as_uri(), "send": ["json"]})
    receive(site, specimen("A", patient=ZELDA))
    decide_with_pictures(site)
    accounts = []

    def send(_):
        accounts.append(erase(site, ZELDA.id))
        raise RetryLater(f"It does not know {ZELDA.id}.")

    monkeypatch.setattr(couriers.couriers["lab"]._sender, "send", send)
    drain(couriers)
    assert accounts[0].sent == {"lab": 1}
    assert traces(site, words_of(ZELDA)) == set()


@pytest.mark.parametrize("step", ["repack", "delete", "compact"])
def test_an_erasure_that_is_cut_short_is_finished_by_running_it_again(site, tmp_path, step):
    exam = Exam.of(ZELDA, tmp_path)
    receive(site, *exam.views, specimen("A", CELLS, patient=ZELDA), specimen("B", b"Olga's"))

    def killed(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr({"repack": erasure, "delete": site.blobs}.get(step, compaction), step, killed)
        erase(site, ZELDA.id)
    assert faults(site) == []
    assert "now finished" in command(site, "patient", "erase", ZELDA.id, "--yes")
    assert traces(site, {*exam.words, CELLS}) == set()
    assert stored(site) == {name_of(b"Olga's")} and faults(site) == []


def test_it_does_not_claim_success_while_a_reader_keeps_old_pages_alive(any_site, monkeypatch):
    receive(any_site, specimen("A", patient=ZELDA))
    monkeypatch.setattr(compaction, "LOCK_WAIT_SECONDS", 0)
    with any_site.ledger.read() as tx:
        if tx.is_postgresql:
            tx.execute(text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"))
        tx.execute(text("SELECT count(*) FROM cases"))
        with pytest.raises(RetryLater, match="may still hold traces"):
            erase(any_site, ZELDA.id)
    assert erasure.finish(any_site)


def test_a_watched_file_is_named_and_is_not_taken_again(any_site, tmp_path):
    folder = tmp_path / "in"
    exam, other = Exam.of(ZELDA, folder / ZELDA.id), Exam.of(OLGA, folder, 2)

    def watch():
        watcher = Watcher(any_site, WatchedFolder(path=folder))
        for _ in range(2):
            watcher.step()
            any_site.ledger.clock.advance(60)

    table = folder / "cells.csv"
    lines = "specimen,patient,area\n" + f"SP-88123,{ZELDA.id},1\nB,{OLGA.id},2\n" * 20
    table.write_text(lines)
    watch()
    said = command(any_site, "patient", "erase", ZELDA.id, "--yes")
    watch()
    assert rows(any_site)["refusals"] == []
    table.write_text(lines + "C,,3\n" * 20)
    exam.paths[0].touch()
    watch()

    assert [path for path in (*exam.paths, table) if str(path) not in said] == []
    assert str(other.paths[0]) not in said
    assert {row.key for row in rows(any_site)["cases"] if not row.canary} == {other.key, "B", "C"}
    assert ["erased patient" in row.cause for row in rows(any_site)["refusals"]] == [True] * 2
    assert traces(any_site, {*exam.words, "SP-88123"}) == set()
    assert str(table) in command(any_site, "patient", "erase", OLGA.id)
    for path in (*exam.paths, table):
        path.unlink()
    watch()
    assert sum(row.folder == str(folder) for row in rows(any_site)["watched_files"]) == 4


def test_a_later_batch_leaves_the_study_out_and_one_at_work_is_waited_for(site, tmp_path):
    exam = Exam.of(ZELDA, tmp_path)
    receive(site, *exam.views)
    found = {exam.key: "", "1.2.3": ""}
    with site.ledger.write() as tx:
        pulls.request(tx, [DAY])
        pulls.record_found(tx, batch := batches.of_day(tx, DAY).id, found, "")
        leases.take(tx, pulls.LEASE, "puller", 60)
    with pytest.raises(NotNow, match="a batch is fetching"):
        erase(site, ZELDA.id)
    site.ledger.clock.advance(61)

    erase(site, ZELDA.id)

    steer(site, pulls.record_found, batch, found, "")
    assert list(steer(site, pulls.wanted, batch)) == ["1.2.3"]


def test_a_backup_is_named_and_loses_the_patient_when_it_is_updated(site, tmp_path):
    command(with_models(site), "backup", tmp_path / "older")
    site.ledger.clock.now = time.time()  # commands go by the real clock
    receive(site, *(exam := Exam.of(ZELDA, tmp_path)).views)
    decide_with_pictures(site)
    command(site, "backup", tmp_path / "latest")

    said = command(site, "patient", "erase", ZELDA.id, "--yes")

    assert str(tmp_path / "latest") in said and str(tmp_path / "older") not in said
    assert found_in(tmp_path / "latest", exam.words)
    command(site, "backup", tmp_path / "latest")
    assert found_in(tmp_path / "latest", exam.words) == set()


@pytest.mark.parametrize(
    ("trace", "written", "place"),
    [
        ("ZQ77-41", "No patient zq77 41.", Place.ANYWHERE),
        ("7741903", "MRN7741903_a.dcm", Place.ANYWHERE),
        ("Müller", "scans/MULLER_J.dcm", Place.FILE_NAME),
        ("17", "Order 17 joined.", Place.RELATED),
        ("1.2.3.44", "1.2.3.44.5 and 11.2.3.44", None),
        ("ZQ77", "ZQ771", None),
    ],
)
def test_a_short_or_common_word_counts_only_close_to_the_patient(trace, written, place):
    (known := Traces()).add([trace])
    assert next((each for each in Place if known.occur_in(written, each)), None) == place
