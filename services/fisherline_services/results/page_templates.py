"""The templates of the dashboard, and of the documents that share its parts."""

import re
from functools import cache

from jinja2 import Environment
from markupsafe import Markup, escape

from fisherline.domain.kinds import KINDS
from fisherline.domain.patients import names
from fisherline.ledger.browsing.case_details import Case
from fisherline_services.results.presentation import templates


@cache
def page_templates() -> Environment:
    pages = templates()
    pages.filters.update(
        day=_day, known_as=_known_as, person=names.shown, with_code=_with_code, words=_words
    )
    return pages


def _day(dicom_date: str) -> str:
    return re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", dicom_date)


def _known_as(case: Case) -> str:
    return case.accession if KINDS[case.kind].known_by_accession and case.accession else case.key


def _with_code(text: str) -> Markup:
    """Our messages put commands between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize()
