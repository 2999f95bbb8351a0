"""Erasure through the real command: beside `serve`, after `screen`, and on the released site."""

import json
import tarfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fisherline_services.cli import application
from tests.support.commands import command
from tests.support.dashboard import client
from tests.support.erasure import OLGA, ZELDA, Exam, found_in, rows, traces
from tests.support.sites import current_verdicts, new_site
from tests.support.stack import fisherline, written_verdicts
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

ARCHIVE = Path(__file__).parents[1] / "released/site-961434e.tar.xz"


def test_the_files_have_no_trace_while_the_services_keep_running(stack, tmp_path):
    stack.settings["monitoring__canary_every_seconds"] = 0
    stack.start("serve")
    hers, other = Exam.of(ZELDA, tmp_path), Exam.of(OLGA, tmp_path, 2)

    def upload(exam):
        files = [("file", (path.name, path.read_bytes())) for path in exam.paths]
        stack.ingest.post("/api/v1/inputs", files=files).raise_for_status()

    upload(hers)
    (verdict,) = wait_for(stack.verdicts, "her verdict", seconds=120)

    stack.run("patient", "erase", ZELDA.id, "--yes")

    stack.site.ledger.close()  # reading a file that SQLite has open would drop its locks
    assert found_in(stack.settings["data_dir"], hers.words) == set()
    upload(other)
    later = wait_for(lambda: stack.verdicts(after=verdict["id"]), "the next verdict", seconds=120)
    assert [each["key"] for each in later] == [other.key]
    assert not any(word in stack.logs() for word in hers.words)


def test_the_outputs_of_screen_are_written_again_without_the_patient(tmp_path):
    hers, other = Exam.of(ZELDA, tmp_path / "in"), Exam.of(OLGA, tmp_path / "in", 2)
    for patient in (ZELDA, OLGA):
        (tmp_path / f"in/{patient.id}.txt").write_text("A letter")
    fisherline("screen", tmp_path / "in", "--out", out := tmp_path / "out", "--workers", 1)
    assert found_in(out, [hers.key])

    done = CliRunner().invoke(
        application(), ["patient", "erase", ZELDA.id, "--yes", "--results", str(out)]
    )

    assert done.exit_code == 0 and str(hers.paths[0]) in done.output
    assert found_in(out, hers.words) == set()
    assert list(written_verdicts(out)) == [other.key]
    assert f"{OLGA.id}.txt" in (out / "report.html").read_text()


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_patients_are_erased_from_the_released_site(tmp_path, database, request):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    studies = json.loads((tmp_path / "answers.json").read_text())["studies"]
    if database == "postgresql":
        url = request.getfixturevalue("postgres").new_database()
        command(
            site := new_site(tmp_path / "restored", database_url=url),
            "restore",
            tmp_path / "backup",
        )
    else:
        site = new_site(tmp_path / "site")
    keys = {studies["amended"], studies["held"], "SIM-3-003"}
    before = {each["key"] for each in current_verdicts(site)}
    going = {row.id for row in rows(site)["cases"] if row.key in keys}
    images = {row.name for row in rows(site)["inputs"] if row.case_id in going} - {"cells.csv"}
    words = {*keys, *images, "LAB-3", "LAB-9", "^Merged", "Zoë 2", "Zoë 6"}

    for patient_id in ("SIM-2", "SIM-6", "LAB-3"):
        command(site, "patient", "erase", patient_id, "--yes")

    assert traces(site, words) == set()
    assert {each["key"] for each in current_verdicts(site)} == before - keys
    command(site, "verify", "--replay", "all")
    api = client(site, "operator")
    for case in api.get("/api/v1/cases").json()["items"]:
        assert api.get(f"/cases/{case['id']}").status_code == 200
    site.ledger.close()
