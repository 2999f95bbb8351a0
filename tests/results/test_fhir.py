"""FHIR reports, the servers that take them, and the time of the exam in them and in an ORU."""

import json
from dataclasses import replace
from zoneinfo import ZoneInfo

import pytest
from fhir.resources.R4B.diagnosticreport import DiagnosticReport

from fisherline.domain.cases import Patient
from fisherline.errors import RetryLater
from fisherline.formats.dicom import read_submission
from fisherline.ledger.screening import cases
from fisherline.settings.destinations import Destination
from fisherline_services.results.courier import rendering
from fisherline_services.results.courier.senders import sender_for
from tests.support.destinations import (
    AT_ONCE,
    FLAGGED,
    deliver,
    dicom_study,
    drain,
    keep_trying,
    sent,
    start_couriers,
    states,
    steer,
)
from tests.support.hl7 import order, strictly_parsed, tell
from tests.support.mllp import fields
from tests.support.peers import DROP, SIGN_IN_PAGE
from tests.support.pushing import altered
from tests.support.sites import case_row, decide_waiting, specimen


class Server:
    """Keeps the resources that fhir.resources finds valid. Like HAPI, it may refuse numeric ids."""

    def __init__(self, takes_digits=False, answer=lambda request: (200, request.body)):
        self.resources, self.takes_digits, self.answer = {}, takes_digits, answer

    def __call__(self, request):
        name = request.path.rpartition("/")[2]
        if request.method == "GET":
            return (200, self.resources[name]) if name in self.resources else 404
        if name != DiagnosticReport.model_validate_json(request.body).id:
            return 400
        if name.isdigit() and not self.takes_digits:
            return 400, outcome("error")
        self.resources[name] = request.body
        return self.answer(request)


def outcome(severity):
    issue = {"severity": severity, "code": "processing"}
    return json.dumps({"resourceType": "OperationOutcome", "issue": [issue]}).encode()


def to(web, **more):
    return {"name": "fhir", "url": f"{web.url}/r4", "send": ["fhir"], **AT_ONCE, **more}


def screen_again(site, couriers):
    steer(site, cases.rescreen, [case_row(site, "S1").id], "Again.")
    decide_waiting(site, FLAGGED)
    keep_trying(site, couriers, 1)


def test_a_fhir_server_keeps_one_resource_for_a_case(site, web):
    web.answers, web.usual = [DROP], Server()
    couriers = start_couriers(site, to(web))
    tell(site, order())
    deliver(site, couriers, specimen("S1"))
    screen_again(site, couriers)
    tell(site, order("", "CA"))
    drain(couriers)
    first, _, amended, withdrawn = web.reports
    assert {(each.method, each.path) for each in web.received} == {
        ("PUT", f"/r4/DiagnosticReport/{first['id']}")
    }
    assert [each["status"] for each in web.reports] == [*["preliminary"] * 3, "cancelled"]
    (replaces,) = amended["extension"]
    assert replaces["url"] == "http://hl7.org/fhir/StructureDefinition/diagnosticReport-replaces"
    assert replaces["valueReference"]["identifier"] == first["identifier"][0]
    assert amended["basedOn"][0]["identifier"]["value"] == "PL1"
    assert amended["subject"]["identifier"]["value"] == "P1"
    assert amended["contained"][0]["valueQuantity"] == {"value": 0.91}
    assert "contained" not in withdrawn


STORED = {
    "the resource": (lambda request: (201, request.body), 1),
    "an outcome": (lambda _: (200, outcome("warning")), 1),
    "only a version": (lambda _: (200, b"", {"ETag": 'W/"2"'}), 1),
    "only a place": (lambda request: (204, b"", {"Location": f"{request.path}/_history/2"}), 1),
    "nothing, but it can be read back": (lambda _: 200, 2),
}
NOT_STORED = {
    "a page to sign in": ((200, SIGN_IN_PAGE, {"ETag": '"1"'}), "a web page"),
    "a redirect": ((302, b"", {"Location": "/login"}), "Redirects"),
    "an error": ((200, outcome("error")), "OperationOutcome"),
    "other JSON": ((200, b'{"status": "ok"}', {"ETag": '"1"'}), "no sign"),
    "another resource": ((200, b'{"resourceType": "DiagnosticReport", "id": "1"}'), "no sign"),
    "nothing": (200, "no sign"),
    "only queued": ((202, outcome("information")), "no sign"),
}


@pytest.mark.parametrize("name", STORED)
def test_a_report_is_delivered_however_a_server_shows_that_it_stored_it(site, web, name):
    answer, requests = STORED[name]
    web.usual = Server(answer=answer)
    deliver(site, start_couriers(site, to(web)), specimen("S1"))
    assert (states(site, "S1"), len(web.received)) == (["delivered"], requests)


@pytest.mark.parametrize("name", NOT_STORED)
def test_an_amendment_is_not_delivered_by_any_other_answer(site, web, name):
    answer, cause = NOT_STORED[name]
    web.usual, couriers = Server(), start_couriers(site, to(web))
    deliver(site, couriers, specimen("S1"))
    web.answers = [answer]
    screen_again(site, couriers)
    (waiting,) = (each for each in sent(site, "S1") if each.state == "pending")
    assert cause in waiting.last_error


def test_doctor_is_not_content_with_a_page_to_sign_in(web):
    web.answers = [(200, b'{"resourceType": "CapabilityStatement"}'), (200, SIGN_IN_PAGE)]
    sender = sender_for(Destination(**to(web)), "FISHERLINE")
    assert "gives its capability statement" in sender.probe()
    with pytest.raises(RetryLater, match="a web page"):
        sender.probe()


def test_an_id_is_never_all_digits(site, web, monkeypatch):
    monkeypatch.setattr(rendering.secrets, "token_hex", lambda size: "12" * size)
    web.usual = Server()
    deliver(site, start_couriers(site, to(web)), specimen("S1"))
    (report,) = web.reports
    assert len(report["id"]) == 20 and states(site, "S1") == ["delivered"]


@pytest.mark.parametrize(("takes_digits", "name"), [(True, "1234"), (False, "r1234")])
def test_a_case_that_an_earlier_release_named_by_digits_keeps_one_resource(
    site, web, monkeypatch, takes_digits, name
):
    web.usual, couriers = Server(takes_digits), start_couriers(site, to(web))
    with monkeypatch.context() as patch:
        patch.setattr(rendering, "_new_id", lambda: "1234")
        deliver(site, couriers, specimen("S1"))
    screen_again(site, couriers)
    assert list(web.usual.resources) == [name] and b"Flagged" in web.usual.resources[name]


def test_each_issuer_of_patient_ids_has_its_own_system(site, web):
    expected = {
        "Hosp": "https://hospital.example.org/mrn",
        "1.2.840.99.1": "urn:oid:1.2.840.99.1",
        "https://fhir.nhs.uk/Id/nhs-number": "https://fhir.nhs.uk/Id/nhs-number",
        "St Mary": "urn:fisherline:patient-id:ST%20MARY",
        "": "urn:fisherline:patient-id",
    }
    web.usual = Server()
    couriers = start_couriers(site, to(web, patient_id_systems={"HOSP": expected["Hosp"]}))
    specimens = (specimen(f"S{n}", patient=Patient("P1", each)) for n, each in enumerate(expected))
    deliver(site, couriers, *specimens)
    assert {each["subject"]["identifier"]["system"] for each in web.reports} == {*expected.values()}


def exam_times(lab, web):
    oru = lab.received[-1]
    assert fields(oru, "OBX")[14] == fields(oru, "OBR")[7]
    return fields(oru, "OBR")[7], web.reports[-1].get("effectiveDateTime")


def both(site, lab, web):
    web.usual = Server()
    return start_couriers(site, to(web), {"name": "lab", "url": lab.url, **AT_ONCE})


@pytest.mark.parametrize(
    ("header", "zone", "expected"),
    [
        ({}, None, ("20240101090000", "2024-01-01")),
        ({}, "Europe/Paris", ("20240101090000", "2024-01-01T09:00:00+01:00")),
        (
            {"StudyTime": "081530.25", "TimezoneOffsetFromUTC": "-0500"},
            "Europe/Paris",
            ("20240101081530-0500", "2024-01-01T08:15:30-05:00"),
        ),
        ({"StudyTime": ""}, "Europe/Paris", ("20240101", "2024-01-01")),
        ({"StudyDate": ""}, None, ("", None)),
    ],
)
def test_a_study_is_reported_with_the_time_of_its_exam(
    site, lab, web, tmp_path, header, zone, expected
):
    batch = site.settings.batch.model_copy(update={"time_zone": zone and ZoneInfo(zone)})
    site = replace(site, settings=site.settings.model_copy(update={"batch": batch}))
    paths = [each.input.data for each in dicom_study(tmp_path)]
    study = [read_submission(altered(path, path.name, **header)) for path in paths]
    deliver(site, both(site, lab, web), *study)
    assert exam_times(lab, web) == expected


def test_a_specimen_is_reported_with_the_time_of_its_collection(site, lab, web):
    couriers = both(site, lab, web)
    tell(site, order(f"S1{'|' * 15}202603010830+0100"))
    deliver(site, couriers, specimen("S1"))
    assert exam_times(lab, web) == ("202603010830+0100", "2026-03-01T08:30:00+01:00")
    strictly_parsed(lab.received[-1])
