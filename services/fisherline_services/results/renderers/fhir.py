"""A report as a FHIR R4 DiagnosticReport.

A case has one resource, named after its first report. An amendment is a new version of it, so
a server never shows a superseded result as current.
"""

import re
from collections.abc import Mapping
from datetime import tzinfo
from typing import Any
from urllib.parse import quote

import orjson

from fisherline.domain.cases import Patient
from fisherline.domain.kinds import KINDS
from fisherline.formats.hl7.time_stamps import iso_time_stamp
from fisherline_services.results.json_form import iso_time
from fisherline_services.results.renderers.report import Report

_OURS = "urn:fisherline"
_HL7 = "http://terminology.hl7.org/CodeSystem"
_REPLACES = "http://hl7.org/fhir/StructureDefinition/diagnosticReport-replaces"
_OID = re.compile(r"[0-2](\.(0|[1-9][0-9]*)){3,}")
_URI = re.compile(r"(https?://|urn:)\S+")

Json = dict[str, Any]


def render_fhir(
    report: Report, patient_id_systems: Mapping[str, str] | None = None, zone: tzinfo | None = None
) -> bytes:
    """`patient_id_systems` are by issuer. `zone` is that of a time that states none."""
    verdict, patient = report.verdict, report.patient
    subject = _subject(patient, patient_id_systems or {}) if patient.id else None
    effective = iso_time_stamp(report.exam_time(), zone)
    resource = {
        "resourceType": "DiagnosticReport",
        "id": report.earlier[0] if report.earlier else report.id,
        "contained": [_score(report, subject, effective)] if report.score is not None else None,
        "extension": _supersedes(report),
        "identifier": _identifiers(report),
        "basedOn": [
            _reference("ServiceRequest", number[0], role, *number[1:2])
            for order in report.orders
            for role, number in (("PLAC", order.placer), ("FILL", order.filler))
            if number
        ],
        "status": "cancelled" if report.withdrawn else "preliminary",
        "category": [_concept(f"{_HL7}/v2-0074", *KINDS[verdict["kind"]].section)],
        "code": _concept(f"{_OURS}:screening", verdict["kind"], report.title),
        "subject": subject,
        "effectiveDateTime": effective,
        "issued": iso_time(report.issued_at),
        "result": [{"reference": "#score"}] if report.score is not None else None,
        "conclusion": "\n".join(report.account),
        "conclusionCode": [_concept(f"{_OURS}:outcome", report.outcome, report.headline)],
    }
    if KINDS[verdict["kind"]].key_is_specimen_id:
        ids = [order.specimen_id_for(verdict["key"]) for order in report.orders]
        resource["specimen"] = [_reference("Specimen", ids[0] if ids else verdict["key"], "ACSN")]
    return orjson.dumps(_stated(resource))


def _identifiers(report: Report) -> list[Json]:
    found = [
        {"system": f"{_OURS}:report", "value": report.id},
        {"system": f"{_OURS}:case", "value": report.verdict["key"]},
    ]
    return [*found, _identifier(report.accession, "ACSN")] if report.accession else found


def _supersedes(report: Report) -> list[Json]:
    earlier = {"system": f"{_OURS}:report", "value": report.supersedes}
    reference = {"type": "DiagnosticReport", "identifier": earlier}
    return [{"url": _REPLACES, "valueReference": reference}] if report.supersedes else []


def _subject(patient: Patient, systems: Mapping[str, str]) -> Json:
    """Each issuer has a system of its own, since the same id may be another patient's."""
    issuer = patient.issuer
    if named := {name.upper(): each for name, each in systems.items()}.get(issuer.upper()):
        system = named
    elif _OID.fullmatch(issuer):
        system = f"urn:oid:{issuer}"
    elif _URI.fullmatch(issuer):
        system = issuer
    else:
        system = f"{_OURS}:patient-id:{quote(issuer.upper(), safe='')}".removesuffix(":")
    subject = _reference("Patient", patient.id, "MR", issuer)
    subject["identifier"]["system"] = system
    return subject


def _score(report: Report, subject: Json | None, effective: str) -> Json:
    return _stated(
        {
            "resourceType": "Observation",
            "id": "score",
            "status": "preliminary",
            "code": _concept(f"{_OURS}:observation", "score", "Suspicion score, 0 to 1"),
            "subject": subject,
            "effectiveDateTime": effective,
            "valueQuantity": {"value": report.score},
            "method": {"text": f"Fisherline model {report.verdict['model']}"},
        }
    )


def _reference(resource_type: str, value: str, role: str, issuer: str = "") -> Json:
    """By identifier, since the server's own ids are not known to us."""
    return {"type": resource_type, "identifier": _identifier(value, role, issuer)}


def _identifier(value: str, role: str, issuer: str = "") -> Json:
    kind = {"coding": [{"system": f"{_HL7}/v2-0203", "code": role}]}
    return _stated({"type": kind, "value": value, "assigner": issuer and {"display": issuer}})


def _concept(system: str, code: str, display: str) -> Json:
    return {"coding": [{"system": system, "code": code, "display": display}], "text": display}


def _stated(element: Json) -> Json:
    """FHIR allows no null, empty text or empty list."""
    return {name: value for name, value in element.items() if value}
