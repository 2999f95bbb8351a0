"""Bearer tokens. Only their hashes are kept."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Row, bindparam, insert, select, update

from fisherline.domain.roles import Caller, Role
from fisherline.errors import FisherlineError
from fisherline.ledger.schema.operations import tokens
from fisherline.ledger.transaction import Transaction

_VALID = select(tokens).where(tokens.c.revoked_at.is_(None))
_BY_HASH = _VALID.where(tokens.c.sha256 == bindparam("hash"))
_BY_ID = _VALID.where(tokens.c.id == bindparam("token_id"))


class TokenExpired(FisherlineError):
    """Raised wherever its holder is looked up, so that they can be told why it fails."""


@dataclass(frozen=True, slots=True)
class Token:
    id: int
    name: str
    role: str
    created_at: float
    revoked_at: float | None
    expires_at: float | None


def create(tx: Transaction, role: Role, name: str = "", expires_at: float | None = None) -> str:
    token = f"fl_{secrets.token_urlsafe(32)}"
    times = {"created_at": tx.now, "expires_at": expires_at}
    tx.execute(insert(tokens).values(name=name, role=role, sha256=digest(token), **times))
    return token


def holder(tx: Transaction, token: str) -> Caller | None:
    return _holder(tx, tx.run(_BY_HASH, hash=digest(token)))


def holder_by_id(tx: Transaction, token_id: int) -> Caller | None:
    return _holder(tx, tx.run(_BY_ID, token_id=token_id))


def every_token(tx: Transaction) -> list[Token]:
    query = select(*(tokens.c[field.name] for field in fields(Token))).order_by(tokens.c.id)
    return [Token(*row) for row in tx.execute(query)]


def revoke(tx: Transaction, token_id: int) -> bool:
    """Its browser sessions end with it. False if there is no such valid token."""
    valid = update(tokens).where(tokens.c.id == token_id, tokens.c.revoked_at.is_(None))
    return bool(tx.execute(valid.values(revoked_at=tx.now)).rowcount)


def set_expiry(tx: Transaction, token_id: int, expires_at: float | None) -> None:
    tx.execute(update(tokens).where(tokens.c.id == token_id).values(expires_at=expires_at))


def digest(secret: str) -> str:
    # A secret is 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def _holder(tx: Transaction, found: Sequence[Row[*tuple[Any, ...]]]) -> Caller | None:
    if not found:
        return None
    (row,) = found
    if row.expires_at is not None and row.expires_at <= tx.now:
        expiry = datetime.fromtimestamp(row.expires_at, UTC)
        raise TokenExpired(
            f"Token {row.id} expired on {expiry:%Y-%m-%d at %H:%M} UTC."
            " Ask an administrator to renew it, or for a new one."
        )
    name = f"{row.name or row.role} (token {row.id})"
    return Caller(name, row.name.strip() or name, frozenset({Role(row.role)}), row.id)
