"""Batches and watched folders."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "batch_schedule",
        sa.Column("id", ID, nullable=False),
        sa.Column("followed_until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("batch_schedule_pk")),
    )
    op.create_table(
        "batches",
        sa.Column("id", ID, nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("requested_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("pulled_at", sa.Double(), nullable=True),
        sa.Column("fetching", sa.Text(), server_default="", nullable=False),
        sa.Column("trouble", sa.Text(), server_default="", nullable=False),
        sa.Column("doubt", sa.Text(), server_default="", nullable=False),
        sa.CheckConstraint(
            "stage IN ('finding', 'retrieving', 'pulled')", name=op.f("batches_stage")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("batches_pk")),
        sa.UniqueConstraint("day", name=op.f("batches_day_unique")),
    )
    op.create_index(op.f("batches_by_due_at"), "batches", ["due_at"])
    op.create_table(
        "duties",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("token", sa.Text(), server_default="", nullable=False),
        sa.Column("lease_expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("duties_pk")),
    )
    op.create_table(
        "ignored_objects",
        sa.Column("uid", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("uid", name=op.f("ignored_objects_pk")),
    )
    op.create_table(
        "watched_files",
        sa.Column("folder", sa.Text(), nullable=False),
        sa.Column("name_sha256", sa.Text(), nullable=False),
        sa.Column("name", sa.LargeBinary(), nullable=False),
        sa.Column("version", sa.Text(), server_default="", nullable=False),
        sa.Column("read_with", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("folder", "name_sha256", name=op.f("watched_files_pk")),
    )
    op.create_table(
        "batch_studies",
        sa.Column("batch_id", ID, nullable=False),
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("accession", sa.Text(), server_default="", nullable=False),
        sa.Column("retrieval", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), server_default="0", nullable=False),
        sa.Column("cause", sa.Text(), server_default="", nullable=False),
        sa.CheckConstraint(
            "retrieval IN ('wanted', 'whole', 'given_up')", name=op.f("batch_studies_retrieval")
        ),
        sa.ForeignKeyConstraint(
            ["batch_id"], ["batches.id"], name=op.f("batch_studies_batch_id_fk")
        ),
        sa.PrimaryKeyConstraint("batch_id", "study_uid", name=op.f("batch_studies_pk")),
    )
