"""Records as the API and the command line give them."""

from dataclasses import fields, is_dataclass
from datetime import UTC, datetime
from typing import Any

import orjson


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat("T", "seconds")


def as_json(value: object) -> bytes:
    """Dataclasses as objects, with each time (a field ending in `_at`) in ISO 8601."""

    def plain(record: Any) -> dict[str, Any]:
        if not is_dataclass(record):
            raise TypeError(type(record))
        values = {field.name: getattr(record, field.name) for field in fields(record)}
        return values | {
            name: iso_time(seconds)
            for name, seconds in values.items()
            if name.rpartition("_")[2] == "at" and seconds is not None
        }

    return orjson.dumps(value, plain, orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_NON_STR_KEYS)
