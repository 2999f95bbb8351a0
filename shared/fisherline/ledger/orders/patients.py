"""Updates and merges of patients. Of one who has no case or order, only merges are kept."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, astuple, replace

from sqlalchemy import Text, bindparam, delete, insert, select, update

from fisherline.domain.cases import Patient
from fisherline.domain.deliveries import Form, Occasion
from fisherline.domain.orders import KnownOrder, PatientChange, Tie
from fisherline.domain.patients import (
    Correction,
    are_different,
    are_in_doubt,
    are_same,
    completed,
    details_contradict,
    with_corrections,
)
from fisherline.domain.reasons import Code, Reason
from fisherline.ledger.orders import matching
from fisherline.ledger.orders.orders import known_order, stated_columns
from fisherline.ledger.reporting import outbox
from fisherline.ledger.schema.reporting import (
    HAS_PATIENT,
    merges,
    order_ties,
    orders,
    patient_details,
)
from fisherline.ledger.schema.screening import cases
from fisherline.ledger.screening import cases as case_moves
from fisherline.ledger.screening.cases import CaseRow
from fisherline.ledger.transaction import Transaction

MAX_NAMED_IN_DOUBT = 10

_IDS = bindparam("ids", type_=Text(), expanding=True)
_MERGED = select(merges).where(merges.c.old_id.in_(_IDS))
_CORRECTED = (
    select(patient_details)
    .where(patient_details.c.patient_id.in_(_IDS))
    .order_by(patient_details.c.id)
)
_IN_DOUBT = "the patient id is the same, an issuer is missing, and birth date or sex differ."


def current(tx: Transaction, patients: Collection[Patient]) -> dict[Patient, Patient]:
    """Who they are now, for those who bear a merged id, or a birth date or sex since corrected."""
    ids = list({each.id for each in patients if each.id})
    if not ids:
        return {}
    corrections, merged = _corrections(tx, ids), defaultdict(list)
    for row in tx.run(_MERGED, ids=ids):
        merged[row.old_id].append(row)
    found = {}
    for patient in patients:
        now = with_corrections(patient, corrections[patient.id])
        for row in merged[patient.id]:
            old = replace(Patient(**row.patient), id=row.old_id, issuer=row.old_issuer)
            if are_same(now, old) and not (row.reusable and details_contradict(now, old)):
                now = replace(now, **row.patient)
                break
        if now != patient:
            found[patient] = now
    return found


def apply(tx: Transaction, change: PatientChange, site_issuer: str) -> Reason | None:
    """Correct the patient's orders and cases, and amend the reports of the cases.

    `site_issuer` is that of records which give none. Returns what an operator must be told, if
    some cases or orders were left unchanged because they may be another person's.
    """
    tx.advisory_lock(matching.LOCK)
    known_as = _with_known_details(tx, change.known_as)
    stored = tx.execute(select(orders).where(orders.c.patient_id == known_as.id))
    ordered = [known_order(row) for row in stored]
    of_orders = tx.among(order_ties.c.order_id, [each.id for each in ordered])
    ties = tx.execute(select(order_ties).where(of_orders)).all()
    named = select(cases.c.id).where(HAS_PATIENT, cases.c.patient_id == known_as.id)
    case_ids = {*tx.execute(named).scalars(), *(each.case_id for each in ties)}
    rows = case_moves.lock(tx, matching.of_same_keys(tx, case_ids)) if case_ids else []

    joined = [(each.case_id, each.order_id) for each in ties if each.tie == Tie.JOINED]
    records = _records(rows, ordered, joined, site_issuer)
    _keep_corrections(tx, (each for each in records.values() if are_same(each, known_as)), known_as)
    corrections = _corrections(tx, [known_as.id])[known_as.id]
    records = {of: with_corrections(each, corrections) for of, each in records.items()}
    theirs = {of for of, each in records.items() if are_same(each, known_as)}
    in_doubt = {of for of, each in records.items() if are_in_doubt(each, known_as)}

    _update_merges(tx, replace(change, known_as=known_as))
    _update_cases(tx, change, (row for row in rows if ("case", row.id) in theirs))
    _update_orders(tx, change, (each for each in ordered if ("order", each.id) in theirs))
    matching.reconcile(tx, case_ids)
    if not in_doubt:
        return None
    if (stated := Correction.of(known_as, known_as)) not in corrections:
        _keep(tx, [stated])  # for `_with_known_details`
    doubtful = [row.id for row in rows if ("case", row.id) in in_doubt]
    case_moves.note(tx, doubtful, f"A change to a patient was not applied: {_IN_DOUBT}")
    numbers = [each.order.number for each in ordered if ("order", each.id) in in_doubt]
    return _not_applied([*(f"case {n}" for n in doubtful), *(f"order {n}" for n in numbers)])


def _records(
    rows: Iterable[CaseRow],
    ordered: Iterable[KnownOrder],
    joined: Iterable[tuple[int, int]],
    site_issuer: str,
) -> dict[tuple[str, int], Patient]:
    """The patient of each case and order. What one does not say, the one joined to it may."""
    records = {("case", row.id): case_moves.patient_of(row) for row in rows}
    records |= {("order", each.id): each.order.patient for each in ordered}
    for case_id, order_id in joined:
        case, order = ("case", case_id), ("order", order_id)
        records[case] = completed(records[case], records[order])
        records[order] = completed(records[order], records[case])
    return {of: completed(each, Patient(issuer=site_issuer)) for of, each in records.items()}


def _not_applied(names: Sequence[str]) -> Reason:
    more = " and others" if len(names) > MAX_NAMED_IN_DOUBT else ""
    return Reason(
        Code.PATIENT_IN_DOUBT,
        f"It was not applied to {', '.join(names[:MAX_NAMED_IN_DOUBT])}{more}: {_IN_DOUBT}",
        "If it is the same person, set ingest.hl7.issuer and send a new message with that issuer.",
    )


def _update_cases(tx: Transaction, change: PatientChange, rows: Iterable[CaseRow]) -> None:
    for row in rows:
        patient = case_moves.patient_of(row)
        updated = replace(patient, **change.values)
        if spelling(updated) != spelling(patient):
            case_moves.set_patient(tx, row.id, updated)
            what = "Patient merged." if _is_merge(change) else "Patient updated."
            case_moves.note(tx, [row.id], what)
            outbox.amend(tx, row.id, Occasion.PATIENT, tuple(Form))


def _update_orders(tx: Transaction, change: PatientChange, theirs: Iterable[KnownOrder]) -> None:
    for known in theirs:
        order = replace(known.order, patient=replace(known.order.patient, **change.values))
        tx.execute(update(orders).where(orders.c.id == known.id).values(stated_columns(order)))


def _update_merges(tx: Transaction, change: PatientChange) -> None:
    """Each merged id leads straight to the one that survives, so there are no chains or loops."""
    old, values = change.known_as, dict(change.values)
    for row in tx.execute(select(merges).where(merges.c.patient_id == old.id)).all():
        if are_same(survivor := Patient(**row.patient), old):
            _keep_corrections(tx, [replace(survivor, id=row.old_id, issuer=row.old_issuer)], old)
            now = row.patient | values
            this = (merges.c.old_id == row.old_id) & (merges.c.old_issuer == row.old_issuer)
            tx.execute(update(merges).where(this).values(patient_id=now["id"], patient=now))
    if _is_merge(change):
        details = {name: text for name in ("birth_date", "sex") if (text := getattr(old, name))}
        columns = {
            "patient_id": values["id"],
            "patient": details | values,
            "reusable": change.frees_id,
        }
        first = tx.upsert(merges).values(old_id=old.id, old_issuer=old.issuer, **columns)
        tx.execute(
            first.on_conflict_do_update(index_elements=["old_id", "old_issuer"], set_=columns)
        )
        in_use_again = merges.c.old_issuer.in_(["", values.get("issuer", merges.c.old_issuer)])
        tx.execute(delete(merges).where(merges.c.old_id == values["id"], in_use_again))


def _is_merge(change: PatientChange) -> bool:
    return are_different(change.known_as, replace(change.known_as, **change.values))


def _with_known_details(tx: Transaction, patient: Patient) -> Patient:
    """A merge may give no birth date or sex, where an earlier message of its issuer did."""
    if patient.issuer and not (patient.birth_date or patient.sex):
        for _, known in reversed(_corrections(tx, [patient.id])[patient.id]):
            if known.issuer and are_same(known, patient):
                return completed(patient, known)
    return patient


def _corrections(tx: Transaction, ids: Sequence[str]) -> defaultdict[str, list[Correction]]:
    found = defaultdict(list)
    for row in tx.run(_CORRECTED, ids=list(ids)):
        found[row.patient_id].append(Correction(Patient(**row.former), Patient(**row.corrected)))
    return found


def _keep_corrections(tx: Transaction, records: Iterable[Patient], now: Patient) -> None:
    _keep(tx, {Correction.of(each, now) for each in records if details_contradict(each, now)})


def _keep(tx: Transaction, corrections: Iterable[Correction]) -> None:
    rows = [
        {"patient_id": former.id, "former": asdict(former), "corrected": asdict(corrected)}
        for former, corrected in corrections
    ]
    tx.execute_many(insert(patient_details), rows)


def spelling(patient: Patient) -> tuple[str, ...]:
    """A name in capitals is no reason to amend a report."""
    return astuple(replace(patient, name=patient.name.casefold().rstrip("^")))
