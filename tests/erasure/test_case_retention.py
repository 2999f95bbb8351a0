"""Retention of whole cases, which removes them as an erasure does."""

from dataclasses import replace

import pytest

from fisherline.domain.verdicts import Outcome, Screening
from fisherline.ledger.storage import expiry
from fisherline.settings.storage import StorageSettings
from fisherline.upkeep.retention import DAY_SECONDS, Pass
from tests.support import hl7
from tests.support.commands import command
from tests.support.dashboard import audited, hold
from tests.support.destinations import drain, start_couriers
from tests.support.erasure import OLGA, ZELDA, Exam, decide_with_pictures, rows, traces
from tests.support.sites import correct, current_verdicts, decide_waiting, receive, specimen
from tests.support.upkeep import faults, name_of, stored, tidy_after, with_models

DAYS = 60


def keeping(site, days=DAYS, **more):
    storage = StorageSettings(case_retention_days=days, **more)
    return replace(site, settings=site.settings.model_copy(update={"storage": storage}))


def keys(site):
    return [row.key for row in rows(site)["cases"] if not row.canary]


def test_a_case_goes_whole_and_the_patients_later_one_stays(any_site, tmp_path):
    site, exam = keeping(with_models(any_site), retention_days=DAYS - 10), Exam.of(ZELDA, tmp_path)
    hl7.tell(site, hl7.order("SP-88123", placer="PL-88124", patient=ZELDA.id))
    receive(site, *exam.views, specimen("SP-88123", b"old rows"))
    decide_with_pictures(site)
    assert tidy_after(site, DAYS - 1).whole_cases == 0
    receive(site, specimen("LATER", b"later", patient=ZELDA))
    decide_with_pictures(site)

    assert tidy_after(keeping(site, None), 1).whole_cases == 0
    assert tidy_after(site, 0, dry_run=True).whole_cases == 2 and len(keys(site)) == 3
    assert tidy_after(site, 0).whole_cases == 2

    assert [each["key"] for each in current_verdicts(site, history=True)] == ["LATER"]
    assert stored(site) == {name_of(b"later")} and faults(site) == []
    words = {exam.key, exam.views[0].input.id, "SP-88123", "PL-88124"}
    assert [each for each in traces(site, words) if "." not in each[1]] == []
    assert audited(site, action="expire cases")[0].case_ids == [1, 2]


def test_a_case_that_is_open_held_failed_or_owes_a_report_stays(site, tmp_path):
    lab = {"name": "lab", "url": tmp_path.as_uri(), "send": ["oru"], "kinds": ["cytology"]}
    receive(with_models(site), specimen("DONE", b"done"))
    decide_waiting(site)
    receive(site, specimen("FAILED", b"failed"))
    decide_waiting(site, Screening(Outcome.FAILED, None))
    couriers = start_couriers(site, lab)
    for key in ("WAITS FOR ITS ORDER", "PENDING"):
        drain(couriers)
        receive(site, specimen(key, key.encode()))
        decide_waiting(site)
    hold(site, tmp_path, "HELD")
    receive(site, specimen("SCREENING", b"screening"))
    before, site = keys(site), keeping(site, 1)

    assert tidy_after(site, site.settings.ingest.close_after_days - 1).whole_cases == 0
    assert tidy_after(site, 10_000).whole_cases == 1

    assert keys(site) == before[1:] and faults(site) == []
    tidy_after(site, 1)
    assert name_of(b"done") not in stored(site)


def test_an_input_that_has_moved_to_a_later_case_stays_there(site):
    site = keeping(with_models(site))
    receive(site, specimen("OLD", b"moved", patient=OLGA))
    correct(site, 1, "split", inputs=[1], key="NEW")
    site.ledger.clock.advance(DAYS * DAY_SECONDS)
    decide_waiting(site)
    assert tidy_after(site, 1).whole_cases == 1
    tidy_after(site, 1)
    assert keys(site) == ["NEW"] and stored(site) == {name_of(b"moved")} and faults(site) == []


def test_each_step_removes_a_bounded_number(site, monkeypatch):
    monkeypatch.setattr(expiry, "ROWS_AT_ONCE", 2)
    receive(site := keeping(with_models(site)), *(specimen(key, key.encode()) for key in "ABCDE"))
    decide_waiting(site)
    site.ledger.clock.advance((DAYS + 1) * DAY_SECONDS)
    assert sorted({len(keys(site)) for _ in Pass(site).steps()}) == [0, 1, 3, 5]
    assert tidy_after(site, 1000).whole_cases == 0 and stored(site) == set()


@pytest.mark.parametrize(("options", "left"), [(["--dry-run"], ["A"]), ([], [])])
def test_the_command_says_how_many_go(site, monkeypatch, options, left):
    site.ledger.clock.advance(-(DAYS + 1) * DAY_SECONDS)
    receive(with_models(site), specimen("A"))
    decide_waiting(site)
    monkeypatch.setenv("FISHERLINE_STORAGE__CASE_RETENTION_DAYS", str(DAYS))
    assert "deleted: 1\n" in command(site, "retention", *options).split("Whole cases")[1]
    assert keys(site) == left
