"""Running totals, signs of life and tokens."""

from sqlalchemy import Column, Double, Table, Text

from fisherline.domain.roles import Role
from fisherline.ledger.schema.columns import choice, metadata, moment, serial, words

# Kept in the transaction that does the work, so that metrics are exact and cost no scan.
tallies = Table(
    "tallies",
    metadata,
    Column("name", Text, primary_key=True),
    Column("labels", Text, primary_key=True),
    Column("value", Double, nullable=False),
    moment("changed_at"),
)

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    words("kinds"),
    moment("seen_at"),
)

tokens = Table(
    "tokens",
    metadata,
    serial(),
    words("name"),
    *choice("role", Role),
    Column("sha256", Text, nullable=False, unique=True),
    moment("created_at"),
    moment("revoked_at", nullable=True),
)
