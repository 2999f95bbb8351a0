"""Bearer tokens. Only their hashes are kept."""

import hashlib
import secrets

from sqlalchemy import insert, select

from fisherline.domain.roles import Caller, Role
from fisherline.ledger.schema.operations import tokens
from fisherline.ledger.transaction import Transaction


def create(tx: Transaction, role: Role, name: str = "") -> str:
    token = f"fl_{secrets.token_urlsafe(32)}"
    tx.execute(insert(tokens).values(name=name, role=role, sha256=_hash(token), created_at=tx.now))
    return token


def holder(tx: Transaction, token: str) -> Caller | None:
    valid = select(tokens).where(tokens.c.sha256 == _hash(token), tokens.c.revoked_at.is_(None))
    row = tx.execute(valid).one_or_none()
    return Caller(row.id, row.name, Role(row.role)) if row else None


def _hash(token: str) -> str:
    # A token is 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()
