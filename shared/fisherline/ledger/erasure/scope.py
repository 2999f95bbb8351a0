"""What goes with some cases, or with a patient. Finding it changes nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, select

from fisherline.domain.arrivals import Standing
from fisherline.domain.cases import Format, Kind, Patient
from fisherline.domain.lifecycle import State
from fisherline.domain.orders import KnownOrder, Tie
from fisherline.domain.patients import are_different
from fisherline.domain.readings.results import Fate
from fisherline.ledger.erasure import people
from fisherline.ledger.erasure.people import Person
from fisherline.ledger.erasure.traces import Place, Traces
from fisherline.ledger.orders import orders as case_orders
from fisherline.ledger.orders import patients
from fisherline.ledger.reporting.outbox import UNSENT
from fisherline.ledger.schema.batches import listed_images, rejected_images
from fisherline.ledger.schema.readings import awaited_names, incoming_results
from fisherline.ledger.schema.reporting import (
    HAS_ACCESSION,
    HAS_PATIENT,
    case_names,
    deliveries,
    order_names,
    order_ties,
    orders,
)
from fisherline.ledger.schema.screening import IS_DICOM, cases, inputs
from fisherline.ledger.screening import inputs as case_inputs
from fisherline.ledger.screening.cases import CaseRow, patient_of
from fisherline.ledger.screening.inputs import InputRow, patient_in
from fisherline.ledger.transaction import Transaction


@dataclass(slots=True)
class Scope:
    """Inputs are given as rows, of which one that corrections have moved has several."""

    person: Person | None  # None when cases expire
    cases: dict[int, CaseRow]
    inputs: list[InputRow] = field(default_factory=list)  # in those cases or in others
    # The latest row of each input that is in those cases or names the person, and is another's.
    foreign: list[InputRow] = field(default_factory=list)
    owners: dict[int, Patient] = field(default_factory=dict)  # of those, by their numbers
    refiled: set[int] = field(default_factory=set)  # cases that have one that came as the person's
    kept_rows: list[InputRow] = field(default_factory=list)  # of those, in cases that stay
    orders: list[KnownOrder] = field(default_factory=list)
    result_ids: set[int] = field(default_factory=set)
    studies: set[str] = field(default_factory=set)  # UIDs that no other case has
    images: set[str] = field(default_factory=set)  # likewise
    same_key: list[int] = field(
        default_factory=list
    )  # cases that stay, with a key of one that goes
    traces: Traces = field(default_factory=Traces)

    @property
    def strays(self) -> list[InputRow]:
        """The inputs that go from cases that stay."""
        return [row for row in self.inputs if row.case_id not in self.cases]

    def owns(self, record: Patient) -> bool:
        return self.person is not None and record in self.person.records


def of_cases(tx: Transaction, case_ids: Collection[int]) -> Scope:
    """With all that they have had. What has moved on to another case stays there."""
    scope = Scope(None, _cases(tx, tx.among(cases.c.id, case_ids)))
    scope.inputs = case_inputs.rows(tx, tx.among(inputs.c.case_id, case_ids))
    related = _all_rows(tx, scope.inputs)
    scope.kept_rows = [row for row in related if row.case_id not in scope.cases]
    _complete(tx, scope)
    return scope


def of_person(tx: Transaction, person: Person) -> Scope:
    named = _cases(tx, tx.among(cases.c.patient_id, person.ids) & HAS_PATIENT)
    scope = Scope(person, {i: row for i, row in named.items() if patient_of(row) in person.records})
    their_results = select(incoming_results).where(
        tx.among(people.PATIENT_ID_OF_RESULT, person.ids)
    )
    results = [r for r in tx.execute(their_results) if scope.owns(Patient(**r.stated["patient"]))]
    scope.result_ids = {row.id for row in results}
    nameless = [row.case_id for row in results if row.case_id and row.fate == Fate.APPLIED]
    nameless += people.nameless_cases(tx, person.patient.id) if person.by_key else []
    scope.cases |= _cases(tx, tx.among(cases.c.id, nameless) & (cases.c.patient_id == "").is_(True))
    _find_inputs(tx, scope, person)
    ordered = tx.execute(select(orders).where(tx.among(orders.c.patient_id, person.ids)))
    scope.orders = [e for e in map(case_orders.known_order, ordered) if scope.owns(e.order.patient)]
    listed = select(listed_images.c.study_uid, listed_images.c.patient_id).where(
        tx.among(listed_images.c.patient_id, person.ids), people.LISTED_WITHOUT_CASE
    )
    scope.studies = {uid for uid, whose in tx.execute(listed) if scope.owns(Patient(whose))}
    notes = select(rejected_images).where(tx.among(rejected_images.c.patient_id, person.ids))
    for row in tx.execute(notes):
        if scope.owns(Patient(**row.patient)):
            scope.studies.add(row.study_uid)
            scope.images.add(row.uid)
    stated = (patient_in(row.patient) for row in scope.inputs)
    _trace_patient(scope.traces, {*person.records, *(e for e in stated if e.id in person.ids)})
    _complete(tx, scope)
    return scope


def _cases(tx: Transaction, which: ColumnElement[bool]) -> dict[int, CaseRow]:
    return {row.id: row for row in tx.execute(select(cases).where(which).order_by(cases.c.id))}


def _all_rows(tx: Transaction, some: Iterable[InputRow]) -> list[InputRow]:
    numbers = {row.number for row in some}
    first = case_inputs.rows(tx, tx.among(inputs.c.id, numbers))
    copies = tx.among(inputs.c.origin, numbers) & inputs.c.origin.is_not(None)
    return first + case_inputs.rows(tx, copies)


def _find_inputs(tx: Transaction, scope: Scope, person: Person) -> None:
    """An input is whose the last correction has made it, whatever its earlier rows say."""
    aside = select(inputs, case_inputs.NUMBER.label("number")).where(people.naming(tx, person.ids))
    stating = tx.execute(aside.order_by(inputs.c.case_id))
    found = case_inputs.rows(tx, tx.among(inputs.c.case_id, scope.cases))
    found += (row for row in stating if scope.owns(patient_in(row.patient)))
    rows = _all_rows(tx, found)
    homes = _cases(tx, tx.among(cases.c.id, {row.case_id for row in rows}))
    latest = {
        r.number: r for r in sorted(rows, key=lambda r: (r.standing != Standing.RETIRED, r.id))
    }
    for row in latest.values():
        other = _unless_of_its_case(tx, row, homes[row.case_id])
        if not (scope.owns(other) if other else row.case_id in scope.cases):
            scope.foreign.append(row)
            scope.owners[row.number] = other or patient_of(homes[row.case_id])
    others = scope.owners.keys()
    as_theirs = (r for r in rows if r.number in others and r.patient["patient_id"] in person.ids)
    given = (latest[row.number] for row in as_theirs)
    scope.refiled = {row.case_id for row in given if row.id != row.number} - scope.cases.keys()
    scope.inputs = [row for row in rows if row.number not in others]
    # A withdrawn case that only ever had their inputs is their exam under a wrong name.
    going = {row.id for row in scope.inputs}
    emptied = {row.case_id for row in scope.strays if homes[row.case_id].state == State.WITHDRAWN}
    had = tx.execute(
        select(inputs.c.id, inputs.c.case_id).where(tx.among(inputs.c.case_id, emptied))
    )
    emptied -= {case_id for row_id, case_id in had if row_id not in going}
    owing = select(deliveries.c.case_id).where(tx.among(deliveries.c.case_id, emptied))
    emptied.difference_update(tx.execute(owing.where(UNSENT.is_(True))).scalars())
    scope.cases |= {case_id: homes[case_id] for case_id in emptied}
    scope.kept_rows = [r for r in rows if r.number in others and r.case_id not in scope.cases]


def _unless_of_its_case(tx: Transaction, row: InputRow, case: CaseRow) -> Patient | None:
    """The patient of an input that is not its case's patient's."""
    stated, owner = patient_in(row.patient), patient_of(case)
    if row.standing == Standing.CURRENT:
        return None
    if stated.id:
        merged = patients.current(tx, [stated, owner])
        differ = are_different(merged.get(stated, stated), merged.get(owner, owner))
        return stated if differ or not owner.id else None
    if row.standing == Standing.RETIRED:
        return None
    # It names nobody, and may be for another patient's order. Nobody's is never erased.
    tied = (each.order.patient for each in case_orders.of_case(tx, case.id))
    return Patient() if any(are_different(owner, each) for each in tied) else None


def _trace_patient(traces: Traces, records: Collection[Patient]) -> None:
    traces.add(each.id for each in records)
    traces.add((each.birth_date for each in records if len(each.birth_date) > 6), Place.FILE_NAME)
    for name in {group for each in records for group in each.name.split("=")}:
        family, *given = name.split("^")
        traces.add([family], Place.FILE_NAME)
        traces.add(given[:1], Place.RELATED)


def _complete(tx: Transaction, scope: Scope) -> None:
    """Add the orders and results of its cases, and the names by which all of it is known."""
    scope.orders += _orders_of_cases(tx, scope)
    kept = {row.number for row in scope.kept_rows}
    going = [row for row in scope.inputs if row.number not in kept]
    scope.studies |= {row.key for row in scope.cases.values() if row.kind == Kind.MAMMOGRAPHY}
    scope.studies |= {study for row in going if (study := row.stated.get("study"))}
    scope.studies |= {uid for each in scope.orders for uid in each.order.study_uids}
    names = scope.studies | {row.patient["accession"] for row in going}
    names |= {name for row in scope.cases.values() for name in (row.key, row.accession)}
    own = select(case_names.c.name).where(tx.among(case_names.c.case_id, scope.cases))
    names.update(tx.execute(own.where(~case_names.c.is_outer)).scalars())
    for each in scope.orders:
        names |= {*each.order.names, *each.order.placer[:1], *each.order.filler[:1]}
    names -= {"", *_in_other_use(tx, scope, names)}
    scope.studies &= names
    listed = select(listed_images.c.uid).where(tx.among(listed_images.c.study_uid, scope.studies))
    scope.images |= {row.name for row in going if row.format == Format.DICOM and row.sha256}
    scope.images.update(tx.execute(listed).scalars())
    gone = {row.id for row in scope.inputs}
    alike = case_inputs.rows(tx, IS_DICOM, tx.among(inputs.c.name, scope.images))
    scope.images -= {row.name for row in alike if row.id not in gone}
    scope.traces.add(names | scope.images)
    scope.traces.add((name for row in going for name in (row.name, row.source)), Place.RELATED)
    waiting = select(awaited_names.c.result_id).where(tx.among(awaited_names.c.name, names))
    for which in (
        tx.among(incoming_results.c.case_id, scope.cases),
        incoming_results.c.id.in_(waiting) & (people.PATIENT_ID_OF_RESULT == ""),
    ):
        scope.result_ids.update(tx.execute(select(incoming_results.c.id).where(which)).scalars())


def _orders_of_cases(tx: Transaction, scope: Scope) -> list[KnownOrder]:
    """Those that they have had, unless a case that stays has them too."""
    had = select(order_ties.c.order_id).where(
        tx.among(order_ties.c.case_id, scope.cases), order_ties.c.tie.in_([Tie.JOINED, Tie.ENDED])
    )
    tied = defaultdict(set)
    for row in tx.execute(select(order_ties).where(order_ties.c.order_id.in_(had))):
        tied[row.order_id].add(row.case_id)
    alone = {order_id for order_id, its in tied.items() if its <= scope.cases.keys()}
    alone -= {each.id for each in scope.orders}
    found = map(
        case_orders.known_order, tx.execute(select(orders).where(tx.among(orders.c.id, alone)))
    )
    return [each for each in found if not (scope.person and each.order.patient.id)]


def _in_other_use(tx: Transaction, scope: Scope, names: set[str]) -> set[str]:
    """Keys and numbers are used again, by cases and orders that stay."""
    keyed = _cases(tx, cases.c.kind.in_(list(Kind)) & tx.among(cases.c.key, names))
    numbered = _cases(tx, tx.among(cases.c.accession, names) & HAS_ACCESSION)
    scope.same_key = sorted(keyed.keys() - scope.cases.keys())
    used = {keyed[case_id].key for case_id in scope.same_key}
    used |= {row.accession for case_id, row in numbered.items() if case_id not in scope.cases}
    used |= {row.stated.get("study") for row in (*scope.kept_rows, *scope.foreign)}
    going = {each.id for each in scope.orders}
    ordered = tx.execute(select(order_names).where(tx.among(order_names.c.name, names)))
    return used | {row.name for row in ordered if row.order_id not in going}
