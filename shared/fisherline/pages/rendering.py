"""Jinja, set up once: text is escaped and a misspelt name is an error."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from fisherline import NOTICE

MISSING = "–"
SCORE_PLACES = 3
NAMES_LISTED = 8
AUC_MEANING = (
    "AUC (area under the ROC curve) is the chance that a positive case scores higher than a"
    " negative one: 0.5 is guessing, and 1 is perfect."
)


def render(package: str, template: str, **context: object) -> str:
    """Fill in a template from `<package>/templates`, which may extend the shared ones."""
    return environment(package).get_template(template).render(context)


@cache
def environment(package: str) -> Environment:
    pages = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("fisherline.pages")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    pages.globals.update(AUC_MEANING=AUC_MEANING, NOTICE=NOTICE, utc_now=lambda: datetime.now(UTC))
    pages.filters.update(
        count=count, decimal=decimal, duration=duration, percent=percent, score=score
    )
    return pages


def count(value: float | None, noun: str = "", plural: str = "") -> str:
    """`1,200`, or with a noun `1 case` and `1,200 cases`."""
    if not noun:
        return _formatted(value, ",.0f")
    return f"{count(value)} {noun if value == 1 else plural or noun + 's'}"


def decimal(value: float | None, places: int = 2) -> str:
    return _formatted(value, f"z,.{places}f")


def score(value: float | None) -> str:
    """Never rounded to 0 or 1, which would claim a certainty that no model has."""
    least = 10**-SCORE_PLACES
    if value is not None and value < least:
        return f"<{least}"
    if value is not None and value > 1 - least:
        return f">{1 - least}"
    return decimal(value, SCORE_PLACES)


def duration(seconds: float) -> str:
    """`40 s`, `12 min`, `5 h` or `3 days`: the largest unit of which there are at least two."""
    for length, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def percent(share: float | None, places: int = 0) -> str:
    return _formatted(share, f"z.{places}%")


def some_names(names: Iterable[str]) -> str:
    different = list(dict.fromkeys(names))
    more = len(different) - NAMES_LISTED
    return ", ".join(different[:NAMES_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _formatted(value: float | None, form: str) -> str:
    return MISSING if value is None or math.isnan(value) else format(value, form).replace("-", "−")
