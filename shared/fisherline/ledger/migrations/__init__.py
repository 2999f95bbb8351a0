"""Alembic migrations. A file in `versions` is named for its revision: `0001_what_it_does.py`."""

from pathlib import Path

from sqlalchemy import inspect, select

from fisherline.errors import FisherlineError
from fisherline.ledger.migrations import declared
from fisherline.ledger.transaction import Transaction

FOLDER = Path(__file__).parent


def upgrade(tx: Transaction) -> None:
    """Bring the schema up to date. Alembic is slow to import, so only when there is work."""
    known = sorted(path.name[:4] for path in FOLDER.glob("versions/[0-9]*.py"))
    tx.advisory_lock("migrations")
    current = None
    if inspect(tx.connection).has_table(declared.version.name):
        current = tx.execute(select(declared.version)).scalar()
    if current == known[-1]:
        return
    if current is None and not tx.is_postgresql:
        declared.create(tx.connection, known[-1])
        return
    if current is not None and current not in known:
        raise FisherlineError(
            f"The ledger has schema {current}, from a later release. Upgrade Fisherline to use it."
        )

    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": tx.connection})
    config.set_main_option("script_location", f"{__package__}:.")
    command.upgrade(config, "head")
