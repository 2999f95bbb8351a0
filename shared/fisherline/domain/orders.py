"""What a laboratory or radiology system tells us: orders, and changes to patients."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from fisherline.domain.cases import Patient


class Control(StrEnum):
    """What a message asks to be done with an order."""

    PLACE = "place"
    CHANGE = "change"  # the identifiers that it gives replace the earlier ones
    NOTE = "note"  # a change of status, which never revives a cancelled order
    CANCEL = "cancel"


class OrderState(StrEnum):
    WAITING = "waiting"  # for its images or table
    JOINED = "joined"
    CANCELLED = "cancelled"


class Tie(StrEnum):
    """How an order stands to a case that it names."""

    JOINED = "joined"
    CONTESTED = "contested"  # they name different patients, so the case is held
    REJECTED = "rejected"  # an operator kept the patient of the images
    ENDED = "ended"  # cancelled, or changed to another specimen


@dataclass(frozen=True, slots=True)
class Order:
    """Numbers and codes keep their components, so that a report can give them back whole."""

    placer: tuple[str, ...] = ()  # number, namespace, universal id and its type
    filler: tuple[str, ...] = ()
    service: tuple[str, ...] = ()  # code, text, coding system
    specimen_ids: tuple[str, ...] = ()
    accessions: tuple[str, ...] = ()
    patient: Patient = Patient()
    urgent: bool = False


@dataclass(frozen=True, slots=True)
class Instruction:
    control: Control
    order: Order


@dataclass(frozen=True, slots=True)
class PatientChange:
    """New values for fields of `Patient`. In a merge, they include the surviving id."""

    known_as: Patient
    values: Mapping[str, str]


def same_number(ours: tuple[str, ...], theirs: tuple[str, ...]) -> bool:
    """Whether two order numbers agree in every component that both give."""
    pairs = zip(ours, theirs, strict=False)
    return bool(ours and theirs) and all(a == b for a, b in pairs if a and b)
