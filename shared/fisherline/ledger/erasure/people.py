"""Who is meant by a patient id, and every way in which the ledger names that person."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from sqlalchemy import ColumnElement, exists, select

from fisherline.domain.cases import Kind, Patient
from fisherline.domain.patients import are_different, are_same, details_contradict, names
from fisherline.errors import NotFound, NotNow
from fisherline.ledger.orders import patients
from fisherline.ledger.schema.batches import listed_images, rejected_images
from fisherline.ledger.schema.readings import incoming_results
from fisherline.ledger.schema.reporting import HAS_PATIENT, merges, orders, patient_details
from fisherline.ledger.schema.screening import cases, inputs
from fisherline.ledger.schema.storage import IS_NOT_CURRENT
from fisherline.ledger.screening.inputs import PATIENT_COLUMNS, patient_in
from fisherline.ledger.transaction import Transaction

PATIENT_ID_OF_RESULT = incoming_results.c.stated["patient", "id"].as_string()
LISTED_WITHOUT_CASE = ~exists().where(
    cases.c.kind == Kind.MAMMOGRAPHY, cases.c.key == listed_images.c.study_uid
)


@dataclass(frozen=True, slots=True)
class Wanted:
    """An id, and what tells its bearer from others who have it. None is not stated."""

    id: str
    issuer: str | None = None
    birth_date: str = ""
    sex: str = ""


@dataclass(frozen=True, slots=True)
class Person:
    patient: Patient  # the fullest record, after merges
    records: frozenset[Patient]  # as they are stored
    namesakes: tuple[Patient, ...] = ()  # others with one of the same ids
    by_key: bool = False  # no record has the id, and it is the key of cases that name nobody

    @property
    def ids(self) -> set[str]:
        return {each.id for each in self.records}


def find(tx: Transaction, wanted: Wanted) -> Person:
    """Raises NotFound, or NotNow if the id may mean several people."""
    stored = set(_records(tx, _with_merged_ids(tx, wanted.id)))
    merged = patients.current(tx, stored)
    now = {each: merged.get(each, each) for each in stored}
    found = [
        Person(group[0], frozenset(each for each in stored if now[each] in group))
        for group in grouped(now.values())
    ]
    bearers = [each for each in found if wanted.id in {*each.ids, each.patient.id}]
    if not bearers and nameless_cases(tx, wanted.id):
        bearers = [Person(bare := Patient(wanted.id), frozenset([bare]), by_key=True)]
    chosen = [each for each in bearers if _fits(each, wanted)]
    if len(chosen) == 1:
        return replace(chosen[0], namesakes=tuple(e.patient for e in found if e is not chosen[0]))
    if not bearers:
        raise NotFound("The ledger has no patient with this id, so nothing was erased.")
    listed = "".join(f"\n  {described(each.patient)}" for each in chosen or bearers)
    if not chosen:
        raise NotFound(f"Nothing was erased: the id is known only with other details:{listed}")
    raise NotNow(
        "Nothing was erased: several patients have this id. Choose one with --issuer"
        f' (--issuer "" for none), --birth-date or --sex:{listed}'
    )


def nameless_cases(tx: Transaction, key: str) -> list[int]:
    """A table or a folder may give a patient's id as that of the specimen, and no other."""
    keyed = cases.c.kind.in_(list(Kind)) & (cases.c.key == key)
    query = select(cases.c.id).where(keyed, cases.c.patient_id == "", ~cases.c.canary)
    return list(tx.execute(query).scalars())


def naming(tx: Transaction, ids: Collection[str]) -> ColumnElement[bool]:
    """The inputs that state one of the ids, and may lie in another patient's case."""
    return tx.among(inputs.c.patient["patient_id"].as_string(), ids) & IS_NOT_CURRENT


def described(patient: Patient) -> str:
    details = (
        f"issuer {patient.issuer}" if patient.issuer else "no issuer",
        names.shown(patient.name),
        patient.birth_date and f"born {patient.birth_date}",
        patient.sex and f"sex {patient.sex}",
    )
    return ", ".join((patient.id, *filter(None, details)))


def grouped(records: Iterable[Patient]) -> list[list[Patient]]:
    """By person, the fullest record first. Records that fit several people stay apart from all."""
    groups: list[list[Patient]] = []
    unclear = []
    for record in sorted(set(records), key=_fullness, reverse=True):
        fitting = [each for each in groups if _belongs(record, each)]
        if len(fitting) > 1:
            unclear.append(record)
        elif fitting:
            fitting[0].append(record)
        else:
            groups.append([record])
    return groups + (grouped(unclear) if unclear else [])


def _fullness(record: Patient) -> tuple[object, ...]:
    stated = (bool(record.issuer), len(record.birth_date), bool(record.sex), bool(record.name))
    return *stated, repr(record)


def _belongs(record: Patient, group: list[Patient]) -> bool:
    if group[0].issuer:
        return any(are_same(record, each) for each in group if each.issuer)
    return all(are_same(record, each) for each in group)


def _fits(person: Person, wanted: Wanted) -> bool:
    stated = {each.issuer for each in person.records if each.id == wanted.id and each.issuer}
    issuers = {each.strip().upper() for each in (person.patient.issuer, *stated)}
    if wanted.issuer is not None and wanted.issuer.strip().upper() not in issuers:
        return False
    patient, details = person.patient, Patient(birth_date=wanted.birth_date, sex=wanted.sex)
    is_stated = (patient.birth_date or not wanted.birth_date) and (patient.sex or not wanted.sex)
    return bool(is_stated) and not details_contradict(patient, details)


def _with_merged_ids(tx: Transaction, patient_id: str) -> set[str]:
    survivors = select(merges.c.patient_id).where(merges.c.old_id == patient_id)
    ids = {patient_id, *tx.execute(survivors).scalars()}
    former = select(merges.c.old_id).where(tx.among(merges.c.patient_id, ids))
    return ids.union(tx.execute(former).scalars())


def _records(tx: Transaction, ids: set[str]) -> Iterator[Patient]:
    of_case = cases.c[PATIENT_COLUMNS]
    named = select(*of_case).where(HAS_PATIENT, tx.among(cases.c.patient_id, ids))
    yield from (Patient(*row) for row in tx.execute(named))
    aside = select(inputs.c.patient, *of_case).join_from(inputs, cases).where(naming(tx, ids))
    for described_as, *whose in tx.execute(aside.order_by(inputs.c.case_id)):
        stated, owner = patient_in(described_as), Patient(*whose)
        if not owner.id or are_different(stated, owner):
            yield stated
    for row in tx.execute(select(merges).where(tx.among(merges.c.patient_id, ids))):
        yield Patient(**row.patient)
        yield replace(Patient(**row.patient), id=row.old_id, issuer=row.old_issuer)
    for column, patient_id in (
        (orders.c.stated["patient"], orders.c.patient_id),
        (patient_details.c.corrected, patient_details.c.patient_id),
        (rejected_images.c.patient, rejected_images.c.patient_id),
        (incoming_results.c.stated["patient"], PATIENT_ID_OF_RESULT),
    ):
        rows = tx.execute(select(column).where(tx.among(patient_id, ids)))
        yield from (Patient(**each) for each in rows.scalars())
    listed = select(listed_images.c.patient_id).where(tx.among(listed_images.c.patient_id, ids))
    yield from map(Patient, tx.execute(listed.where(LISTED_WITHOUT_CASE)).scalars())
