"""Browser sessions. One that began with a token ends when that is revoked or expires."""

import secrets
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Row, delete, insert, select, update

from fisherline.domain.roles import Caller, Role
from fisherline.ledger.access import tokens
from fisherline.ledger.schema.access import sessions
from fisherline.ledger.transaction import Transaction

TOUCH_SECONDS = 30  # a session in use is written down no more often than this


@dataclass(frozen=True, slots=True)
class Lifetime:
    idle_seconds: float
    longest_seconds: float


@dataclass(frozen=True, slots=True)
class Session:
    caller: Caller
    needs_touch: bool


def start(tx: Transaction, caller: Caller, lifetime: Lifetime, *, is_ticket: bool = False) -> str:
    """Returns the secret for the cookie, or for a link that `redeem` takes."""
    secret = secrets.token_urlsafe(32)
    tx.execute(delete(sessions).where(~_is_alive(tx, lifetime)))
    tx.execute(
        insert(sessions).values(
            sha256=tokens.digest(secret),
            token_id=caller.token_id,
            name=caller.name,
            person=caller.person,
            roles=" ".join(sorted(caller.roles)),
            is_ticket=is_ticket,
            started_at=tx.now,
            seen_at=tx.now,
        )
    )
    return secret


def find(tx: Transaction, secret: str, lifetime: Lifetime) -> Session | None:
    alive = select(sessions).where(_named(secret), ~sessions.c.is_ticket, _is_alive(tx, lifetime))
    row = tx.execute(alive).one_or_none()
    if row and (caller := _holder(tx, row)):
        return Session(caller, tx.now - row.seen_at > TOUCH_SECONDS)
    return None


def redeem(tx: Transaction, ticket: str, lifetime: Lifetime) -> Caller | None:
    """Use a ticket up."""
    used = delete(sessions).where(_named(ticket), sessions.c.is_ticket, _is_alive(tx, lifetime))
    row = tx.execute(used.returning(sessions)).one_or_none()
    return _holder(tx, row) if row else None


def touch(tx: Transaction, secret: str) -> None:
    tx.execute(update(sessions).where(_named(secret)).values(seen_at=tx.now))


def end(tx: Transaction, secret: str) -> None:
    tx.execute(delete(sessions).where(_named(secret)))


def _holder(tx: Transaction, row: Row[*tuple[Any, ...]]) -> Caller | None:
    if row.token_id is not None:
        return tokens.holder_by_id(tx, row.token_id)
    return Caller(row.name, row.person, frozenset(map(Role, row.roles.split())))


def _named(secret: str) -> ColumnElement[bool]:
    return sessions.c.sha256 == tokens.digest(secret)


def _is_alive(tx: Transaction, lifetime: Lifetime) -> ColumnElement[bool]:
    in_use = sessions.c.seen_at > tx.now - lifetime.idle_seconds
    return in_use & (sessions.c.started_at > tx.now - lifetime.longest_seconds)
