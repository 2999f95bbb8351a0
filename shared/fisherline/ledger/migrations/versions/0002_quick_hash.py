"""A hash of each input file that a worker can check quickly."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("inputs", sa.Column("xxh3", sa.Text(), nullable=True))
