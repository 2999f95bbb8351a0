"""Finding every study of a day in a PACS that may cut its answers off without saying so.

An answer shorter than one already given was not cut off. Any other is checked by asking for it
again in parts: by the time of day, and by the end of the patient id.
"""

import re
import string
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from statistics import median_low

from fisherline.errors import RetryLater
from fisherline_services.ingest.batches.pacs import Level, Match, Matches, Session

MAX_QUERIES_A_DAY = 20_000
DOUBT = (
    "The PACS may have cut its answer off, and {} queries could not rule that out."
    " Raise its limit on query results, and run the batch again."
)

_LAST_SECOND = 86_399
_TIME = re.compile(r"(\d\d):?(\d\d)?:?(\d\d)?")
_ID_CHARACTERS = string.digits + string.ascii_letters + "-./"  # and any other that is met
_RETURNED = ("StudyInstanceUID", "AccessionNumber", "StudyTime", "PatientID", "ModalitiesInStudy")


@dataclass(frozen=True, slots=True)
class Found:
    accessions: dict[str, str]  # by Study Instance UID
    doubt: str


def find_studies(session: Session, day: date, modalities: Iterable[str]) -> Found:
    """The studies that have one of the modalities, or whose modalities the PACS does not give.

    We filter, since an archive that applies its limit before this filter, as Orthanc does, cuts
    answers off at lengths that say nothing about the limit.
    """
    search, wanted = _Search(session, day), {"", *modalities}
    try:
        doubt = "" if search.run() else DOUBT.format("narrower")
    except _OutOfQueries:  # trying again would end the same, and those found must be screened
        doubt = DOUBT.format(f"{MAX_QUERIES_A_DAY:,}")
    accessions = {
        uid: match["AccessionNumber"]
        for uid, match in search.found.items()
        if wanted.intersection(match["ModalitiesInStudy"].split("\\"))
    }
    return Found(accessions, doubt)


class _OutOfQueries(Exception):
    pass


class _Search:
    """Each way of splitting returns whether all of its parts were shown to be whole."""

    def __init__(self, session: Session, day: date) -> None:
        self.found: dict[str, Match] = {}
        self._found_again: set[str] = set()
        self._session = session
        self._query = {**dict.fromkeys(_RETURNED, ""), "StudyDate": f"{day:%Y%m%d}"}
        self._longest = 2  # no PACS stops at one match
        self._queries = 0

    def run(self) -> bool:
        first = self._ask()
        if self._is_whole(first):
            return True
        # Both, since a study may have no time, or no patient id.
        by_time = self._proves(first, lambda: self._by_time(0, _LAST_SECOND, first))
        by_patient = self._proves(first, lambda: self._by_patient("", first))
        return by_time or by_patient

    def _proves(self, whole: Matches, split: Callable[[], bool]) -> bool:
        """A PACS that does not understand the narrower queries may simply answer nothing."""
        self._found_again.clear()
        return split() and self._found_again.issuperset(whole.by_uid)

    def _by_time(self, start: int, end: int, answer: Matches) -> bool:
        if self._is_whole(answer):
            return True
        if start == end and not answer.by_uid:
            raise RetryLater("The PACS is out of resources for even the narrowest query.")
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
        self._queries += 1
        if self._queries > MAX_QUERIES_A_DAY:
            raise _OutOfQueries
        answer = self._session.find(Level.STUDY, {**self._query, **narrower})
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
