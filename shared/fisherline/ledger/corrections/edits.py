"""The steps that every correction is made of, and what follows from them for each case.

An input's row stays in its case, since old revisions hold it. To give the input another standing
or another case, its row is retired and a copy is added. All its rows share the input's number.
"""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import orjson
from sqlalchemy import select

from fisherline.domain.arrivals import Standing
from fisherline.domain.cases import Format, Kind, Patient
from fisherline.domain.lifecycle import Move, State
from fisherline.domain.orders import Tie
from fisherline.domain.patients import are_same
from fisherline.errors import NotFound, NotNow
from fisherline.ledger.browsing import search
from fisherline.ledger.monitoring import diagnoses
from fisherline.ledger.orders import case_names, matching, patients
from fisherline.ledger.readings import readings
from fisherline.ledger.reporting import outbox
from fisherline.ledger.schema.reporting import order_ties
from fisherline.ledger.schema.screening import cases, inputs
from fisherline.ledger.screening import cases as case_moves
from fisherline.ledger.screening import inputs as case_inputs
from fisherline.ledger.screening.arrivals import MAX_INPUTS_A_CASE
from fisherline.ledger.screening.cases import CaseRow
from fisherline.ledger.screening.inputs import InputRow
from fisherline.ledger.transaction import Transaction


class StoredTie(NamedTuple):
    tie: str
    linked: bool
    unlinked: bool


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A case at one moment."""

    row: CaseRow
    inputs: Mapping[int, InputRow]  # the latest row of each, by its number
    ties: Mapping[int, StoredTie]  # by the order's id

    @property
    def patient(self) -> Patient:
        return case_moves.patient_of(self.row)

    def standing(self, number: int) -> Standing:
        row = self.inputs.get(number)
        return Standing(row.standing) if row else Standing.RETIRED

    def having(self, standing: Standing) -> list[InputRow]:
        return [row for row in self.inputs.values() if row.standing == standing]

    @property
    def in_use(self) -> list[InputRow]:
        return [row for row in self.inputs.values() if row.standing != Standing.RETIRED]

    @property
    def joined(self) -> set[int]:
        return {order_id for order_id, each in self.ties.items() if each.tie == Tie.JOINED}

    @property
    def contents(self) -> str:
        """A hash of which inputs are current, and which are contested."""
        return digest([(row.number, row.standing) for row in self.in_use])


def snapshot(tx: Transaction, row: CaseRow) -> Snapshot:
    latest = {each.number: each for each in case_inputs.rows(tx, inputs.c.case_id == row.id)}
    stored = select(order_ties.c.order_id, *order_ties.c[StoredTie._fields])
    tied = tx.execute(stored.where(order_ties.c.case_id == row.id).order_by(order_ties.c.order_id))
    ties = {order_id: StoredTie(*tie) for order_id, *tie in tied}
    return Snapshot(row, dict(sorted(latest.items())), ties)


def digest(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS)).hexdigest()[:16]


def no_such_case(case_id: int) -> NotFound:
    return NotFound(f"There is no case {case_id}. The worklist gives each case's number.")


class Edit:
    """Changes to some cases, which stay locked. No input or order arrives meanwhile."""

    def __init__(self, tx: Transaction, case_ids: Collection[int]) -> None:
        """The caller holds `matching.LOCK`."""
        self.tx = tx
        rows = case_moves.lock(tx, matching.of_same_keys(tx, case_ids) & ~cases.c.canary)
        self.before = {row.id: snapshot(tx, row) for row in rows if row.id in case_ids}
        self.opened: list[int] = []
        self.withdrawn: list[int] = []  # the reports of these, by `finish`
        self.resolved: list[int] = []  # orders for another patient no longer hold these
        for missing in set(case_ids) - self.before.keys():
            raise no_such_case(missing)

    def now(self, case_id: int) -> Snapshot:
        return snapshot(self.tx, *case_moves.lock(self.tx, cases.c.id == case_id))

    def whose(self, rows: Sequence[InputRow]) -> list[Patient]:
        """The patient that each input came with, after any merges."""
        stated = [case_inputs.patient_in(row.patient) for row in rows]
        merged = patients.current(self.tx, stated)
        return [merged.get(each, each) for each in stated]

    def open_case(self, like: Snapshot, described: Mapping[str, str], key: str = "") -> int:
        """A new case with the key of another, unless one is given."""
        old = like.row
        inherited = {
            name: getattr(old, name) for name in ("priority", "on_request", "one_off", "protocol")
        }
        row = case_moves.open_next(
            self.tx, Kind(old.kind), key or old.key, **inherited, **described
        )
        self.before[row.id] = Snapshot(row, {}, {})
        self.opened.append(row.id)
        if row.key == old.key:
            case_names.copy(self.tx, old.id, row.id)
        for order_id, each in like.ties.items():  # however old, they may be for its patient
            if each.tie in (Tie.CONTESTED, Tie.REJECTED) and row.patient_id:
                self.tie(row.id, order_id, unlinked=each.unlinked)
        return int(row.id)

    def tie(self, case_id: int, order_id: int, **columns: object) -> None:
        """A new tie starts as rejected, and `finish` works out how the order really stands."""
        first = {"case_id": case_id, "order_id": order_id, "tie": Tie.REJECTED} | columns
        new = self.tx.upsert(order_ties).values(first)
        self.tx.execute(
            new.on_conflict_do_update(index_elements=order_ties.primary_key, set_=columns)
        )

    def describe(self, case_id: int, described: Mapping[str, str]) -> None:
        if described:
            case_moves.describe(self.tx, case_id, described)

    def set_aside(self, case_id: int, rows: Iterable[InputRow]) -> None:
        chosen = self.tx.among(case_inputs.NUMBER, [row.number for row in rows])
        case_inputs.retire(self.tx, (inputs.c.case_id == case_id) & chosen)

    def add(
        self,
        case_id: int,
        rows: Sequence[InputRow],
        standing: Standing = Standing.CURRENT,
        patient: Patient | None = None,
    ) -> None:
        """Give inputs this standing in the case. `patient` replaces the one that they name."""
        if not rows:
            return
        self.set_aside(case_id, rows)
        case = self.now(case_id)
        is_current = standing is Standing.CURRENT
        beside = case.having(Standing.CURRENT) if is_current else []
        if len(beside) + len(rows) > MAX_INPUTS_A_CASE:
            raise NotNow(f"A case may have {MAX_INPUTS_A_CASE:,} inputs at most.")
        had = {row.sha256 for row in beside if row.sha256}  # the same content counts once
        rows = [row for row in rows if row.sha256 not in had or row.format == Format.MASK]
        names = _free_names(case_id, rows, beside) if is_current else {}
        fields = {row.name: names.get(row.number, row.name) for row in rows}
        whose = case_moves.patient_columns(patient) if patient else {}
        copies = []
        for row in rows:
            if row.sha256 and not (row.blob or row.file_uri):
                raise NotNow(f"Retention has deleted input {row.number}. Send it again first.")
            copy = {name: row._mapping[name] for name in _COPIED}
            if field := fields.get(row.stated.get("mask_of")):
                copy["stated"] = row.stated | {"mask_of": field}
            copy |= {
                "case_id": case_id,
                "origin": row.number,
                "name": names.get(row.number, row.name),
                "standing": standing.value,
                "first_revision": case.row.revision + 1 if is_current else None,
                "patient": row.patient | whose,
            }
            copies.append(copy)
        self.tx.insert_rows(inputs, copies)

    def finish(
        self, wait_seconds: float = 0, *, wrong_patient: bool | None = None
    ) -> dict[int, Snapshot]:
        """Screen each case again, hold it or withdraw it. Returns them as they are then.

        A changed case first waits that long for more inputs. `wrong_patient` says whether the
        inputs that left a case were another person's, if that is known.
        """
        tx, changed, reduced = self.tx, [], []
        for case_id, before in self.before.items():
            now = self.now(case_id)
            if now.contents != before.contents:
                changed.append(case_id)
            had = before.having(Standing.CURRENT)
            if any(now.standing(row.number) is not Standing.CURRENT for row in had):
                reduced.append(case_id)
        # The verdict of a case that lost inputs may have been made from another person's.
        outbox.cancel_unsent(tx, reduced)
        diagnoses.stop_scoring(tx, reduced)
        readings.stop_counting(tx, reduced)
        due = tx.now + wait_seconds
        case_moves.move(tx, changed, Move.RECEIVE, collecting_since=tx.now, freeze_at=due)
        matching.reconcile(tx, self.before, final=self.resolved)
        search.renew(tx, self.before)
        for case_id, before in self.before.items():
            matching.follow(tx, case_id)
            if not wait_seconds and (case_id in changed or before.row.state != State.COLLECTING):
                case_moves.freeze(tx, [case_id])
        after = {case_id: self.now(case_id) for case_id in self.before}
        for case_id, now in after.items():
            if now.row.state == State.HELD and case_id in reduced:
                outbox.withdraw_outdated(tx, [case_id])
                self.withdrawn.append(case_id)
            elif now.row.state == State.WITHDRAWN != self.before[case_id].row.state:
                self.withdrawn.append(case_id)
        for case_id in reduced if wrong_patient is not False else ():
            self._reject_reports(case_id, after, bool(wrong_patient) or case_id in self.withdrawn)
        return after

    def _reject_reports(self, case_id: int, after: Mapping[int, Snapshot], any_input: bool) -> None:
        """Those made from inputs that went to another patient, or from `any_input` that left."""
        now, had = after[case_id], self.before[case_id].having(Standing.CURRENT)
        others = [each for each in after.values() if not are_same(each.patient, now.patient)]
        moved = {row.number for each in others if now.patient.id for row in each.in_use}
        left = [row.number for row in had if now.standing(row.number) is not Standing.CURRENT]
        misfiled = self.tx.among(case_inputs.NUMBER, left if any_input else moved & set(left))
        rows = case_inputs.rows(self.tx, inputs.c.case_id == case_id, misfiled)
        outbox.reject(self.tx, case_id, [row.id for row in rows])


_COPIED = [str(each.name) for each in inputs.c if each.name not in ("id", "last_revision")]


def with_masks(rows: Sequence[InputRow], among: Iterable[InputRow]) -> list[InputRow]:
    """The inputs, and each one's mask: the latest that has the same standing as it."""
    chosen = {row.number: row for row in rows}
    masks = {(row.stated.get("mask_of"), row.standing): row for row in (*among, *rows)}
    for row in rows:
        if mask := masks.get((row.name, row.standing)):
            chosen[mask.number] = mask
    return sorted(chosen.values(), key=lambda row: row.number)


def description(rows: Sequence[InputRow], patient: Patient) -> dict[str, Any]:
    """The columns of a new case of these inputs. It inherits nothing from their old case."""
    stated = {
        name: next((row.patient[name] for row in rows if row.patient.get(name)), "")
        for name in case_moves.DESCRIPTION
    }
    return stated | case_moves.patient_columns(patient)


def _free_names(
    case_id: int, rows: Sequence[InputRow], beside: Sequence[InputRow]
) -> dict[int, str]:
    """By number. Two specimens may each have a `cells.csv`, but a DICOM image keeps its UID."""
    taken, names = {row.name for row in beside}, {}
    for row in rows:
        name = row.name
        if name in taken and row.format == Format.DICOM:
            cause = f"Case {case_id} cannot have two images with the UID of input {row.number}."
            raise NotNow(f"{cause} Keep one of them, or give one a case of its own.")
        if name in taken:
            name = next(each for n in count(2) if (each := f"{row.name} ({n})") not in taken)
        taken.add(name)
        names[row.number] = name
    return names
