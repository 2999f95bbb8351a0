"""What an erasure takes, and where copies remain that Fisherline cannot reach."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from fisherline.blobs.entries import file_in_place
from fisherline.domain.arrivals import Stored
from fisherline.domain.cases import Patient
from fisherline.ledger.erasure import mentions, people
from fisherline.ledger.erasure.people import Person
from fisherline.ledger.erasure.scope import Scope
from fisherline.ledger.reporting.outbox import UNSENT
from fisherline.ledger.schema.access import audit
from fisherline.ledger.schema.reporting import deliveries
from fisherline.ledger.schema.screening import verdicts
from fisherline.ledger.schema.storage import IS_BACKUP
from fisherline.ledger.screening.cases import CaseRow
from fisherline.ledger.transaction import Transaction


@dataclass(frozen=True, slots=True)
class Account:
    """It names the patient, so it is for the terminal and never for a log."""

    patient: Patient
    other_ids: list[str]
    cases: list[CaseRow]
    inputs: int
    verdicts: int
    orders: int
    results: int
    unsent: Counter[str]  # reports that will never go, by destination
    shared_cases: list[int]  # other patients', which lose these inputs
    parted_inputs: int  # other patients', which get cases of their own
    # The rest stays.
    sent: Counter[str]  # reports that each destination has, or may have
    backups: dict[str, float]  # each folder, and when it was last written
    watched_files: list[Path]
    files_in_place: list[Path]
    refiled: list[int]  # cases with files that name the patient, and are another's now
    same_key: list[int]  # cases with a key that one of the patient's has
    namesakes: tuple[Patient, ...]


def account(tx: Transaction, person: Person, scope: Scope) -> Account:
    shared = {row.case_id for row in scope.strays}
    made = select(verdicts.c.id, verdicts.c.case_id, verdicts.c.revision)
    theirs = [
        verdict
        for verdict in tx.execute(made.where(tx.among(verdicts.c.case_id, {*scope.cases, *shared})))
        if verdict.case_id in scope.cases or _used_a_stray(scope, *verdict[1:])
    ]
    reported = select(*deliveries.c["destination", "case_id", "exposures"], UNSENT.label("unsent"))
    reports = tx.execute(
        reported.where(tx.among(deliveries.c.verdict_id, [each.id for each in theirs]))
    ).all()
    # Nothing says when a merge or a listing came, so with no case or input any backup may have it.
    since = min((row.received_at for row in (*scope.cases.values(), *scope.inputs)), default=0)
    since = 0 if scope.orders or scope.result_ids or len(person.ids) > 1 else since
    backups = select(audit.c.detail, audit.c.at).where(IS_BACKUP).order_by(audit.c.id)
    in_place = (file_in_place(Stored("", file_uri=row.file_uri)) for row in scope.inputs)
    keyed = [] if person.by_key else people.nameless_cases(tx, person.patient.id)
    return Account(
        patient=person.patient,
        other_ids=sorted(person.ids - {person.patient.id}),
        cases=list(scope.cases.values()),
        inputs=len({row.number for row in scope.inputs}),
        verdicts=sum(each.case_id in scope.cases for each in theirs),
        orders=len(scope.orders),
        results=len(scope.result_ids),
        unsent=Counter(r.destination for r in reports if r.unsent and r.case_id in scope.cases),
        shared_cases=sorted(shared),
        parted_inputs=sum(row.case_id in scope.cases for row in scope.foreign),
        sent=Counter(row.destination for row in reports if row.exposures),
        backups={folder: at for folder, at in tx.execute(backups) if at >= since},
        watched_files=[Path(folder, name) for folder, name in mentions.watched(tx, scope)],
        files_in_place=sorted({path for path in in_place if path}),
        refiled=sorted(scope.refiled),
        same_key=sorted({*scope.same_key, *keyed} - scope.cases.keys()),
        namesakes=person.namesakes,
    )


def _used_a_stray(scope: Scope, case_id: int, revision: int) -> bool:
    return any(
        row.case_id == case_id
        and row.first_revision is not None
        and row.first_revision
        <= revision
        <= (revision if row.last_revision is None else row.last_revision)
        for row in scope.strays
    )
