"""What a repeated batch notices in a real Orthanc, and what it leaves there."""

import time
from itertools import islice

import pydicom
import pytest
from pydicom import uid

from fisherline.errors import RetryLater
from fisherline.formats.dicom import read_submission
from fisherline_services.ingest.batches import dimse
from fisherline_services.ingest.batches.pacs import Level, Matches
from fisherline_services.ingest.dispatch import Dispatcher
from tests.support.commands import command
from tests.support.destinations import drain, start_couriers
from tests.support.hl7 import merge, tell
from tests.support.nights import every_protocol
from tests.support.pushing import altered, input_rows, refusal_rows
from tests.support.rejection_notes import in_use, note_for, objects_in, uid_of
from tests.support.sites import case_row, decide_waiting, receive


@pytest.fixture(params=["sqlite and get", "postgresql and dicomweb"])
def night(request, open_night):
    database, _, protocol = request.param.split()
    url = request.getfixturevalue("postgres").new_ledger() if database == "postgresql" else None
    return reporting(open_night(protocol, database_url=url))


def reporting(night):
    night.out = night.folder / "out"
    to = {"name": "out", "url": night.out.as_uri(), "send": ["cad-sr"]}
    night.couriers = start_couriers(night.site, to)
    return night


def run(night, days_later=0):
    """The patient and heading of each report so far."""
    night.site.ledger.clock.advance(days_later * 86_400)
    night.pull()
    night.site.ledger.clock.advance(night.site.settings.ingest.quiet_seconds)
    Dispatcher(night.site).tick()
    decide_waiting(night.site)
    drain(night.couriers)
    reports, _ = objects_in(night.out)
    return [(each.PatientID, each.SeriesDescription.rpartition(": ")[2]) for each in reports]


def delete(night, *paths):
    for path in paths:
        for instance in night.pacs.instances(SOPInstanceUID=uid_of(path)):
            night.pacs.rest.delete(f"/instances/{instance}").raise_for_status()


def refile(night, *paths, **attributes):
    delete(night, *paths)
    for path in paths:
        night.pacs.put(altered(path, **attributes))


def test_a_deleted_image_leaves_its_case_and_returns_when_the_pacs_has_it_again(night):
    first, *rest = night.study(1).paths
    run(night)
    delete(night, first)
    assert len(run(night)) == 2 and in_use(night.site) == set(map(uid_of, rest))
    night.pacs.put(first)
    assert len(run(night)) == 3 and len(in_use(night.site)) == 4
    assert night.fates() == {"screened": 1}


def test_an_image_moved_to_another_study_is_in_that_case_alone(night):
    wrong, right = night.study(1), night.study(2, views=3)
    run(night)
    header = pydicom.dcmread(right.paths[0])
    moved = {
        name: header[name].value for name in ("PatientID", "StudyInstanceUID", "PatientBirthDate")
    }
    refile(night, wrong.paths[3], SeriesInstanceUID="2.25.5", **moved)
    run(night)
    rows = [row for row in input_rows(night.site) if row.name == uid_of(wrong.paths[3])]
    assert {row.case_id: row.standing for row in rows} == {
        case_row(night.site, wrong.uid).id: "retired",
        case_row(night.site, right.uid).id: "current",
    }


def test_a_study_given_to_another_patient_is_withdrawn_rejected_and_reported_anew(night):
    study = night.study(1)
    ((patient, outcome),) = run(night)
    refile(night, *study.paths, PatientID="RIGHT", PatientName="Right^Rita")
    assert run(night)[1:] == [(patient, "withdrawn"), ("RIGHT", outcome)]
    reports, (note,) = objects_in(night.out)
    assert (note.PatientID, reports[-1].PatientName) == (patient, "Right^Rita")
    assert night.fates() == {"screened": 1}

    tell(night.site, merge("RIGHT", into="SURVIVOR"))
    refile(night, *study.paths, PatientID="SURVIVOR")
    assert run(night)[3:] == [("SURVIVOR", outcome)]


def test_a_pushed_study_that_the_pacs_has_under_another_patient_is_held(open_night):
    night = open_night()
    study = night.study(1, views=0)
    receive(night.site, *map(read_submission, study.paths))
    refile(night, *study.paths, PatientID="OTHER")
    night.pull()
    assert night.fates() == {"held": 1}


def test_a_deleted_study_is_withdrawn_unless_the_answer_is_empty(night):
    gone, stays = night.study(1), night.study(2)
    run(night)
    delete(night, *gone.paths, *stays.paths)
    assert len(run(night, days_later=1)) == 2
    night.pacs.put(*stays.paths)
    assert run(night, days_later=1)[2:] == [
        (case_row(night.site, gone.uid).patient_id, "withdrawn")
    ]
    assert night.fates() == {"screened": 1, "withdrawn": 1}


def test_an_old_study_that_was_purged_stays_but_one_image_of_it_can_be_deleted(night):
    purged, all_but_raw, corrected = (night.study(seed, views=2) for seed in range(3))
    night.pacs.put(altered(all_but_raw.paths[2], PresentationIntentType="FOR PROCESSING"))
    run(night)
    before = in_use(night.site)
    delete(night, *purged.paths, *all_but_raw.paths[:2], corrected.paths[0])
    assert len(run(night, days_later=400)) == 4
    assert before - in_use(night.site) == {uid_of(corrected.paths[0])}


def test_an_old_study_that_has_new_uids_is_withdrawn(open_night):
    night = reporting(open_night())
    study = night.study(1, views=1)
    run(night)
    new = {f"{level}InstanceUID": f"{study.uid}.9" for level in ("Study", "Series", "SOP")}
    refile(night, study.paths[0], PatientID="RIGHT", **new)
    run(night, days_later=4)
    assert in_use(night.site) == {f"{study.uid}.9"}


def test_nothing_is_removed_for_a_listing_that_is_silently_cut_off_or_never_had_it(
    open_night, monkeypatch
):
    def find(session, level, query, real=dimse._Session.find):
        return Matches(dict(islice(real(session, level, query).by_uid.items(), 2)))

    night = reporting(open_night())
    study = night.study(1)
    receive(night.site, read_submission(altered(study.paths[0], SOPInstanceUID="2.25.8")))
    run(night)
    monkeypatch.setattr(dimse._Session, "find", find)
    assert len(run(night)) == 1 and len(in_use(night.site)) == 5


@pytest.mark.parametrize("answer", [Matches({}), Matches({}, said_cut_off=True), RetryLater("No.")])
def test_nothing_is_removed_if_the_pacs_cannot_confirm_it(open_night, monkeypatch, answer):
    def find(session, level, query, real=dimse._Session.find):
        if level is not Level.IMAGE or not query["SOPInstanceUID"]:
            return real(session, level, query)
        if isinstance(answer, Exception):
            raise answer
        return answer

    night = reporting(open_night())
    study = night.study(1)
    run(night)
    delete(night, study.paths[0])
    monkeypatch.setattr(dimse._Session, "find", find)
    assert len(run(night)) == 1 and night.fates() == {"screened": 1}


@every_protocol
def test_a_batch_follows_rejection_notes_and_retrieves_no_volume(open_night, protocol):
    night = reporting(open_night(protocol))
    study, only_volumes = night.study(1, views=3), night.study(2, views=0)
    volume = {"SOPClassUID": uid.BreastTomosynthesisImageStorage, "NumberOfFrames": 40}
    night.pacs.put(altered(study.paths[3], **volume))  # in the series of the other views
    night.pacs.put(altered(only_volumes.paths[0], **volume), note_for(study.paths[0]))
    run(night)
    assert {row.name for row in input_rows(night.site)} == set(map(uid_of, study.paths[1:3]))
    night.pacs.put(note_for(study.paths[1]), note_for(study.paths[2], title="113000"))
    assert len(run(night)) == 2 and in_use(night.site) == {uid_of(study.paths[2])}
    assert night.fates() == {"screened": 1, "unsuitable": 1} and not refusal_rows(night.site)
    assert "only tomosynthesis" in night.studies()[only_volumes.uid].cause


@pytest.mark.slow
def test_images_whose_retention_expired_stay_in_their_case(open_night):
    night = reporting(open_night())
    study = night.study(1)
    run(night)
    receive(night.site, read_submission(note_for(study.paths[0], title="113039")))
    delete(night, study.paths[0])
    assert len(run(night)) == 1


def test_a_pull_of_an_old_day_amends_what_was_sent_and_holds_back_the_rest(night):
    sent = night.study(1, views=3)
    run(night)
    night.pacs.put(sent.paths[3])
    late = night.study(2)
    assert len(run(night, days_later=4)) == 2 and night.fates() == {"screened": 2}
    assert "only by `fisherline delivery send`" in command(night.site, "batch", "show")
    assert "read batch" in command(night.site, "audit")
    days = ("--from", night.day, "--until", night.day)
    assert "out: 1." in command(
        night.site, "delivery", "send", "--destination", "out", *days, "--yes"
    )
    night.site.ledger.clock.now = time.time() + 1  # the command queued them by the real clock
    assert run(night)[2][0] == case_row(night.site, late.uid).patient_id
