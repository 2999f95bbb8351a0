"""The accuracy report of a ledger, for `outcomes show`, the API and the Models page."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Annotated

from fastapi import Depends, HTTPException, Query
from markupsafe import Markup
from pydantic import BeforeValidator

from fisherline.domain.cases import Kind
from fisherline.ledger.access.audit import Actor
from fisherline.ledger.monitoring import performance
from fisherline.ledger.monitoring.performance import Performance, Selection
from fisherline.pages import render
from fisherline.pages.accuracy import (
    Table,
    accuracy_html,
    accuracy_table,
    accuracy_text,
    table_text,
)
from fisherline.site import Site
from fisherline_services.results import audited_reads

_PACKAGE = "fisherline_services.results"
_Day = Annotated[
    date | None, BeforeValidator(lambda text: text or None)
]  # a form may leave it empty


def _study_dates(
    first: Annotated[_Day, Query(alias="from", description="The first study date.")] = None,
    until: Annotated[_Day, Query(description="The last study date.")] = None,
) -> Selection:
    if first and until and until < first:
        raise HTTPException(422, "until: It must be the first study date or a later one.")
    return Selection(first, until)


StudyDates = Annotated[Selection, Depends(_study_dates)]


def read(
    site: Site,
    actor: Actor,
    selection: Selection,
    kind: Kind | None = None,
    model: str | None = None,
) -> list[Performance]:
    """The exams with no score are listed by name, so reading those is audited."""
    with site.ledger.read() as tx:
        found = performance.reports(tx, selection, kind, model)
    if any(each.unscored for each in found):
        named = (case_id for each in found for case_id in each.unscored_cases)
        audited_reads.seen(site, actor, "read outcomes", case_ids=named)
    return found


def as_text(found: Performance) -> str:
    parts = [f"{found.kind.capitalize()}. {_scope(found)}"]
    if found.overall.cases:
        parts += [accuracy_text(found), *map(table_text, _by_model(found))]
    else:
        parts += found.notes
    return "\n\n".join(parts)


def as_html(found: Performance) -> Markup:
    """A part of a page."""
    body = accuracy_html(found) if found.overall.cases else None
    context = {"found": found, "scope": _scope(found), "body": body, "tables": _by_model(found)}
    return Markup(render(_PACKAGE, "outcomes_part.html", **context))


def as_document(site: Site, reports: Sequence[Performance]) -> str:
    parts = {each.kind: as_html(each) for each in reports}
    return render(_PACKAGE, "outcomes.html", parts=parts, source=f"the ledger {site.ledger.place}")


def _scope(found: Performance) -> str:
    ends = {"from": found.first_day, "until": found.last_day}
    dates = " ".join(f"{word} {day}" for word, day in ends.items() if day)
    words = f"Study dates {dates}." if dates else "All study dates."
    if not found.overall.cases:
        return f"{words} No case among them has a final diagnosis that counts."
    if len(models := [name for name in found.by_model if name]) == 1:
        words += f" Model {models[0][:12]}."
    shares = found.verified, found.verified_of_flagged, found.verified_of_others
    return words + (
        " {} cases with a verdict have a final diagnosis: {} flagged cases and {} others."
    ).format(*(f"{each.count:,} of {each.of:,}" for each in shares))


def _by_model(found: Performance) -> Iterator[Table]:
    if len(found.by_model.keys() - {""}) > 1:
        rows = {name[:12] or "None": each for name, each in found.by_model.items()}
        yield accuracy_table("By model, each on its own cases", "Model", rows)
