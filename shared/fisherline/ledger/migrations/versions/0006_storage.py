"""Which blobs are still needed."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "discards",
        sa.Column("blob", sa.Text(), nullable=False),
        sa.Column("discarded_at", sa.Double(), nullable=False),
        sa.Column("deleting_since", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("blob", name=op.f("discards_pk")),
    )
    op.create_index(op.f("discards_by_discarded_at"), "discards", ["discarded_at"])
    op.create_table(
        "upkeep",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("identity", sa.Text(), server_default="", nullable=False),
        sa.Column("catalogued_through", ID, nullable=False),
        sa.Column("swept_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("upkeep_pk")),
    )
    op.create_table(
        "pictures",
        sa.Column("case_id", ID, nullable=False),
        sa.Column("blob", sa.Text(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("pictures_case_id_fk")),
        sa.PrimaryKeyConstraint("case_id", "blob", name=op.f("pictures_pk")),
    )
    op.create_index(op.f("pictures_by_blob"), "pictures", ["blob"])
    op.create_index(op.f("pictures_by_received_at_case_id"), "pictures", ["received_at", "case_id"])
    kept = sa.text("blob IS NOT NULL")
    for name, columns in (("blob", ["blob"]), ("age", ["received_at", "case_id"])):
        op.create_index(
            f"inputs_kept_by_{name}", "inputs", columns, sqlite_where=kept, postgresql_where=kept
        )
