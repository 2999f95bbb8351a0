"""What an HL7 message asks of us: orders, or changes to patients."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from fisherline.domain.cases import Patient
from fisherline.domain.orders import Control, Instruction, Order, PatientChange, revise
from fisherline.domain.patients import are_different
from fisherline.domain.readings.results import Result
from fisherline.formats.dicom import valid_date
from fisherline.formats.hl7.messages import (
    NULL,
    Condition,
    Header,
    Segment,
    Unacceptable,
    component_of,
    read_header,
    read_segments,
    swap_name_order,
)
from fisherline.formats.hl7.prior_results import LANDMARKS, without_prior_results
from fisherline.formats.hl7.time_stamps import valid_time_stamp

MAX_REQUESTS = 200  # orders, or merges, in one message
MAX_NAMES = 200  # specimen ids and accession numbers in one order

_UPDATES = ("A08", "A31")
_MERGES = ("A18", "A34", "A36", "A40", "A47")
_EVENTS = {
    "OML": ("O21", "O33"),
    "OMG": ("O19",),
    "OMI": ("O23",),
    "ORM": ("O01", ""),
    "ORU": ("R01",),
    "ADT": (*_UPDATES, *_MERGES),
}
_TAKEN = "; ".join(f"{kind} {', '.join(filter(None, events))}" for kind, events in _EVENTS.items())
# These link, unlink or move a part of a patient's record, and do not say which cases go with it.
_FOR_AN_OPERATOR = ("A24", "A30", "A37", "A39", "A43", "A44", "A45", "A46", "A48")
_ORDER_SEGMENTS = ("PID", "ORC", "OBR", "TQ1", "SPM", "IPC", "ZDS")
_FILLER_PLACES = ("OBR-3", "ORC-3", "OBR-3.1", "ORC-3.1")
_STUDY_UID_PLACES = ("ZDS-1", "IPC-3")
_CONTROLS = {
    **dict.fromkeys(("NW", "SN", "RO", "CH"), Control.PLACE),
    **dict.fromkeys(("XO", "XX", "XR"), Control.CHANGE),
    **dict.fromkeys(("SC", "OK", "NA", "RE", "PA", "RR", "SR"), Control.NOTE),
    **dict.fromkeys(("HD", "OH", "HR", "RL", "OE", "OR"), Control.NOTE),  # holds and releases
    **dict.fromkeys(("CA", "OC", "CR", "DC", "OD", "DR", "RP", "RU", "RQ"), Control.CANCEL),
}
# Type, its modifier, additives and description; and before version 2.5, the specimen's source.
_SPECIMEN_FIELDS = {"SPM": (4, 5, 6, 14), "OBR": (15,)}
_COLLECTED_FIELDS = {"SPM": 17, "OBR": 7}
_PRIORITY_PLACES = ("TQ1-9", "ORC-7.6", "OBR-27.6", "OBR-5")
_URGENT = ("S", "STAT", "A")


@dataclass(frozen=True, slots=True)
class Conventions:
    """Where a site's messages hold what. A place is a field, "OBR-3", or a component, "SPM-2.2"."""

    specimen_id: Sequence[str]
    accession: Sequence[str]
    services: Sequence[str]
    issuer: str
    encoding: str
    processing_id: str


class NotForUs(Unacceptable):
    """A message of a type that has no bearing on any case, as most of an ADT feed has."""


@dataclass(frozen=True, slots=True)
class Request:
    instructions: Sequence[Instruction] = ()
    changes: Sequence[PatientChange] = ()
    results: Sequence[Result] = ()


def read_request(content: bytes, site: Conventions) -> Request:
    """Raises Unacceptable for a message that is unreadable, incomplete or of another type."""
    header = read_header(content)
    kind, event = header.code(9), header.code(9, 2)
    if header.fields:
        require_supported(header, site)
    if kind == "ADT":
        segments = read_segments(content, ("PID", "MRG"), site.encoding)
        is_update = event in _UPDATES or (event == "A18" and not _first(segments, "MRG"))
        changes = [_update(segments, site)] if is_update else _merges(segments, site, event)
        return Request(changes=changes)
    wanted = {*_ORDER_SEGMENTS, *(place[:3] for place in (*site.specimen_id, *site.accession))}
    every = read_segments(content, wanted, site.encoding, LANDMARKS)
    segments = [each for each in without_prior_results(every, event) if each.name in wanted]
    return Request(_instructions(segments, site, event))


def require_supported(header: Header, site: Conventions) -> None:
    kind, event, version = header.code(9), header.code(9, 2), header.code(12)
    taken = f"Fisherline takes {_TAKEN}."
    needs_operator = kind == "ADT" and event in _FOR_AN_OPERATOR
    if kind not in _EVENTS:
        raise NotForUs(Condition.UNSUPPORTED_MESSAGE_TYPE, taken)
    if event not in _EVENTS[kind] and not needs_operator:
        raise NotForUs(Condition.UNSUPPORTED_EVENT_CODE, taken)
    if (header.code(11) or "P") != site.processing_id:
        cause = (
            f"The processing id in MSH-11 is not {site.processing_id}, as ingest.hl7.processing_id"
            " requires. Keep training and test systems apart from real patients."
        )
        raise Unacceptable(Condition.UNSUPPORTED_PROCESSING_ID, cause)
    if version and not version.startswith("2"):
        raise Unacceptable(Condition.UNSUPPORTED_VERSION_ID, "MSH-12 must name a version 2.")
    if needs_operator:
        cause = (
            f"ADT {event} changes whose records are whose, and Fisherline cannot apply it."
            " Look up its patients in the sending system, and check their cases."
        )
        raise Unacceptable(Condition.UNSUPPORTED_EVENT_CODE, cause)


def _instructions(segments: Sequence[Segment], site: Conventions, event: str) -> list[Instruction]:
    patient, *others = [patient_in(each, site) for each in segments if each.name == "PID"] or [
        Patient()
    ]
    if any(are_different(patient, each) for each in others):
        cause = "The message has orders for more than one patient. Send one message for each."
        raise Unacceptable(Condition.SEGMENT_SEQUENCE_ERROR, cause)
    groups = _groups(segments, specimen_first=event == "O33")
    if not groups:
        raise Unacceptable(Condition.SEGMENT_SEQUENCE_ERROR, "The order has no ORC or OBR segment.")
    found: dict[tuple[object, ...], Instruction] = {}
    for group in groups:
        control, order = _control(group), order_in(group, patient, site)
        if not (order.placer or order.filler):
            cause = "The order has no number. Give one in ORC-2, ORC-3, OBR-2 or OBR-3."
            raise Unacceptable(Condition.REQUIRED_FIELD_MISSING, cause)
        if event in _EVENTS["OML"]:
            order = replace(order, laboratory=True)
        if site.services and order.service and order.service[0] not in site.services:
            continue
        key = (control, order.placer, order.filler)
        if key in found:  # one order for several specimens
            order = revise(found[key].order, Control.PLACE, order)
        found[key] = Instruction(control, order)
    return list(found.values())


def _groups(segments: Sequence[Segment], *, specimen_first: bool) -> list[list[Segment]]:
    """The segments that speak of each order. In OML^O33 a specimen comes before its orders."""
    groups: list[list[Segment]] = []
    common: list[Segment] = []
    specimen: list[Segment] = []
    into = common
    for segment in segments:
        is_second_request = segment.name == "OBR" and _first(into, "OBR")
        outside_order = into is common or into is specimen
        if segment.name == "ORC" or is_second_request or (segment.name == "OBR" and outside_order):
            same_control = [e for e in into if e.name == "ORC"] if is_second_request else []
            into = [*common, *specimen, *same_control]
            groups.append(into)
            _require_few(groups)
        elif segment.name == "SPM" and specimen_first:
            into = specimen = []
        into.append(segment)
    return groups


def _control(group: Sequence[Segment]) -> Control:
    orc = _first(group, "ORC")
    control = _CONTROLS.get(orc.text(1).upper()) if orc else Control.PLACE
    if control is None:
        cause = "ORC-1 is not an order control code that Fisherline acts on, such as NW, XO or CA."
        raise Unacceptable(Condition.TABLE_VALUE_NOT_FOUND, cause)
    return Control.CANCEL if orc and orc.text(5).upper() in ("CA", "DC") else control


def order_in(group: Sequence[Segment], patient: Patient, site: Conventions) -> Order:
    def coded(names: Sequence[str], field: int, size: int) -> tuple[str, ...]:
        for name in names:
            if (segment := _first(group, name)) and segment.text(field):
                return segment.components(field)[:size]
        return ()

    filler, service = coded(("OBR", "ORC"), 3, 4), coded(("OBR",), 4, 3)
    stated = _values(group, (each for each in site.accession if each not in _FILLER_PLACES))
    accessions = _values(group, site.accession)
    return Order(
        placer=coded(("OBR", "ORC"), 2, 4),
        filler=filler,
        service=service,
        specimen_ids=_values(group, site.specimen_id),
        accessions=tuple(each for each in accessions if each in (*stated, *filler[:1])),
        patient=patient,
        urgent=any(each.upper() in _URGENT for each in _values(group, _PRIORITY_PLACES)),
        study_uids=_values(group, _STUDY_UID_PLACES),
        section=next(iter(_values(group, ("IPC-5", "OBR-24"))), "").upper(),
        laboratory=bool(_first(group, "SPM")),
        listed=bool(service) and service[0] in site.services,
        filler_is_accession=bool(filler) and filler[0] in stated,
        specimens=tuple(islice(_described_specimens(group, site), MAX_NAMES)),
        collected=tuple(islice(_collection_times(group, site), MAX_NAMES)),
    )


def _collection_times(group: Sequence[Segment], site: Conventions) -> Iterator[str]:
    for segment in group:
        if field := _COLLECTED_FIELDS.get(segment.name):
            with suppress(Unacceptable):
                if time := valid_time_stamp(segment.text(field)):
                    names = _values([segment], site.specimen_id) if segment.name == "SPM" else ()
                    yield from (f"{name}\t{time}" for name in names or [""])


def _described_specimens(group: Sequence[Segment], site: Conventions) -> Iterator[str]:
    for segment in group:
        words: list[str] = []
        for field in _SPECIMEN_FIELDS.get(segment.name, ()):
            with suppress(Unacceptable):  # a long description is no reason to refuse the order
                words += (text for each in segment.repetitions(field) for text in each if text)
        if words:
            names = _values([segment], site.specimen_id) if segment.name == "SPM" else ()
            yield from (f"{name}\t{' '.join(words)}" for name in names or [""])


def _values(group: Sequence[Segment], places: Iterable[str]) -> tuple[str, ...]:
    found: dict[str, None] = {}
    for place in places:
        field, _, component = place[4:].partition(".")
        for segment in group:
            if segment.name == place[:3] and (
                text := segment.text(int(field), int(component or 1))
            ):
                found[text] = None
    if len(found) > MAX_NAMES:
        cause = f"An order names over {MAX_NAMES} specimens. Split it."
        raise Unacceptable(Condition.SEGMENT_SEQUENCE_ERROR, cause)
    return tuple(found)


def _update(segments: Sequence[Segment], site: Conventions) -> PatientChange:
    pid = _first(segments, "PID")
    if pid is None:
        raise Unacceptable(Condition.SEGMENT_SEQUENCE_ERROR, "The message has no PID segment.")
    return PatientChange(patient_in(pid, site, required=True), _demographics(pid))


def _merges(segments: Sequence[Segment], site: Conventions, event: str) -> list[PatientChange]:
    """Each merge also updates the patient who survives."""
    if not segments or [each.name for each in segments] != ["PID", "MRG"] * (len(segments) // 2):
        cause = "A merge needs a PID segment followed by an MRG segment."
        raise Unacceptable(Condition.SEGMENT_SEQUENCE_ERROR, cause)
    _require_few(segments[::2])
    changes = []
    for pid, mrg in zip(segments[::2], segments[1::2], strict=True):
        survivor, details = _identity(pid, site, required=True), _demographics(pid)
        merged = Patient(**_identity(mrg, site, required=True), **details)
        changes += [
            PatientChange(Patient(**survivor, **details), details),
            PatientChange(merged, survivor | details, frees_id=event == "A47"),
        ]
    return changes


def patient_in(pid: Segment, site: Conventions, *, required: bool = False) -> Patient:
    return Patient(**_identity(pid, site, required=required), **_demographics(pid))


def _identity(segment: Segment, site: Conventions, *, required: bool = False) -> dict[str, str]:
    """Of several identifiers: the site's issuer's, or a medical record number, or the first."""
    field = 1 if segment.name == "MRG" else 3
    given = [each for each in segment.repetitions(field) if component_of(each, 1)]
    usable = [
        each
        for each in given
        if not site.issuer or component_of(each, 4).upper() in (site.issuer.upper(), "")
    ]
    if not usable and (required or given):
        whose = " from the issuer in the settings" if given else ""
        cause = f"{segment.name}-{field} has no patient identifier{whose}."
        raise Unacceptable(Condition.REQUIRED_FIELD_MISSING, cause)
    usable.sort(
        key=lambda e: (bool(site.issuer) and not component_of(e, 4), component_of(e, 5) != "MR")
    )
    values = {"id": usable[0][0], "issuer": component_of(usable[0], 4)} if usable else {}
    return {name: value for name, value in values.items() if value}


def _demographics(pid: Segment) -> dict[str, str]:
    """Only what the message states. A null is stated, as empty."""
    written = pid.components(5)
    name_parts = (component_of(written, number).replace("^", " ") for number in range(1, 6))
    born, sex = pid.text(7)[:8], pid.text(8).upper()  # a birth date may be a year or a month
    values = {
        5: ("name", "^".join(swap_name_order(name_parts)).rstrip("^")),
        7: (
            "birth_date",
            born if re.fullmatch(r"[12]\d{3}(0[1-9]|1[0-2])?", born) else valid_date(born),
        ),
        8: ("sex", sex if sex in ("F", "M", "O") else ""),
    }
    return {
        name: value
        for field, (name, value) in values.items()
        if value or pid.components(field) == (NULL,)
    }


def _first(segments: Iterable[Segment], name: str) -> Segment | None:
    return next((each for each in segments if each.name == name), None)


def _require_few(requests: Sequence[object]) -> None:
    if len(requests) > MAX_REQUESTS:
        cause = f"The message has over {MAX_REQUESTS} orders or merges. Split it."
        raise Unacceptable(Condition.SEGMENT_SEQUENCE_ERROR, cause)
