"""Recording a reading and going on to the next case, the audit, and results from other systems."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Form, HTTPException, Request, Response

from fisherline.domain.readings.results import Fate
from fisherline.errors import NotNow
from fisherline.ledger.browsing import worklist
from fisherline.ledger.browsing.worklist import Filters
from fisherline.ledger.readings import recording
from fisherline.ledger.readings.recording import Incomplete
from fisherline.site import Site
from fisherline_services.http.server import CurrentSite
from fisherline_services.results import actions, audited_reads
from fisherline_services.results.dashboard.cases import draw_case
from fisherline_services.results.dashboard.drawing import back_to, draw
from fisherline_services.results.dashboard.forms import Press
from fisherline_services.results.dashboard.paging import paged
from fisherline_services.results.dashboard.visitors import ClinicianWithForm, Viewer, Visitor
from fisherline_services.results.dashboard.worklist import listing_of
from fisherline_services.results.parameters import Id, Listing, ReadingTerms
from fisherline_services.results.reading_audit import BadPeriod, audit_readings, page_context

router = APIRouter()


class _ReadingForm(ReadingTerms, extra="ignore"):
    then: Literal["next", "stay"] = "next"


@router.post("/cases/{case_id}/readings")
def record(
    request: Request,
    site: CurrentSite,
    visitor: ClinicianWithForm,
    case_id: Id,
    query: Listing,
    form: Annotated[_ReadingForm, Form()],
) -> Response:
    entered = form.entered()
    try:
        with site.ledger.write() as tx:
            reading = recording.record(tx, visitor.actor, case_id, entered)
    except Incomplete as error:
        return draw_case(request, site, visitor, case_id, 422, str(error), entered)
    except NotNow as error:  # nothing is filled in, as the images may be others now
        return draw_case(request, site, visitor, case_id, 409, str(error))
    said = (
        reading.category and f"category {reading.category}",
        "no " * (not reading.recall) + "recall",
    )
    done = f"Your reading of case {case_id} is recorded: {', '.join(filter(None, said))}."
    if form.then == "stay":
        return back_to(f"/cases/{case_id}{listing_of(request)}", visitor, done)
    return _onwards(request, site, visitor, case_id, query.filters, done)


@router.get("/cases/{case_id}/next")
def skip(
    request: Request, site: CurrentSite, visitor: Viewer, case_id: Id, query: Listing
) -> Response:
    return _onwards(request, site, visitor, case_id, query.filters, "")


def _onwards(
    request: Request, site: Site, visitor: Visitor, case_id: int, filters: Filters, done: str
) -> Response:
    with site.ledger.read() as tx:
        found = worklist.next_to_read(tx, replace(filters, reader=visitor.actor.person), case_id)
    if found:
        return back_to(f"/cases/{found}{listing_of(request)}", visitor if done else None, done)
    done = f"{done} No other case of this list is ready for you to read.".strip()
    return back_to(f"/worklist{listing_of(request)}", visitor, done)


@router.get("/readings/audit")
def show_audit(
    request: Request, site: CurrentSite, visitor: Viewer, month: str = "", until: str = ""
) -> Response:
    try:
        found = audit_readings(site, visitor.actor, month, until)
    except BadPeriod as error:
        raise HTTPException(422, str(error)) from None
    context = page_context(found) | {"until": until, "case_url": "/cases/{}".format}
    return draw(request, "reading_audit", 200, **context)


@router.get("/incoming-results")
def list_results(
    request: Request, site: CurrentSite, visitor: Viewer, fate: Fate | None = None
) -> Response:
    read = partial(audited_reads.incoming_results, site, visitor.actor, fate)
    found = paged(request, lambda limit, skip: read(limit, None, skip))
    return draw(request, "incoming_results", results=found, fate=fate, fates=list(Fate))


@router.post("/incoming-results/{result_id}/dismiss")
def dismiss(press: Press, result_id: Id) -> Response:
    return press.do(actions.dismiss_result, result_id)
