"""A case is found by its names and its orders' numbers, however they are typed."""

from collections import defaultdict

import sqlalchemy as sa
from alembic import op

from fisherline.domain.patients import names
from fisherline.ledger.transaction import Transaction

revision = "0019"
down_revision = "0018"

_CASES_AT_ONCE = 10_000
_CASES = sa.text(
    'SELECT id, "key", patient_name, patient_id, accession FROM cases'
    f" WHERE id > :after ORDER BY id LIMIT {_CASES_AT_ONCE}"
)
_ORDERS = sa.text(
    "SELECT case_id, stated FROM order_ties JOIN orders ON id = order_id"
    " WHERE case_id > :after AND case_id <= :last AND tie <> 'rejected'"
).columns(stated=sa.JSON)


def upgrade() -> None:
    big = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    by_code_point = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.drop_index("cases_with_name", "cases")
    table = op.create_table(
        "search_terms",
        sa.Column("case_id", big, nullable=False),
        sa.Column("term", by_code_point, nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name="search_terms_case_id_fk"),
        sa.PrimaryKeyConstraint("case_id", "term", name="search_terms_pk"),
        sqlite_with_rowid=False,
    )
    _fill(table)
    op.create_index("search_terms_by_term_case_id", "search_terms", ["term", "case_id"])


def _fill(table: sa.Table) -> None:
    run, after = op.get_bind().execute, 0
    tx = Transaction(op.get_bind(), 0, 0)
    while some := run(_CASES, {"after": after}).all():
        numbers = defaultdict[int, list[str]](list)
        for case_id, order in run(_ORDERS, {"after": after, "last": some[-1].id}):
            numbers[case_id] += (*order["placer"][:1], *order["filler"][:1], *order["accessions"])
        rows = [
            {"case_id": case_id, "term": term}
            for case_id, key, name, *its in some
            for term in names.terms(key, name, (*its, *numbers[case_id]))
        ]
        tx.insert_rows(table, rows)
        after = some[-1].id
