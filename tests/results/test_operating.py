"""The verdict on the night, and what an operator does about it by API and command."""

import json
from datetime import date

import pytest

from fisherline.domain.deliveries import Form
from fisherline.domain.roles import Role
from fisherline.domain.verdicts import Outcome, Screening
from fisherline.errors import NotFound, NotNow, Refused
from fisherline.ledger.feeds import schedule
from fisherline.ledger.reporting import deliveries, sending
from fisherline.ledger.storage import expiry
from fisherline_services.ingest.intake import FileHandling, Intake
from tests.support.commands import command
from tests.support.dashboard import (
    DAY,
    LAB,
    audited,
    client,
    decide_specimen,
    decide_study,
    drift_upwards,
    fail,
    hold,
    morning,
    open_route,
    pull,
    troubled_night,
    with_models,
)
from tests.support.sites import case_row, decide_waiting, new_site, receive, specimen
from tests.support.verdicts import because


@pytest.fixture
def well(site):
    with_models(site)
    decide_specimen(site, "T", 0.9)
    return site


def test_a_good_night_says_so_until_a_day_passes_with_nothing(well):
    assert morning(well) == ("good", "The night went well", [])
    well.ledger.clock.advance(25 * 3600)
    assert morning(well) == ("warning", "Nothing was screened in the last 24 hours", [])


def test_a_bad_night_lists_all_that_needs_a_person_the_worst_first(any_site, tmp_path):
    troubled_night(any_site, tmp_path)
    assert morning(any_site) == (
        "bad",
        "The night did not go well",
        [
            "1 study of 2026-03-04 could not be retrieved",
            "1 case failed",
            "lab rejected 1 report",
            "1 case is held",
            "1 input was refused",
            "1 order is overdue",
            "2 devices are new",
        ],
    )


def test_waiting_work_is_under_way_until_it_stalls_or_has_no_worker(well):
    receive(well, specimen("waiting"))
    assert morning(well) == ("busy", "Screening is still under way", [])
    well.ledger.clock.advance(3600)
    assert morning(well, worker=False)[2] == ["No worker is running for 1 cytology case"]
    assert morning(well)[::2] == ("bad", ["Screening has stalled on 1 cytology case"])


def test_an_idle_site_with_no_worker_is_not_quite_well(well):
    assert morning(well, worker=False)[::2] == ("warning", ["No worker is running"])


def test_a_case_with_no_model_says_why_it_waits(site):
    receive(site, specimen("T"))
    assert morning(site)[::2] == ("bad", ["No cytology model is live for 1 case"])


def test_a_night_of_unsuitable_cases_did_not_go_well(well):
    receive(well, specimen("A"), specimen("B"))
    decide_waiting(well, Screening(Outcome.UNSUITABLE, None, (because("No pixel spacing."),)))
    assert morning(well)[::2] == ("bad", ["2 of 3 specimens could not be screened"])


def test_an_old_failure_stays_listed_without_spoiling_later_nights(well):
    fail(well, "F")
    well.ledger.clock.advance(48 * 3600)
    decide_specimen(well, "later", 0.1)
    assert morning(well)[1:] == ("The night went well, with 1 thing to look at", ["1 case failed"])


def test_yesterdays_batch_does_not_pass_for_one_that_never_started(tmp_path):
    nightly = {"pacs": "dicom://P@127.0.0.1:1", "schedule": "30 1 * * *", "time_zone": "UTC"}
    site = new_site(tmp_path / "site", batch=nightly, monitoring={"services": ["worker"]})
    site.ledger.clock.now = 1772587860  # 01:31
    with_models(site)
    decide_study(site, tmp_path, "M", 0.1)
    pull(site, ["M"])
    with site.ledger.write() as tx:
        schedule.follow(tx, None, tx.now)
    site.ledger.clock.advance(23 * 3600)
    assert morning(site)[0] == "good"
    site.ledger.clock.advance(2 * 3600)
    assert morning(site)[::2] == ("bad", ["The scheduled batch did not start"])


def test_a_study_lost_on_saturday_is_still_shown_on_monday(well, tmp_path):
    pull(well, [], lost=["M"])
    pull(well, [], day=date(2026, 3, 6))
    assert morning(well)[::2] == ("bad", [f"1 study of {DAY} could not be retrieved"])


def test_a_destination_that_is_away_or_paused_is_a_concern(well):
    open_route(well)
    decide_specimen(well, "new", 0.1)
    with well.ledger.write() as tx:
        sending.take(tx, LAB, "test")
        (due,) = sending.next_due(tx, LAB, [Form.JSON], "test")
        sending.fail(
            tx, due, "test", sending.Failure("No route.", answered=False, exposed=False), 10
        )
    assert morning(well)[::2] == ("bad", ["lab cannot be reached"])
    client(well, Role.OPERATOR).post("/api/v1/destinations/lab/pause")
    assert morning(well)[::2] == ("warning", ["lab is paused"])


def test_a_canary_with_the_wrong_verdict_spoils_the_night(well):
    Intake(well, "canary", FileHandling.COPY, canary=True).receive([specimen("bird")])
    decide_waiting(well)
    assert morning(well)[::2] == ("bad", ["The cytology test case (canary) is failing"])


def test_a_device_that_flags_everything_is_reported_as_drifted(well):
    alarm, *_ = drift_upwards(well)
    assert morning(well)[::2] == ("bad", ["Results have changed on 1 device (drift)"])
    operator = client(well, Role.OPERATOR)
    operator.post(f"/api/v1/alarms/{alarm.id}/acknowledge?new_normal=true").raise_for_status()
    assert morning(well)[0] == "good"


def test_the_api_mends_a_bad_night_and_each_step_is_audited(any_site, tmp_path):
    troubles = troubled_night(any_site, tmp_path)
    operator = client(any_site, Role.OPERATOR)
    (letter,) = operator.get("/api/v1/dead-letters").json()["items"]
    (refusal,) = operator.get("/api/v1/refusals").json()["items"]
    steps = [
        f"cases/{troubles.failed}/retry",
        f"cases/{troubles.held}/resolve",
        f"dead-letters/{letter['id']}/replay",
        *(f"alarms/{a['id']}/acknowledge" for a in operator.get("/api/v1/status").json()["alarms"]),
        f"refusals/{refusal['id']}/dismiss",
        f"batches/{troubles.batch}/pull",
        "destinations/lab/pause",
        "destinations/lab/resume",
    ]
    for step in steps:
        operator.post(f"/api/v1/{step}", json={"keep": "latest"}).raise_for_status()
    assert decide_waiting(any_site) == 3
    assert case_row(any_site, "M3").patient_id == "LATEST"
    assert morning(any_site)[::2] == ("busy", ["1 order is overdue"])
    done = [each.action for each in audited(any_site) if not each.action.startswith("read")]
    assert done == [
        *("retry", "resolve", "replay", "acknowledge", "acknowledge"),
        *("dismiss refusals", "pull", "pause", "resume"),
    ]


def test_an_action_that_cannot_be_done_says_why_and_leaves_no_trace(site, tmp_path):
    troubles = troubled_night(site, tmp_path)
    operator = client(site, Role.OPERATOR)
    for step, status, words in [
        ("cases/999/retry", 404, "no case 999"),
        (f"cases/{troubles.held}/retry", 409, "Resolve the hold"),
        (f"cases/{troubles.study}/resolve", 409, "is not held"),
        ("dead-letters/999/replay", 409, "no such rejected report"),
        ("destinations/nowhere/pause", 404, "no destination"),
        ("destinations/a%00b/pause", 422, "name"),
        ("alarms/999/acknowledge", 409, "No alarm"),
        ("refusals/999/dismiss", 404, "no refusal"),
        (f"batches/{2**63}/pull", 422, "batch_id"),
    ]:
        answer = operator.post(f"/api/v1/{step}", json={"keep": "first"})
        assert (answer.status_code, words in answer.json()["detail"]) == (status, True), step
    assert audited(site) == []


def test_all_failed_cases_are_retried_at_once_and_no_others(well):
    failed = [fail(well, key) for key in "AB"]
    assert command(well, "case", "retry", "--failed").startswith("2 failed cases are queued")
    assert client(well, Role.OPERATOR).post("/api/v1/failed-cases/retry").status_code == 409
    assert decide_waiting(well) == 2
    assert [sorted(each.case_ids) for each in audited(well)] == [failed]


def test_a_verdict_is_not_replaced_once_retention_has_deleted_its_inputs(well, tmp_path):
    case_id = decide_study(well, tmp_path, "M", 0.9)
    with well.ledger.write() as tx:
        assert expiry.release(tx, [case_id], cutoff=tx.now + 1)
    with pytest.raises(NotNow, match="Send them again"):
        command(well, "case", "retry", case_id)
    assert case_row(well, "M").state == "decided"


def test_the_api_accounts_for_every_study_of_a_batch(site, tmp_path):
    troubled_night(site, tmp_path)
    reader = client(site, Role.READER)
    (batch,) = reader.get("/api/v1/status").json()["batches"]
    assert (batch["day"], batch["counts"]["screened"]) == ("2026-03-04", 2)
    studies = reader.get(f"/api/v1/batches/{batch['id']}").json()["studies"]
    assert [each["fate"] for each in studies] == ["screened", "screened", "held", "not_retrieved"]


def test_a_file_refused_after_the_page_was_read_is_not_dismissed_with_it(well):
    receive(well, Refused("a.dcm", because("Cut short.")), Refused("b.dcm", because("Cut short.")))
    client(well, Role.OPERATOR).post("/api/v1/refusals/1/dismiss")
    assert morning(well)[2] == ["1 input was refused"]


def test_a_discarded_dead_letter_is_never_sent(site, tmp_path):
    troubles = troubled_night(site, tmp_path)
    operator = client(site, Role.OPERATOR)
    operator.post(f"/api/v1/dead-letters/{troubles.dead_letter}/discard").raise_for_status()
    assert operator.post("/api/v1/destinations/lab/replay").status_code == 409
    with site.ledger.read() as tx:
        assert [each.state for each in deliveries.of_case(tx, troubles.specimen)] == ["cancelled"]


def test_the_commands_find_a_held_case_and_resolve_it(well, tmp_path):
    case_id = hold(well, tmp_path, "M\x1b[2J")
    _, line = command(well, "case", "list", "--state", "held").splitlines()
    assert line.split()[:4] == [str(case_id), "mammography", "held", r"M\x1b[2J"]
    assert "two different patients" in command(well, "case", "show", case_id)
    with pytest.raises(NotNow, match="Resolve the hold"):
        command(well, "case", "retry", case_id)
    command(well, "case", "resolve", case_id, "--keep", "first")
    decide_waiting(well)
    command(well, "case", "retry", case_id)
    decide_waiting(well)
    shown = json.loads(command(well, "case", "show", case_id, "--json"))
    first, second = shown["verdicts"]
    assert (shown["case"]["patient"]["id"], second["supersedes"]) == ("FIRST", first["id"])
    assert all(each.actor.endswith("(command line)") for each in audited(well))
    assert [each.action for each in audited(well, case_id=case_id)] == [
        *("read worklist", "read case", "resolve", "retry", "read case")
    ]
    with pytest.raises(NotFound):
        command(well, "case", "show", 999)
