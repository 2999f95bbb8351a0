"""A report as an HL7 v2.5.1 ORU^R01. It is always preliminary: only a physician finalises."""

from collections.abc import Iterator
from datetime import datetime

from fisherline.domain.cases import Patient
from fisherline.domain.kinds import KINDS
from fisherline.domain.orders import Order
from fisherline.domain.verdicts import Outcome
from fisherline.formats.hl7.acks import APPLICATION, CODING_SYSTEM, VERSION
from fisherline.formats.hl7.messages import (
    Value,
    escaped,
    message,
    segment,
    swap_name_order,
    timestamp,
)
from fisherline_services.results.renderers.report import Report

PRELIMINARY = "P"

_NAME_UNKNOWN = ("", "", "", "", "", "", "U")


def render_oru(report: Report, processing_id: str = "P") -> bytes:
    """One group of results for each of the case's orders, or one group if it has none."""
    header: dict[int, Value] = {
        3: APPLICATION,
        7: timestamp(report.issued_at),
        9: ("ORU", "R01", "ORU_R01"),
        10: report.id,
        11: processing_id,
        12: VERSION,
        18: "UNICODE UTF-8",
    }
    segments = [segment("MSH", header)]
    if report.patient.id:
        segments.append(_patient(report.patient))
    unordered = Order(filler=(report.accession or report.verdict["key"],))
    for number, order in enumerate(report.orders or [unordered], 1):
        segments += _group(report, order, number)
    return message(segments)


def addressed(oru: bytes, application: str, facility: str) -> bytes:
    """With MSH-5 and MSH-6. They are set for each attempt, so corrected settings take effect."""
    fields = oru.split(b"|", 6)
    receiver = (tuple(each.split("^")) for each in (application, facility))
    fields[4:6] = (escaped(each).encode() for each in receiver)
    return b"|".join(fields)


def _patient(patient: Patient) -> str:
    name = swap_name_order(patient.name.split("=")[0].split("^"))
    return segment(
        "PID",
        {
            1: "1",
            3: (patient.id, "", "", patient.issuer),
            5: name if any(name) else _NAME_UNKNOWN,
            7: patient.birth_date,
            8: patient.sex,
        },
    )


def _group(report: Report, order: Order, number: int) -> Iterator[str]:
    kind = report.verdict["kind"]
    decided_at = timestamp(datetime.fromisoformat(report.verdict["decided_at"]).timestamp())
    exam_time = report.exam_time(order)
    yield segment("ORC", {1: "RE", 2: order.placer, 3: order.filler})
    yield segment(
        "OBR",
        {
            1: str(number),
            2: order.placer,
            3: order.filler,
            4: order.service or (kind.upper(), report.title, CODING_SYSTEM),
            7: exam_time,
            18: report.accession,
            22: timestamp(report.issued_at),
            24: KINDS[kind].section[0],
            25: PRELIMINARY,
        },
    )
    for position, observation in enumerate(_observations(report), 1):
        common = {1: str(position), 11: PRELIMINARY, 14: exam_time, 19: decided_at}
        yield segment("OBX", observation | common)
    if KINDS[kind].key_is_specimen_id:
        specimen_type = (kind.upper(), f"{kind.capitalize()} specimen", CODING_SYSTEM)
        specimen_id = order.specimen_id_for(report.verdict["key"])
        yield segment("SPM", {1: "1", 2: specimen_id, 4: specimen_type})


def _observations(report: Report) -> Iterator[dict[int, Value]]:
    def observation(value_type: str, code: str, name: str, value: Value) -> dict[int, Value]:
        return {2: value_type, 3: (code, name, CODING_SYSTEM), 5: value}

    outcome = (report.outcome, report.headline, CODING_SYSTEM)
    abnormal = "A" if report.outcome == Outcome.FLAGGED else ""  # nothing is ever called normal
    yield observation("CWE", "OUTCOME", "Screening outcome", outcome) | {8: abnormal}
    if report.score is not None:
        yield observation("NM", "SCORE", "Suspicion score, 0 to 1", f"{report.score:.4f}")
    for line_number, line in enumerate(report.account, 1):
        yield observation("TX", "REPORT", "Report", line) | {4: str(line_number)}
    if report.supersedes:
        yield observation("ST", "SUPERSEDES", "Replaces report", report.supersedes)
    if model := report.verdict["model"]:
        yield observation("ST", "MODEL", "Model SHA-256", model)
