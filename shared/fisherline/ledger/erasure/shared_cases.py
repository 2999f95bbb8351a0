"""Cases in which two patients' inputs have met. The patient who stays loses none of theirs."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import bindparam, delete, select, update

from fisherline.domain.arrivals import Standing
from fisherline.domain.cases import Patient
from fisherline.domain.deliveries import DeliveryState
from fisherline.domain.lifecycle import RunState
from fisherline.ledger.corrections import holds
from fisherline.ledger.corrections.edits import Edit, description
from fisherline.ledger.erasure import people
from fisherline.ledger.erasure.scope import Scope
from fisherline.ledger.erasure.traces import ERASED, Place
from fisherline.ledger.reporting import outbox
from fisherline.ledger.schema.batches import listed_images
from fisherline.ledger.schema.reporting import deliveries
from fisherline.ledger.schema.screening import cases, inputs, runs, verdicts
from fisherline.ledger.schema.storage import pictures
from fisherline.ledger.screening import cases as case_moves
from fisherline.ledger.screening import inputs as case_inputs
from fisherline.ledger.screening.inputs import InputRow, patient_in
from fisherline.ledger.storage.blob_references import picture_names
from fisherline.ledger.transaction import Transaction

_NOTHING_STATED = dict.fromkeys(case_moves.DESCRIPTION, "")
_NO_CONTENT = {"sha256": "0" * 64} | dict.fromkeys(("blob", "offset", "length", "file_uri", "xxh3"))
_PARTED = "Opened for inputs that lay in the case of a patient who was erased."


def give_others_own_cases(tx: Transaction, scope: Scope) -> bool:
    """For their inputs that are held or set aside in a case that goes. False if there are none."""
    by_case: defaultdict[int, list[InputRow]] = defaultdict(list)
    for row in scope.foreign:
        if row.case_id in scope.cases and (row.blob or row.file_uri or not row.sha256):
            by_case[row.case_id].append(row)
    for case_id, rows in by_case.items():
        edit = Edit(tx, [case_id])
        case, whose = edit.before[case_id], edit.whose(rows)
        for group in people.grouped(whose):
            theirs = [row for row, each in zip(rows, whose, strict=True) if each in group]
            holds.separate(
                edit, case, [r for r in theirs if r.standing != Standing.RETIRED], group[0]
            )
            if aside := [row for row in theirs if row.standing == Standing.RETIRED]:
                edit.add(
                    edit.open_case(case, description(aside, group[0])), aside, Standing.RETIRED
                )
        case_moves.note(tx, edit.opened, _PARTED)
        edit.finish()
    return bool(by_case)


def blank_strays(tx: Transaction, scope: Scope) -> set[str]:
    """Take the inputs that go out of the cases that stay. Returns the pictures made from them.

    Each leaves a row with no name or content, so old revisions show that they had one more input.
    """
    by_case = defaultdict(list)
    for row in scope.strays:
        by_case[row.case_id].append(row)
    shown: set[str] = set()
    for case_id, rows in by_case.items():
        shown |= _redact_verdicts(tx, scope, case_id, rows)
        case_inputs.retire(tx, tx.among(inputs.c.id, [row.id for row in rows]))
        blank = {"name": ERASED, "source": ERASED, "stated": {}, "patient": _NOTHING_STATED}
        gone = update(inputs).where(tx.among(inputs.c.id, [row.id for row in rows]))
        tx.execute(gone.values(origin=None, **blank, **_NO_CONTENT))
        _forget_in_rest(tx, case_id, rows)
    return shown


def keep_moved_inputs(tx: Transaction, scope: Scope) -> None:
    """Those that stay lose the erased patient's name, and their rows in the cases that go."""
    first: dict[int, int] = {}
    for row in sorted(scope.kept_rows, key=lambda row: row.id):
        origin = first.setdefault(row.number, row.id)
        values: dict[str, Any] = {"origin": None if origin == row.id else origin}
        if scope.owns(patient_in(row.patient)):
            values["patient"] = row.patient | case_moves.patient_columns(scope.owners[row.number])
        tx.execute(update(inputs).where(inputs.c.id == row.id).values(values))
    studies = {row.stated.get("study") for row in (*scope.kept_rows, *scope.inputs)} - {None}
    tx.execute_many(
        update(listed_images).where(
            tx.among(listed_images.c.study_uid, studies),
            listed_images.c.removed_input == bindparam("old"),
        ),
        [
            {"old": number, "removed_input": first.get(number)}
            for number in {row.number for row in (*scope.kept_rows, *scope.strays)}
        ],
    )


def _forget_in_rest(tx: Transaction, case_id: int, gone: Sequence[InputRow]) -> None:
    """What the case and its other inputs have taken from these."""
    rest = case_inputs.rows(tx, inputs.c.case_id == case_id)
    names = {row.name for row in gone} - {row.name for row in rest}
    for row in rest:
        if not names.isdisjoint(rivals := row.stated.get("rivals", ())):
            stated = row.stated | {"rivals": [each for each in rivals if each not in names]}
            tx.execute(update(inputs).where(inputs.c.id == row.id).values(stated=stated))
    stated_by_rest = description(rest[::-1], Patient())["accession"]
    theirs = cases.c.accession.in_({row.patient["accession"] for row in gone})
    tx.execute(update(cases).where(cases.c.id == case_id, theirs).values(accession=stated_by_rest))


def _redact_verdicts(
    tx: Transaction, scope: Scope, case_id: int, gone: Sequence[InputRow]
) -> set[str]:
    """One that was made from these inputs keeps its outcome, and what it says of the others."""
    its = tx.execute(select(verdicts).where(verdicts.c.case_id == case_id)).all()
    used = case_inputs.of_runs(tx, [each.run_id for each in its])
    row_ids, changed = {row.id for row in gone}, []
    before, after = set[str](), set[str]()
    for verdict in its:
        detail = verdict.detail.copy()
        before |= picture_names(verdict.detail)
        if theirs := [each.input for each in used[verdict.run_id] if each.row in row_ids]:
            ids = {each.id for each in theirs} | {each.mask_of for each in theirs}
            for part in detail.keys() & {"images", "fields"}:
                detail[part] = [each for each in detail[part] if each["id"] not in ids]
            detail.pop("gallery", None)  # nothing says from which field a nucleus is
            values = {
                "detail": _redacted(detail, scope),
                "reasons": _redacted(verdict.reasons, scope),
            }
            tx.execute(update(verdicts).where(verdicts.c.id == verdict.id).values(values))
            changed.append(verdict.id)
        after |= picture_names(detail)
    unused = tx.among(pictures.c.blob, before - after)
    tx.execute(delete(pictures).where(pictures.c.case_id == case_id, unused))
    _render_again(tx, changed)
    revisions = select(inputs.c.id).where(
        tx.among(inputs.c.id, row_ids), case_inputs.in_revision(runs.c.revision)
    )
    in_shadow = (runs.c.case_id == case_id) & case_moves.OPEN_RUN & revisions.exists()
    tx.execute(update(runs).where(in_shadow).values(state=RunState.CANCELLED, token=None))
    return before - after


def _redacted(value: Any, scope: Scope, name: str = "reason") -> Any:
    """The reasons within it, which quote files and ids."""
    if isinstance(value, dict):
        return {key: _redacted(each, scope, key) for key, each in value.items()}
    if isinstance(value, list):
        return [_redacted(each, scope, name) for each in value]
    quotes = name == "reason" and value and scope.traces.occur_in(value, Place.RELATED)
    return ERASED if quotes else value


def _render_again(tx: Transaction, verdict_ids: Collection[int]) -> None:
    """A withdrawal that waits to be sent has the bytes of its verdict as it was."""
    rendered = tx.among(deliveries.c.verdict_id, verdict_ids) & deliveries.c.report_id.is_not(None)
    same = deliveries.c["destination", "form", "case_id", "verdict_id", "occasion", "rejects"]
    unsent = tx.execute(select(*same).where(rendered, outbox.UNSENT.is_(True))).mappings().all()
    outbox.cancel(tx, rendered)
    anew = {"state": DeliveryState.PENDING, "created_at": tx.now, "due_at": tx.now}
    tx.execute_many(deliveries.insert(), [{**row, **anew} for row in unsent])
