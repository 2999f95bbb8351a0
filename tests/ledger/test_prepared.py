"""A statement that is run straight on the driver does what SQLAlchemy would do with it."""

import pytest
from sqlalchemy import bindparam, func, insert, select, update
from sqlalchemy.exc import IntegrityError

from fisherline.errors import RetryLater
from fisherline.ledger.prepared import MAX_LISTED
from fisherline.ledger.schema.screening import cases, column_sets, inputs
from tests.support.sites import receive, specimen

_KEYS = bindparam("keys")
QUERY = (
    select(cases, inputs.c.stated, inputs.c.patient, (cases.c.received_at > 0).label("is_late"))
    .join_from(cases, inputs)
    .where(cases.c.key.in_(_KEYS) | cases.c.accession.in_(_KEYS), cases.c.key != bindparam("but"))
    .where(cases.c.kind.in_(["cytology", "100%"]), ~inputs.c.name.like("%?"))
    .order_by(cases.c.id)
)


def test_rows_have_the_same_names_types_and_values_for_lists_of_any_length(any_site):
    keys = [f"S{n}" for n in range(MAX_LISTED + 2)]
    receive(any_site, *map(specimen, keys))
    with any_site.ledger.read() as tx:
        for count in (0, 1, 2, MAX_LISTED, MAX_LISTED + 1, 2):
            values = {"keys": keys[:count], "but": "S1"}
            ours, usual = tx.run(QUERY, **values), tx.connection.execute(QUERY, values)
            assert [repr(row._asdict()) for row in ours] == [repr(row._asdict()) for row in usual]
            assert len(ours) == count - (count > 1)


def test_what_is_written_is_converted_and_a_failure_undoes_it_without_quoting_it(any_site):
    add = insert(column_sets)
    change = update(column_sets).where(column_sets.c.name == bindparam("which"))
    with any_site.ledger.write() as tx:
        tx.run_many(add, [{"name": "Doe", "columns": ["é"]}, {"columns": [], "name": "b"}])
        assert tx.run(change, which="b", columns=[1, {"x": None}]) == []
    with pytest.raises(IntegrityError) as failure, any_site.ledger.write() as tx:
        tx.run_many(add, [{"name": "c", "columns": []}, {"name": "b", "columns": ["Roe"]}])
    assert "Roe" not in str(failure.value)
    with any_site.ledger.read() as tx:
        assert dict(tx.execute(select(column_sets)).all()) == {"Doe": ["é"], "b": [1, {"x": None}]}


@pytest.mark.parametrize("any_site", ["postgresql"], indirect=True)
def test_a_connection_that_is_lost_means_try_again_and_is_not_used_again(any_site):
    with pytest.raises(RetryLater), any_site.ledger.write() as tx:
        tx.run(select(func.pg_terminate_backend(func.pg_backend_pid())))
    assert len(receive(any_site, specimen("S1"))) == 1
