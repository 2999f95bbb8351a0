"""What a batch needs of a PACS, whichever protocol it speaks."""

import time
from collections.abc import Mapping, MutableSequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from fisherline.errors import RetryLater

MAX_MATCHES = 100_000  # in one answer


class Level(StrEnum):
    STUDY = "STUDY"
    SERIES = "SERIES"
    IMAGE = "IMAGE"


UID_OF = {
    Level.STUDY: "StudyInstanceUID",
    Level.SERIES: "SeriesInstanceUID",
    Level.IMAGE: "SOPInstanceUID",
}

Match = Mapping[str, str]
"""Values by keyword. In a query, an empty one asks for the attribute and matches anything."""


@dataclass(frozen=True, slots=True)
class Matches:
    by_uid: Mapping[str, Match]
    said_cut_off: bool = False


class Session(Protocol):
    """Whatever goes wrong is raised as `RetryLater`. After `Busy`, ask no more."""

    def find(self, level: Level, query: Match) -> Matches: ...

    def retrieve(self, study_uid: str, series_uid: str, image_uid: str = "") -> None:
        """Have a series, or one of its images, sent to intake."""


class Pacs(Protocol):
    def session(self) -> AbstractContextManager[Session]: ...


class RateLimit:
    """Spaces requests out, so that a batch never crowds the people who use the PACS."""

    def __init__(self, per_second: float) -> None:
        self._interval = 1 / per_second
        self._next_at = 0.0

    def wait(self) -> None:
        time.sleep(max(0, self._next_at - time.monotonic()))
        self._next_at = time.monotonic() + self._interval

    def pause(self, seconds: float) -> None:
        self._next_at = max(self._next_at, time.monotonic() + seconds)


def add_match(matches: dict[str, Match], level: Level, match: Match) -> None:
    uid = match[UID_OF[level]]
    if not uid:
        raise RetryLater(f"The PACS answered without a {UID_OF[level]}. Ask its vendor.")
    matches[uid] = match
    if len(matches) > MAX_MATCHES:
        raise RetryLater(f"The PACS has over {MAX_MATCHES:,} matches. It may be ignoring the date.")


def as_text(value: object) -> str:
    """One value or several, as text that any database and any later query can hold."""
    values = value if isinstance(value, MutableSequence) else [value]
    text = "\\".join(str(each).strip() for each in values if each is not None)
    return "".join(filter(str.isprintable, text[:256]))
