"""Running totals, signs of life and tokens."""

from sqlalchemy import Column, Double, Table, Text

from fisherline.domain.roles import Role
from fisherline.ledger.schema.columns import choice, flag, metadata, moment, serial, words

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
    words("trouble"),  # why it last had to give runs back
    moment("troubled_at", nullable=True),
)

# Each background task of each process of a service.
task_signs = Table(
    "task_signs",
    metadata,
    Column("process", Text, primary_key=True),
    Column("task", Text, primary_key=True),
    words("service"),
    moment("started_at"),
    moment("seen_at"),
    flag("stopped"),  # as it was asked to
    words("trouble"),  # while it keeps failing, or is stuck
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
    moment("expires_at", nullable=True),
)
