"""The templates of the dashboard, and of the documents that share its parts."""

import html
import re
from collections.abc import Iterable, Mapping
from functools import cache

from jinja2 import Environment
from markupsafe import Markup, escape

from fisherline.domain.kinds import KINDS
from fisherline.domain.patients import names
from fisherline.ledger.browsing.case_details import Case
from fisherline_services.results.presentation import templates

_LONGEST_WORD = 24
_LONG_WORD_OR_ID = re.compile(rf"(\S{{{_LONGEST_WORD + 1},}}|(?<!\S)(?=\S*\d)\S*-\S+)")
_SPAN = Markup('<span class="{}">{}</span>')


@cache
def page_templates() -> Environment:
    pages = templates()
    pages.filters.update(
        day=_day,
        identifier_cells=_identifier_cells,
        text=_text,
        known_as=_known_as,
        person=names.shown,
        with_code=_with_code,
        words=_words,
    )
    return pages


def _day(dicom_date: str) -> str:
    is_date = len(dicom_date) == 8 and dicom_date.isdecimal()
    return f"{dicom_date[:4]}-{dicom_date[4:6]}-{dicom_date[6:]}" if is_date else dicom_date


def _identifier_cells(described: Mapping[str, str], shown: Iterable[str]) -> Markup:
    """Not a macro, which would be slow in a report of 100,000 rows."""
    cells = ""
    for name in shown:
        text = _day(described.get(name, "")) if name == "study_date" else described.get(name, "")
        cells += f' <span class="{name}">{html.escape(text)}</span>'
    return Markup(cells)


def _known_as(case: Case) -> str:
    return case.accession if KINDS[case.kind].known_by_accession and case.accession else case.key


def _text(text: object) -> Markup:
    """Users' text. An id stays on one line, unless it is too long for any column."""
    return Markup().join(
        _SPAN.format("long-word" if len(each) > _LONGEST_WORD else "nowrap", each)
        if n % 2
        else each
        for n, each in enumerate(_LONG_WORD_OR_ID.split(str(text)))
    )


def _with_code(text: str) -> Markup:
    """Our messages put commands between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize()
