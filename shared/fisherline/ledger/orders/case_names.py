"""The ids in the paths of a specimen's files, by which an order finds a case with another key."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import BindParameter, Select, bindparam, exists, insert, literal, select

from fisherline.domain.cases import MAX_ID_CHARACTERS, Kind, Naming
from fisherline.ledger.schema.reporting import case_names, order_names
from fisherline.ledger.schema.screening import IS_THE_SITES, cases
from fisherline.ledger.screening.cases import CaseRow
from fisherline.ledger.transaction import Transaction

_ORDERED = select(case_names.c.case_id).where(
    case_names.c.case_id.in_(bindparam("ids")),
    exists().where(order_names.c.name == case_names.c.name),
)


class Names(NamedTuple):
    other_ids: frozenset[str] = frozenset()
    outer_ids: frozenset[str] = frozenset()
    key_is_ordered: bool = False  # so the key is the laboratory's own id, and no other counts


def add(tx: Transaction, namings: Iterable[tuple[int, Naming]]) -> None:
    """For each case, by its id."""
    rows = [
        {"case_id": case_id, "name": name, "is_outer": name not in naming.ids}
        for case_id, naming in namings
        for name in (*naming.ids, *naming.outer_ids)
        if len(name) <= MAX_ID_CHARACTERS
    ]
    tx.insert_rows(case_names, rows, unless_present=True)


def copy(tx: Transaction, case_id: int, to: int) -> None:
    its = select(literal(to), *case_names.c["name", "is_outer"])
    its = its.where(case_names.c.case_id == case_id)
    tx.execute(insert(case_names).from_select(["case_id", "name", "is_outer"], its))


def ordered(tx: Transaction, case_ids: Collection[int]) -> Sequence[int]:
    """Those of up to some thousands of cases that an order may name by one of these ids."""
    if not case_ids:
        return []
    return [row.case_id for row in tx.run(_ORDERED, ids=list(case_ids))]


def cases_with(names: BindParameter[Any]) -> Select[int]:
    return select(case_names.c.case_id).where(case_names.c.name.in_(names))


def with_same_ids(tx: Transaction, case_ids: Collection[int]) -> set[int]:
    """The specimens that one order could name with these. Empty if none has more than its key."""
    found: set[int] = set()
    has_names, new = False, set(case_ids)
    while new:
        specimens = tx.among(cases.c.id, new) & (cases.c.kind == Kind.CYTOLOGY).is_(True)
        ids = set(tx.execute(select(cases.c.key).where(specimens)).scalars())
        if not ids:
            break
        own = tx.execute(select(case_names).where(tx.among(case_names.c.case_id, new))).all()
        ids |= {row.name for row in own if not row.is_outer}
        by_name = select(case_names.c.case_id).where(tx.among(case_names.c.name, ids))
        by_key = select(cases.c.id).where(
            cases.c.kind == Kind.CYTOLOGY, tx.among(cases.c.key, ids), IS_THE_SITES
        )
        named = set(tx.execute(by_name.where(~case_names.c.is_outer)).scalars())
        has_names |= bool(own or named)
        found |= new
        new = named.union(tx.execute(by_key).scalars()) - found
    return found if has_names else set()


def of_cases(tx: Transaction, case_ids: Collection[int]) -> defaultdict[int, Names]:
    found = defaultdict[int, Names](Names)
    key_is_ordered = exists().where(order_names.c.name == cases.c.key)
    query = select(*case_names.c["case_id", "name", "is_outer"], key_is_ordered)
    query = query.join_from(case_names, cases).where(tx.among(case_names.c.case_id, case_ids))
    for case_id, name, is_outer, is_ordered in tx.execute(query) if case_ids else ():
        other, outer, _ = found[case_id]
        other, outer = (other, outer | {name}) if is_outer else (other | {name}, outer)
        found[case_id] = Names(other, outer, bool(is_ordered))
    return found


def grouped(rows: Iterable[CaseRow], names: Mapping[int, Names]) -> list[list[CaseRow]]:
    """Cases that share an id are in one group."""
    groups: dict[int, tuple[list[CaseRow], set[tuple[str, str]]]] = {}
    group_of: dict[tuple[str, str], int] = {}
    for row in rows:
        members, ids = [row], {(row.kind, each) for each in (row.key, *names[row.id].other_ids)}
        for number in {group_of[each] for each in ids if each in group_of}:
            earlier, their_ids = groups.pop(number)
            members, ids = earlier + members, ids | their_ids
        groups[row.id] = members, ids
        group_of.update(dict.fromkeys(ids, row.id))
    return [members for members, _ in groups.values()]
