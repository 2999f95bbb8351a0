"""Watched folders, a look at a time, with time passing only when a test says so."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sqlalchemy import select

from fisherline.domain.lifecycle import State
from fisherline.errors import RetryLater
from fisherline.ledger.feeds import watched_files
from fisherline.ledger.schema.operations import tallies
from fisherline.settings.ingest import WatchedFolder
from fisherline_services.ingest.exclusive_lease import exclusive_lease
from fisherline_services.ingest.watched.watcher import MAX_WAIT_SECONDS, Watcher
from tests.support.pushing import input_rows, refusal_rows, small_study
from tests.support.sites import case_row

SETTLE_SECONDS = 10
TABLE = "specimen,area\nA,1\nA,2\nB,3\n"
MANIFEST = "specimen,path\nX1,fields/a.png\nX1,fields/b.png\n"


class Watched:
    def __init__(self, site, folder, **settings):
        self.site, self.folder = site, folder
        folder.mkdir(exist_ok=True)
        self.watcher = Watcher(site, WatchedFolder(path=folder, **settings))

    def wait(self, seconds=SETTLE_SECONDS):
        self.watcher.step()
        self.site.ledger.clock.advance(seconds)
        self.watcher.step()

    def field(self, name):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(list(name.encode())).integers(0, 255, (64, 64), np.uint8)
        Image.fromarray(pixels).save(path)

    def taken(self):
        """The sources of the whole inputs."""
        return sorted(row.source for row in input_rows(self.site) if row.sha256)

    def names_in(self, key):
        case = case_row(self.site, key)
        rows = input_rows(self.site)
        return [row.name for row in rows if row.case_id == case.id and row.standing == "current"]

    def reads(self):
        with self.site.ledger.read() as tx:
            return sum(
                tx.execute(select(tallies.c.value).where(tallies.c.name == "inputs")).scalars()
            )


@pytest.fixture
def watched(site, tmp_path):
    return Watched(site, tmp_path / "in")


@pytest.fixture
def cytology(site, tmp_path):
    return Watched(site, tmp_path / "in", kind="cytology")


def test_files_are_taken_once_left_in_place_and_forgotten_when_removed(any_site, tmp_path):
    watched = Watched(any_site, tmp_path / "in")
    study = small_study(watched.folder / "today")
    (watched.folder / "cells.csv").write_text(TABLE)
    watched.wait(SETTLE_SECONDS - 1)
    assert watched.taken() == []
    watched.wait(1)
    assert case_row(any_site, study.uid).state == State.SCREENING
    assert case_row(any_site, "A").state == State.COLLECTING
    Watched(any_site, watched.folder).wait()  # a restart
    assert watched.reads() == 6
    for path in (*study.paths, watched.folder / "cells.csv"):
        path.unlink()
    watched.wait()
    with any_site.ledger.read() as tx:
        assert watched_files.of_folder(tx, str(watched.folder)) == {}


def test_a_file_that_keeps_growing_waits_whatever_its_date_says(watched):
    path = watched.folder / "cells.csv"
    for lines in (2, 3, 4):
        assert watched.taken() == []
        path.write_text("".join(TABLE.splitlines(keepends=True)[:lines]))
        os.utime(path, (0, 0))
        watched.wait(SETTLE_SECONDS - 1)
    watched.wait(1)
    assert watched.taken() == ["cells.csv"] * 2


def test_a_table_waits_as_long_as_its_writer_has_it_open(watched):
    with (watched.folder / "cells.csv").open("w") as file:
        print(TABLE, file=file, flush=True)
        watched.wait(10 * MAX_WAIT_SECONDS)
        assert watched.taken() == []
    watched.wait()
    assert watched.taken() == ["cells.csv"] * 2


def test_a_file_under_a_temporary_name_waits_for_its_own(watched):
    (watched.folder / "cells.csv.part").write_text(TABLE)
    watched.wait(MAX_WAIT_SECONDS)
    assert watched.reads() == 0
    (watched.folder / "cells.csv.part").rename(watched.folder / "cells.csv")
    watched.wait()
    assert watched.taken() == ["cells.csv"] * 2


def test_a_stalled_copy_is_waited_for_then_refused_once_and_mended_when_whole(watched, tmp_path):
    whole = small_study(tmp_path).paths[0].read_bytes()
    (watched.folder / "image").write_bytes(whole[:-500])
    watched.wait(MAX_WAIT_SECONDS - 1)
    assert watched.reads() == 0
    watched.wait(1)
    watched.wait(MAX_WAIT_SECONDS)
    assert ["truncated" in each.cause for each in refusal_rows(watched.site)] == [True]
    (watched.folder / "image").write_bytes(whole)
    watched.wait()
    assert watched.taken() == ["image"]


def test_a_folder_that_is_never_calm_still_has_its_files_taken(watched):
    (watched.folder / "cells.csv").write_text(TABLE)
    for second in range(0, MAX_WAIT_SECONDS + 10, 5):
        (watched.folder / "busy.tmp").write_text("x" * second)
        watched.wait(5)
    assert watched.taken() == ["cells.csv"] * 2


def test_the_fields_in_a_subfolder_are_one_specimen_named_after_it(cytology):
    for name in ("S1/a.png", "S1/a_mask.png", "S1/b.png", "S2/fields/a.png", "S3/fields/a.png"):
        cytology.field(name)
    cytology.wait()
    cytology.field("S1/late.png")
    cytology.wait()
    assert cytology.names_in("S1") == ["a.png", "a_mask.png", "b.png", "late.png"]
    assert cytology.names_in("S2") == cytology.names_in("S3") == ["fields/a.png"]
    assert cytology.reads() == 6


def test_a_manifest_waits_for_its_images_and_they_are_not_taken_twice(cytology):
    (cytology.folder / "list.csv").write_text(MANIFEST)
    cytology.field("fields/a.png")
    cytology.wait()
    cytology.wait()
    assert cytology.reads() == 0
    cytology.field("fields/b.png")
    cytology.wait()
    cytology.wait(MAX_WAIT_SECONDS)
    assert cytology.names_in("X1") == ["fields/a.png", "fields/b.png"]
    assert cytology.reads() == 2


def test_an_image_that_comes_long_after_its_manifest_joins_its_specimen(cytology):
    (cytology.folder / "list.csv").write_text(MANIFEST)
    cytology.field("fields/a.png")
    cytology.wait(MAX_WAIT_SECONDS)
    assert [each.source for each in refusal_rows(cytology.site)] == ["fields/b.png"]
    cytology.field("fields/b.png")
    cytology.wait()
    assert cytology.names_in("X1") == cytology.taken() == ["fields/a.png", "fields/b.png"]
    assert cytology.reads() == 3


def test_a_manifest_that_comes_long_after_its_images_brings_them_in(watched):
    watched.field("fields/a.png")
    watched.field("fields/b.png")
    watched.wait(MAX_WAIT_SECONDS)
    assert "Give the folder the kind" in refusal_rows(watched.site)[0].cause
    (watched.folder / "list.csv").write_text(MANIFEST)
    watched.wait()
    assert watched.names_in("X1") == ["fields/a.png", "fields/b.png"]


def test_nothing_outside_the_folder_is_read(watched, tmp_path):
    outside = small_study(tmp_path / "private").paths[0]
    (watched.folder / "link.dcm").symlink_to(outside)
    (watched.folder / "list.csv").write_text(f"patient,path\nP,../private/{outside.name}\n")
    os.mkfifo(watched.folder / "pipe")
    watched.wait(MAX_WAIT_SECONDS)
    assert watched.taken() == []
    assert len(refusal_rows(watched.site)) == 2


def test_a_subfolder_that_is_too_deep_is_refused_once_and_the_rest_is_taken(watched):
    deep = watched.folder.joinpath(*"d" * 33)
    deep.mkdir(parents=True)
    for folder in (deep, watched.folder):
        (folder / "cells.csv").write_text(TABLE)
    for _ in range(2):
        watched.wait(MAX_WAIT_SECONDS)
    (refusal,) = refusal_rows(watched.site)
    assert refusal.source == "/".join("d" * 33)
    assert refusal.cause == "It is over 32 folders deep. Move its files up."
    assert set(watched.taken()) == {"cells.csv"}


def test_a_file_whose_name_is_not_utf_8_is_taken_once(any_site, tmp_path):
    watched = Watched(any_site, tmp_path / "in")
    (watched.folder / os.fsdecode(b"caf\xe9.csv")).write_text(TABLE)
    watched.wait()
    Watched(any_site, watched.folder).wait()
    assert watched.reads() == 2


def test_two_replicas_take_turns_and_read_a_file_once(watched):
    other = Watched(watched.site, watched.folder)
    (watched.folder / "cells.csv").write_text(TABLE)
    with exclusive_lease(watched.site.ledger, f"folder {watched.folder}"):
        watched.wait()
        other.wait()
        assert watched.reads() == 0
    other.wait()
    watched.wait()
    assert watched.reads() == 2


def test_a_folder_that_has_gone_is_named(watched, tmp_path):
    watched.folder.rename(tmp_path / "away")
    with pytest.raises(RetryLater, match=f"{watched.folder}: It cannot be read"):
        watched.wait()


def test_a_share_that_is_no_longer_mounted_does_not_pass_for_an_idle_one(watched, monkeypatch):
    is_mount, table = os.path.ismount, watched.folder / "cells.csv"
    with monkeypatch.context() as mounted:
        mounted.setattr(Path, "is_mount", lambda path: path == watched.folder or is_mount(path))
        table.write_text(TABLE)
        watched.wait()
        table.unlink()
        watched.wait()  # an empty share is no fault

    for each in watched, Watched(watched.site, watched.folder):  # also after a restart
        with pytest.raises(RetryLater, match=f"{watched.folder} is no longer mounted"):
            each.wait()

    table.write_text(TABLE)  # it is a local folder from now on
    watched.wait()
    table.unlink()
    watched.wait()
    assert watched.taken() == ["cells.csv", "cells.csv"]
