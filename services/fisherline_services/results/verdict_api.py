"""Reading verdicts over HTTP."""

from typing import Annotated

import orjson
from fastapi import APIRouter, Depends, Query, Request, Response
from typing_extensions import TypedDict

from fisherline.domain.cases import Kind
from fisherline.domain.roles import Role
from fisherline.domain.verdicts import Outcome, Verdict
from fisherline.ledger import verdicts
from fisherline_services.web import CurrentSite, needs

MAX_PAGE_SIZE = 1000

router = APIRouter(prefix="/api/v1", dependencies=[Depends(needs(Role.READER))])


class VerdictPage(TypedDict):
    items: list[Verdict]
    next: str | None  # the path and query of the following page


@router.get("/verdicts", response_model=VerdictPage)
def list_verdicts(
    request: Request,
    site: CurrentSite,
    after: Annotated[int, Query(ge=0, lt=2**63, description="The last id already seen.")] = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)] = 100,
    kind: Kind | None = None,
    outcome: Outcome | None = None,
    key: Annotated[str | None, Query(pattern=r"^[^\x00]*$")] = None,
    history: Annotated[bool, Query(description="Include superseded verdicts.")] = False,
) -> Response:
    """The current verdict of each case, in the order in which they were reached.

    To follow new verdicts and amendments, ask again with `after` set to the last `id` seen.
    """
    with site.ledger.read() as tx:
        found = verdicts.page(
            tx, after=after, limit=limit + 1, kind=kind, outcome=outcome, key=key, history=history
        )
    page = VerdictPage(items=found[:limit], next=None)
    if len(found) > limit:
        following = request.url.include_query_params(after=found[limit - 1]["id"])
        page["next"] = f"{following.path}?{following.query}"
    return Response(orjson.dumps(page), media_type="application/json")
