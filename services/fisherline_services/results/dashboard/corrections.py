"""Correcting a case from its page: first what would happen, then, once confirmed, the change."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from fisherline.domain.corrections import PURPOSES, Action
from fisherline.ledger.corrections import applying
from fisherline_services.http.server import CurrentSite
from fisherline_services.results import audited_reads
from fisherline_services.results.dashboard.drawing import back_to, draw
from fisherline_services.results.dashboard.visitors import OperatorWithForm
from fisherline_services.results.dashboard.worklist import listing_of
from fisherline_services.results.parameters import CorrectionTerms, Id

router = APIRouter()


class _Fields(CorrectionTerms):
    confirmed: bool = False


def _add_form(action: Action) -> None:
    @router.post(f"/cases/{{case_id}}/{action}")
    def correct(
        request: Request,
        site: CurrentSite,
        visitor: OperatorWithForm,
        case_id: Id,
        fields: Annotated[_Fields, Form()],
    ) -> Response:
        actor, correction = visitor.actor, fields.correction(action)
        page = f"/cases/{case_id}{listing_of(request)}"
        if fields.confirmed:
            with site.ledger.write() as tx:
                done = applying.apply(tx, actor, case_id, correction, seen=fields.version)
        else:
            done = audited_reads.preview(site, actor, case_id, correction, fields.version)
            if done.effects:
                return draw(
                    request,
                    "confirm",
                    here=page,
                    listing=listing_of(request),
                    case_id=case_id,
                    correction=correction,
                    purpose=PURPOSES[action],
                    preview=done,
                )
        return back_to(page, visitor, done.summary)


for _action in Action:
    _add_form(_action)
