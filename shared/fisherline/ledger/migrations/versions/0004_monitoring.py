"""Drift, final diagnoses, and the indexes that monitoring reads."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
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
        "site_watches",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("watch", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("model", name=op.f("site_watches_pk")),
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
    for name, table, columns, flag in (
        ("cases_canaries", "cases", ["kind", "id"], "canary"),
        ("verdicts_in_shadow", "verdicts", ["model", "id"], "shadow"),
    ):
        is_set = sa.column(flag, sa.Boolean).is_(True)
        op.create_index(name, table, columns, sqlite_where=is_set, postgresql_where=is_set)
