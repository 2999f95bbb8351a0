"""Lab orders, and the outbox of reports."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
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
        "hl7_messages",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("sha256", name=op.f("hl7_messages_pk")),
    )
    op.create_index(op.f("hl7_messages_by_received_at"), "hl7_messages", ["received_at"])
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
        "delivery_parts",
        sa.Column("delivery_id", ID, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["delivery_id"], ["deliveries.id"], name=op.f("delivery_parts_delivery_id_fk")
        ),
        sa.PrimaryKeyConstraint("delivery_id", "number", name=op.f("delivery_parts_pk")),
    )
    for name, column in (("accession", "accession"), ("patient", "patient_id")):
        stated = sa.text(f"{column} <> ''")
        op.create_index(
            f"cases_with_{name}", "cases", [column], sqlite_where=stated, postgresql_where=stated
        )
