"""The worklist, its export, and a case with its pictures."""

from itertools import chain
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import StreamingResponse

from fisherline.domain.cases import Kind
from fisherline.domain.kinds import KINDS
from fisherline.domain.lifecycle import State
from fisherline.ledger.browsing import search, worklist
from fisherline.ledger.browsing.case_details import CaseDetails
from fisherline.ledger.readings.recording import Entered, why_unreadable
from fisherline.site import Site
from fisherline_services.http.server import CurrentSite
from fisherline_services.results import audited_reads, outlines
from fisherline_services.results.dashboard import pictures
from fisherline_services.results.dashboard.conflicts import conflict_of
from fisherline_services.results.dashboard.drawing import draw
from fisherline_services.results.dashboard.visitors import Viewer, Visitor
from fisherline_services.results.exports import worklist_table
from fisherline_services.results.orientations import with_orientations
from fisherline_services.results.parameters import Id, Listing, cursor, following

CASES_A_PAGE = 50
_NOT_FILTERS = ("after", "done", "mark", "verdict")
_FIELD = {True: "true", False: "false", None: ""}

router = APIRouter()


@router.get("/worklist")
def list_cases(request: Request, site: CurrentSite, visitor: Viewer, query: Listing) -> Response:
    page = audited_reads.worklist_page(
        site, visitor.actor, query.filters, CASES_A_PAGE, query.after
    )
    return draw(
        request,
        "worklist",
        page=page,
        asked=request.query_params,
        filters=request.url.remove_query_params(("after", "done", "mark")).query,
        following=page.next and following(request, after=cursor(page.next)),
        choices={
            "kind": list(Kind),
            "outcome": filter(None, worklist.ORDER),
            "state": list(State),
            "reading": list(worklist.Read),
        },
        listing=listing_of(request),
        most=search.MAX_MATCHES,
    )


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


@router.get("/cases/{case_id}")
def show_case(
    request: Request,
    site: CurrentSite,
    visitor: Viewer,
    case_id: Id,
    verdict: Annotated[int | None, Query(description="An earlier verdict to show.")] = None,
) -> Response:
    return draw_case(request, site, visitor, case_id, verdict=verdict)


def listing_of(request: Request) -> str:
    """The worklist's filters as a query, which a case's page hands on to the next case's."""
    asked = {k: v for k, v in request.query_params.items() if v and k not in _NOT_FILTERS}
    return f"?{urlencode(asked)}" if asked else ""


def draw_case(
    request: Request,
    site: Site,
    visitor: Visitor,
    case_id: int,
    status: int = 200,
    trouble: str = "",
    entered: Entered | None = None,
    verdict: int | None = None,
) -> Response:
    """`trouble` says why the reading that was `entered` is not recorded."""
    details = audited_reads.case(site, visitor.actor, case_id)
    shown = details.case.verdict
    if verdict is not None:
        shown = next((each for each in details.verdicts if each["id"] == verdict), None)
        if shown is None:
            raise HTTPException(404, f"Case {case_id} has no such verdict.")
    revisions = {each.revision: each for each in details.revisions}
    return draw(
        request,
        "case",
        status,
        trouble=trouble,
        listing=listing_of(request),
        draft=_draft(entered or _last_reading(details, visitor)),
        unreadable=why_unreadable(details.case.state, details.case.verdict is not None),
        details=details,
        verdict=shown and with_orientations(site, shown),
        revision=shown and revisions[shown["revision"]],
        is_earlier=shown != details.case.verdict,
        conflict=conflict_of(details),
        picture_url=lambda name: f"/cases/{case_id}/pictures/{name}",
    )


def _last_reading(details: CaseDetails, visitor: Visitor) -> Entered:
    """To be corrected. A recall that only follows the category goes on following it."""
    case = details.case
    for each in details.readings:
        if each.counts and each.reader == visitor.actor.person:
            implied = each.category and each.category in KINDS[case.kind].scale.positive
            same_verdict = case.verdict and case.verdict["id"] == each.verdict_id
            recall = None if each.recall is implied else each.recall
            agrees = each.agrees if same_verdict else None
            return Entered(None, None, each.category or "", recall, agrees, each.consensus)
    return Entered(None)


def _draft(entered: Entered) -> dict[str, object]:
    said = {"recall": _FIELD[entered.recall], "agrees": _FIELD[entered.agrees]}
    return {"category": entered.category, "consensus": entered.consensus, **said}


@router.get("/cases/{case_id}/outlines/{name}")
def download_outlines(site: CurrentSite, visitor: Viewer, case_id: Id, name: str) -> Response:
    return outlines.download(site, visitor.actor, case_id, name)


@router.get("/cases/{case_id}/pictures/{name}")
def show_picture(
    site: CurrentSite, _: Viewer, case_id: Id, name: str, full: bool = False
) -> Response:
    """Not audited by itself: a picture's name is a hash, known only from a read that was."""
    jpeg = (pictures.original if full else pictures.preview)(site, case_id, name)
    if jpeg is None:
        raise HTTPException(404, f"Case {case_id} has no such picture, or it is no longer kept.")
    return Response(jpeg, media_type="image/jpeg")
