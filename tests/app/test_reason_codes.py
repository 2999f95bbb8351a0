"""Refusals and verdicts carry stable codes, wherever a program can read them."""

import csv
import re
from pathlib import Path

import pydicom
import pytest
from fastapi.testclient import TestClient
from sqlalchemy import insert, update

from fisherline.domain.cases import Kind
from fisherline.domain.reasons import Code, Reason
from fisherline.domain.roles import Role
from fisherline.formats.sources import Options, discover
from fisherline.ledger.feeds import refusals
from fisherline.ledger.schema import screening as schema
from fisherline.ledger.screening import cases, runs, verdicts
from fisherline_services.ingest import service as ingest
from fisherline_services.results import service as results
from fisherline_services.results.exports import write_table
from fisherline_workers.pipeline import SHIPPED_MAMMOGRAPHY_MODEL
from fisherline_workers.simulate.mammograms import simulate_study
from fisherline_workers.simulate.specimens import simulate_cell_table
from tests.support.sites import (
    activate,
    bearer,
    claim,
    current_verdicts,
    new_site,
    receive,
    screen_waiting,
    specimen,
    waiting_runs,
    weightless_model,
)


def test_the_manual_lists_every_code():
    manual = (Path(__file__).parents[2] / "docs/reference/verdicts.md").read_text()
    section = manual.split("## Reason codes\n")[1].split("\n## ")[0]
    assert re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE) == list(Code)


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("a.dcm", b"nothing", "not_an_input"),
        ("a.png", b"\x89PNG", "kind_not_stated"),
        ("a.csv", b"specimen,area\nA,1\nA,1,5\n", "table_malformed"),
        ("a.csv", b"specimen,area\nA,1\nA,2\nA,1\0o\n", "bad_value"),
        ("a.csv", b"specimen,patient,area\nA,P,1\nA,Q,2\n", "conflicting_rows"),
        ("a.csv", b"path,patient\ngone.png,P\n", "file_missing"),
        ("a.csv", b"path,patient\n../a.png,P\n", "outside_folder"),
    ],
)
def test_a_refusal_has_its_code_in_the_receipt_and_the_api(site, name, content, code):
    sender = TestClient(ingest.create_app(site), headers=bearer(site, Role.SENDER))
    reader = TestClient(results.create_app(site), headers=bearer(site, Role.READER))
    (receipt,) = sender.post(f"/api/v1/inputs?name={name}", content=content).json()["receipts"]
    (listed,) = reader.get("/api/v1/refusals").json()["items"]
    assert (receipt["reason_code"], listed["reason_code"]) == (code, code)
    assert receipt["cause"] == listed["cause"]
    assert receipt["cause"][0].isupper()


def test_a_receipt_names_the_file_as_it_was_sent_however_the_data_folder_is_spelled(tmp_path):
    (tmp_path / "aside").mkdir()
    site = new_site(tmp_path / "aside" / "..")
    sender = TestClient(ingest.create_app(site), headers=bearer(site, Role.SENDER))
    (receipt,) = sender.post("/api/v1/inputs?name=a.dcm", content=b"nothing").json()["receipts"]
    assert receipt["source"] == "a.dcm"


def test_a_study_has_a_code_for_each_reason_and_each_unscreened_image(site, tmp_path):
    activate(site, SHIPPED_MAMMOGRAPHY_MODEL)
    paths = simulate_study(tmp_path, 1, mass=False, shape=(400, 320)).paths
    paths[0].write_bytes(paths[0].read_bytes()[:-1000])
    raw = pydicom.dcmread(paths[3])
    raw.PresentationIntentType = "FOR PROCESSING"
    raw.save_as(paths[3])
    receive(site, *discover(paths, Options()))
    with site.ledger.write() as tx:
        cases.freeze(tx, [1])
    screen_waiting(site)
    (verdict,) = current_verdicts(site)
    assert verdict["reason_codes"] == [
        "file_truncated",
        "views_missing",
        "calcifications_not_searched",
    ]
    assert len(verdict["reasons"]) == 3
    codes = sorted(image["reason_code"] or "" for image in verdict["images"])
    assert codes == ["", "", "file_truncated", "raw_image"]
    write_table(tmp_path / "verdicts.csv", [(verdict, {})])
    header, row = csv.reader((tmp_path / "verdicts.csv").read_text().splitlines())
    assert row[header.index("reason_codes")] == " ".join(verdict["reason_codes"])


def test_a_specimen_has_a_code_for_its_reason(site, tmp_path, table_model_file):
    activate(site, table_model_file)
    simulate_cell_table(tmp_path / "cells.csv", 2, specimens=1, cells=3)
    receive(site, *discover([tmp_path / "cells.csv"], Options()))
    screen_waiting(site)
    assert current_verdicts(site)[0]["reason_codes"] == ["inadequate"]


def test_a_run_whose_workers_die_fails_with_a_code(site):
    activate(site, weightless_model(Kind.CYTOLOGY))
    receive(site, specimen("A"))
    (run_ids,) = waiting_runs(site)
    for _ in range(runs.MAX_ATTEMPTS):
        with site.ledger.write() as tx:
            runs.claim(tx, run_ids, "dead", 60)
            runs.reclaim(tx, "dead")
    assert current_verdicts(site)[0]["reason_codes"] == ["worker_lost"]


def test_what_was_stored_without_a_code_reads_as_unspecified(site):
    activate(site, weightless_model(Kind.CYTOLOGY))
    receive(site, specimen("A"))
    with site.ledger.write() as tx:
        tx.execute(update(schema.inputs).values(stated={"damage": "is cut short."}))
        tx.execute(insert(schema.refusals).values(at=1, cause="is cut short."))
        assert refusals.latest(tx, 1)[0].reason_code == "unspecified"
    (entry,) = claim(site, *waiting_runs(site)).runs[0].entries
    assert entry.input.damage == Reason(Code.UNSPECIFIED, "is cut short.")
    detail = {"fields": [{"reason": "It is blank."}, {"reason": None}]}
    row = {"outcome": "unclear", "score": 0.5, "reasons": ["Some words."], "detail": detail}
    read = verdicts.screening_in({**row, "kind": "cytology"})
    assert read.reasons == (Reason(Code.UNSPECIFIED, "Some words."),)
    assert [each["reason_code"] for each in read.detail["fields"]] == ["unspecified", None]
