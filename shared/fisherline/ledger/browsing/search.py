"""Finding cases by a name or number, and keeping the terms by which they are found.

Whoever changes a case's key, patient, accession number or orders calls `renew`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Row, delete, exists, func, select

from fisherline.domain.orders import Tie
from fisherline.domain.patients import names
from fisherline.ledger.schema.access import search_terms
from fisherline.ledger.schema.reporting import order_ties, orders
from fisherline.ledger.schema.screening import cases
from fisherline.ledger.transaction import Transaction

MAX_MATCHES = 500
_TERMS_READ = 4 * MAX_MATCHES  # as a case may match by several
_COMMON = 20_000  # a word with so many cases is not counted further
_LAST_CHARACTER = "\U0010ffff"


def add(
    tx: Transaction,
    rows: Iterable[Row[*tuple[Any, ...]]],
    numbers: Mapping[int, Collection[str]] = {},
) -> None:
    """For rows of `cases`, with the numbers of their orders."""
    new = [
        {"case_id": row.id, "term": term}
        for row in rows
        for term in names.terms(
            row.key, row.patient_name, (row.patient_id, row.accession, *numbers.get(row.id, ()))
        )
    ]
    tx.insert_rows(search_terms, new, unless_present=True)


def renew(tx: Transaction, case_ids: Collection[int]) -> None:
    """Write the terms of these cases again, from what the ledger says of them now."""
    if not case_ids:
        return
    tx.execute(delete(search_terms).where(tx.among(search_terms.c.case_id, case_ids)))
    tied = select(order_ties.c.case_id, orders.c.stated).join_from(order_ties, orders)
    numbers = defaultdict[int, list[str]](list)
    for case_id, order in tx.execute(
        tied.where(tx.among(order_ties.c.case_id, case_ids), order_ties.c.tie != Tie.REJECTED)
    ):
        numbers[case_id] += (*order["placer"][:1], *order["filler"][:1], *order["accessions"])
    described = select(*cases.c["id", "key", "patient_name", "patient_id", "accession"])
    add(tx, tx.execute(described.where(tx.among(cases.c.id, case_ids))).all(), numbers)


def matches(tx: Transaction, phrase: str) -> tuple[set[int], bool]:
    """The ids of the cases that match, and whether some are left out."""
    found = [_having(tx, words) for words in names.readings(phrase)]
    distinct = [[*dict.fromkeys(each)] for each in found]
    is_cut = _TERMS_READ in map(len, found) or any(len(each) > MAX_MATCHES for each in distinct)
    return {case_id for each in distinct for case_id in each[:MAX_MATCHES]}, is_cut


def _having(tx: Transaction, words: Collection[str]) -> Sequence[int]:
    """The cases of the rarest word are read, and checked for the others."""
    rarest, *others = sorted(words, key=lambda each: len(words) > 1 and _count(tx, each))
    query = select(search_terms.c.case_id).where(_begins(search_terms.c.term, rarest))
    other = search_terms.alias()
    for word in others:
        has_it = exists().where(
            other.c.case_id == search_terms.c.case_id, _begins(other.c.term, word)
        )
        query = query.where(has_it.is_(True))  # so that PostgreSQL does not make a join of it
    return tx.execute(query.order_by(search_terms.c.term).limit(_TERMS_READ)).scalars().all()


def _count(tx: Transaction, word: str) -> int:
    some = select(search_terms.c.term).where(_begins(search_terms.c.term, word)).limit(_COMMON)
    return int(tx.execute(select(func.count()).select_from(some.subquery())).scalar_one())


def _begins(term: ColumnElement[str], word: str) -> ColumnElement[bool]:
    return (term >= word) & (term <= word + _LAST_CHARACTER)
