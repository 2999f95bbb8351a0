"""The first schema."""

import sqlalchemy as sa
from alembic import op

from fisherline.ledger.migrations.triggers import make_append_only

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "cases",
        sa.Column("id", ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), server_default="0", nullable=False),
        sa.Column("priority", sa.Integer(), server_default="3", nullable=False),
        sa.Column("canary", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("patient_id", sa.Text(), server_default="", nullable=False),
        sa.Column("patient_issuer", sa.Text(), server_default="", nullable=False),
        sa.Column("patient_name", sa.Text(), server_default="", nullable=False),
        sa.Column("patient_birth_date", sa.Text(), server_default="", nullable=False),
        sa.Column("patient_sex", sa.Text(), server_default="", nullable=False),
        sa.Column("accession", sa.Text(), server_default="", nullable=False),
        sa.Column("study_date", sa.Text(), server_default="", nullable=False),
        sa.Column("device", sa.Text(), server_default="", nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("collecting_since", sa.Double(), nullable=False),
        sa.Column("freeze_at", sa.Double(), nullable=True),
        sa.Column("hold_reason", sa.Text(), nullable=True),
        sa.Column("verdict_id", ID, nullable=True),
        sa.Column("outcome", sa.Text(), nullable=True),
        sa.Column("score", sa.Double(), nullable=True),
        sa.Column("decided_at", sa.Double(), nullable=True),
        sa.CheckConstraint("kind IN ('mammography', 'cytology')", name=op.f("cases_kind")),
        sa.CheckConstraint(
            "state <> 'decided' OR verdict_id IS NOT NULL", name=op.f("cases_decided_has_verdict")
        ),
        sa.CheckConstraint(
            "state IN ('collecting', 'screening', 'decided', 'held', 'withdrawn')",
            name=op.f("cases_state"),
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("cases_pk")),
        sa.UniqueConstraint("kind", "key", name=op.f("cases_kind_key_unique")),
    )
    op.create_index(op.f("cases_by_state_freeze_at"), "cases", ["state", "freeze_at"])
    op.create_table(
        "models",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("method", sa.Text(), server_default="", nullable=False),
        sa.Column("simulated", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("registered_at", sa.Double(), nullable=False),
        sa.CheckConstraint("kind IN ('mammography', 'cytology')", name=op.f("models_kind")),
        sa.PrimaryKeyConstraint("sha256", name=op.f("models_pk")),
    )
    op.create_table(
        "refusals",
        sa.Column("id", ID, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("feed", sa.Text(), server_default="", nullable=False),
        sa.Column("source", sa.Text(), server_default="", nullable=False),
        sa.Column("cause", sa.Text(), server_default="", nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("refusals_pk")),
    )
    op.create_table(
        "tallies",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("labels", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("changed_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", "labels", name=op.f("tallies_pk")),
    )
    op.create_table(
        "tokens",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), server_default="", nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("revoked_at", sa.Double(), nullable=True),
        sa.CheckConstraint("role IN ('reader', 'sender', 'operator')", name=op.f("tokens_role")),
        sa.PrimaryKeyConstraint("id", name=op.f("tokens_pk")),
        sa.UniqueConstraint("sha256", name=op.f("tokens_sha256_unique")),
    )
    op.create_table(
        "workers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kinds", sa.Text(), server_default="", nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("workers_pk")),
    )
    op.create_table(
        "deployments",
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("live", sa.Text(), nullable=False),
        sa.Column("previous", sa.Text(), nullable=True),
        sa.Column("shadow", sa.Text(), nullable=True),
        sa.Column("activated_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["live"], ["models.sha256"], name=op.f("deployments_live_fk")),
        sa.ForeignKeyConstraint(
            ["previous"], ["models.sha256"], name=op.f("deployments_previous_fk")
        ),
        sa.ForeignKeyConstraint(["shadow"], ["models.sha256"], name=op.f("deployments_shadow_fk")),
        sa.PrimaryKeyConstraint("kind", name=op.f("deployments_pk")),
    )
    op.create_table(
        "events",
        sa.Column("id", ID, nullable=False),
        sa.Column("case_id", ID, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("what", sa.Text(), server_default="", nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("events_case_id_fk")),
        sa.PrimaryKeyConstraint("id", name=op.f("events_pk")),
    )
    op.create_index(op.f("events_by_case_id"), "events", ["case_id"])
    op.create_table(
        "inputs",
        sa.Column("id", ID, nullable=False),
        sa.Column("case_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("format", sa.Text(), nullable=False),
        sa.Column("standing", sa.Text(), nullable=False),
        sa.Column("first_revision", sa.Integer(), nullable=True),
        sa.Column("last_revision", sa.Integer(), nullable=True),
        sa.Column("stated", sa.JSON(), nullable=False),
        sa.Column("eligible", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("sha256", sa.Text(), server_default="", nullable=False),
        sa.Column("blob", sa.Text(), nullable=True),
        sa.Column("offset", sa.BigInteger(), nullable=True),
        sa.Column("length", sa.BigInteger(), nullable=True),
        sa.Column("file_uri", sa.Text(), nullable=True),
        sa.Column("patient", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("source", sa.Text(), server_default="", nullable=False),
        sa.Column("feed", sa.Text(), server_default="", nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.CheckConstraint(
            "format IN ('dicom', 'image', 'slide', 'mask', 'cells')", name=op.f("inputs_format")
        ),
        sa.CheckConstraint(
            "standing IN ('current', 'contested', 'retired')", name=op.f("inputs_standing")
        ),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("inputs_case_id_fk")),
        sa.PrimaryKeyConstraint("id", name=op.f("inputs_pk")),
    )
    op.create_index(op.f("inputs_by_case_id"), "inputs", ["case_id"])
    op.create_index(
        "inputs_one_current_of_a_name",
        "inputs",
        ["case_id", "name"],
        unique=True,
        sqlite_where=sa.text("standing = 'current'"),
        postgresql_where=sa.text("standing = 'current'"),
    )
    op.create_table(
        "runs",
        sa.Column("id", ID, nullable=False),
        sa.Column("case_id", ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), server_default="0", nullable=False),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("shadow", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("cheap", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("priority", sa.Integer(), server_default="3", nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), server_default="0", nullable=False),
        sa.Column("queued_at", sa.Double(), nullable=False),
        sa.Column("offered_at", sa.Double(), nullable=True),
        sa.Column("token", sa.Text(), nullable=True),
        sa.Column("worker", sa.Text(), nullable=True),
        sa.Column("lease_expires_at", sa.Double(), nullable=True),
        sa.CheckConstraint(
            "(state = 'leased') = (token IS NOT NULL)", name=op.f("runs_leased_has_token")
        ),
        sa.CheckConstraint("kind IN ('mammography', 'cytology')", name=op.f("runs_kind")),
        sa.CheckConstraint(
            "state IN ('queued', 'leased', 'done', 'cancelled')", name=op.f("runs_state")
        ),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("runs_case_id_fk")),
        sa.PrimaryKeyConstraint("id", name=op.f("runs_pk")),
    )
    op.create_index(op.f("runs_by_case_id"), "runs", ["case_id"])
    op.create_index(
        op.f("runs_by_state_kind_priority_id"), "runs", ["state", "kind", "priority", "id"]
    )
    op.create_index(
        "runs_one_open_a_case",
        "runs",
        ["case_id"],
        unique=True,
        sqlite_where=sa.text("state IN ('queued', 'leased') AND NOT shadow"),
        postgresql_where=sa.text("state IN ('queued', 'leased') AND NOT shadow"),
    )
    op.create_table(
        "verdicts",
        sa.Column("id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("case_id", ID, nullable=False),
        sa.Column("revision", sa.Integer(), server_default="0", nullable=False),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("shadow", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("simulated", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("score", sa.Double(), nullable=True),
        sa.Column("reasons", sa.JSON(), nullable=False),
        sa.Column("detail", sa.JSON(), nullable=False),
        sa.Column("supersedes", ID, nullable=True),
        sa.Column("decided_at", sa.Double(), nullable=False),
        sa.CheckConstraint(
            "outcome IN ('flagged', 'not_flagged', 'unclear', 'unsuitable', 'failed')",
            name=op.f("verdicts_outcome"),
        ),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("verdicts_case_id_fk")),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name=op.f("verdicts_run_id_fk")),
        sa.ForeignKeyConstraint(
            ["supersedes"], ["verdicts.id"], name=op.f("verdicts_supersedes_fk")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("verdicts_pk")),
        sa.UniqueConstraint("run_id", name=op.f("verdicts_run_id_unique")),
        sa.UniqueConstraint("supersedes", name=op.f("verdicts_supersedes_unique")),
    )
    op.create_index(op.f("verdicts_by_case_id"), "verdicts", ["case_id"])
    make_append_only("verdicts")
    make_append_only("events")
