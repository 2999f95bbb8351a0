"""The cases that arriving inputs may join: locking them, and opening new ones."""

from collections import defaultdict
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Double, bindparam, exists, or_

from fisherline.domain.arrivals import Entry, Standing, is_complete
from fisherline.domain.cases import Kind, Submission
from fisherline.domain.lifecycle import State
from fisherline.domain.orders import Tie
from fisherline.domain.pooling.entries import Entries
from fisherline.domain.pooling.placement import Candidate
from fisherline.ledger.browsing import search
from fisherline.ledger.orders import patients
from fisherline.ledger.schema.reporting import order_ties
from fisherline.ledger.schema.screening import cases
from fisherline.ledger.screening import cases as case_moves
from fisherline.ledger.screening import inputs as case_inputs
from fisherline.ledger.screening import like_fields
from fisherline.ledger.screening.cases import CaseRow
from fisherline.ledger.transaction import Transaction

Key = tuple[Kind, str]

# Built once, since they run for every image that a sender waits on.
_BY_KEY = or_(*((cases.c.kind == kind) & cases.c.key.in_(bindparam(kind.value)) for kind in Kind))
_IS_OPEN = case_moves.has_input_since(bindparam("since", type_=Double)).label("is_open")
_IS_DISPUTED = (
    exists()
    .where(order_ties.c.case_id == cases.c.id, ~order_ties.c.unlinked)
    .where(or_(order_ties.c.tie == Tie.CONTESTED, order_ties.c.tie == Tie.REJECTED))
    .label("is_disputed")
)
_LOCK = case_moves.locking(_BY_KEY, cases.c.id)
_READ = case_moves.locking(_BY_KEY, *cases.c, _IS_OPEN, _IS_DISPUTED)


@dataclass(slots=True, eq=False, kw_only=True)
class LockedCase(Candidate):
    occurrence: int
    one_off: str
    stored: CaseRow | None = None  # None until it is opened
    had_inputs: bool = False
    was_complete: bool = False

    @property
    def row(self) -> CaseRow:
        assert self.stored is not None
        return self.stored


def description(submission: Submission) -> dict[str, str]:
    return {
        "accession": submission.accession,
        "study_date": submission.study_date,
        "device": submission.device,
        "density": submission.density,
        "age": str(submission.age or ""),
        "site": submission.site,
        **case_moves.patient_columns(submission.patient),
    }


def lock(
    tx: Transaction,
    arrivals: Sequence[tuple[Submission, Entry]],
    sent_now: Container[tuple[str, str]],
    new_columns: Mapping[str, Any],
) -> dict[Key, list[LockedCase]]:
    """Every case of their keys, oldest first. A key that has none gets its first.

    `sent_now` has the key and SHA-256 of each table of the submission.
    """
    firsts = {(each.kind, each.key): each for each, _ in reversed(arrivals)}
    _insert(tx, [(firsts[key], 1) for key in sorted(firsts)], new_columns)
    if tx.is_postgresql:  # a statement does not see a case that was opened while it waited
        tx.run(_LOCK, **_by_kind(firsts))
    rows = _read(tx, firsts)
    entries, left_out = _entries(tx, [row.id for row in rows], arrivals)
    search.add(tx, [row for row in rows if not entries[row.id]])
    merged = patients.current(tx, {each.patient for its in entries.values() for each in its})
    retired = [e.row for its in entries.values() for e in its if e.standing is Standing.RETIRED]
    moved = case_inputs.moved(tx, retired) if retired else {}

    def as_of_now(key: str, entry: Entry) -> Entry:
        if entry.row in moved:  # a resend may store it anew, and that is for its present row
            case_id, present = moved[entry.row]
            entry = replace(entry, kept_in=case_id, row=present.row, stored=present.stored)
        patient = merged.get(entry.patient, entry.patient)
        is_sent_now = (key, entry.stored.sha256) in sent_now
        if patient is entry.patient and not is_sent_now:
            return entry
        return replace(entry, patient=patient, is_sent_now=is_sent_now)

    by_key = defaultdict(list)
    for row in rows:
        its = entries[row.id]
        case = LockedCase(
            Kind(row.kind),
            row.key,
            case_moves.patient_of(row),
            Entries((as_of_now(row.key, each) for each in its), left_out.get(row.id, 0)),
            is_open=bool(row.is_open),
            is_withdrawn=row.state == State.WITHDRAWN,
            is_disputed=bool(row.is_disputed),
            expects_more=row.freeze_at is not None and tx.now <= row.freeze_at,
            occurrence=row.occurrence,
            one_off=row.one_off,
            stored=row,
            had_inputs=bool(its),
            was_complete=is_complete(its, row.protocol),
        )
        by_key[case.kind, case.key].append(case)
    return by_key


def _entries(
    tx: Transaction, case_ids: Sequence[int], arrivals: Sequence[tuple[Submission, Entry]]
) -> tuple[dict[int, list[Entry]], dict[int, int]]:
    """Of each case those that matter, and the number of the others."""
    if not like_fields.suffice_for(arrivals):
        return case_inputs.of_cases(tx, case_ids), {}
    entries, left_out, new = {}, {}, [entry for _, entry in arrivals]
    for case_id in case_ids:
        entries[case_id], left_out[case_id] = like_fields.of_case(tx, case_id, new)
    return entries, left_out


def another(earlier: Sequence[LockedCase], first: Submission, one_off: str) -> LockedCase:
    """The next case of a key, which `open_all` is yet to record."""
    occurrence = max(each.occurrence for each in earlier) + 1
    return LockedCase(
        first.kind, first.key, first.patient, Entries(()), occurrence=occurrence, one_off=one_off
    )


def open_all(
    tx: Transaction, firsts: Mapping[LockedCase, Submission], new_columns: Mapping[str, Any]
) -> None:
    if not firsts:
        return
    _insert(tx, [(first, case.occurrence) for case, first in firsts.items()], new_columns)
    found = _read(tx, {(case.kind, case.key) for case in firsts})
    rows = {(row.kind, row.key, row.occurrence): row for row in found}
    for case in firsts:
        case.stored = rows[case.kind, case.key, case.occurrence]
    search.add(tx, [case.row for case in firsts])
    what = "Opened as a new case. An earlier one has the same id, and does not take these inputs."
    case_moves.note(tx, [case.row.id for case in firsts], what)


def _insert(
    tx: Transaction, wanted: Sequence[tuple[Submission, int]], new_columns: Mapping[str, Any]
) -> None:
    rows = [
        {
            "kind": first.kind.value,
            "key": first.key,
            "occurrence": occurrence,
            "state": State.COLLECTING.value,
            "received_at": tx.now,
            "collecting_since": tx.now,
            **new_columns,
            **description(first),
        }
        for first, occurrence in wanted
    ]
    tx.insert_rows(cases, rows, unless_present=True)


def _read(tx: Transaction, keys: Collection[Key]) -> Sequence[CaseRow]:
    since = tx.now - tx.close_after_days * 86_400
    return tx.run(_READ, **_by_kind(keys), since=since)


def _by_kind(keys: Collection[Key]) -> dict[str, list[str]]:
    return {kind.value: [key for of, key in keys if of is kind] for kind in Kind}
