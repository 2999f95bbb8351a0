"""Who saw or did what. A deed is recorded in its own transaction, and a read before it is shown."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import insert, select

from fisherline.ledger.schema.access import audit
from fisherline.ledger.transaction import Transaction


@dataclass(frozen=True, slots=True)
class Actor:
    name: str
    token_id: int | None = None  # None on the command line, and after single sign-on
    address: str = ""
    person: str = ""  # whose readings are theirs: tokens with one name are one person's


@dataclass(frozen=True, slots=True)
class Entry:
    id: int
    at: float
    actor: str
    token_id: int | None
    address: str
    action: str
    detail: str
    case_ids: list[int]


def record(
    tx: Transaction, actor: Actor, action: str, detail: str = "", case_ids: Iterable[int] = ()
) -> None:
    tx.execute(
        insert(audit).values(
            at=tx.now,
            actor=actor.name,
            token_id=actor.token_id,
            address=actor.address,
            action=action,
            detail=detail,
            case_ids=f" {' '.join(map(str, case_ids))} ",
        )
    )


def entries(
    tx: Transaction,
    *,
    limit: int,
    before: int | None = None,
    case_id: int | None = None,
    token_id: int | None = None,
    action: str | None = None,
) -> list[Entry]:
    """Newest first, with ids below `before`. `action` is the start of an action's name."""
    query = select(audit).order_by(audit.c.id.desc()).limit(limit)
    if before is not None:
        query = query.where(audit.c.id < before)
    if case_id is not None:
        query = query.where(audit.c.case_ids.contains(f" {case_id} "))
    if token_id is not None:
        query = query.where(audit.c.token_id == token_id)
    if action:
        query = query.where(audit.c.action.startswith(action, autoescape=True))
    return [
        Entry(**{**row, "case_ids": [int(each) for each in row["case_ids"].split()]})
        for row in tx.execute(query).mappings()
    ]
