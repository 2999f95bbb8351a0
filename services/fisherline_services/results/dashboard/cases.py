"""A case with its pictures."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from fisherline.domain.kinds import KINDS
from fisherline.ledger.browsing.case_details import CaseDetails, accessions
from fisherline.ledger.readings.recording import Entered, why_unreadable
from fisherline.site import Site
from fisherline_services.http.server import CurrentSite
from fisherline_services.results import audited_reads, outlines
from fisherline_services.results.dashboard import pictures
from fisherline_services.results.dashboard.conflicts import conflict_of
from fisherline_services.results.dashboard.drawing import draw
from fisherline_services.results.dashboard.paging import sliced
from fisherline_services.results.dashboard.screenings import numbered
from fisherline_services.results.dashboard.visitors import Viewer, Visitor
from fisherline_services.results.dashboard.worklist import listing_of
from fisherline_services.results.orientations import with_orientations
from fisherline_services.results.parameters import Id

_FIELD = {True: "true", False: "false", None: ""}

router = APIRouter()


@router.get("/cases/{case_id}")
def show_case(
    request: Request,
    site: CurrentSite,
    visitor: Viewer,
    case_id: Id,
    verdict: Annotated[int | None, Query(description="An earlier verdict to show.")] = None,
) -> Response:
    return draw_case(request, site, visitor, case_id, verdict=verdict)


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
        accessions=accessions(details.case, details.orders),
        screenings=numbered(details),
        inputs=sliced(request, details.inputs, "inputs"),
        history=sliced(request, details.history[::-1], "history"),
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
