"""Finding all of a day's studies in archives that cut their answers off."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fisherline.errors import RetryLater
from fisherline.peers.http import Busy
from fisherline_services.ingest.batches import pacs, search
from fisherline_services.ingest.batches.pacs import Matches, RateLimit
from fisherline_services.ingest.batches.search import find_studies
from tests.support.sites import Clock


@dataclass
class Archive:
    studies: list[tuple[str, str]]  # time and patient id
    limit: int
    times: str = "matches"  # or "ignores", or "finds nothing"
    wildcards: bool = True
    refuses: bool = False  # gives nothing of an answer that is too long, and says so
    other_days: int = 0  # the studies that it has of the week around
    fails: Callable = lambda query, number: None  # gives the error for a query
    queries: int = 0

    def find(self, level, query):
        self.queries += 1
        if error := self.fails(query, self.queries):
            raise error
        matches = [
            (f"2.25.{number}", {**query, "StudyTime": time, "PatientID": patient})
            for number, (time, patient) in enumerate(self.studies)
            if self._has_time(time, query["StudyTime"]) and self._is(patient, query["PatientID"])
        ]
        if query["StudyDate"] == "20260223-20260309":
            matches += [(f"2.26.{n}", query) for n in range(self.other_days)]
        if self.refuses and len(matches) > self.limit:
            return Matches({}, said_cut_off=True)
        return Matches(dict(matches[: self.limit]))

    def _has_time(self, time, wanted):
        first, _, last = wanted.partition("-")
        if not wanted or self.times == "ignores":
            return True
        return self.times == "matches" and first <= time <= last

    def _is(self, patient, wanted):
        return not wanted or (fnmatchcase(patient, wanted) if self.wildcards else patient == wanted)

    def search(self):
        found = find_studies(self, date(2026, 3, 2), ["MG"])
        return len(found.accessions), bool(found.doubt)


def clinic(count):
    return [(f"{8 + n // 60:02}{n % 60:02}00", f"H{7919 * n}") for n in range(count)]


_TIMES = st.times().map(lambda time: f"{time:%H%M%S.%f}") | st.sampled_from(["", "0900", "090000"])


@given(st.lists(_TIMES, max_size=40), st.integers(2, 12), st.sampled_from(["matches", "ignores"]))
def test_every_study_is_found_whatever_the_limit_and_the_times(times, limit, matching):
    studies = [(time, f"P{37 * number}") for number, time in enumerate(times)]
    assert Archive(studies, limit, matching).search() == (len(studies), False)


@given(st.integers(0, 30), st.integers(2, 20), st.integers(0, 30))
def test_the_studies_of_other_days_prove_only_what_is_true(count, limit, other_days):
    assert Archive(clinic(count), limit, other_days=other_days).search() == (count, False)


def test_a_longer_answer_for_several_days_spares_the_narrower_queries():
    archive = Archive(clinic(600), limit=1000, other_days=2000)
    assert (archive.search(), archive.queries) == ((600, False), 3)


def refusing(*keys):
    def fails(query, _):
        return any(re.search(r"[-*]", query[key]) for key in keys) and RetryLater("Status C000.")

    return fails


@pytest.mark.parametrize("key", ["StudyDate", "StudyTime", "PatientID"])
def test_an_archive_that_refuses_one_kind_of_query_is_asked_another(key):
    assert Archive(clinic(600), limit=100, fails=refusing(key)).search() == (600, False)


def test_an_archive_that_refuses_every_check_gives_its_studies_with_a_doubt():
    archive = Archive(clinic(600), limit=100, fails=refusing("StudyDate", "StudyTime", "PatientID"))
    assert (archive.search(), archive.queries) == ((100, True), 4)


@given(st.sets(st.integers(2, 90), max_size=8), st.integers(2, 200), st.booleans())
def test_failed_queries_never_lose_a_study_without_a_doubt(some, all_from, is_busy):
    error = Busy("No.", 60) if is_busy else RetryLater("No.")

    def fails(_, number):
        return (number in some or number >= all_from) and error

    found, doubt = Archive(clinic(40), limit=12, fails=fails).search()
    assert found == 40 or (found >= 12 and doubt)


def test_an_archive_with_no_limit_is_asked_for_each_part_once():
    archive = Archive(clinic(600), limit=10**6)
    assert archive.search() == (600, False)
    assert archive.queries < 80


@pytest.mark.parametrize("quirk", [{"wildcards": False}, {"times": "finds nothing"}])
def test_one_way_of_narrowing_a_query_is_enough(quirk):
    assert Archive(clinic(600), limit=100, **quirk).search() == (600, False)


def test_an_archive_that_refuses_long_answers_is_asked_for_short_ones():
    assert Archive(clinic(600), limit=100, refuses=True).search() == (600, False)


@pytest.mark.parametrize("times", ["ignores", "finds nothing"])
def test_when_no_query_can_be_narrowed_the_batch_says_so(times):
    assert Archive(clinic(600), limit=100, times=times, wildcards=False).search() == (100, True)


def test_when_the_queries_run_out_the_studies_found_are_kept_with_a_doubt(monkeypatch):
    monkeypatch.setattr(search, "MAX_QUERIES_A_DAY", 20)
    found, doubt = Archive(clinic(200), limit=5).search()
    assert 5 < found < 200
    assert doubt


def test_an_archive_that_refuses_everything_is_tried_again_later():
    archive = Archive([], limit=-1, refuses=True)
    with pytest.raises(RetryLater, match="out of resources"):
        archive.search()
    assert archive.queries < 25


def test_requests_keep_to_the_rate_and_a_pause_earns_no_burst(monkeypatch):
    clock, sent_at = Clock(), []
    monkeypatch.setattr(pacs, "time", SimpleNamespace(monotonic=clock, sleep=clock.advance))
    clock.now, pace = 0, RateLimit(per_second=4)
    for pause in (0, 0, 0, 10, 0):
        clock.advance(pause)
        pace.wait()
        sent_at.append(clock())
    assert sent_at == [0, 0.25, 0.5, 10.5, 10.75]
