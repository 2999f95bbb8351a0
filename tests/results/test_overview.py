"""The overview never says that the night went well when it did not, and `doctor` agrees."""

import logging
import threading
from contextlib import contextmanager
from datetime import date, timedelta

import pytest
from sqlalchemy import delete, update

from fisherline.domain.cases import Kind, Patient
from fisherline.domain.orders import Control, Instruction, Order
from fisherline.domain.roles import Role
from fisherline.domain.services import Service
from fisherline.domain.verdicts import Outcome, Screening
from fisherline.errors import Refused
from fisherline.ledger.feeds import pulls
from fisherline.ledger.monitoring import signs_of_life
from fisherline.ledger.orders import placing
from fisherline.ledger.schema.reporting import deliveries
from fisherline.ledger.schema.screening import runs
from fisherline.ledger.screening import workers
from fisherline_services.app.pulse import Pulse
from fisherline_services.background import repeating
from fisherline_services.ingest import service as ingest
from fisherline_services.ingest.dispatch import Dispatcher
from tests.support.commands import command
from tests.support.dashboard import (
    DAY,
    client,
    decide_specimen,
    decide_study,
    hold,
    morning,
    open_route,
    pull,
    with_models,
)
from tests.support.hl7 import running
from tests.support.monitored import scrape, screened
from tests.support.servers import free_port
from tests.support.sites import (
    claim,
    decide_waiting,
    new_site,
    receive,
    specimen,
    view,
    waiting_runs,
)
from tests.support.verdicts import because
from tests.support.waiting import wait_for

GOOD = ("good", "The night went well", [])


def after_a_good_night(site):
    with_models(site)
    decide_specimen(site, "T", 0.9, patient=Patient("P"))
    return site


@pytest.fixture
def well(any_site):
    return after_a_good_night(any_site)


def sign(site, *tasks, process="one", service=Service.INGEST, stopped=False, seconds=0):
    with site.ledger.write() as tx:
        troubles = {(service, task): "" for task in tasks}
        signs_of_life.record(tx, process, troubles, seconds, 30, stopped=stopped)


def bad(*concerns):
    return "bad", "The night did not go well", list(concerns)


@contextmanager
def serving(site, tasks):
    with running(Pulse(site, {Service.INGEST: tasks}).tasks):
        yield


def test_dead_ingest_and_its_stuck_studies_show_until_it_is_back(well, tmp_path):
    sign(well, "timers")
    receive(well, view(tmp_path, "M", 0))
    assert morning(well)[0] == "busy"
    well.ledger.clock.advance(31)
    assert morning(well) == bad("The ingest service has not responded for 31 s")
    well.ledger.clock.advance(3 * 3600)
    assert morning(well)[2][1:] == ["1 case is stuck in collecting"]
    sign(well, "timers", process="two")
    Dispatcher(well).tick()
    decide_waiting(well)
    assert morning(well) == GOOD


def test_a_replica_that_died_is_a_concern_only_for_what_no_other_does(well):
    sign(well, "timers", "folder 1")
    well.ledger.clock.advance(60)
    sign(well, "timers", process="older", seconds=3600)
    assert morning(well) == bad("The task “folder 1” of the ingest service is not running")
    sign(well, "timers", process="restarted without the folder")
    assert morning(well) == GOOD


def test_a_stopped_service_is_shown_unless_the_site_does_without_it(tmp_path):
    site = after_a_good_night(new_site(tmp_path))
    sign(site, "timers", stopped=True)
    site.ledger.clock.advance(1000)
    stopped = ["The ingest service was stopped 17 min ago"]
    assert morning(site) == ("warning", "Part of Fisherline is not running", stopped)

    def with_settings(**settings):
        other = new_site(tmp_path, **settings)
        other.ledger.clock = site.ledger.clock
        return other

    assert morning(with_settings(ingest={"folders": [{"path": tmp_path}]})) == bad(*stopped)
    sign(site, "outbox", process="two", service=Service.RESULTS)
    assert morning(with_settings(monitoring={"services": ["results"]}), worker=False) == GOOD


def test_a_service_that_the_settings_call_for_must_start(tmp_path):
    site = after_a_good_night(new_site(tmp_path, ingest={"folders": [{"path": tmp_path}]}))
    absent = ["The ingest service has not been started"]
    assert morning(site)[::2] == ("warning", absent)
    sign(site, "outbox", service=Service.RESULTS, seconds=1000)
    assert morning(site) == bad(*absent)


def test_a_watched_folder_that_vanished_shows_until_it_is_back(tmp_path):
    (folder := tmp_path / "Ward 7").mkdir()
    ports = {f"{name}_port": free_port() for name in ("http", "dicom", "hl7")}
    site = new_site(
        tmp_path / "site",
        ingest={"folders": [{"path": folder, "settle_seconds": 0.05}], **ports},
        monitoring={"silence_seconds": 0.6},
    )
    after_a_good_night(site)
    failing = bad("The task “folder 1” of the ingest service is failing")
    with serving(site, ingest.tasks(site)):
        wait_for(lambda: morning(site) == GOOD)
        folder.rmdir()
        wait_for(lambda: morning(site) == failing)
        assert "Ward 7" in client(site, Role.READER).get("/").text
        metrics = scrape(site)
        assert metrics["concerns{code=task_failing,tone=bad}"] == 1 and "Ward" not in str(metrics)
        folder.mkdir()
        wait_for(lambda: morning(site) == GOOD)
    assert morning(site)[2] == ["The ingest service was stopped 0 s ago"]


def test_a_task_that_hangs_or_fails_unforeseen_shows_without_its_words(tmp_path):
    site = new_site(tmp_path, monitoring={"silence_seconds": 0.3, "grace_seconds": 0.3})
    released = threading.Event()

    def fail():
        raise KeyError("Jane Doe")

    tasks = {
        "hangs": repeating(released.wait, 1),
        "fails": repeating(fail, 1),
        "rests": repeating(lambda: None, 3600),
    }
    with serving(after_a_good_night(site), tasks):
        try:
            wait_for(lambda: len(morning(site)[2]) == 2)
            page = client(site, Role.READER).get("/").text
        finally:
            released.set()
    assert "has made no progress" in page and "KeyError" in page
    assert "Jane" not in page and "“rests”" not in page


def test_a_case_that_lost_its_run_or_whose_lease_nobody_reclaims_is_stuck(well):
    receive(well, specimen("A"))
    claim(well, waiting_runs(well)[0])
    receive(well, specimen("B"))
    with well.ledger.write() as tx:
        tx.execute(update(runs).where(runs.c.state == "queued").values(state="cancelled"))
    assert morning(well) == bad("1 case is stuck in screening")
    well.ledger.clock.advance(100)
    assert morning(well) == bad("2 cases are stuck in screening")


def test_studies_missed_on_any_day_spoil_the_night_until_they_are_dealt_with(well):
    missed = pull(well, [], lost=["M1", "M2"])
    earlier = pull(well, [], lost=["M3"], day=DAY - timedelta(1))
    for later in range(1, 20):
        pull(well, [], day=DAY + timedelta(later))
    both = [f"2 studies of {DAY}", "1 study of 2026-03-03"]
    assert morning(well) == bad(*(f"{each} could not be retrieved" for each in both))
    operator = client(well, Role.OPERATOR)
    for batch in (missed, earlier):
        operator.post(f"/api/v1/batches/{batch}/dismiss").raise_for_status()
    assert morning(well) == GOOD
    assert operator.post(f"/api/v1/batches/{missed}/dismiss").status_code == 409
    pull(well, [], lost=["M1"])
    assert morning(well)[0] == "bad"


def test_an_old_batch_that_nothing_pulls_is_not_hidden_by_later_ones(well):
    with well.ledger.write() as tx:
        pulls.request(tx, [date(2020, 1, 1)])
    for later in range(5):
        pull(well, [], day=DAY + timedelta(later))
    assert morning(well)[0] == "busy"
    well.ledger.clock.advance(1000)
    assert morning(well) == bad("A batch is unfinished, and nothing is retrieving it")


def test_120_refused_files_beside_37_cases_spoil_the_night_and_two_do_not(site):
    def refuse(number):
        receive(site, *(Refused(f"{n}.dcm", because("Cut short.")) for n in range(number)))

    with_models(site)
    screened(site, [("not_flagged", 0.1)] * 37)
    refuse(2)
    assert morning(site)[::2] == ("warning", ["2 inputs were refused"])
    refuse(118)
    assert morning(site) == bad("120 inputs were refused")
    site.ledger.clock.advance(48 * 3600)
    screened(site, [("not_flagged", 0.1)] * 37)
    assert morning(site) == bad("120 inputs were refused")
    client(site, Role.OPERATOR).post("/api/v1/refusals/120/dismiss").raise_for_status()
    assert morning(site) == GOOD


def test_a_night_of_held_or_unclear_studies_is_not_hidden_by_specimens(site, tmp_path):
    with_models(site)
    screened(site, [("not_flagged", 0.1)] * 15)
    for key in "ABCDE":
        hold(site, tmp_path, key)
        receive(site, *(view(tmp_path, f"M{key}", number) for number in range(4)))
    decide_waiting(site, Screening(Outcome.UNCLEAR, 0.1, (because("A view is missing."),)))
    assert morning(site) == bad("5 of 5 studies are unclear", "5 cases are held")


def test_reports_with_no_patient_spoil_the_night_if_orders_of_their_kind_wait(well, tmp_path):
    def place(number, **about):
        with well.ledger.write() as tx:
            order = Order((number,), patient=Patient("P1"), **about)
            placing.follow(tx, [Instruction(Control.PLACE, order)], overdue_seconds=86_400)

    open_route(well)
    decide_specimen(well, "42", 0.1)
    place("PL1", accessions=("A1",), service=("MG", "Screening mammogram"))
    assert morning(well) == GOOD
    place("PL2", specimen_ids=("C26-0042",))
    nameless = "1 cytology case was reported with no patient, while 1 order waits"
    assert morning(well) == bad(nameless)
    place("PL3", specimen_ids=("42",))
    assert morning(well) == GOOD


def test_a_verdict_that_is_owed_must_have_a_delivery_that_does_not_wait(well, tmp_path):
    open_route(well)  # after the first verdict, which is therefore not owed
    decide_study(well, tmp_path, "M", 0.1)
    decide_specimen(well, "S", 0.1)
    assert morning(well) == GOOD
    well.ledger.clock.advance(1000)
    assert morning(well) == bad("Reports to lab are 17 min behind")
    with well.ledger.write() as tx:
        tx.execute(delete(deliveries))
    assert morning(well) == bad("1 report for lab could not be queued for delivery")


def test_doctor_the_metrics_and_the_api_give_the_same_concerns(site, tmp_path):
    with_models(site)
    with site.ledger.write() as tx:
        workers.beat(tx, "worker", list(Kind))
    pull(site, [], lost=["M"])
    hold(site, tmp_path, "H")
    status = client(site, Role.READER).get("/api/v1/status").json()
    concerns = [(each["code"], each["tone"]) for each in status["concerns"]]
    assert concerns == [("batch_incomplete", "bad"), ("cases_held", "warning")]
    raised = {n for n, value in scrape(site).items() if value and n.startswith(("con", "over"))}
    assert raised == {
        "overview{tone=bad}",
        *(f"concerns{{code={c},tone={t}}}" for c, t in concerns),
    }
    said = command(site, "doctor", expect=1)
    logging.disable(logging.NOTSET)
    assert "WRONG batch_incomplete: 1 study" in said and "note  cases_held: 1 case" in said
