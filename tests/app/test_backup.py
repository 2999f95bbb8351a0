"""Backup and restore, within and between the two databases, and the modes of what is written."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from sqlalchemy import Text, cast, select

from fisherline.domain.deliveries import Form
from fisherline.domain.roles import Role
from fisherline.errors import FisherlineError, Refused, RetryLater
from fisherline.ledger.reporting import deliveries, sending
from fisherline.ledger.schema import metadata
from fisherline.ledger.screening import cases
from fisherline.ledger.storage import blob_references, snapshots
from fisherline.settings.storage import StorageSettings
from fisherline.site import Site
from fisherline.upkeep.backup import Copied, back_up, restore
from fisherline.upkeep.ownership import ForeignStore
from tests.support.sites import (
    bearer,
    claim,
    current_verdicts,
    decide_waiting,
    new_site,
    receive,
    specimen,
    view,
    waiting_runs,
)
from tests.support.stack import fisherline
from tests.support.upkeep import (
    blob_file,
    decided_study,
    faults,
    open_route,
    stored,
    tidy_after,
    with_models,
)


@pytest.fixture
def backup(tmp_path):
    return tmp_path / "backup"


def rows(site):
    """Every row that a restore leaves as it was, and where its columns are SQL's NULL."""
    changed = ("runs", "destinations", "upkeep", "pictures")
    with site.ledger.read() as tx:
        return {
            table.name: tx.execute(
                select(table, *(cast(c, Text).is_(None) for c in table.columns)).order_by(
                    *table.primary_key
                )
            ).all()
            for table in metadata.sorted_tables
            if table.name not in changed
        }


def verdicts_in(backup):
    kept = Site.in_folder(backup)
    assert faults(kept) == []
    found = current_verdicts(kept)
    kept.ledger.close()
    return len(found)


def begin_sending(site, rendered):
    with site.ledger.write() as tx:
        sending.take(tx, "lab", "test")
        (due,) = sending.next_due(tx, "lab", [Form.JSON], "test")
        assert sending.begin(tx, [due], "test", {due.id: rendered})


def test_a_restored_site_has_everything_and_carries_on(
    any_site, empty_site, backup, tmp_path, monkeypatch
):
    monkeypatch.setattr(snapshots, "ROWS_AT_ONCE", 2)
    monkeypatch.setattr(blob_references, "ROWS_AT_ONCE", 2)
    site = with_models(any_site)
    open_route(site)
    bearer(site, Role.READER)
    decided_study(site, tmp_path)
    with site.ledger.write() as tx:
        cases.rescreen(tx, [1], "A new model.")
    decide_waiting(site)
    report = sending.RenderedReport("report-1", None, [b"\0\xff rendered"])
    begin_sending(site, report)
    receive(site, view(tmp_path, "held", 0), view(tmp_path, "held", 0, "other", patient="Müller"))
    receive(site, specimen("leased"))
    claim(site, *waiting_runs(site))

    back_up(site, backup)
    restored = restore(backup, empty_site)

    assert (restored.last_verdict_id, restored.paused) == (2, ["lab"])
    assert (rows(empty_site), stored(empty_site)) == (rows(site), stored(site))
    assert faults(empty_site) == []
    with empty_site.ledger.write() as tx:
        assert sending.next_due(tx, "lab", [Form.JSON], "test") == []
        deliveries.resume(tx, "lab")
    receive(empty_site, specimen("new"))
    assert decide_waiting(empty_site) == 2
    assert [each["id"] for each in current_verdicts(empty_site)] == [2, 3, 4]
    with empty_site.ledger.read() as tx:
        assert [each.report_id for each in deliveries.of_case(tx, 1)].count("report-1") == 1
    assert faults(empty_site) == []


def test_a_backup_of_a_busy_site_is_consistent(any_site, backup):
    site, stop = with_models(any_site), threading.Event()
    receive(site, specimen("first"))
    decide_waiting(site)

    def work():
        number = 0
        while not stop.is_set():
            receive(site, specimen(f"S{number}", b"%d" % number))
            number += decide_waiting(site)

    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(work)
        try:
            counts = [back_up(site, backup).lost or verdicts_in(backup) for _ in range(2)]
        finally:
            stop.set()
    working.result()
    assert 1 <= counts[0] < counts[-1]


def test_a_later_backup_copies_what_is_new_and_follows_retention(site, backup, tmp_path):
    settings = site.settings.model_copy(update={"storage": StorageSettings(retention_days=1)})
    site = with_models(replace(site, settings=settings))
    decided_study(site, tmp_path, "old")
    site.blobs.put(b"an orphan")
    assert back_up(site, backup) == Copied(new=7)
    tidy_after(site, 1)
    newer = decided_study(site, tmp_path, "new")
    assert back_up(site, backup) == Copied(new=5, present=2, removed=5)
    assert (stored(Site.in_folder(backup)), verdicts_in(backup)) == (newer, 2)


def test_a_backup_cut_short_leaves_the_last_one_whole(site, backup, tmp_path, monkeypatch):
    def away(name):
        raise RetryLater("The store is away.")

    decided_study(with_models(site), tmp_path, "old")
    back_up(site, backup)
    decided_study(site, tmp_path, "new")
    with monkeypatch.context() as patch, pytest.raises(RetryLater):
        patch.setattr(site.blobs, "as_file", away)
        back_up(site, backup)
    assert verdicts_in(backup) == 1
    back_up(site, backup)
    assert verdicts_in(backup) == 2


def test_a_restore_cut_short_can_be_run_again(site, empty_site, backup, tmp_path, monkeypatch):
    def away(tx):
        raise RetryLater("The ledger is away.")

    decided_study(with_models(site), tmp_path)
    back_up(site, backup)
    with monkeypatch.context() as patch, pytest.raises(RetryLater):
        patch.setattr(snapshots, "reopen", away)
        restore(backup, empty_site)
    assert restore(backup, empty_site).blobs == Copied(present=7)
    assert faults(empty_site) == []


def test_damage_is_never_copied(site, backup, tmp_path):
    rotten, decayed, *_ = sorted(decided_study(with_models(site), tmp_path))
    blob_file(site.settings.data_dir, rotten).write_bytes(b"rot")
    assert back_up(site, backup) == Copied(new=6, lost=1)
    blob_file(backup, decayed).write_bytes(b"rot")
    copy = new_site(tmp_path / "copy")
    assert restore(backup, copy).blobs == Copied(new=5, lost=2)
    assert len(faults(copy)) == 2


def test_a_backup_overwrites_nothing_else(site, backup, tmp_path):
    decided_study(with_models(site), tmp_path)
    for folder in (tmp_path, site.settings.data_dir, tmp_path / "S-0-pixels.png"):
        with pytest.raises(Refused, match="neither an empty folder nor a backup"):
            back_up(site, folder)
    back_up(site, backup)
    with pytest.raises(Refused, match="that this site lacks"):
        back_up(with_models(new_site(tmp_path / "other")), backup)
    assert verdicts_in(backup) == 1


def test_two_backups_never_share_a_folder(site, backup, monkeypatch):
    save = snapshots.save

    def save_while_another_starts(*ledgers):
        with pytest.raises(Refused, match="in use by another"):
            back_up(site, backup)
        save(*ledgers)

    monkeypatch.setattr(snapshots, "save", save_while_another_starts)
    assert back_up(with_models(site), backup) == Copied(new=2)


def test_a_restore_overwrites_nothing(site, backup, tmp_path):
    with pytest.raises(Refused, match="no finished backup"):
        restore(backup, site)
    back_up(with_models(site), backup)
    with pytest.raises(FisherlineError, match="never overwrites"):
        restore(backup, site)


def test_a_ledger_restored_beside_its_old_store_deletes_nothing(site, backup, tmp_path):
    tidy_after(with_models(site), 0)
    decided_study(site, tmp_path, "before")
    back_up(site, backup)
    decided_study(site, tmp_path, "after")
    drill = new_site(site.settings.data_dir, database_url=f"sqlite:///{tmp_path}/drill.sqlite")
    assert restore(backup, drill).blobs == Copied(present=7)
    with pytest.raises(ForeignStore):
        tidy_after(drill, 100)


def test_everything_written_is_private_whatever_the_umask(tmp_path, backup):
    usual = os.umask(0)
    try:
        site, copy = with_models(new_site(tmp_path / "site")), new_site(tmp_path / "copy")
        decided_study(site, tmp_path)
        tidy_after(site, 0)
        back_up(site, backup)
        restore(backup, copy)
        with site.spool_folder() as arriving:
            roots = (site.settings.data_dir, backup, copy.settings.data_dir)
            modes = {p: p.stat().st_mode for root in roots for p in (root, *root.rglob("*"))}
    finally:
        os.umask(usual)
    assert {"ledger.sqlite-wal", "ledger.sqlite-shm", arriving.name} <= {p.name for p in modes}
    assert [path for path, mode in modes.items() if mode & 0o077] == []


@pytest.mark.slow
def test_the_commands(site, backup, tmp_path):
    def run(*arguments, on=site.settings.data_dir, expect=0):
        ours = {"FISHERLINE_DATA_DIR": str(on), "FISHERLINE_STORAGE__RETENTION_DAYS": "1"}
        done = fisherline(*arguments, expect=expect, env=os.environ | ours)
        return " ".join((done.stdout + done.stderr).split())

    site.ledger.clock.advance(-200_000)
    lost, *_ = decided_study(with_models(site), tmp_path)
    assert "7 copied" in run("backup", backup)
    assert run("restore", backup, on=tmp_path / "copy").endswith("No problems found.")
    assert "whose blobs go a day later: 1" in run("retention", "--dry-run")
    blob_file(backup, lost).unlink()
    assert f"{lost}) is missing. Copy the blob" in run("verify", backup, expect=1)
    run("verify", "--replay", "some", expect=2)
