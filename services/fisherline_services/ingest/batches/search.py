"""Finding every study of a day in a PACS that may cut its answers off without saying so.

An answer shorter than another that the PACS gives was not cut off. So the day's is compared with
the answer for several days. Failing that, it is asked for again in parts: by the time of day, and
by the end of the patient id. Nothing is remembered between searches, as the limit may change.
"""

import re
import string
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import median_low

from fisherline.errors import RetryLater
from fisherline.logs import log
from fisherline.peers.http import Busy
from fisherline_services.ingest.batches.pacs import Level, Match, Matches, Session

MAX_QUERIES_A_DAY = 20_000
MAX_FAILED_QUERIES = 3  # in one way of splitting
DAYS_AROUND = (1, 7, 90)
DOUBT = "The PACS may have more studies than it gave: {}, and run the batch again."

_OUT_OF_RESOURCES = "The PACS is out of resources, even for narrower queries."
_LAST_SECOND = 86_399
_TIME = re.compile(r"(\d\d):?(\d\d)?:?(\d\d)?")
_ID_CHARACTERS = string.digits + string.ascii_letters + "-./"  # and any other that is met
_RETURNED = ("StudyInstanceUID", "AccessionNumber", "StudyTime", "PatientID", "ModalitiesInStudy")


@dataclass(frozen=True, slots=True)
class Found:
    accessions: dict[str, str]  # by Study Instance UID
    doubt: str
    busy: Busy | None = None  # which ended the search


def find_studies(session: Session, day: date, modalities: Iterable[str]) -> Found:
    """The studies that have one of the modalities, or whose modalities the PACS does not give.

    We filter, since an archive that applies its limit before this filter, as Orthanc does, cuts
    answers off at lengths that say nothing about the limit.
    """
    search, wanted = _Search(session, day), {"", *modalities}
    doubt, busy = "", None
    try:
        if not search.run():
            doubt = (
                "it refused or failed the queries that check this. See its log"
                if search.any_failed
                else "narrower queries could not rule that out. Raise its limit on query results"
            )
    except _OutOfQueries:  # trying again would end the same, and those found must be screened
        doubt = f"{MAX_QUERIES_A_DAY:,} queries could not rule that out. Raise its limit on results"
    except Busy as error:
        if not search.found:
            raise
        doubt, busy = "it was too busy to check this. Lower batch.requests_per_second", error
    accessions = {
        uid: match["AccessionNumber"]
        for uid, match in search.found.items()
        if wanted.intersection(match["ModalitiesInStudy"].split("\\"))
    }
    return Found(accessions, doubt and DOUBT.format(doubt), busy)


class _OutOfQueries(Exception):
    pass


class _KeepsFailing(Exception):
    pass


class _Search:
    """Each way of splitting returns whether all of its parts were shown to be whole."""

    def __init__(self, session: Session, day: date) -> None:
        self.found: dict[str, Match] = {}
        self._found_again: set[str] = set()
        self.any_failed = False
        self._answered = self._failed = 0  # in this way of splitting
        self._session = session
        self._day = day
        self._query = {**dict.fromkeys(_RETURNED, ""), "StudyDate": f"{day:%Y%m%d}"}
        self._longest = 2  # no PACS stops at one match
        self._queries = 0

    def run(self) -> bool:
        first = self._keep(self._session.find(Level.STUDY, self._query))
        if self._is_whole(first) or self._proves(Matches({}), lambda: self._by_more_days(first)):
            return True
        # Both, since a study may have no time, or no patient id.
        by_time = self._proves(first, lambda: self._by_time(0, _LAST_SECOND, first))
        by_patient = self._proves(first, lambda: self._by_patient("", first))
        if not (self.found or by_time or by_patient):
            raise RetryLater(_OUT_OF_RESOURCES)
        return by_time or by_patient

    def _proves(self, whole: Matches, split: Callable[[], bool]) -> bool:
        """A PACS that does not understand the narrower queries may fail, or answer nothing."""
        self._found_again.clear()
        self._answered = self._failed = 0
        try:
            return split() and not self._failed and self._found_again.issuperset(whole.by_uid)
        except _KeepsFailing:
            return False

    def _by_more_days(self, first: Matches) -> bool:
        for days in () if first.said_cut_off else map(timedelta, DAYS_AROUND):
            wider = self._try(StudyDate=f"{self._day - days:%Y%m%d}-{self._day + days:%Y%m%d}")
            if wider.by_uid.keys() != first.by_uid.keys():
                day = self._query["StudyDate"]
                self.found |= {uid: e for uid, e in wider.by_uid.items() if e["StudyDate"] == day}
                return len(self.found) == len(first.by_uid) < len(wider.by_uid)
        return False

    def _by_time(self, start: int, end: int, answer: Matches) -> bool:
        if self._is_whole(answer):
            return True
        if start == end and not answer.by_uid:
            if not self.found:
                raise RetryLater(_OUT_OF_RESOURCES)
            self.any_failed = True
            raise _KeepsFailing
        times = [_second(match["StudyTime"]) for match in answer.by_uid.values()]
        within = [each for each in times if each is not None and start <= each <= end]
        if len(within) < len(times):  # the PACS does not match on time
            return False
        if start == end:
            return self._by_patient("", answer, StudyTime=_range(start, end))
        middle = median_low(within) if within else (start + end) // 2
        parts = ((start, middle - 1), (middle, middle), (middle + 1, end))
        sure = True
        for first, last in parts:
            if first <= last:
                sure &= self._by_time(first, last, self._ask(StudyTime=_range(first, last)))
        return sure

    def _by_patient(self, ending: str, answer: Matches, **within: str) -> bool:
        if self._is_whole(answer):
            return True
        ids = {match["PatientID"] for match in answer.by_uid.values()}
        understood = all(each.lower().endswith(ending.lower()) for each in ids)
        if len(ids) == 1 or (ending and not ids) or not understood:
            return False
        if ending:
            self._ask(PatientID=ending, **within)
        met = {each[: len(each) - len(ending)][-1:] for each in ids} - {"", "*", "?", "\\", ","}
        sure = True
        for longer in sorted(character + ending for character in met.union(_ID_CHARACTERS)):
            sure &= self._by_patient(longer, self._ask(PatientID=f"*{longer}", **within), **within)
        return sure

    def _ask(self, **narrower: str) -> Matches:
        return self._keep(self._try(**narrower))

    def _try(self, **keys: str) -> Matches:
        """A query that fails counts as empty, and its way of splitting then proves nothing."""
        self._queries += 1
        if self._queries > MAX_QUERIES_A_DAY:
            raise _OutOfQueries
        try:
            answer = self._session.find(Level.STUDY, {**self._query, **keys})
        except Busy:
            raise
        except RetryLater as error:
            log.warning("query failed", by=sorted(keys), error=error)
            self.any_failed = True
            self._failed += 1
            if not self._answered or self._failed == MAX_FAILED_QUERIES:
                raise _KeepsFailing from error
            return Matches({})
        self._answered += 1
        return answer

    def _keep(self, answer: Matches) -> Matches:
        self.found |= answer.by_uid
        self._found_again.update(answer.by_uid)
        self._longest = max(self._longest, len(answer.by_uid))
        return answer

    def _is_whole(self, answer: Matches) -> bool:
        return not answer.said_cut_off and len(answer.by_uid) < self._longest


def _second(time: str) -> int | None:
    parts = _TIME.match(time)
    if parts is None:
        return None
    hours, minutes, seconds = map(int, parts.groups("0"))
    return hours * 3600 + minutes * 60 + seconds


def _range(first: int, last: int) -> str:
    """Archives compare times as text, so 0900 and 090000.5 must both fall within 09:00:00."""

    def clock(second: int) -> str:
        return f"{second // 3600:02}{second // 60 % 60:02}{second % 60:02}"

    return f"{clock(first).removesuffix('00')}-{clock(last)}.999999"
