"""Patients can be erased, and whole cases can expire."""

import hashlib

import sqlalchemy as sa
from alembic import op

from fisherline.ledger.migrations.triggers import allow_erasure

revision = "0021"
down_revision = "0020"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

_PARTIAL_INDEXES = (
    "inputs_not_current ON inputs (case_id) WHERE standing <> 'current'",
    "audit_of_searches ON audit (id) WHERE (detail LIKE '%search=%' OR detail LIKE '%key=%')",
    "audit_of_backups ON audit (id) WHERE action = 'back up'",
)
_INDEXED = (
    ("deliveries", "verdict_id"),
    ("diagnoses", "verdict_id"),
    ("readings", "verdict_id"),
    ("readings", "result_id"),
    ("current_readings", "reading_id"),
    ("batch_studies", "study_uid"),
    ("listed_images", "patient_id"),
)


def upgrade() -> None:
    op.create_table(
        "erasing",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("id", name="erasing_pk"),
    )
    op.create_table(
        "unfinished_erasures",
        sa.Column("id", ID, nullable=False),
        sa.Column("table_blobs", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="unfinished_erasures_pk"),
    )
    op.create_table(
        "erased_hashes",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("sha256", name="erased_hashes_pk"),
    )
    for table in ("verdicts", "events", "audit", "readings"):
        allow_erasure(table)
    for index in _PARTIAL_INDEXES:
        op.execute(f"CREATE INDEX {index}")
    for table, column in _INDEXED:
        op.create_index(f"{table}_by_{column}", table, [column])
    _hash_ignored_objects()


def _hash_ignored_objects() -> None:
    """Nothing says whose they are, so their UIDs could never be erased."""
    ignored = sa.table("ignored_objects", sa.column("uid"))
    uids = op.get_bind().execute(sa.select(ignored)).scalars().all()
    op.execute(ignored.delete())
    op.bulk_insert(ignored, [{"uid": hashlib.sha256(uid.encode()).hexdigest()} for uid in uids])
