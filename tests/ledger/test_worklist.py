"""The worklist: its order, filters, search, pages and export."""

import csv
import io
import random
from itertools import product

import pytest

from fisherline.domain.cases import Kind
from fisherline.domain.lifecycle import Move, State
from fisherline.domain.roles import Role
from fisherline.domain.verdicts import Outcome, Screening
from fisherline.ledger.browsing import worklist
from fisherline.ledger.browsing.worklist import Filters
from fisherline.ledger.screening import cases, runs
from fisherline.ledger.screening.verdicts import Result
from fisherline_services.ingest.intake import FileHandling, Intake
from fisherline_services.results import audited_reads
from tests.support.dashboard import (
    HOSTILE_NAME,
    audited,
    client,
    decide_specimen,
    hold,
    troubled_night,
    with_models,
)
from tests.support.history import fill
from tests.support.sites import (
    claim,
    decide_waiting,
    new_site,
    receive,
    specimen,
    view,
    waiting_runs,
)


def mixed_cases(site, folder):
    """Both kinds and every outcome over three hours, with tied scores; some held, some waiting."""
    with_models(site)
    draw = random.Random(0)
    for hour in range(3):
        receive(site, *(specimen(f"T{hour}{n}") for n in range(8)))
        receive(site, *(view(folder, f"M{hour}{n}", v) for n in range(4) for v in range(4)))
        for ids in waiting_runs(site):
            lease, results = claim(site, ids), {}
            for run in lease.runs:
                outcome = draw.choice(list(Outcome))
                scored = outcome not in (Outcome.FAILED, Outcome.UNSUITABLE)
                results[run.id] = Result(
                    Screening(outcome, draw.choice([0, 0.7]) if scored else None)
                )
            with site.ledger.write() as tx:
                runs.commit(tx, lease, results)
        site.ledger.clock.advance(3600)
    hold(site, folder, "M00")
    hold(site, folder, "held")
    with site.ledger.write() as tx:
        cases.move(tx, [1, 2, 14], Move.WITHDRAW)
    receive(site, specimen("waiting"))


def every_page(site, filters, size):
    """Each also knows its place in the list, and the page before it."""
    found, before, after = [], None, None
    with site.ledger.read() as tx:
        while True:
            page = worklist.page(tx, filters, size, after)
            extent = worklist.extent(tx, filters, size, after)
            assert (extent.ahead, extent.previous) == (len(found), before)
            found += page.cases
            before, after = after, page.next
            if not after:
                assert extent.total == len(found)
                return found


@pytest.mark.parametrize("few", [0, 100])  # which of the two ways to find a page is taken
def test_pages_hold_every_case_once_in_order_of_suspicion(any_site, tmp_path, monkeypatch, few):
    monkeypatch.setattr(worklist, "FEW_IN_A_PERIOD", few)
    monkeypatch.setattr(worklist, "FEW_IN_A_STATE", few)
    start = any_site.ledger.clock()
    mixed_cases(any_site, tmp_path)
    everything = every_page(any_site, Filters(), 1000)
    assert len(everything) == 38

    def outcome(case):
        return case.verdict and case.verdict["outcome"]

    def suspicion(case):
        order = ["flagged", "unclear", "failed", "unsuitable", None, "not_flagged"]
        band = len(order) if case.state == "withdrawn" else order.index(outcome(case))
        return band, -((case.verdict or {}).get("score") or 0), -case.id

    second_hour = {"since": start + 3000, "until": start + 4000}
    choices = [None, Kind.CYTOLOGY], [None, Outcome.FAILED], [None, State.HELD, State.DECIDED]
    for kind, wanted, state, period in product(*choices, [{}, second_hour]):
        expected = [
            case
            for case in sorted(everything, key=suspicion)
            if kind in (None, case.kind) and wanted in (None, outcome(case))
            if state in (None, case.state) and (not period or case.key[1] == "1")
        ]
        filters = Filters("", kind, wanted, state, **period)
        assert every_page(any_site, filters, 5) == expected
        with any_site.ledger.read() as tx:
            above = [
                worklist.neighbour(tx, filters, each.id, upwards=True) for each in expected[::4]
            ]
        assert above == [None, *(each.id for each in expected)][: len(expected) : 4]


def test_counting_stops_in_a_long_list(any_site, monkeypatch):
    monkeypatch.setattr(worklist, "MAX_COUNTED", 55)
    fill(any_site, 60)
    reader = client(any_site, Role.READER)
    assert "50 of more than 55 cases" in reader.get("/worklist").text
    assert ">15 cases<" in reader.get("/worklist?kind=cytology").text


def test_a_canary_is_in_no_list_and_has_no_page(site):
    with_models(site)
    (receipt,) = Intake(site, "canary", FileHandling.COPY, canary=True).receive([specimen("bird")])
    decide_waiting(site)
    for filters in (Filters(), Filters("bird"), Filters(since=1)):
        assert every_page(site, filters, 10) == []
    assert client(site, Role.READER).get(f"/cases/{receipt.case_id}").status_code == 404


def test_the_api_leads_through_every_page(site):
    fill(site, 25)
    reader, following, seen = client(site, Role.READER), "/api/v1/cases?limit=4&kind=cytology", []
    while following:
        page = reader.get(following).json()
        seen += [each["key"] for each in page["items"]]
        following = page["next"]
    assert sorted(seen) == [f"K{10_000_000 + n}" for n in range(0, 25, 4)]


@pytest.mark.parametrize(
    "query",
    ["after=x", "after=1_2", "since=yesterday", "kind=x", "q=%00", "limit=0", "q=" + "x" * 601],
)
def test_a_misspelt_query_is_named(site, query):
    answer = client(site, Role.READER).get(f"/api/v1/cases?{query}")
    assert answer.status_code == 422
    assert answer.json()["detail"].startswith(query.partition("=")[0])


def test_a_time_without_a_zone_is_read_in_the_sites(tmp_path):
    site = new_site(tmp_path, batch={"time_zone": "Asia/Tokyo"})
    site.ledger.clock.now = 1772600000  # 2026-03-04 04:53 UTC
    with_models(site)
    decide_specimen(site, "T", 0.9)
    reader = client(site, Role.READER)
    assert "2026-03-04 13:53" in reader.get("/worklist?since=2026-03-04T13:00&kind=&until=").text
    assert reader.get("/api/v1/cases?since=2026-03-04T13:00Z").json()["items"] == []


def exported(site, query=""):
    answer = client(site, Role.READER).get(f"/worklist.csv?{query}")
    return list(csv.DictReader(io.StringIO(answer.content.decode("utf-8-sig"), newline="")))


def test_the_export_has_every_case_once_and_is_audited(site, monkeypatch):
    monkeypatch.setattr(audited_reads, "CASES_AN_EXPORT_STEP", 7)
    fill(site, 30)
    ids = [int(row["case"]) for row in exported(site)]
    assert ids == [case.id for case in every_page(site, Filters(), 100)]
    assert [each for entry in audited(site, action="export") for each in entry.case_ids] == ids
    assert len(exported(site, "kind=cytology")) == 8


def test_the_export_makes_no_formula_and_gives_a_held_case_no_outcome(site, tmp_path):
    troubles = troubled_night(site, tmp_path)
    rows = {int(row["case"]): row for row in exported(site)}
    smear = rows[troubles.specimen]
    assert smear["patient_name"] == smear["key"] == f"'{HOSTILE_NAME}"
    assert not any(cell.startswith("=") for row in rows.values() for cell in row.values())
    assert (rows[troubles.held]["state"], rows[troubles.held]["outcome"]) == ("held", "")
