"""Records as the API and the command line give them."""

from dataclasses import fields
from datetime import UTC, datetime
from functools import cache
from typing import Any

import orjson


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat("T", "seconds")


def as_json(value: object) -> bytes:
    """Dataclasses as objects, with each time (a field ending in `_at`) in ISO 8601."""
    return orjson.dumps(value, _plain, orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_NON_STR_KEYS)


def _plain(record: Any) -> dict[str, Any]:
    names, times = _names(record.__class__)
    values = {name: getattr(record, name) for name in names}
    return values | {name: iso_time(values[name]) for name in times if values[name] is not None}


@cache
def _names(record_type: Any) -> tuple[list[str], list[str]]:
    """Those of all the fields, and of the times. Raises TypeError unless it is a dataclass."""
    names = [field.name for field in fields(record_type)]
    return names, [name for name in names if name.rpartition("_")[2] == "at"]
