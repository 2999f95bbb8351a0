"""Sign-ins, the audit and the worklist's indexes."""

import sqlalchemy as sa
from alembic import op

from fisherline.ledger.migrations.triggers import make_append_only

revision = "0005"
down_revision = "0004"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "audit",
        sa.Column("id", ID, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("actor", sa.Text(), server_default="", nullable=False),
        sa.Column("token_id", ID, nullable=True),
        sa.Column("address", sa.Text(), server_default="", nullable=False),
        sa.Column("action", sa.Text(), server_default="", nullable=False),
        sa.Column("detail", sa.Text(), server_default="", nullable=False),
        sa.Column("case_ids", sa.Text(), server_default="", nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("audit_pk")),
    )
    op.create_table(
        "refusals_seen",
        sa.Column("refusal_id", ID, autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("refusal_id", name=op.f("refusals_seen_pk")),
    )
    op.create_table(
        "sessions",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("token_id", ID, nullable=False),
        sa.Column("is_ticket", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["token_id"], ["tokens.id"], name=op.f("sessions_token_id_fk")),
        sa.PrimaryKeyConstraint("sha256", name=op.f("sessions_pk")),
    )
    make_append_only("audit")
    suspicion = sa.text("coalesce(score, -1)")
    _index_cases(
        "cases_by_suspicion", "NOT canary", "outcome", "kind", suspicion, "id", "decided_at"
    )
    _index_cases("cases_decided", "decided_at IS NOT NULL", "decided_at")
    plain_name = sa.text("lower(replace(patient_name, '^', ' '))")
    _index_cases("cases_with_name", "patient_name <> ''", plain_name)


def _index_cases(name: str, where: str, *columns: str | sa.TextClause) -> None:
    only = sa.text(where)
    op.create_index(name, "cases", columns, sqlite_where=only, postgresql_where=only)
