"""Batches pulled from a real Orthanc, with the test playing the workers."""

import sys

import pytest

from fisherline.domain.batches import MAX_RETRIEVAL_ATTEMPTS, StudyStatus
from fisherline.domain.lifecycle import State
from fisherline.domain.verdicts import Outcome, Screening
from fisherline.errors import RetryLater
from fisherline.formats.dicom import REPORTER, read_submission
from fisherline.ledger.feeds import leases
from fisherline_services.cli.output import batch_tables
from fisherline_services.ingest.batches import dicomweb, retrieval
from fisherline_services.ingest.batches.puller import Puller, try_pacs
from fisherline_services.ingest.dispatch import Dispatcher
from fisherline_services.ingest.exclusive_lease import LEASE_SECONDS
from tests.support.nights import LIMIT, every_protocol
from tests.support.pushing import altered, input_rows, listening, refusal_rows, small_study
from tests.support.sites import (
    case_row,
    claim,
    decide_waiting,
    finish,
    receive,
    waiting_runs,
)
from tests.support.verdicts import because


def damage_in_the_archive(pacs, path):
    """It can still list the image, but not send it whole."""
    (instance,) = pacs.instances(SOPInstanceUID=read_submission(path).input.id)
    info = pacs.rest.get(f"/instances/{instance}").json()
    (stored,) = pacs.log.parent.glob(f"storage/*/*/{info['FileUuid']}")
    stored.write_bytes(stored.read_bytes()[:-1000])


@every_protocol
def test_a_study_is_frozen_once_when_all_in_and_again_only_if_it_gains_an_image(
    open_night, protocol
):
    night = open_night(protocol)
    study = night.study(1)
    first = study.paths[0]

    def put(number, **attributes):
        uids = {
            "SOPInstanceUID": f"{study.uid}.{number}",
            "SeriesInstanceUID": f"{study.uid}.{number}.1",
        }
        night.pacs.put(altered(first, **uids, **attributes))

    put(1)  # a fifth view, in a series that is fetched after the standard four
    put(2, Manufacturer=REPORTER)
    put(3, Modality="US")
    night.pull()
    assert (len(input_rows(night.site)), case_row(night.site, study.uid).revision) == (5, 1)
    assert (night.fates(), night.batch().status) == ({"pending": 1}, "screening")
    decide_waiting(night.site)
    assert (night.fates(), night.batch().status) == ({"screened": 1}, "finished")

    damage_in_the_archive(night.pacs, first)  # so that asking for it again would show
    night.pull()
    assert (night.fates(), refusal_rows(night.site)) == ({"screened": 1}, [])
    put(4)
    night.pull()
    assert (decide_waiting(night.site), case_row(night.site, study.uid).revision) == (1, 2)


@pytest.mark.parametrize("protocol", ["get", "dicomweb"])
def test_every_study_is_found_though_the_pacs_pages_or_cuts_its_answer_off(
    open_night, protocol, monkeypatch
):
    monkeypatch.setattr(dicomweb, "PAGE_SIZE", 3)
    night = open_night(protocol)
    at_nine = [night.study(seed, views=1).uid for seed in range(LIMIT + 2)]
    later = small_study(night.folder, 99, study_date=f"{night.day:%Y%m%d}")
    night.pacs.put(altered(later.paths[0], StudyTime="1630"))
    for number in range(2 * LIMIT):
        uids = {
            f"{level}InstanceUID": f"{later.uid}.{number}" for level in ("Study", "Series", "SOP")
        }
        night.pacs.put(altered(later.paths[0], Modality="CT", StudyTime=f"080{number}", **uids))
    night.pull()
    assert set(night.studies()) == {*at_nine, later.uid}
    assert (decide_waiting(night.site), night.batch().doubt) == (LIMIT + 3, "")


@every_protocol
def test_an_image_that_the_pacs_cannot_send_is_never_passed_over(open_night, protocol):
    night = open_night(protocol)
    whole, broken = night.study(1), night.study(2, views=3)
    lost = altered(broken.paths[3], SeriesInstanceUID=f"{broken.uid}.1")
    night.pacs.put(lost)
    damage_in_the_archive(night.pacs, lost)
    night.pull()
    for _ in range(MAX_RETRIEVAL_ATTEMPTS - 1):
        assert case_row(night.site, broken.uid).state == State.COLLECTING
        night.retry()
    runs = [claim(night.site, ids).runs[0] for ids in waiting_runs(night.site)]
    assert [sum(bool(e.input.damage) for e in run.entries) for run in runs] == [0, 1]
    studies = night.studies()
    assert (studies[whole.uid].fate, studies[broken.uid].fate) == ("pending", "not_retrieved")
    assert studies[broken.uid].cause.startswith("1 of its 4 images did not come whole.")


def test_part_of_a_study_never_passes_for_the_whole_when_its_listing_fails_too(open_night):
    night = open_night()
    study = night.study(1, views=3)
    lost = altered(study.paths[3], SeriesInstanceUID=f"{study.uid}.1")
    night.pacs.put(lost)
    damage_in_the_archive(night.pacs, lost)
    night.pull()
    for instance in night.pacs.instances(StudyInstanceUID=study.uid):
        night.pacs.rest.delete(f"/instances/{instance}").raise_for_status()
    for _ in range(MAX_RETRIEVAL_ATTEMPTS - 1):
        night.retry()
    (run,) = claim(night.site, *waiting_runs(night.site)).runs
    assert sorted(bool(each.input.damage) for each in run.entries) == [False] * 3 + [True]


def die_after_the_first_series(night, monkeypatch):
    """Of a study whose fourth view is in a second series."""
    study = night.study(1, views=3)
    night.pacs.put(altered(study.paths[3], SeriesInstanceUID="2.26"))
    run = retrieval.StudyPull.run

    def run_until_killed(pull, session):
        retrieve = session.retrieve
        session.retrieve = lambda *uids: (retrieve(*uids), sys.exit())
        return run(pull, session)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(retrieval.StudyPull, "run", run_until_killed)
        night.pull()
    return study


def damage_in_the_next_run(site):
    lease = claim(site, *waiting_runs(site))
    finish(site, lease)
    return sorted(bool(each.input.damage) for each in lease.runs[0].entries)


def test_a_study_left_half_fetched_for_a_day_is_screened_as_partial_and_amended_later(
    open_night, postgres, monkeypatch
):
    night = open_night(database_url=postgres.new_ledger())
    die_after_the_first_series(night, monkeypatch)
    night.site.ledger.clock.advance(86_400)
    Dispatcher(night.site).tick()
    assert damage_in_the_next_run(night.site) == [False] * 3 + [True]
    assert night.puller.step()
    assert damage_in_the_next_run(night.site) == [False] * 4
    assert (night.fates(), refusal_rows(night.site)) == ({"screened": 1}, [])


def test_a_half_fetched_study_that_leaves_the_pacs_never_passes_for_the_whole(
    open_night, monkeypatch
):
    night = open_night()
    study = die_after_the_first_series(night, monkeypatch)
    for instance in night.pacs.instances(StudyInstanceUID=study.uid):
        night.pacs.rest.delete(f"/instances/{instance}").raise_for_status()
    for _ in range(MAX_RETRIEVAL_ATTEMPTS):
        night.retry()
    assert damage_in_the_next_run(night.site) == [False] * 3 + [True]


def test_a_move_that_goes_nowhere_ends_as_not_retrieved_and_the_next_run_mends_it(open_night):
    night = open_night("move", listen=False)
    night.study(1)
    night.pull()
    for _ in range(MAX_RETRIEVAL_ATTEMPTS - 1):
        night.retry()
    assert (night.fates(), night.batch().needs_attention) == ({"not_retrieved": 1}, True)
    with listening(night.site):
        night.pull()
    decide_waiting(night.site)
    assert (night.fates(), night.batch().needs_attention) == ({"screened": 1}, False)


def test_the_reconciliation_accounts_for_every_study_on_postgresql(open_night, postgres, capsys):
    night = open_night(database_url=postgres.new_ledger())
    held, *_ = [night.study(seed) for seed in range(4)]
    receive(night.site, read_submission(altered(held.paths[0], ImageLaterality="L")))
    night.pull()
    outcomes = (Outcome.FLAGGED, Outcome.UNSUITABLE, Outcome.FAILED)
    for ids, outcome in zip(waiting_runs(night.site), outcomes, strict=True):
        finish(
            night.site,
            claim(night.site, ids),
            Screening(outcome, None, (because(f"It is {outcome}."),)),
        )
    assert night.studies()[held.uid].fate is StudyStatus.HELD
    batch_tables.print_batch(night.site, night.batch())
    printed = capsys.readouterr().out
    sum_of_fates = "4 found = 1 screened + 1 unsuitable + 1 failed + 0 not retrieved + 1 held"
    for text in (sum_of_fates, *night.studies(), "It is failed.", "came again with other content"):
        assert text in printed


def test_another_replica_resumes_a_batch_once_the_lease_of_a_dead_one_expires(open_night):
    night = open_night()
    studies = [night.study(seed) for seed in range(3)]
    night.request()
    night.puller.step(stopping=lambda: bool(input_rows(night.site)))
    with night.site.ledger.write() as tx:
        assert leases.take(tx, "batches", "of the dead replica", LEASE_SECONDS)
    other = Puller(night.site)
    assert (other.step(), len(input_rows(night.site))) == (False, 4)
    night.site.ledger.clock.advance(LEASE_SECONDS)
    assert other.step()
    assert [case_row(night.site, each.uid).revision for each in studies] == [1, 1, 1]
    assert not night.puller.step()


@pytest.mark.parametrize("protocol", ["get", "dicomweb"])
def test_a_pacs_that_is_down_for_a_while_costs_no_study(open_night, protocol):
    night = open_night(protocol)
    for seed in range(2):
        night.study(seed)
    night.request()
    night.puller.step(stopping=lambda: bool(input_rows(night.site)))
    night.pacs.kill()
    try:
        for _ in range(2 * MAX_RETRIEVAL_ATTEMPTS):
            night.retry()
        assert (night.batch().status, night.fates()) == ("waiting", {"pending": 2})
        with pytest.raises(RetryLater, match="Check that it is running"):
            try_pacs(night.site)
    finally:
        night.pacs.start()
    night.retry()
    decide_waiting(night.site)
    assert (night.fates(), night.batch().trouble) == ({"screened": 2}, "")
