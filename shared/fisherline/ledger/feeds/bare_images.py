"""Where the images and slides that name no case themselves have been filed."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, func, select

from fisherline.domain.arrivals import Standing
from fisherline.domain.cases import Kind
from fisherline.ledger.schema.screening import IS_BARE, IS_THE_SITES, cases, inputs
from fisherline.ledger.screening import cases as case_moves
from fisherline.ledger.transaction import Transaction


class Filed(NamedTuple):
    key: str
    name: str
    source: str
    sha256: str
    feed: str
    is_in_use: bool  # it is a current input of an open case


def under_keys(tx: Transaction, kind: Kind, keys: Collection[str]) -> list[Filed]:
    return _find(tx, (cases.c.kind == kind) & tx.among(cases.c.key, keys))


def last_under_keys(tx: Transaction, kind: Kind, keys: Collection[str]) -> list[Filed]:
    """The first of `under_keys`, without reading the rest."""
    its = select(func.max(inputs.c.id)).where(inputs.c.case_id == cases.c.id, IS_BARE)
    keyed = (cases.c.kind == kind) & tx.among(cases.c.key, keys) & IS_THE_SITES
    last = tx.execute(select(func.max(its.scalar_subquery())).select_from(cases).where(keyed))
    return _find(tx, inputs.c.id == row) if (row := last.scalar()) else []


def with_content(tx: Transaction, kind: Kind, sha256s: Collection[str]) -> list[Filed]:
    # IS TRUE keeps the planner from reading every case of the kind.
    return _find(tx, tx.among(inputs.c.sha256, sha256s) & (cases.c.kind == kind).is_(True))


def _find(tx: Transaction, which: ColumnElement[bool]) -> list[Filed]:
    """The latest first."""
    image = inputs.c["name", "source", "sha256", "feed"]
    is_open = case_moves.is_open(tx)
    query = select(cases.c.key, *image, (inputs.c.standing == Standing.CURRENT) & is_open)
    query = query.join_from(inputs, cases).where(which, IS_BARE, IS_THE_SITES)
    return [Filed(*row) for row in tx.execute(query.order_by(inputs.c.id.desc()))]
