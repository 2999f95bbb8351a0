"""An operator's choice between inputs, or an order and inputs, that contradict each other.

A case never becomes another person's. Each other patient's inputs get a new case.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from fisherline.domain.arrivals import Standing
from fisherline.domain.cases import Format, Patient
from fisherline.domain.corrections import Keep
from fisherline.domain.lifecycle import State
from fisherline.domain.orders import Tie
from fisherline.domain.patients import are_different, are_same
from fisherline.domain.pooling.tables import Relation, Traits
from fisherline.errors import NotNow
from fisherline.ledger.corrections import links
from fisherline.ledger.corrections.edits import Edit, Snapshot, description, with_masks
from fisherline.ledger.orders import orders
from fisherline.ledger.screening import cases as case_moves
from fisherline.ledger.screening.inputs import InputRow


def resolve(edit: Edit, case: Snapshot, keep: Keep, *, change_patient: bool) -> None:
    """With `change_patient`, all the inputs are of the case's patient, whomever they name."""
    case_id = case.row.id
    if case.row.state != State.HELD:
        raise NotNow(f"Case {case_id} is not held, so nothing was changed.")
    edit.resolved.append(case_id)
    contested = case.having(Standing.CONTESTED)
    if change_patient:
        _choose(edit, case, contested, keep, case.patient)
        return
    tied = [each for each in orders.of_case(edit.tx, case_id) if not each.cancelled]
    foreign = [each for each in tied if are_different(case.patient, each.order.patient)]
    # When the id was ordered for a second patient too, inputs that name nobody are that patient's.
    nameless = foreign[-1].order.patient if foreign and keep is not Keep.BOTH else Patient()
    (_, own), *others = _by_patient(case.patient, contested, edit.whose(contested), nameless)
    for patient, rows in others:
        _part(edit, case, rows, patient, keep)
    _choose(edit, case, own, keep)
    # An order takes the inputs only if its patient got none, and theirs has no order.
    disputed = [each.order.patient for each in foreign if each.tie is Tie.CONTESTED]
    if keep is Keep.LATEST and disputed and not case.joined:
        is_served = any(are_same(patient, disputed[-1]) for patient, _ in others)
        if not is_served and edit.now(case_id).in_use:
            links.refile(edit, case_id, disputed[-1])


def _by_patient(
    own: Patient, rows: Sequence[InputRow], named: Sequence[Patient], nameless: Patient
) -> list[tuple[Patient, list[InputRow]]]:
    """The case's own patient comes first."""
    groups: list[tuple[list[Patient], list[InputRow]]] = [([own], [])]
    for row, stated in zip(rows, named, strict=True):
        patient = stated if stated.id else nameless
        for records, theirs in groups:
            if not any(are_different(patient, each) for each in records):
                records += [patient] * (patient not in records)
                theirs.append(row)
                break
        else:
            groups.append(([patient], [row]))
    return [(records[0], theirs) for records, theirs in groups]


def _part(edit: Edit, case: Snapshot, rows: list[InputRow], patient: Patient, keep: Keep) -> None:
    """One image that came under two names is one person's, and `keep` says whose."""
    current = edit.now(case.row.id).having(Standing.CURRENT)
    edit.set_aside(case.row.id, rows)
    if keep is Keep.LATEST:
        theirs = set(map(_content, rows))
        misfiled = [row for row in current if _content(row) in theirs]
        edit.set_aside(case.row.id, with_masks(misfiled, current))
    elif keep is not Keep.SEPARATE:
        ours = set(map(_content, current))
        rows = [row for row in rows if _content(row) not in ours]
    separate(edit, case, rows, patient)


def _content(row: InputRow) -> object:
    return row.name if row.format == Format.DICOM else row.sha256 or row.number


def separate(edit: Edit, case: Snapshot, rows: Sequence[InputRow], patient: Patient) -> None:
    """Inputs that also contradict one another are held again in their new case."""
    if not rows:
        return
    kept = _Kept()
    for row in rows:
        if not kept.rivals_of(row):
            kept.add(row)
    edit.set_aside(case.row.id, rows)
    new = edit.open_case(case, description(rows, patient))
    edit.add(new, list(kept.rows.values()))
    edit.add(new, [row for row in rows if row.number not in kept.rows], Standing.CONTESTED)


def _choose(
    edit: Edit, case: Snapshot, rows: list[InputRow], keep: Keep, patient: Patient | None = None
) -> None:
    """Between inputs of one patient."""
    case_id = case.row.id
    named = [patient] if patient else [each for each in edit.whose(rows) if each.id]
    if keep is Keep.FIRST:
        edit.set_aside(case_id, rows)
        return
    if keep is Keep.SEPARATE:
        separate(edit, case, rows, named[-1] if named else Patient())
        return
    if keep is Keep.LATEST:
        current = edit.now(case_id).having(Standing.CURRENT)
        kept = _Kept(current)
        for row in rows:
            for old in kept.rivals_of(row):
                del kept.rows[old.number]
            kept.add(row)
        edit.set_aside(case_id, [row for row in (*current, *rows) if row.number not in kept.rows])
        rows = [row for row in rows if row.number in kept.rows]
        stated = description(rows[::-1], Patient())
        edit.describe(case_id, {name: text for name, text in stated.items() if text})
    edit.add(case_id, rows, patient=patient)
    if named and (keep is Keep.LATEST or not case.patient.id):
        stated = case_moves.patient_columns(named[-1])
        edit.describe(case_id, {name: text for name, text in stated.items() if text})


class _Kept:
    """The inputs that are to be screened together, as they are chosen one by one."""

    def __init__(self, rows: Iterable[InputRow] = ()) -> None:
        self.rows: dict[int, InputRow] = {}  # by number
        self._named: dict[str, InputRow] = {}
        self._tables: dict[int, Traits] = {}
        self._filed: defaultdict[Hashable, set[int]] = defaultdict(set)  # numbers of tables
        for row in rows:
            self.add(row)

    def add(self, row: InputRow) -> None:
        self.rows[row.number] = self._named[row.name] = row
        if row.format == Format.CELLS:
            self._tables[row.number] = traits = _traits(row)
            for mark in (*traits.filed_under(), ("name", row.name)):
                self._filed[mark].add(row.number)

    def rivals_of(self, new: InputRow) -> list[InputRow]:
        """Those that it cannot be pooled with. The tables of other images are not among them."""
        held_against = new.stated.get("rivals", ())
        if new.format != Format.CELLS:
            named = (self._named.get(name) for name in {new.name, *held_against})
            return [old for old in named if old and old.number in self.rows]
        traits = _traits(new)

        def relation_to(old: InputRow) -> Relation:
            if old.standing == Standing.CURRENT and old.name in held_against:
                return Relation.VERSIONS
            together = (old.feed, old.received_at) == (new.feed, new.received_at)
            return traits.relation_to(self._tables[old.number], sent_together=together)

        def among(numbers: Iterable[int], relation: Relation) -> list[InputRow]:
            kept = filter(None, map(self.rows.get, numbers))
            return [old for old in kept if relation_to(old) is relation]

        marks = (*traits.versions_filed_under(), *(("name", name) for name in held_against))
        alike = {number for mark in marks for number in self._filed.get(mark, ())}
        return among(alike, Relation.VERSIONS) or among(self._tables, Relation.UNKNOWN)


def _traits(table: InputRow) -> Traits:
    stated = table.stated
    return Traits.of(table.source, stated.get("images", ()), stated.get("image_numbers", ()))
