"""A clock that was briefly a year ahead costs nothing once it is right again."""

from contextlib import contextmanager
from datetime import UTC, date, datetime

from fisherline.domain.cases import Kind
from fisherline.domain.deliveries import Form
from fisherline.domain.orders import Control, Instruction, Order
from fisherline.domain.roles import Role
from fisherline.ledger.feeds import batches, leases, pulls
from fisherline.ledger.monitoring import canaries
from fisherline.ledger.orders import orders, placing
from fisherline.ledger.reporting import sending
from fisherline.ledger.screening import workers
from fisherline.ledger.storage import expiry
from fisherline.upkeep.retention import Routine
from fisherline_services.app.canary import send_due
from fisherline_services.ingest.batches.schedule import follow_schedule
from fisherline_services.ingest.dispatch import Dispatcher
from fisherline_services.ingest.watched.folder_scan import FolderScan
from tests.support.dashboard import (
    LAB,
    client,
    decide_specimen,
    morning,
    open_route,
    pull,
    with_models,
)
from tests.support.sites import (
    activate,
    case_row,
    claim,
    decide_waiting,
    new_site,
    receive,
    screen_waiting,
    specimen,
    view,
    waiting_runs,
)

DAY, YEAR = 86_400, 365 * 86_400
NIGHTLY = {"pacs": "dicom://PACS@127.0.0.1:4242", "schedule": "30 1 * * *", "time_zone": "UTC"}


@contextmanager
def a_year_ahead(site):
    site.ledger.clock.advance(YEAR)
    yield
    site.ledger.clock.advance(-YEAR)


def after_one_night(folder):
    site = new_site(folder, batch=NIGHTLY | {"recheck_days": 0}, monitoring={"services": []})
    site.ledger.clock.now = datetime(2026, 6, 1, 9, tzinfo=UTC).timestamp()
    follow_schedule(site)
    site.ledger.clock.advance(DAY)
    assert requested(site) == ["2026-06-01"]
    return site


def requested(site):
    """The days that the schedule requests now, which are then pulled."""
    follow_schedule(site)
    with site.ledger.write() as tx:
        due = [each for each in batches.recent(tx, 1000) if each.stage == "finding"]
        for batch in due:
            pulls.record_found(tx, batch.id, {}, "")
            pulls.finish(tx, batch.id)
    return sorted(str(each.day) for each in due)


def test_the_schedule_requests_few_batches_and_then_goes_on_where_it_was(tmp_path):
    site = after_one_night(tmp_path)
    with a_year_ahead(site):
        assert len(requested(site)) == 14
        assert morning(site)[::2] == ("bad", ["The schedule skipped 351 days"])
    site.ledger.clock.advance(DAY)  # a night has passed meanwhile
    assert requested(site) + requested(site) == ["2026-06-02"]
    site.ledger.clock.advance(DAY)
    assert requested(site) == ["2026-06-03"]
    with site.ledger.read() as tx:
        assert batches.latest(tx).day == date(2026, 6, 3)
    assert morning(site)[2] == []


def test_days_left_out_after_a_long_stop_show_until_they_are_pulled_or_dismissed(tmp_path):
    site = after_one_night(tmp_path)
    site.ledger.clock.advance(16 * DAY)
    assert requested(site)[0] == "2026-06-04"
    operator = client(site, Role.OPERATOR)
    assert "--date 2026-06-02 --until 2026-06-03" in operator.get("/batches").text
    pull(site, [], day=date(2026, 6, 3))
    assert morning(site)[::2] == ("bad", ["The schedule skipped 1 day"])
    operator.post("/api/v1/left-out-days/dismiss").raise_for_status()
    assert morning(site)[2] == []


def test_no_work_waits_for_a_time_that_the_wrong_clock_set(any_site, tmp_path):
    site = any_site
    with_models(site)
    open_route(site)
    with a_year_ahead(site):
        decide_specimen(site, "reported", 0.1)
        receive(site, specimen("leased"), view(tmp_path, "collecting", 0))
        claim(site, waiting_runs(site)[0])
        with site.ledger.write() as tx:
            workers.beat(tx, "dead", list(Kind))
            sending.take(tx, LAB, "dead")
            leases.take(tx, "folder", "dead", 30)
            pulls.request(tx, [date(2026, 3, 1)])
            placing.follow(tx, [Instruction(Control.PLACE, Order(("PL1",)))], overdue_seconds=90)
    dispatcher = Dispatcher(site)
    dispatcher.mind_clock()
    dispatcher.tick()
    assert not waiting_runs(site), "each wait keeps its length"
    site.ledger.clock.advance(100)
    dispatcher.tick()
    assert decide_waiting(site) == 2 and case_row(site, "collecting").state == "decided"
    with site.ledger.write() as tx:
        assert len(sending.next_due(tx, LAB, [Form.JSON], "new", limit=9)) == 2
        assert leases.take(tx, "folder", "new", 30) and pulls.next_due(tx)
        assert orders.count_overdue(tx) == 1 and not workers.alive(tx)


def test_the_canary_is_sent_again(site, table_model_file):
    activate(site, table_model_file)
    schedule = site.settings.monitoring.canary
    with a_year_ahead(site):
        send_due(site, schedule)
        screen_waiting(site)
    send_due(site, schedule)
    assert screen_waiting(site) == 1
    with site.ledger.read() as tx:
        (status,) = canaries.statuses(tx, schedule)
    assert (status.health, status.sent_at) == ("passing", tx.now)


def test_a_watched_file_does_not_wait_a_year_to_settle(tmp_path):
    (tmp_path / "cells.csv").touch()
    scan = FolderScan(tmp_path)
    for now in (YEAR, 100, 110):
        scan.look(now)
    assert scan.seconds(["cells.csv"]) == scan.folder_seconds == 10


def test_retention_deletes_nothing_until_a_clock_that_leapt_has_held_for_a_day(tmp_path):
    site = new_site(tmp_path, storage={"retention_days": 30})
    with_models(site)
    decide_specimen(site, "T", 0.1)
    routine = Routine(site)

    def is_kept_after(seconds):
        site.ledger.clock.advance(seconds)
        while routine.step():
            pass
        return any(expiry.with_old_blobs(site.ledger, site.ledger.clock() + 1))

    assert all(map(is_kept_after, (0, YEAR, 3600, -YEAR, 3600)))
    assert list(map(is_kept_after, (YEAR, DAY / 2, DAY / 2 + 1))) == [True, True, False]
