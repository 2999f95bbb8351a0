"""What any HTTP peer may ask of us."""

import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from fisherline.errors import RetryLater

LONGEST_WAIT_SECONDS = 3600


class Busy(RetryLater):
    """The peer has asked to be sent nothing for a while."""

    def __init__(self, cause: str, wait_seconds: float) -> None:
        super().__init__(f"{cause} It asks to wait {wait_seconds:.0f} s.")
        self.wait_seconds = wait_seconds


def wait_asked_for(status: int, headers: Mapping[str, str]) -> float:
    """The seconds in Retry-After (RFC 9110, 10.2.3), or 0. A 429 asks for one at least.

    A date is compared with the answer's own Date, since the peer's clock may differ from ours.
    """
    stated, seconds = headers.get("retry-after", "").strip(), 0.0
    if stated.replace(".", "", 1).isdecimal():
        seconds = float(stated)
    elif until := _moment(stated):
        seconds = until - (_moment(headers.get("date", "")) or time.time())
    return min(max(seconds, 1 if status == 429 else 0), LONGEST_WAIT_SECONDS)


def _moment(date: str) -> float | None:
    try:
        parts = parsedate_tz(date)
        return mktime_tz(parts) if parts else None
    except (ValueError, OverflowError):
        return None
