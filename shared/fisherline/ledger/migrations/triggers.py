"""Schema objects that Alembic has no operation for."""

from alembic import op

from fisherline.ledger.migrations.declared import sqlite_refusal


def make_append_only(table: str) -> None:
    """Have the database refuse to change or delete a row of `table`."""
    if op.get_bind().dialect.name == "sqlite":
        for verb in ("update", "delete"):
            op.execute(sqlite_refusal(table, verb))
        return
    op.execute(
        "CREATE OR REPLACE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
        " RAISE integrity_constraint_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only';"
        " END $$"
    )
    op.execute(
        f"CREATE TRIGGER {table}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table}"
        " FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"
    )
