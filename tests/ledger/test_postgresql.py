"""Connections to PostgreSQL: direct, and through PgBouncer in transaction mode."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from sqlalchemy import text

from fisherline.errors import RetryLater
from fisherline.ledger.storage import snapshots
from fisherline.upkeep.backup import back_up, restore
from tests.support.sites import current_verdicts, decide_waiting, new_site, receive, specimen
from tests.support.upkeep import faults, with_models


@pytest.fixture
def open_site(postgres, tmp_path):
    sites = []

    def opened(query="", *, pooled):
        url = postgres.new_database(pooled) + query
        sites.append(new_site(tmp_path / str(len(sites)), database_url=url))
        return sites[-1]

    yield opened
    for site in sites:
        site.ledger.close()


def shown(site, *names):
    with site.ledger.read() as tx:
        return [tx.execute(text(f"SHOW {name}")).scalar() for name in names]


@pytest.mark.parametrize("pooled", [False, True])
def test_a_transaction_has_its_time_outs_and_leaves_nothing_behind(open_site, pooled):
    site = open_site(pooled=pooled)
    names = ("lock_timeout", "idle_in_transaction_session_timeout", "application_name")
    for _ in range(8):  # a statement is prepared once it has been used five times
        assert shown(site, *names) == ["1min", "30s", "fisherline"]
    with site.ledger.engine.connect() as outside:
        assert outside.execute(text("SHOW lock_timeout")).scalar() == "0"
        prepared = outside.execute(text("SELECT count(*) FROM pg_prepared_statements")).scalar()
    assert bool(prepared) != pooled


def test_what_the_url_sets_is_used_and_the_rest_keeps_its_default(open_site):
    options = quote("-c search_path=screening -c lock_timeout=5s")
    site = open_site(f"?options={options}&application_name=breast-unit", pooled=False)
    with site.ledger.engine.connect() as connection:
        connection.execute(text("CREATE SCHEMA screening"))

    assert shown(site, "lock_timeout", "application_name", "jit") == ["5s", "breast-unit", "off"]
    with site.ledger.read() as tx:
        where = text("SELECT schemaname FROM pg_tables WHERE tablename = 'cases'")
        assert tx.execute(where).scalars().all() == ["screening"]


def test_cases_backup_and_restore_work_through_pgbouncer(open_site, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "ROWS_AT_ONCE", 5)
    site, restored = with_models(open_site(pooled=True)), open_site(pooled=True)
    with ThreadPoolExecutor(4) as senders:
        list(senders.map(lambda n: receive(site, specimen(f"S{n}", b"%d" % n)), range(24)))
    assert decide_waiting(site) == 24

    back_up(site, tmp_path / "backup")
    restore(tmp_path / "backup", restored)

    assert current_verdicts(restored) == current_verdicts(site)
    assert faults(restored) == []


def test_a_restart_of_pgbouncer_undoes_the_open_transaction_only(open_site, postgres):
    site = open_site(pooled=True)
    with pytest.raises(RetryLater), site.ledger.write() as tx:
        tx.execute(text("INSERT INTO refusals_seen VALUES (1)"))
        postgres.pooler.kill()
        postgres.pooler.start()
    with site.ledger.read() as tx:
        assert tx.execute(text("SELECT count(*) FROM refusals_seen")).scalar() == 0


def test_connections_that_died_while_idle_are_replaced_unnoticed(open_site, postgres):
    site = open_site(pooled=True)
    with site.ledger.read(), site.ledger.read(), site.ledger.read():
        assert site.ledger.engine.pool.checkedout() == 3
    postgres.pooler.kill()
    postgres.pooler.start()
    assert len(receive(site, specimen("S1"))) == 1
