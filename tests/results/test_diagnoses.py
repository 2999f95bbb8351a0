"""Final diagnoses, and the figures that come of them."""

import pytest
from fastapi.testclient import TestClient

from fisherline.domain.cases import Kind, Patient
from fisherline.domain.roles import Role
from fisherline.domain.verdicts import Outcome, Screening
from fisherline.ledger.monitoring import diagnoses, performance, slow_figures
from fisherline.ledger.screening import cases
from fisherline_services.results.service import create_app
from tests.support.commands import command
from tests.support.monitored import decide_as, scrape, screened
from tests.support.sites import (
    activate,
    bearer,
    case_row,
    decide_waiting,
    receive,
    specimen,
    weightless_model,
)

MODEL = weightless_model(Kind.CYTOLOGY)
FLAGGED, CLEARED, UNCLEAR = ("flagged", 0.9), ("not_flagged", 0.1), ("unclear", 0.5)


def imported(site, folder, rows, *options, header="key,diagnosis", expect=0):
    sheet = folder / "diagnoses.csv"
    sheet.write_text("\n".join([header, *map(",".join, rows)]))
    return command(site, "outcomes", "import", sheet, *options, expect=expect)


def figures(site):
    with site.ledger.read() as tx:
        (found,) = performance.reports(tx)
    return found


def counted(rate):
    return rate.count, rate.of


def test_an_undecided_case_is_never_right_and_an_unverified_one_counts_nowhere(any_site, tmp_path):
    site = any_site
    activate(site, MODEL)
    ill = screened(site, [FLAGGED] * 7 + [CLEARED, UNCLEAR, ("failed", None)])
    well = screened(site, [FLAGGED, CLEARED, CLEARED, CLEARED, ("unsuitable", None)])
    screened(site, [CLEARED] * 45)
    rows = [(key, "Carcinoma") for key in ill] + [(key, "adenoma") for key in well]
    imported(site, tmp_path, rows, "--negative", "Adenoma")

    found = figures(site)
    overall = found.overall
    assert counted(overall.sensitivity) == (7, 10)
    assert counted(overall.sensitivity_when_decided) == (7, 8)
    assert counted(overall.specificity) == (3, 5)
    assert counted(overall.specificity_when_decided) == (3, 4)
    assert counted(overall.undecided) == (3, 15)
    assert counted(found.verified) == (15, 60)
    assert "sensitivity is overstated" in found.caution
    assert "70.0% (39.7% to 89.2%)" in command(site, "outcomes", "show")
    assert scrape(site)["sensitivity_ratio{bound=estimate,kind=cytology}"] == 0.7


def test_importing_again_changes_nothing_and_a_correction_replaces(any_site, tmp_path):
    activate(any_site, MODEL)
    (key,) = screened(any_site, [FLAGGED])
    for _ in range(2):
        imported(any_site, tmp_path, [(key, "malignant")])
        assert counted(figures(any_site).overall.sensitivity) == (1, 1)
    imported(any_site, tmp_path, [(key, "benign")])
    overall = figures(any_site).overall
    assert (counted(overall.sensitivity), counted(overall.specificity)) == ((0, 0), (0, 1))


def test_figures_of_a_large_ledger_are_kept_until_something_changes(
    any_site, tmp_path, monkeypatch
):
    site = any_site
    monkeypatch.setattr(slow_figures, "KEEP_FROM_DIAGNOSES", 1)

    def sensitivity():
        metric = scrape(site)["sensitivity_ratio{bound=estimate,kind=cytology}"]
        return counted(figures(site).overall.sensitivity), metric

    activate(site, MODEL)
    hit, miss = screened(site, [FLAGGED, CLEARED])
    imported(site, tmp_path, [(hit, "malignant"), (miss, "benign")])
    assert figures(site) is figures(site)
    assert sensitivity() == ((1, 1), 1)
    imported(site, tmp_path, [(miss, "malignant")])
    assert sensitivity() == ((1, 2), 0.5)
    with site.ledger.write() as tx:
        diagnoses.withdraw(tx, case_row(site, miss).id)
    assert sensitivity() == ((1, 1), 1)

    receive(site, specimen("late"))
    imported(site, tmp_path, [("late", "malignant")])
    assert sensitivity() == ((1, 2), 0.5)
    decide_as(site, [FLAGGED])
    assert sensitivity() == ((2, 2), 0.5)
    site.ledger.clock.advance(slow_figures.KEEP_SECONDS)
    assert sensitivity() == ((2, 2), 1)


def test_a_model_gets_no_credit_for_a_case_whose_diagnosis_was_already_known(site, tmp_path):
    activate(site, MODEL)
    (key,) = screened(site, [CLEARED])
    imported(site, tmp_path, [(key, "cancer")])
    activate(site, weightless_model(Kind.CYTOLOGY, "trained on it"))
    with site.ledger.write() as tx:
        cases.rescreen(tx, [case_row(site, key).id], "Again.")
    decide_as(site, [FLAGGED])
    imported(site, tmp_path, [(key, "cancer")])

    assert counted(figures(site).overall.sensitivity) == (0, 1)
    assert list(figures(site).by_model) == [MODEL.sha256]
    (advice,) = (each for each in figures(site).notes if "--model" in each)
    assert "1 of 1" in command(site, *advice.split()[-4:]).partition("Sensitivity")[2][:60]


def test_a_doubtful_row_is_left_out_with_its_cause_and_the_rest_go_in(any_site, tmp_path):
    site = any_site
    activate(site, MODEL)
    screened(site, [FLAGGED], accession="A1", patient=Patient("P1"))
    screened(site, [FLAGGED] * 2, accession="SHARED")
    (twice,) = screened(site, [FLAGGED], accession="A2")
    other, pending = screened(site, [FLAGGED] * 2, patient=Patient("P2"))
    causes = {
        ("nobody", "benign", ""): "No case has",
        ("SHARED", "benign", ""): "Several cases",
        (other, "benign", "P3"): "another patient",
        (pending, "pending", ""): "not known as positive or negative",
        (twice, "benign", ""): "opposite diagnosis",
        ("A2", "malignant", ""): "opposite diagnosis",
    }
    rows = [("A1", "malignant", "P1"), *causes]
    said = imported(site, tmp_path, rows, header="Accession,Histology,MRN", expect=1)

    for (key, _, _), cause in causes.items():
        assert any(f": {key}: " in line and cause in line for line in said.splitlines())
    assert figures(site).verified.count == 1


def test_an_operator_sends_diagnoses_and_a_reader_sees_the_figures(site):
    activate(site, MODEL)
    (key,) = screened(site, [FLAGGED])
    operator, reader = (
        TestClient(create_app(site), headers=bearer(site, role))
        for role in (Role.OPERATOR, Role.READER)
    )
    items = [{"key": key, "diagnosis": "DCIS"}, {"key": "nobody", "diagnosis": "benign"}]
    body = {"items": items, "positive": ["dcis"]}
    assert reader.post("/api/v1/outcomes", json=body).status_code == 403

    answer = operator.post("/api/v1/outcomes", json=body).json()
    assert (answer["recorded"], answer["left_out"][0]["key"]) == (1, "nobody")
    (found,) = reader.get("/api/v1/outcomes").json()["items"]
    assert found["overall"]["sensitivity"]["value"] == 1
    assert found["overall"]["specificity"]["value"] is None


@pytest.mark.parametrize(
    "body",
    [
        {"items": [{"key": "A", "diagnosis": "benign"}, {"key": "A", "diagnosis": "cancer"}]},
        {"items": [{"key": "A\0", "diagnosis": "benign"}]},
        {"items": [{"key": "A", "diagnosis": "benign"}] * 1001},
        {"items": [], "positive": ["x"], "negative": ["X"]},
    ],
)
def test_a_contradictory_or_oversized_request_is_refused(site, body):
    operator = TestClient(create_app(site), headers=bearer(site, Role.OPERATOR))
    assert operator.post("/api/v1/outcomes", json=body).status_code == 422


def test_a_diagnosis_for_a_reused_id_must_say_which_case_it_is_of(any_site, tmp_path):
    site = any_site
    activate(site, MODEL)
    case_ids = []
    for patient, result in (("P1", FLAGGED), ("P2", CLEARED)):
        (receipt,) = receive(site, specimen("S1", patient.encode(), patient=Patient(patient)))
        decide_waiting(site, Screening(Outcome(result[0]), result[1]))
        case_ids.append(f"#{receipt.case_id}")
        site.ledger.clock.advance(365 * 86_400)
    header = "key,diagnosis,patient_id"
    said = imported(site, tmp_path, [("S1", "benign", "")], header=header, expect=1)
    assert ", ".join(case_ids) in said
    rows = [("S1", "benign", "P2"), (case_ids[0], "malignant", "")]
    imported(site, tmp_path, rows, header=header)
    overall = figures(site).overall
    assert (counted(overall.sensitivity), counted(overall.specificity)) == ((1, 1), (1, 1))
