import csv
import html
import json
import re

import pytest

from fisherline import NOTICE
from fisherline.domain.verdicts import MASSES_ONLY_LIMITS
from fisherline_services.results import screen_outputs
from fisherline_services.results.presentation import gist, hang, templates
from fisherline_services.results.screen_outputs import ReportedCase, write_outputs
from fisherline_services.results.screen_problems import Fate, Problem
from tests.support.verdicts import (
    LIMITS,
    breast,
    cluster,
    failed,
    jpeg,
    mammogram,
    specimen,
    study,
    unscreened,
    verdict,
)

PICTURE = jpeg()
TRUNCATED = unscreened("cut", "The file is truncated.", side="L", view="CC")


def write(out, verdicts, problems=(), picture=lambda name: PICTURE):
    cases = (ReportedCase(each, {"cut": f"{each['key']}.dcm"}) for each in verdicts)
    write_outputs(out, cases, problems, picture)
    return (out / "report.html").read_text(encoding="utf-8")


def table(out):
    with (out / "verdicts.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def cases_in(report):
    """Each case's markup, by key, in the report's order."""
    rows = re.findall(r"<details.*?</details>", report, re.DOTALL)
    return {html.unescape(re.search(r"<b>(.*?)</b>", row)[1]): row for row in rows}


def test_all_three_files_hold_every_case_in_order_of_suspicion_within_its_kind(tmp_path):
    ordered = [
        study("m-high", 0.9),
        study("m-zero", 0.0),
        failed("mammography", "z-failed"),
        verdict("mammography", "a-unsuitable", "unsuitable", None),
        specimen("c-high", 0.95),
        specimen("c-low\n", 0.1),
    ]
    report = write(tmp_path, reversed(ordered))
    lines = (tmp_path / "verdicts.jsonl").read_bytes().splitlines()
    assert list(map(json.loads, lines)) == ordered
    assert [row["key"] for row in table(tmp_path)] == [each["key"] for each in ordered]
    places = [report.index(f"<b>{each['key']}</b>") for each in ordered]
    assert places[2] < places[3] < places[0] < places[1] < places[4] < places[5]  # no answer first
    assert {path.name for path in tmp_path.iterdir()} == {
        "report.html",
        "verdicts.csv",
        "verdicts.jsonl",
    }


def test_the_table_leaves_empty_what_was_not_measured(tmp_path):
    unsuitable = verdict("mammography", "u", "unsuitable", None, images=[TRUNCATED])
    write(tmp_path, [study("a", 0.9), study("b", 0.1), unsuitable, specimen("007", 0.75)])
    columns = ("score", "marks", "images_screened", "images_not_screened", "interval_low")
    assert [[row[name] for name in columns] for row in table(tmp_path)] == [
        ["0.9", "2", "4", "0", ""],
        ["0.1", "0", "4", "0", ""],
        ["", "", "0", "1", ""],
        ["0.75", "", "", "", "0.625"],
    ]


def test_the_table_joins_with_a_registry_and_says_what_was_left_out(tmp_path):
    partial = study("a", 0.9)
    partial["images"].append(TRUNCATED)
    described = {"accession": "=A1", "patient_id": "007", "study_date": "20260304", "device": "X"}
    cases = [ReportedCase(partial, {}, described), ReportedCase(specimen("b", 0.5), {})]
    write_outputs(tmp_path, cases, (), lambda name: PICTURE)
    first, second = table(tmp_path)
    assert [first[name] for name in described] == ["'=A1", "007", "20260304", "X"]
    assert first["left_out"] == "L CC (cut): The file is truncated."
    assert second["left_out"] == "touching: 12 nuclei; out of focus: 3 nuclei"


def test_a_formula_stays_text_in_the_table(tmp_path):
    write(tmp_path, [specimen("=1+1", 0.9, label="@SUM(A1)")])
    (row,) = table(tmp_path)
    assert (row["key"], row["label"]) == ("'=1+1", "'@SUM(A1)")


def test_an_empty_batch_says_that_nothing_was_screened(tmp_path):
    assert "Nothing was screened." in write(tmp_path / "new", [])
    assert (tmp_path / "new" / "verdicts.jsonl").read_bytes() == b""
    assert table(tmp_path / "new") == []


def test_the_report_states_its_limits_its_model_and_which_cases_are_simulated(tmp_path):
    report = write(tmp_path, [study("real", 0.9), study("made", 0.1, simulated=True)])
    for statement in (NOTICE, LIMITS, "1 case is simulated", "3fa9c1"):
        assert statement in report
    assert [key for key, row in cases_in(report).items() if "Simulated" in row] == ["made"]


def test_the_report_gives_each_model_its_own_limits_as_text(tmp_path):
    assert "does not look for" not in write(tmp_path, [study("new", 0.9)])
    old = study("old", 0.1, model="a" * 64, limits=f"{MASSES_ONLY_LIMITS} <b>")
    report = write(tmp_path, [study("new", 0.9), old])
    assert f"3fa9c1000000</code>: {LIMITS}" in report
    assert f"aaaaaaaaaaaa</code>: {MASSES_ONLY_LIMITS} &lt;b&gt;" in report


def test_the_outputs_tell_the_types_of_finding_apart_and_give_each_breast(tmp_path):
    both, coarse = study("both", 0.9), study("coarse", 0.1)
    both["images"][0]["findings"].append(cluster(0.7))
    for image in coarse["images"]:
        image["searched_for"] = ["mass"]
    rows = cases_in(write(tmp_path, [both, coarse]))

    line = "Left breast flagged · 2 mass marks: L CC, L MLO · 1 calcification mark: R CC"
    for text in (
        line,
        "Possible calcification cluster",
        "+2.10</span> most suspicious mass",
        "−0.40",
    ):
        assert text in rows["both"]
    shapes = re.findall(r'<g class="mark (\w+)"><(\w+)', rows["both"])
    assert sorted(shapes) == [("calcification", "rect"), ("mass", "circle"), ("mass", "circle")]
    assert [row.count("Not searched for calcifications") for row in rows.values()] == [0, 4]
    columns = ("marks", "mass_marks", "calcification_marks", "right_score", "left_score")
    assert [[row[name] for name in columns] for row in table(tmp_path)] == [
        ["3", "2", "1", "0.0", "0.9"],
        ["0", "0", "", "0.0", "0.1"],
    ]


def test_a_study_flagged_without_a_mark_never_reads_as_one_with_nothing_found():
    made = study("a", 0.4, outcome="flagged", breasts=[breast("L", 0.6, mass=1.0)])
    assert gist(made) == "Left breast flagged · Flagged on its score, though no finding is marked"


def test_a_specimen_shows_its_interval_nuclei_and_fields(tmp_path):
    field = {"id": "f", "screened": True, "reason": None, "nuclei": 31, "picture": "f"}
    more = {"gallery": [{"picture": "n", "value": 2.5}], "fields": [field] * 7}
    (row,) = cases_in(write(tmp_path, [specimen("s", 0.75, **more)])).values()
    for text in ("0.625 to 0.875", "Threshold 0.500", "touching: 12", "31 nuclei used", "2.50"):
        assert text in row
    assert "the first 6 of 7" in row
    assert row.count("<img") == 1 + 6


def test_pictures_go_to_the_most_suspicious_of_each_kind_and_the_rest_say_so(tmp_path, monkeypatch):
    monkeypatch.setattr(screen_outputs, "MAX_PICTURE_BYTES", 6 * len(PICTURE))  # four, as base64
    nucleus = specimen("s", 0.1, gallery=[{"picture": "n", "value": 1}])
    rows = cases_in(write(tmp_path, [study("second", 0.8), study("first", 0.9), nucleus]))
    assert [row.count("<img") for row in rows.values()] == [4, 0, 1]
    assert [key for key, row in rows.items() if "Pictures are left out" in row] == ["second"]
    assert "+0.62</span> contrast" in rows["second"]


def test_a_case_in_brief_still_names_its_unscreened_file_and_its_reasons(tmp_path, monkeypatch):
    monkeypatch.setattr(screen_outputs, "MAX_CASES_IN_FULL", 1)
    partial = study("partial", 0.1, outcome="unclear", reasons=["No screened image of L MLO."])
    partial["images"] = [mammogram("R", "CC"), TRUNCATED]
    row = cases_in(write(tmp_path, [study("first", 0.9, outcome="unclear"), partial]))["partial"]
    for text in ("In brief", "partial.dcm (L CC): The file is truncated.", "image of L MLO"):
        assert text in row


def test_a_lost_picture_or_an_undecodable_file_name_does_not_cost_the_report(tmp_path):
    problems = [Problem("caf\udce9.txt", "Not an image.", Fate.SKIPPED)]
    report = write(tmp_path, [study("a", 0.9)], problems, lambda n: (tmp_path / n).read_bytes())
    assert report.count("Picture not included") == 4
    assert r"caf\udce9.txt" in report


def test_a_failure_while_writing_leaves_the_earlier_report_whole(tmp_path):
    def broken_disk(name):
        raise OSError("input/output error")

    earlier = write(tmp_path, [study("earlier", 0.9)])
    with pytest.raises(OSError, match="input/output"):
        write(tmp_path, [study("later", 0.9)], picture=broken_disk)
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == earlier
    assert len(list(tmp_path.iterdir())) == 3


def hung(*images):
    return [[(p.name, p.image and p.image["id"]) for p in pair] for pair in hang(images)]


def test_a_screened_image_takes_the_standard_place_and_other_views_follow():
    again = mammogram("L", "CC", id="again")
    images = [TRUNCATED, mammogram("L", "ML"), mammogram("L", "CC"), again, mammogram("R", "ML")]
    assert hung(*images) == [
        [("R CC", None), ("L CC", "L-CC")],
        [("R ML", "R-ML"), ("L ML", "L-ML")],
        [("L CC", "again")],
    ]


def test_an_image_of_unknown_view_is_hung_alone():
    assert hung(mammogram(None, None, id="bare")) == [[("Unstated view", "bare")]]


@pytest.mark.parametrize("case", [study("a", 0.9), specimen("b", 0.9), failed("cytology", "c")])
def test_the_macros_suit_a_strict_content_policy(case):
    macros = templates().get_template("verdict.html").module
    markup = macros.detail(case, {}, lambda name: f"/pictures/{name}")
    assert "Revision 1" in markup
    assert not re.search(r"style|<script|data:|\bon\w+=", markup)


@pytest.mark.parametrize(
    ("interval", "shown"),
    [([0.9996, 1.0], ">0.999"), ([0.0, 0.0], "<0.001"), ([0.0004, 0.999], "<0.001 to 0.999")],
)
def test_an_interval_never_claims_certainty(interval, shown):
    made = verdict("cytology", "S1", "flagged", interval[1], interval=interval)
    assert gist(made).endswith(f"interval {shown}")
