"""The worklist, its export, and going from case to case in it."""

from dataclasses import replace
from datetime import datetime, tzinfo
from itertools import chain
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import StreamingResponse

from fisherline.domain.cases import Kind
from fisherline.domain.lifecycle import State
from fisherline.ledger.browsing import search, worklist
from fisherline.ledger.browsing.worklist import Filters
from fisherline_services.http.server import CurrentSite
from fisherline_services.results import audited_reads
from fisherline_services.results.dashboard.drawing import back_to, draw
from fisherline_services.results.dashboard.paging import Page, address
from fisherline_services.results.dashboard.visitors import Viewer
from fisherline_services.results.exports import worklist_table
from fisherline_services.results.parameters import Id, Listing, cursor, time_zone

CASES_A_PAGE = 50
_CHOICES = {
    "kind": list(Kind),
    "outcome": list(filter(None, worklist.ORDER)),
    "state": list(State),
    "reading": list(worklist.Read),
}
_OF_THE_LIST = ("q", *_CHOICES, "since", "until", "after")

router = APIRouter()


@router.get("/worklist")
def list_cases(request: Request, site: CurrentSite, visitor: Viewer, query: Listing) -> Response:
    filters, after = replace(query.filters, reader=visitor.actor.person), query.after
    found = audited_reads.worklist_page(site, visitor.actor, query.filters, CASES_A_PAGE, after)
    with site.ledger.read() as tx:
        extent = worklist.extent(tx, filters, CASES_A_PAGE, after)

    def link(place: worklist.Place | None) -> str:
        return address(request, after=cursor(place) if place else "")

    is_counted = extent.total <= worklist.MAX_COUNTED
    page = Page(
        found.cases,
        first=link(None) if extent.previous else "",
        previous=link(extent.previous) if after else "",
        next=link(found.next) if found.next else "",
        ahead=extent.ahead if is_counted else None,
        total=extent.total if is_counted else worklist.MAX_COUNTED,
    )
    return draw(
        request,
        "worklist",
        page=page,
        incomplete=found.incomplete,
        asked=_controls(filters, time_zone(site)),
        choices=_CHOICES,
        listing=listing_of(request),
        most=search.MAX_MATCHES,
    )


def _controls(filters: Filters, zone: tzinfo) -> dict[str, str | None]:
    """From what was understood, as a control shows nothing for a value in another spelling."""

    def local(at: float | None) -> str | None:
        if at is None:
            return None
        return f"{datetime.fromtimestamp(at, zone):%Y-%m-%dT%H:%M:%S}".removesuffix(":00")

    chosen = {name: getattr(filters, name) for name in _CHOICES}
    period = {"since": local(filters.since), "until": local(filters.until)}
    return {"q": filters.search, **chosen, **period}


def listing_of(request: Request) -> str:
    """The worklist's filters and page as a query, which a case's page hands on to the next."""
    asked = {k: v for k, v in request.query_params.items() if v and k in _OF_THE_LIST}
    return f"?{urlencode(asked)}" if asked else ""


@router.get("/worklist.csv")
def export(site: CurrentSite, visitor: Viewer, query: Listing) -> Response:
    pages = audited_reads.whole_worklist(site, visitor.actor, query.filters)
    first = next(pages)  # before the answer begins, so that trouble can still be an error
    if first.incomplete:
        raise HTTPException(422, "The search matches too many cases to export. Type more of it.")
    return StreamingResponse(
        worklist_table(page.cases for page in chain([first], pages)),
        media_type="text/csv",
        headers={"Content-Disposition": 'attachment; filename="worklist.csv"'},
    )


@router.get("/cases/{case_id}/neighbour")
def step(
    request: Request,
    site: CurrentSite,
    visitor: Viewer,
    case_id: Id,
    query: Listing,
    previous: bool = False,
) -> Response:
    filters = replace(query.filters, reader=visitor.actor.person)
    with site.ledger.read() as tx:
        found = worklist.neighbour(tx, filters, case_id, upwards=previous)
    if found:
        return back_to(f"/cases/{found}{listing_of(request)}")
    done = f"That was the {'first' if previous else 'last'} case of this list."
    return back_to(f"/worklist{listing_of(request)}", visitor, done)
