"""A new SQLite ledger, made from the declared schema in a tenth of the time of the migrations.

What a migration adds besides tables and indexes, such as a trigger, must be added here too.
"""

from sqlalchemy import Column, Connection, MetaData, PrimaryKeyConstraint, String, Table
from sqlalchemy.schema import CreateIndex, CreateTable

from fisherline.ledger.schema import metadata

APPEND_ONLY = ("audit", "events", "readings", "verdicts")
UNLESS_ERASING = " WHEN NOT EXISTS (SELECT 1 FROM erasing)"

version = Table(
    "alembic_version",
    MetaData(),
    Column("version_num", String(32)),
    PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)


def create(connection: Connection, revision: str) -> None:
    for table in (*metadata.tables.values(), version):
        connection.execute(CreateTable(table))
        # In a fixed order, since it decides between two indexes that suit a query equally.
        for index in sorted(table.indexes, key=lambda each: str(each.name)):
            connection.execute(CreateIndex(index))
    for name in APPEND_ONLY:
        for verb in ("update", "delete"):
            connection.exec_driver_sql(sqlite_refusal(name, verb, UNLESS_ERASING))
    connection.execute(version.insert().values(version_num=revision))


def sqlite_refusal(table: str, verb: str, when: str = "") -> str:
    return (
        f"CREATE TRIGGER {table}_no_{verb} BEFORE {verb} ON {table}{when}"
        f" BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END"
    )
