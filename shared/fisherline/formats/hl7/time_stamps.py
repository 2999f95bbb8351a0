"""Times as HL7 and DICOM state them, which may have no time of day and no zone."""

import re
from datetime import datetime, tzinfo

_STAMP = re.compile(r"([12]\d{7}(?:\d\d){0,3})(?:\.\d*)?([+-](?:0\d|1[0-4])[0-5]\d)?", re.ASCII)


def valid_time_stamp(text: str) -> str:
    """YYYYMMDD[HH[MM[SS]]][+ZZZZ], or empty if the text does not name a day."""
    parts = _STAMP.fullmatch(text)
    try:
        return parts[1] + (parts[2] or "") if parts and _moment(parts) else ""
    except ValueError:
        return ""


def iso_time_stamp(stamp: str, usual_zone: tzinfo | None) -> str:
    """ISO 8601. A time of day in an unknown zone is left out, as FHIR requires."""
    parts = _STAMP.fullmatch(stamp)
    if parts is None:
        return ""
    moment = _moment(parts)
    zone = moment.tzinfo or usual_zone
    has_time = len(parts[1]) > len("YYYYMMDD")
    return (moment.replace(tzinfo=zone) if has_time and zone else moment.date()).isoformat()


def _moment(parts: re.Match[str]) -> datetime:
    return datetime.fromisoformat(f"{parts[1][:8]}T{parts[1][8:]:0<6}{parts[2] or ''}")
