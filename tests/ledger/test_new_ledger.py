"""A new SQLite ledger skips the migrations, and must be what they would have built."""

import re

from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine


def plain(sql):
    return " ".join(sql.replace('"', "").split())


def contents(connection):
    """Each table's columns, constraints and rows, and each index and trigger."""

    def ask(sql):
        return connection.exec_driver_sql(sql).all()

    found = {}
    for kind, name, sql in ask("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL"):
        if kind != "table":
            found[name] = plain(sql)
            continue
        found[name, "columns"] = {row[1:] for row in ask(f"PRAGMA table_info({name})")}
        found[name, "references"] = {row[2:] for row in ask(f"PRAGMA foreign_key_list({name})")}
        found[name, "rules"] = {
            plain(rule).rstrip(",")
            for rule in re.findall(r"(?:CHECK|UNIQUE) \(.*|AUTOINCREMENT|WITHOUT ROWID", sql)
        }
        found[name, "rows"] = ask(f"SELECT * FROM {name}")
    return found


def test_a_new_ledger_is_what_the_migrations_build(site, tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path}/migrated.sqlite")
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "fisherline.ledger.migrations:.")
        command.upgrade(config, "head")
        migrated = contents(connection)
    engine.dispose()
    assert "RAISE(ABORT" in migrated["verdicts_no_update"]
    with site.ledger.read() as tx:
        assert contents(tx.connection) == migrated
