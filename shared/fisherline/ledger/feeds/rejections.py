"""The images that rejection notes have named, whether or not they have arrived."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict

from sqlalchemy import bindparam, select

from fisherline.domain.cases import Patient
from fisherline.domain.patients import are_same
from fisherline.domain.rejections import Rejection, RejectionNote, StudyImage
from fisherline.ledger.orders import patients
from fisherline.ledger.schema.batches import rejected_images
from fisherline.ledger.transaction import Transaction

Whose = tuple[StudyImage, Patient | None]
"""An image and its patient, or None for whomever it may belong to."""

_BY_UID = select(rejected_images).where(rejected_images.c.uid.in_(bindparam("uids")))


def record(tx: Transaction, note: RejectionNote, patient: Patient) -> None:
    whose = {"title": note.title.value, "patient_id": patient.id, "patient": asdict(patient)}
    rows = [{**image._asdict(), **whose} for image in sorted(note.images)]
    tx.insert_rows(rejected_images, rows, unless_present=True)


def find(tx: Transaction, images: Collection[Whose], *, expired: bool = False) -> set[Whose]:
    """Those that a note of their patient has rejected: as wrong, or else as `expired`."""
    if not images:
        return set()
    named = defaultdict(list)
    for row in tx.run(_BY_UID, uids=[each.uid for each, _ in images]):
        if (row.title == Rejection.RETENTION_EXPIRED) == expired:
            named[row.study_uid, row.uid].append(Patient(**row.patient))
    return {
        (image, patient)
        for image, patient in images
        if any(patient is None or is_of(tx, each, patient) for each in named.get(image, ()))
    }


def is_of(tx: Transaction, noted: Patient, patient: Patient) -> bool:
    """Whether a note's patient is an image's, after any merges. Both may be anonymous."""
    merged = patients.current(tx, [noted, patient])
    ours, theirs = merged.get(noted, noted), merged.get(patient, patient)
    return are_same(noted, patient) or are_same(ours, theirs) or not (ours.id or theirs.id)
