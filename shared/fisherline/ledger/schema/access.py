"""Sign-ins, the audit, and what the dashboard needs to find cases."""

from sqlalchemy import Column, Double, Index, Table, Text, literal_column, text

from fisherline.ledger.schema.columns import Id, flag, metadata, moment, reference, serial, words
from fisherline.ledger.schema.screening import cases

sessions = Table(
    "sessions",
    metadata,
    Column("sha256", Text, primary_key=True),  # of the cookie
    reference("token_id", "tokens.id", nullable=True),  # empty after single sign-on
    words("name"),
    words("person"),
    words("roles"),  # with spaces between them
    flag("is_ticket"),  # good only to be exchanged, once, for a session
    moment("started_at"),
    moment("seen_at"),
)

# A trigger refuses to change or delete these rows.
audit = Table(
    "audit",
    metadata,
    serial(),
    moment("at"),
    words("actor"),
    Column("token_id", Id),  # empty for the command line
    words("address"),
    words("action"),
    words("detail"),
    words("case_ids"),  # each with a space on both sides
)

# An operator has seen every refusal up to the highest id here.
refusals_seen = Table(
    "refusals_seen", metadata, Column("refusal_id", Id, primary_key=True, autoincrement=False)
)

# The names and numbers of each case, as `fisherline.domain.patients.names` spells them.
search_terms = Table(
    "search_terms",
    metadata,
    reference("case_id", "cases.id", primary_key=True),
    # In the order of code points, the terms that begin alike are one range of the index.
    Column("term", Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True),
    Index(None, "term", "case_id"),
    sqlite_with_rowid=False,
)

# A query uses these indexes only if it spells their expressions exactly so.
IS_REAL = text("NOT canary")
SUSPICION = literal_column("coalesce(score, -1)", Double)
_decided = text("decided_at IS NOT NULL")

Index(
    "cases_by_suspicion",
    cases.c.outcome,
    cases.c.kind,
    text(SUSPICION.name),
    cases.c.id,
    cases.c.decided_at,
    sqlite_where=IS_REAL,
    postgresql_where=IS_REAL,
)
Index("cases_decided", cases.c.decided_at, sqlite_where=_decided, postgresql_where=_decided)
