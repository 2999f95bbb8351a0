"""The first schema."""

import sqlalchemy as sa
from alembic import op

from fisherline.ledger.migrations.triggers import make_append_only

revision = "0001"
down_revision = None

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
    op.create_index(
        "cases_by_suspicion",
        "cases",
        ["outcome", "kind", sa.literal_column("coalesce(score, -1)"), "id", "decided_at"],
        sqlite_where=sa.text("NOT canary"),
        postgresql_where=sa.text("NOT canary"),
    )
    op.create_index(
        "cases_canaries",
        "cases",
        ["kind", "id"],
        sqlite_where=sa.column("canary").is_(sa.true()),
        postgresql_where=sa.column("canary").is_(sa.true()),
    )
    op.create_index(
        "cases_decided",
        "cases",
        ["decided_at"],
        sqlite_where=sa.text("decided_at IS NOT NULL"),
        postgresql_where=sa.text("decided_at IS NOT NULL"),
    )
    op.create_index(
        "cases_with_accession",
        "cases",
        ["accession"],
        sqlite_where=sa.text("accession <> ''"),
        postgresql_where=sa.text("accession <> ''"),
    )
    op.create_index(
        "cases_with_name",
        "cases",
        [sa.literal_column("lower(replace(patient_name, '^', ' '))")],
        sqlite_where=sa.text("patient_name <> ''"),
        postgresql_where=sa.text("patient_name <> ''"),
    )
    op.create_index(
        "cases_with_patient",
        "cases",
        ["patient_id"],
        sqlite_where=sa.text("patient_id <> ''"),
        postgresql_where=sa.text("patient_id <> ''"),
    )
    op.create_table(
        "destinations",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("paused", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("failures", sa.Integer(), server_default="0", nullable=False),
        sa.Column("retry_at", sa.Double(), nullable=True),
        sa.Column("last_success_at", sa.Double(), nullable=True),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.Column("last_error_at", sa.Double(), nullable=True),
        sa.Column("courier", sa.Text(), nullable=True),
        sa.Column("lease_expires_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("name", name=op.f("destinations_pk")),
    )
    op.create_table(
        "device_watches",
        sa.Column("device", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("watch", sa.JSON(), nullable=False),
        sa.Column("last_seen_at", sa.Double(), nullable=False),
        sa.CheckConstraint("kind IN ('mammography', 'cytology')", name=op.f("device_watches_kind")),
        sa.PrimaryKeyConstraint("device", "model", name=op.f("device_watches_pk")),
    )
    op.create_index(
        op.f("device_watches_by_model_last_seen_at"), "device_watches", ["model", "last_seen_at"]
    )
    op.create_table(
        "discards",
        sa.Column("blob", sa.Text(), nullable=False),
        sa.Column("discarded_at", sa.Double(), nullable=False),
        sa.Column("deleting_since", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("blob", name=op.f("discards_pk")),
    )
    op.create_index(op.f("discards_by_discarded_at"), "discards", ["discarded_at"])
    op.create_table(
        "drift_alarms",
        sa.Column("id", ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("device", sa.Text(), server_default="", nullable=False),
        sa.Column("model", sa.Text(), server_default="", nullable=False),
        sa.Column("signal", sa.Text(), nullable=False),
        sa.Column("raised_at", sa.Double(), nullable=False),
        sa.Column("acknowledged_at", sa.Double(), nullable=True),
        sa.CheckConstraint("kind IN ('mammography', 'cytology')", name=op.f("drift_alarms_kind")),
        sa.CheckConstraint(
            "signal IN ('more_flagged', 'fewer_flagged', 'more_unsuitable',"
            " 'higher_scores', 'lower_scores', 'new_device')",
            name=op.f("drift_alarms_signal"),
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("drift_alarms_pk")),
    )
    op.create_index(
        op.f("drift_alarms_by_acknowledged_at_id"), "drift_alarms", ["acknowledged_at", "id"]
    )
    op.create_table(
        "drift_mark",
        sa.Column("id", ID, nullable=False),
        sa.Column("verdict_id", ID, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("drift_mark_pk")),
    )
    op.create_table(
        "duties",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("token", sa.Text(), server_default="", nullable=False),
        sa.Column("lease_expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("duties_pk")),
    )
    op.create_table(
        "hl7_messages",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("sha256", name=op.f("hl7_messages_pk")),
    )
    op.create_index(op.f("hl7_messages_by_received_at"), "hl7_messages", ["received_at"])
    op.create_table(
        "ignored_objects",
        sa.Column("uid", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("uid", name=op.f("ignored_objects_pk")),
    )
    op.create_table(
        "merges",
        sa.Column("old_id", sa.Text(), nullable=False),
        sa.Column("old_issuer", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("patient", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("old_id", "old_issuer", name=op.f("merges_pk")),
    )
    op.create_index(op.f("merges_by_patient_id"), "merges", ["patient_id"])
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
        "orders",
        sa.Column("id", ID, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("placer_number", sa.Text(), server_default="", nullable=False),
        sa.Column("filler_number", sa.Text(), server_default="", nullable=False),
        sa.Column("patient_id", sa.Text(), server_default="", nullable=False),
        sa.Column("stated", sa.JSON(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.CheckConstraint(
            "state IN ('waiting', 'joined', 'cancelled')", name=op.f("orders_state")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("orders_pk")),
    )
    op.create_index(op.f("orders_by_filler_number"), "orders", ["filler_number"])
    op.create_index(op.f("orders_by_patient_id"), "orders", ["patient_id"])
    op.create_index(op.f("orders_by_placer_number"), "orders", ["placer_number"])
    op.create_index(op.f("orders_by_state_due_at"), "orders", ["state", "due_at"])
    op.create_table(
        "outbox_mark",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("verdict_id", ID, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("outbox_mark_pk")),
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
        "refusals_seen",
        sa.Column("refusal_id", ID, autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("refusal_id", name=op.f("refusals_seen_pk")),
    )
    op.create_table(
        "site_watches",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("watch", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("model", name=op.f("site_watches_pk")),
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
        "upkeep",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("identity", sa.Text(), server_default="", nullable=False),
        sa.Column("catalogued_through", ID, nullable=False),
        sa.Column("swept_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("upkeep_pk")),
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
        "workers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kinds", sa.Text(), server_default="", nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("workers_pk")),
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
        "inputs_kept_by_age",
        "inputs",
        ["received_at", "case_id"],
        sqlite_where=sa.text("blob IS NOT NULL"),
        postgresql_where=sa.text("blob IS NOT NULL"),
    )
    op.create_index(
        "inputs_kept_by_blob",
        "inputs",
        ["blob"],
        sqlite_where=sa.text("blob IS NOT NULL"),
        postgresql_where=sa.text("blob IS NOT NULL"),
    )
    op.create_index(
        "inputs_one_current_of_a_name",
        "inputs",
        ["case_id", "name"],
        unique=True,
        sqlite_where=sa.text("standing = 'current'"),
        postgresql_where=sa.text("standing = 'current'"),
    )
    op.create_table(
        "order_names",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("order_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["order_id"], ["orders.id"], name=op.f("order_names_order_id_fk")),
        sa.PrimaryKeyConstraint("name", "order_id", name=op.f("order_names_pk")),
    )
    op.create_index(op.f("order_names_by_order_id"), "order_names", ["order_id"])
    op.create_table(
        "order_ties",
        sa.Column("case_id", ID, nullable=False),
        sa.Column("order_id", ID, nullable=False),
        sa.Column("tie", sa.Text(), nullable=False),
        sa.CheckConstraint(
            "tie IN ('joined', 'contested', 'rejected', 'ended')", name=op.f("order_ties_tie")
        ),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("order_ties_case_id_fk")),
        sa.ForeignKeyConstraint(["order_id"], ["orders.id"], name=op.f("order_ties_order_id_fk")),
        sa.PrimaryKeyConstraint("case_id", "order_id", name=op.f("order_ties_pk")),
    )
    op.create_index(op.f("order_ties_by_order_id"), "order_ties", ["order_id"])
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
    op.create_table(
        "routes",
        sa.Column("destination", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("form", sa.Text(), nullable=False),
        sa.Column("closed_after", ID, nullable=True),
        sa.CheckConstraint("kind IN ('mammography', 'cytology')", name=op.f("routes_kind")),
        sa.ForeignKeyConstraint(
            ["destination"], ["destinations.name"], name=op.f("routes_destination_fk")
        ),
        sa.PrimaryKeyConstraint("destination", "kind", "form", name=op.f("routes_pk")),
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
        "sessions",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("token_id", ID, nullable=False),
        sa.Column("is_ticket", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["token_id"], ["tokens.id"], name=op.f("sessions_token_id_fk")),
        sa.PrimaryKeyConstraint("sha256", name=op.f("sessions_pk")),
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
    op.create_index(
        "verdicts_in_shadow",
        "verdicts",
        ["model", "id"],
        sqlite_where=sa.column("shadow").is_(sa.true()),
        postgresql_where=sa.column("shadow").is_(sa.true()),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", ID, nullable=False),
        sa.Column("destination", sa.Text(), nullable=False),
        sa.Column("form", sa.Text(), nullable=False),
        sa.Column("case_id", ID, nullable=False),
        sa.Column("verdict_id", ID, nullable=False),
        sa.Column("occasion", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("report_id", sa.Text(), nullable=True),
        sa.Column("supersedes", sa.Text(), nullable=True),
        sa.Column("attempts", sa.Integer(), server_default="0", nullable=False),
        sa.Column("strikes", sa.Integer(), server_default="0", nullable=False),
        sa.Column("exposures", sa.Integer(), server_default="0", nullable=False),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("failed_at", sa.Double(), nullable=True),
        sa.Column("delivered_at", sa.Double(), nullable=True),
        sa.CheckConstraint(
            "form IN ('cad-sr', 'tid1500', 'gsps', 'sc', 'oru', 'fhir', 'json')",
            name=op.f("deliveries_form"),
        ),
        sa.CheckConstraint(
            "occasion IN ('verdict', 'patient', 'order', 'withdrawal')",
            name=op.f("deliveries_occasion"),
        ),
        sa.CheckConstraint(
            "state <> 'delivered' OR report_id IS NOT NULL",
            name=op.f("deliveries_delivered_has_report"),
        ),
        sa.CheckConstraint(
            "state IN ('pending', 'delivered', 'dead', 'cancelled')", name=op.f("deliveries_state")
        ),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("deliveries_case_id_fk")),
        sa.ForeignKeyConstraint(
            ["destination"], ["destinations.name"], name=op.f("deliveries_destination_fk")
        ),
        sa.ForeignKeyConstraint(
            ["verdict_id"], ["verdicts.id"], name=op.f("deliveries_verdict_id_fk")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("deliveries_pk")),
    )
    op.create_index(op.f("deliveries_by_case_id"), "deliveries", ["case_id"])
    op.create_index(
        "deliveries_in_turn",
        "deliveries",
        ["state", "destination", "attempts", "due_at", "id", "created_at"],
    )
    op.create_table(
        "diagnoses",
        sa.Column("case_id", ID, nullable=False),
        sa.Column("verdict_id", ID, nullable=False),
        sa.Column("positive", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("label", sa.Text(), server_default="", nullable=False),
        sa.Column("recorded_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("diagnoses_case_id_fk")),
        sa.ForeignKeyConstraint(
            ["verdict_id"], ["verdicts.id"], name=op.f("diagnoses_verdict_id_fk")
        ),
        sa.PrimaryKeyConstraint("case_id", name=op.f("diagnoses_pk")),
    )
    op.create_table(
        "delivery_parts",
        sa.Column("delivery_id", ID, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["delivery_id"], ["deliveries.id"], name=op.f("delivery_parts_delivery_id_fk")
        ),
        sa.PrimaryKeyConstraint("delivery_id", "number", name=op.f("delivery_parts_pk")),
    )
    make_append_only("verdicts")
    make_append_only("events")
    make_append_only("audit")
