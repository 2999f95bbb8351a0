"""Schema objects that Alembic has no operation for."""

from alembic import op

from fisherline.ledger.migrations.declared import UNLESS_ERASING, sqlite_refusal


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


def allow_erasure(table: str) -> None:
    """Let an append-only table change in a transaction that has a row in `erasing`."""
    if op.get_bind().dialect.name == "sqlite":
        for verb in ("update", "delete"):
            op.execute(f"DROP TRIGGER {table}_no_{verb}")
            op.execute(sqlite_refusal(table, verb, UNLESS_ERASING))
        return
    op.execute(
        "CREATE OR REPLACE FUNCTION refuse_unless_erasing() RETURNS trigger LANGUAGE plpgsql AS $$"
        " BEGIN IF TG_OP <> 'TRUNCATE' AND EXISTS (SELECT 1 FROM erasing) THEN RETURN NULL; END IF;"
        " RAISE integrity_constraint_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only';"
        " END $$"
    )
    op.execute(f"DROP TRIGGER {table}_append_only ON {table}")
    op.execute(
        f"CREATE TRIGGER {table}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table}"
        " FOR EACH STATEMENT EXECUTE FUNCTION refuse_unless_erasing()"
    )
