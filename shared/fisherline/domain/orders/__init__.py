"""What a laboratory or radiology system tells us: orders, and changes to patients."""

import re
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
    study_uids: tuple[str, ...] = ()
    section: str = ""  # the department or the modality
    laboratory: bool = False  # it came in a laboratory's message, or describes a specimen
    listed: bool = False  # the site's settings name its service
    filler_is_accession: bool = False  # a field for accession numbers also gives its filler number
    specimens: tuple[str, ...] = ()  # the id of each that it describes, a tab, and the description
    collected: tuple[str, ...] = ()  # the same with a time stamp; one with no id is the order's

    @property
    def number(self) -> str:
        """The placer's, or else the filler's."""
        return (self.placer or self.filler)[0]

    @property
    def names(self) -> set[str]:
        """All by which it may find a case."""
        return {*self.specimen_ids, *self.accessions, *self.study_uids}

    @property
    def stated_accessions(self) -> tuple[str, ...]:
        """Without the filler number, which is an accession number only in some systems."""
        mere_number = () if self.filler_is_accession else self.filler[:1]
        return tuple(each for each in self.accessions if each not in mere_number)

    def specimen_id_for(self, key: str) -> str:
        """What the laboratory calls a case whose key, such as a path, has more than the id."""
        ids = self.specimen_ids or self.accessions
        whole = (e for e in ids if re.search(rf"(?<![^\W_]){re.escape(e)}(?!\d)", key))
        return max(whole, key=len, default=key)

    def description_of(self, key: str) -> str:
        """What it says of that case's specimen, or else of all."""
        described = [each.partition("\t")[::2] for each in self.specimens]
        own = [text for name, text in described if name == self.specimen_id_for(key)]
        return " ".join(own or (text for _, text in described))

    def collection_time_of(self, key: str) -> str:
        """When that case's specimen was taken, or its exam done. Empty if it does not say."""
        times = dict(each.partition("\t")[::2] for each in self.collected)
        return times.get(self.specimen_id_for(key)) or times.get("", "")


@dataclass(frozen=True, slots=True)
class Instruction:
    control: Control
    order: Order


@dataclass(frozen=True, slots=True)
class PatientChange:
    """New values for fields of `Patient`. In a merge, they include the surviving id."""

    known_as: Patient  # with the birth date and sex that the message gives
    values: Mapping[str, str]
    frees_id: bool = False  # the old id was a mistake, and may be given to someone else


@dataclass(frozen=True, slots=True)
class KnownOrder:
    """An order in the ledger."""

    id: int
    order: Order
    state: OrderState
    is_recent: bool = True  # a message named it lately, or one of its cases is still open

    @property
    def cancelled(self) -> bool:
        return self.state is OrderState.CANCELLED


def is_same_order(ours: Order, theirs: Order) -> bool:
    """Whether they share a number, and differ in no part of one that both give."""
    numbers = ((ours.placer, theirs.placer), (ours.filler, theirs.filler))
    parts = [(a, b) for pair in numbers for a, b in zip(*pair, strict=False) if a and b]
    return bool(parts) and all(a == b for a, b in parts)


def revise(old: Order, control: Control, new: Order) -> Order:
    """A later message may say less than the first. Only a change takes identifiers away."""

    def names(before: tuple[str, ...], now: tuple[str, ...]) -> tuple[str, ...]:
        return now if now and control is Control.CHANGE else tuple(dict.fromkeys(before + now))

    def by_specimen(*stated: str) -> tuple[str, ...]:
        return tuple({each.partition("\t")[0]: each for each in stated}.values())

    kept = () if new.stated_accessions or not new.accessions else old.stated_accessions
    return Order(
        max(old.placer, new.placer, key=len),
        max(old.filler, new.filler, key=len),
        (control is Control.CHANGE and new.service) or old.service or new.service,
        names(old.specimen_ids, new.specimen_ids),
        names(old.accessions, (*kept, *new.accessions)),
        old.patient if old.patient.id else new.patient,
        old.urgent or new.urgent,
        names(old.study_uids, new.study_uids),
        new.section or old.section,
        old.laboratory or new.laboratory,
        old.listed or new.listed,
        old.filler_is_accession or new.filler_is_accession,
        by_specimen(*old.specimens, *new.specimens),
        by_specimen(*old.collected, *new.collected),
    )
