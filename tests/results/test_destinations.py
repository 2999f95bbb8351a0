"""Each kind of destination: what it gets, and what counts as delivered."""

import json
import re
import ssl
from dataclasses import replace
from unittest.mock import Mock

import pydicom
import pytest
import trustme
from pydicom import uid
from pynetdicom import build_context, evt

from fisherline import NOTICE
from fisherline.domain.cases import Patient
from fisherline.domain.verdicts import Outcome, Screening
from fisherline.ledger.screening import cases
from fisherline_services.results.courier import courier
from fisherline_services.results.courier.senders import folder
from tests.support.destinations import (
    AT_ONCE,
    FAILED,
    FLAGGED,
    deliver,
    dicom_study,
    drain,
    keep_trying,
    sent,
    start_couriers,
    states,
    status,
)
from tests.support.hl7 import MAMMOGRAM, merge, order, strictly_parsed, tell, with_hl7
from tests.support.mllp import fields
from tests.support.peers import DROP, HANG, Lab, Pacs
from tests.support.sites import decide_waiting, receive, specimen, view
from tests.support.verdicts import because, cluster, study
from tests.support.waiting import wait_for

CAD_SR = pydicom.uid.MammographyCADSRStorage


def observations(oru):
    lines = [line.split("|") for line in oru.decode().split("\r") if line.startswith("OBX")]
    return [(line[3].split("^")[0], line[5], line[8], line[11]) for line in lines]


def test_a_c_store_is_delivered_on_success_or_a_warning_and_on_nothing_else(site, pacs, tmp_path):
    couriers = start_couriers(site, {"name": "pacs", "url": pacs.url})
    pacs.answers = [0xC000, 0xA900, 0x0122, 0xA700, DROP, 0xB000]
    key = deliver(site, couriers, *dicom_study(tmp_path))
    assert "failure status C000" in sent(site, key)[0].last_error
    keep_trying(site, couriers, 4)
    assert states(site, key) == ["pending"]
    keep_trying(site, couriers, 2)
    assert states(site, key) == ["delivered"] and len(pacs.received) == 6
    assert len({content for _, content in pacs.received}) == 1
    report = pacs.received[0][0]
    assert (report.SOPClassUID, report.StudyInstanceUID) == (CAD_SR, key)


def test_a_pacs_that_is_down_or_full_makes_no_dead_letter(site, pacs, tmp_path):
    couriers = start_couriers(site, {"name": "pacs", "url": pacs.url, "max_rejections": 1})
    pacs.stop()
    key = deliver(site, couriers, *dicom_study(tmp_path))
    assert "cannot be reached" in status(site, "pacs").last_error
    pacs.answers = [0xA700, 0xA7FF]
    pacs.start()
    keep_trying(site, couriers, 3)
    assert states(site, key) == ["delivered"]


def test_a_report_that_the_pacs_has_already_is_delivered(site, pacs, tmp_path):
    pacs.answers = [DROP, 0x0111]
    couriers = start_couriers(site, {"name": "pacs", "url": pacs.url})
    key = deliver(site, couriers, *dicom_study(tmp_path))
    keep_trying(site, couriers, 2)
    assert [(each.state, each.attempts) for each in sent(site, key)] == [("delivered", 2)]


def test_a_form_that_the_pacs_refuses_does_not_hold_up_the_others(site, pacs, tmp_path):
    pacs.stop()
    pacs.start([build_context(CAD_SR)])
    to = {"name": "pacs", "url": pacs.url, "send": ["tid1500", "cad-sr"], "max_rejections": 1}
    key = deliver(site, start_couriers(site, to), *dicom_study(tmp_path))
    assert {each.form: each.state for each in sent(site, key)} == {
        "cad-sr": "delivered",
        "tid1500": "dead",
    }
    assert "does not accept Comprehensive SR" in status(site, "pacs").last_error


def test_a_batch_shares_one_association_and_releases_it(site, pacs, tmp_path, monkeypatch):
    monkeypatch.setattr(courier, "BATCH_SECONDS", 600)
    events = []
    for kind in (evt.EVT_ACCEPTED, evt.EVT_RELEASED):
        pacs.server.bind(kind, lambda event: events.append(event.event))
    couriers = start_couriers(site, {"name": "pacs", "url": pacs.url, "send": ["gsps"]})
    deliver(site, couriers, *(each for seed in (1, 2, 3) for each in dicom_study(tmp_path, seed)))
    wait_for(lambda: events.count(evt.EVT_RELEASED) == events.count(evt.EVT_ACCEPTED))
    assert (len(pacs.received), events.count(evt.EVT_ACCEPTED)) == (12, 2)


@pytest.mark.parametrize("explicit", [True, False])
def test_a_report_is_converted_only_for_a_pacs_that_needs_it(site, pacs, tmp_path, explicit):
    syntaxes = [uid.ImplicitVRLittleEndian, *[uid.ExplicitVRLittleEndian] * explicit]
    pacs.stop()
    pacs.start([build_context(CAD_SR, syntaxes)])
    couriers = start_couriers(site, {"name": "pacs", "url": pacs.url})
    key = deliver(site, couriers, *dicom_study(tmp_path))
    ((report, content),) = pacs.received
    assert report.StudyInstanceUID == key and (content[4:6] == b"CS") == explicit


def test_a_pacs_gets_nothing_that_it_could_not_file(site, pacs, tmp_path):
    couriers = start_couriers(site, {"name": "pacs", "url": pacs.url})
    deliver(site, couriers, specimen("S1"), *(view(tmp_path, "1.2", n) for n in range(4)))
    assert not sent(site, "S1") and not sent(site, "1.2")


def test_a_late_image_amends_the_report_in_the_same_study(site, pacs, tmp_path):
    *early, late = dicom_study(tmp_path)
    couriers = start_couriers(site, {"name": "pacs", "url": pacs.url})
    receive(site, *early)
    site.ledger.clock.advance(site.settings.ingest.quiet_seconds)
    with site.ledger.write() as tx:
        cases.freeze_due(tx, 1)
    decide_waiting(site, FAILED)
    drain(couriers)
    deliver(site, couriers, late, late)
    first, amended = (report for report, _ in pacs.received)
    assert amended.StudyInstanceUID == first.StudyInstanceUID
    assert first.SOPInstanceUID in str(amended.PredecessorDocumentsSequence[0])


def test_a_pacs_is_told_of_a_merge_and_of_a_cancellation(site, pacs, tmp_path):
    study = [replace(each, patient=Patient("A"), accession="A1") for each in dicom_study(tmp_path)]
    couriers = start_couriers(site, {"name": "pacs", "url": pacs.url})
    tell(site, order("", filler="A1", patient="A", service=MAMMOGRAM))
    deliver(site, couriers, *study)
    for each in (merge("A", into="P1"), order("", "CA")):
        tell(site, each)
        drain(couriers)
    first, merged, withdrawn = (report for report, _ in pacs.received)
    assert (first.PatientID, merged.PatientID) == ("A", "P1")
    assert first.SOPInstanceUID in str(merged.PredecessorDocumentsSequence[0])
    assert merged.SOPInstanceUID in str(withdrawn.PredecessorDocumentsSequence[0])
    texts = [each.value for each in withdrawn.iterall() if each.keyword == "TextValue"]
    assert "The order was cancelled" in " ".join(texts) and "unsuitable" not in " ".join(texts)
    assert withdrawn.SeriesDescription.endswith("NO RESULT: withdrawn")


def test_an_oru_is_delivered_only_on_its_own_positive_acknowledgement(site, lab):
    other = b"MSH|^~\\&|LIS||||1||ACK|1|P|2.5.1\rMSA|AA|another\r"
    lab.answers = ["AE", "AR", "CE", "CR", other, b"OK", DROP, "CA"]
    couriers = start_couriers(site, {"name": "lab", "url": lab.url, **AT_ONCE})
    deliver(site, couriers, specimen("S1"))
    assert "About Jane Doe" in sent(site, "S1")[0].last_error
    keep_trying(site, couriers, 8)
    assert [(each.state, each.attempts) for each in sent(site, "S1")] == [("delivered", 8)]
    assert len(set(lab.received)) == 1


def test_a_lab_with_passing_trouble_makes_no_dead_letter(site, lab):
    lab.answers = [b"MSH|^~\\&|LIS||||1||ACK|1|P|2.5.1\rMSA|AR|\rERR|||207|E||||Jane Doe\r"] * 5
    to = {"name": "lab", "url": lab.url, "max_rejections": 1, **AT_ONCE}
    couriers = start_couriers(site, to)
    deliver(site, couriers, specimen("S1"))
    assert "just now (condition 207)" in sent(site, "S1")[0].last_error
    keep_trying(site, couriers, 5)
    assert [(each.state, each.attempts) for each in sent(site, "S1")] == [("delivered", 6)]


def test_a_silent_lab_is_given_up_on_and_tried_again(site, lab):
    lab.usual = HANG
    couriers = start_couriers(
        site, {"name": "lab", "url": lab.url, "timeout_seconds": 0.2, **AT_ONCE}
    )
    deliver(site, couriers, specimen("S1"))
    assert "no acknowledgement" in sent(site, "S1")[0].last_error
    assert states(site, "S1") == ["pending"]


@pytest.mark.parametrize("mode", "PT")
def test_an_oru_is_sent_in_the_sites_processing_mode(site, lab, mode):
    site = with_hl7(site, processing_id=mode)
    deliver(site, start_couriers(site, {"name": "lab", "url": lab.url, **AT_ONCE}), specimen("S1"))
    assert strictly_parsed(lab.received[0]).msh.msh_11.value == mode


def test_every_oru_is_preliminary_and_names_its_order(site, lab):
    couriers = start_couriers(
        site, {"name": "lab", "url": lab.url, "application": "LIS", **AT_ONCE}
    )
    deliver(site, couriers, specimen("S1"), screening=FLAGGED)
    for each in (order(filler="F1^LAB"), order("", "CA")):
        tell(site, each)
        drain(couriers)
    unordered, ordered, withdrawn = lab.received
    for oru in lab.received:
        assert strictly_parsed(oru).msh.msh_5.value == "LIS"
        assert {fields(oru, "OBR")[25], *(each[3] for each in observations(oru))} == {"P"}
        assert ("REPORT", NOTICE, "", "P") in observations(oru)
    assert fields(ordered, "OBR")[2:5] == ["PL1^LIS", "F1^LAB", "FNA^Thyroid aspirate^L"]
    assert fields(ordered, "PID")[3:6] == ["P1^^^HOSP", "", "Doe^Jane"]
    assert ("SUPERSEDES", fields(unordered, "MSH")[10], "", "P") in observations(ordered)
    assert observations(ordered)[0][2] == "A" and observations(ordered)[1][1] == "0.9100"
    assert b"withdrawn" in withdrawn and not re.search(b"(?i)flagged|carcinoma|SCORE", withdrawn)


def test_users_text_stays_text(site, lab, tmp_path):
    hostile = '../a|b^c~d\\e&f\rOBX|9|""'
    to = {
        "name": "folder",
        "url": (tmp_path / "out").as_uri(),
        "send": ["json", "oru", "fhir"],
        **AT_ONCE,
    }
    couriers = start_couriers(site, {"name": "lab", "url": lab.url, **AT_ONCE}, to)
    screening = Screening(Outcome.UNSUITABLE, None, (because("Bad\x1c\r\nOBX|8|"),))
    patient = Patient('""', "A&B", "Łukasz^Jan^^Dr^Jr")
    deliver(
        site, couriers, specimen(hostile, patient=patient, accession="A|1"), screening=screening
    )
    (oru,) = lab.received
    strictly_parsed(oru)
    assert fields(oru, "SPM")[2] == r'../a\F\b\S\c\R\d\E\e\T\f\X0D\OBX\F\9\F\""'
    assert fields(oru, "PID")[3] == "\\X2222\\^^^A\\T\\B"
    assert "|Łukasz^Jan^^Jr^Dr".encode() in oru and b"\rOBX|8" not in oru
    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert [re.fullmatch(r"\d{10}-[0-9a-f]{20}-1(.*)", name)[1] for name in names] == [
        ".fhir.json",
        ".json",
        ".hl7",
    ]


def test_text_reports_give_both_types_the_breasts_and_the_models_own_limits(site, tmp_path):
    to = {
        "name": "folder",
        "url": (tmp_path / "out").as_uri(),
        "send": ["json", "oru", "fhir"],
        **AT_ONCE,
    }
    couriers = start_couriers(site, to)
    made = study("M1", 0.9, limits="Blind to cysts|\rOBX|9.")
    made["images"][0]["findings"].append(cluster(0.7))
    detail = {name: made[name] for name in ("images", "breasts", "looks_for", "limits")}
    views = (view(tmp_path, "M1", number) for number in range(4))
    deliver(site, couriers, *views, screening=Screening(Outcome.FLAGGED, 0.9, (), detail))
    reports = [path.read_bytes().decode() for path in (tmp_path / "out").iterdir()]
    assert len(reports) == 3
    for text in reports:
        assert "2 mass marks: L CC, L MLO; 1 calcification mark: R CC" in text
        assert "Suspicion: left breast 0.900 (flagged), right breast <0.001." in text
        assert f"{NOTICE} Blind to cysts" in text
        assert "does not look for" not in text and "\rOBX|9." not in text


def test_no_result_never_reads_as_a_negative_one(site, tmp_path):
    to = {
        "name": "folder",
        "url": (tmp_path / "out").as_uri(),
        "send": ["json", "oru", "fhir"],
        **AT_ONCE,
    }
    couriers = start_couriers(site, to)
    for outcome in (Outcome.FAILED, Outcome.UNSUITABLE, Outcome.UNCLEAR):
        deliver(site, couriers, specimen(outcome.value), screening=Screening(outcome, 0.01))
    reports = {path: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert len(reports) == 9
    for path, text in reports.items():
        assert "This is not a negative result" in text and NOTICE in text
        assert not re.search(r"(?i)not.flagged|normal|benign|\|N\|", text)
        assert "Suspicion score" not in text, path


def test_a_folder_that_is_not_mounted_is_waited_for(site, tmp_path):
    couriers = start_couriers(site, {"name": "folder", "url": (tmp_path / "share/in").as_uri()})
    deliver(site, couriers, specimen("S1"))
    assert states(site, "S1") == ["pending"] and not (tmp_path / "share").exists()
    (tmp_path / "share").mkdir()
    keep_trying(site, couriers, 1)
    (path,) = (tmp_path / "share/in").iterdir()
    assert json.loads(path.read_text())["key"] == "S1"


def test_no_file_counts_as_delivered_until_its_folder_is_synced(site, tmp_path, monkeypatch):
    couriers = start_couriers(site, {"name": "out", "url": (tmp_path / "out").as_uri()})
    monkeypatch.setattr(
        folder, "sync", Mock(side_effect=[None, OSError(5, "I/O error"), *[None] * 3])
    )
    names = ["S1", "S2", "S3"]
    deliver(site, couriers, *map(specimen, names))
    assert [states(site, name) for name in names] == [["delivered"], ["pending"], ["pending"]]
    assert "I/O error" in status(site, "out").last_error
    keep_trying(site, couriers, 1)
    assert status(site, "out").pending == 0 and len(list((tmp_path / "out").iterdir())) == 3


@pytest.mark.parametrize("peer_type", [Lab, Pacs])
def test_over_tls_a_report_goes_only_to_a_peer_that_is_trusted(site, tmp_path, peer_type):
    authority, peer = trustme.CA(), peer_type()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    peer.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(peer.tls)
    peer.start()
    url = peer.url.replace("://", "s://")
    trusting = {"name": "trusting", "url": url, "tls": {"ca": tmp_path / "ca.pem"}, **AT_ONCE}
    couriers = start_couriers(site, trusting, {"name": "wary", "url": url, **AT_ONCE})
    key = deliver(site, couriers, *dicom_study(tmp_path))
    peer.stop()
    assert {each.destination: each.state for each in sent(site, key)} == {
        "trusting": "delivered",
        "wary": "pending",
    }
    assert len(peer.received) == 1


@pytest.mark.parametrize(("shared", "modes"), [(False, (0o700, 0o600)), (True, (0o750, 0o640))])
def test_a_folder_is_private_unless_it_is_shared_with_a_group(site, tmp_path, shared, modes):
    to = {"name": "out", "url": (tmp_path / "out").as_uri(), "group_readable": shared}
    deliver(site, start_couriers(site, to), specimen("S1"))
    (report,) = (tmp_path / "out").iterdir()
    assert tuple(path.stat().st_mode & 0o777 for path in (report.parent, report)) == modes
