"""An operator's choice between inputs that contradict each other."""

from enum import StrEnum

from sqlalchemy import select, update

from fisherline.domain.arrivals import Standing, are_different
from fisherline.domain.cases import Patient
from fisherline.domain.lifecycle import Move
from fisherline.ledger import cases as case_moves
from fisherline.ledger.inputs import retire
from fisherline.ledger.schema.screening import cases, inputs
from fisherline.ledger.transaction import Transaction


class Keep(StrEnum):
    FIRST = "first"  # what the case had before the conflict
    LATEST = "latest"  # what came last, and the patient that it names


def resolve(tx: Transaction, case_id: int, keep: Keep) -> bool:
    """End a hold and screen what is kept. The rest stays stored. False if it was not held."""
    if not case_moves.move(tx, [case_id], Move.RESOLVE, hold_reason=None, collecting_since=tx.now):
        return False
    if keep is Keep.LATEST:
        _adopt_latest(tx, case_id)
    retire(tx, (inputs.c.case_id == case_id) & (inputs.c.standing == Standing.CONTESTED))
    case_moves.note(tx, [case_id], f"Hold resolved: kept the {keep} inputs.")
    case_moves.freeze(tx, [case_id])
    return True


def _adopt_latest(tx: Transaction, case_id: int) -> None:
    (case,) = case_moves.lock(tx, cases.c.id == case_id)
    of_case = inputs.c.case_id == case_id
    contested = tx.execute(
        select(inputs.c.id, inputs.c.name, inputs.c.patient)
        .where(of_case, inputs.c.standing == Standing.CONTESTED)
        .order_by(inputs.c.id)
    ).all()
    patient = Patient(**contested[-1].patient)
    kept = {
        row.name: row.id for row in contested if not are_different(Patient(**row.patient), patient)
    }
    outdated = of_case & (inputs.c.standing == Standing.CURRENT)
    if not are_different(case_moves.patient_of(case), patient):
        outdated &= tx.among(inputs.c.name, kept)
    retire(tx, outdated)
    tx.execute(
        update(inputs)
        .where(tx.among(inputs.c.id, kept.values()))
        .values(standing=Standing.CURRENT, first_revision=case.revision + 1)
    )
    if patient.id:
        identity = case_moves.patient_columns(patient)
        tx.execute(update(cases).where(cases.c.id == case_id).values(identity))
