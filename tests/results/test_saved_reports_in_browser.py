"""The training, evaluation, outcomes and audit reports, on paper and on narrow screens."""

import re
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from fisherline.domain.cases import Patient
from fisherline_services.cli import application
from fisherline_workers.simulate.mammograms import simulate_study
from tests.support.browser import browser, page
from tests.support.cohorts import normal_cohort, write_table
from tests.support.commands import command
from tests.support.dashboard import decide_specimen, with_models
from tests.support.dicom_files import SHAPE
from tests.support.legibility import faults_of_layout, printed_text
from tests.support.readings import clinician, diagnose, record
from tests.support.sites import new_site

__all__ = ["browser", "page"]

LONG_ID = "1.2.826.0.1.3680043.8.498.2026.0304.10000000.{}"
COHORT = normal_cohort(1, 26, shift=1.0)


def run(*arguments):
    done = CliRunner().invoke(application(), list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output


def training(folder):
    renamed = tuple(replace(each, key=LONG_ID.format(each.key)) for each in COHORT.specimens)
    table = write_table(folder / "cells.csv", replace(COHORT, specimens=renamed))
    run("train", "cytology", table, "--positive", "carcinoma", "--out", folder / "a.model")
    ids = [each.key for each in renamed]
    return folder / "a.report.html", ["cells.csv", "AUC (area under", "weighted sum", *ids]


def evaluation(folder):
    rows = ["path,patient,label,x,y,radius_mm"]
    for seed in (1, 2):
        study = simulate_study(folder, seed, mass=True, shape=SHAPE)
        mass = study.masses[0]
        label, at = ("malignant", "benign")[seed - 1], mass.region
        path = next(p for p in study.paths if p.stem.endswith(f"{mass.side}-{mass.view}"))
        rows.append(f"{path.name},{seed},{label},{at.x},{at.y},{at.radius_mm}")
    (manifest := folder / "marked.csv").write_text("\n".join(rows))
    run("evaluate", "mammography", manifest, "--model", "shipped", "--out", folder / "a.html")
    return folder / "a.html", ["marked.csv", "AUC (area under"]


def of_a_site(folder, *arguments):
    site = new_site(folder / "site")
    with_models(site)
    reader, keys = clinician(site), [LONG_ID.format(n) for n in range(4)]
    for number, key in enumerate(keys):
        about = {"patient": Patient(f"P{number}", name="Featherstonehaugh^Alexandra")}
        case = decide_specimen(site, key, 0.1 + number / 4, study_date="20260304", **about)
        record(reader, case, category="VI")
    diagnose(site, {key: key != keys[1] for key in keys})
    command(site, *arguments, "--html", folder / "a.html")
    site.ledger.close()
    return folder / "a.html"


def outcomes(folder):
    return of_a_site(folder, "outcomes", "show"), ["the ledger at", "AUC (area under"]


def audit(folder):
    report = of_a_site(folder, "readings", "audit", "--month", "2026-03")
    return report, ["the ledger at", LONG_ID.format(0)]


@pytest.mark.parametrize("make", [training, evaluation, outcomes, audit])
def test_a_saved_report_is_complete_on_paper_and_fits_a_phone(page, tmp_path, make):
    began = datetime.now(UTC).date().isoformat()
    report, expected = make(tmp_path)
    page.goto(report.as_uri())
    text = printed_text(page)
    assert re.search(r"Written on (\S+) at", text)[1] >= began
    assert [each for each in expected if each.replace(" ", "") not in text.replace(" ", "")] == []
    for width in (1280, 768, 375):
        page.set_viewport_size({"width": width, "height": 900})
        assert faults_of_layout(page) == [], width
