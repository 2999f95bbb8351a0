"""`fisherline screen`, as users run it."""

import shutil
import signal
import subprocess

import pytest
from sqlalchemy import func, select

from fisherline.ledger.schema.screening import runs, verdicts
from fisherline_workers.simulate.mammograms import simulate_study
from fisherline_workers.simulate.specimens import simulate_cell_table
from tests.support.sites import current_verdicts, new_site
from tests.support.stack import FISHERLINE, fisherline, written_verdicts
from tests.support.waiting import wait_for

SMALL = (460, 350)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_reference_dicom_files_all_end_in_a_verdict_or_a_reason(reference_data, tmp_path, out):
    folder = shutil.copytree(
        reference_data / "dicom", tmp_path / "in", copy_function=shutil.copyfile
    )
    folder.chmod(0o700)
    (folder / "A-cut.dcm").write_bytes((folder / "GH133.dcm").read_bytes()[:2_000_000])
    done = fisherline("screen", folder, "--out", out, expect=1)
    assert "A-cut.dcm" in done.stderr
    report = (out / "report.html").read_text()
    assert [path.name for path in folder.iterdir() if path.name not in report] == []
    images = [image for each in written_verdicts(out).values() for image in each["images"]]
    assert [len(image["findings"]) for image in images if image["screened"]] == [10 + 5]
    assert all(image["reason"] for image in images if not image["screened"])


@pytest.mark.slow
def test_a_cut_image_keeps_its_study_from_looking_negative_until_it_is_mended(tmp_path, out):
    study = simulate_study(tmp_path / "in", 2, mass=False, shape=SMALL)
    whole = study.paths[0].read_bytes()
    study.paths[0].write_bytes(whole[: len(whole) // 2])
    (tmp_path / "in" / "notes.txt").write_text("no input")

    done = fisherline("screen", tmp_path / "in", "--out", out, expect=1)
    first = written_verdicts(out)[study.uid]
    assert study.paths[0].name in done.stderr
    assert "1 skipped" in done.stdout
    assert first["outcome"] in ("unclear", "flagged")

    study.paths[0].write_bytes(whole)
    fisherline("screen", tmp_path / "in", "--out", out)
    second = written_verdicts(out)[study.uid]
    assert (second["revision"], second["supersedes"]) == (2, first["id"])
    assert all(image["screened"] for image in second["images"])
    assert max(path.stat().st_size for path in (out / "ledger/blobs").glob("*/*")) != len(whole)


@pytest.mark.slow
def test_specimens_wait_for_a_model_and_the_user_is_told_how_to_get_one(
    tmp_path, out, table_model_file
):
    simulate_cell_table(tmp_path / "cells.csv", 5, specimens=3)
    done = fisherline("screen", tmp_path / "cells.csv", "--out", out, expect=1)
    assert "fisherline train cytology" in done.stderr
    assert written_verdicts(out) == {}

    fisherline("model", "activate", table_model_file)
    fisherline("screen", tmp_path / "cells.csv", "--out", out)
    assert len(written_verdicts(out)) == 3


@pytest.mark.slow
def test_a_corrected_table_replaces_its_cells_rather_than_adding_to_them(
    tmp_path, out, table_model_file
):
    for name, cells in (("cells.csv", 60), ("corrected.csv", 50)):
        simulate_cell_table(tmp_path / name, 5, specimens=2, cells=cells)
        fisherline("screen", tmp_path / name, "--out", out, "--model", table_model_file)
    assert [each["cells"] for each in written_verdicts(out).values()] == [50, 50]


def test_nothing_to_screen_is_a_failure_and_wrong_usage_is_another(tmp_path, out):
    assert "absent.dcm" in fisherline("screen", "absent.dcm", "--out", out, expect=1).stderr
    fisherline("screen", tmp_path, "--mm-per-px", "0", expect=2)


@pytest.mark.slow
def test_killed_and_run_again_it_ends_with_one_verdict_a_case(tmp_path, out):
    keys = {simulate_study(tmp_path / "in", n, mass=False, shape=SMALL).uid for n in range(8)}
    arguments = ["screen", tmp_path / "in", "--out", out, "--workers", "1"]
    ledger = new_site(out / "ledger")
    with subprocess.Popen([*FISHERLINE, *arguments]) as first:
        before = wait_for(lambda: current_verdicts(ledger), "a first verdict")
        first.send_signal(signal.SIGKILL)
    assert len(current_verdicts(ledger)) < len(keys), "it finished before it could be killed"

    fisherline(*arguments)
    after = written_verdicts(out)
    assert set(after) == keys
    assert [after[each["key"]] for each in before] == before
    with ledger.ledger.read() as tx:
        assert tx.execute(select(func.count()).select_from(verdicts)).scalar() == len(keys)
        assert tx.execute(select(runs.c.attempts)).scalars().all() == [1] * len(keys)
