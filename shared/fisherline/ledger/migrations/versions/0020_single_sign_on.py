"""Tokens may expire, and a session may belong to a person who has no token."""

import sqlalchemy as sa
from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.add_column("tokens", sa.Column("expires_at", sa.Double()))
    with op.batch_alter_table("sessions") as table:
        table.alter_column("token_id", nullable=True)
        for name in ("name", "person", "roles"):
            table.add_column(sa.Column(name, sa.Text(), nullable=False, server_default=""))
