"""What the API and the pages take from a request in the same way."""

from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Path, Query, Request
from pydantic import BaseModel, BeforeValidator, Field

from fisherline.domain.cases import Kind
from fisherline.domain.corrections import Action, Correction, Keep
from fisherline.domain.lifecycle import State
from fisherline.domain.roles import Role
from fisherline.domain.verdicts import Outcome
from fisherline.ledger.access.audit import Actor
from fisherline.ledger.browsing.worklist import ORDER, Filters, Place, Read
from fisherline.ledger.readings.recording import Entered
from fisherline.site import Site
from fisherline_services.http.server import CurrentSite, needs

MAX_SEARCH_CHARACTERS = 600
MAX_PAGE_SIZE = 1000
MAX_ID = 2**63 - 1
NO_NUL = r"^[^\x00]*$"  # which no database stores
_MAY_BE_BLANK = BeforeValidator(lambda text: text or None)  # as a form sends an empty field
_Moment = Annotated[datetime | None, _MAY_BE_BLANK]

Reader = Annotated[Actor, Depends(needs(Role.READER))]
Operator = Annotated[Actor, Depends(needs(Role.OPERATOR))]
Clinician = Annotated[Actor, Depends(needs(Role.CLINICIAN))]
Id = Annotated[int, Path(ge=1, le=MAX_ID)]
Name = Annotated[str, Path(pattern=NO_NUL)]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)]
Before = Annotated[int | None, Query(ge=1, le=MAX_ID, description="Only ids below this.")]


@dataclass(frozen=True, slots=True)
class WorklistQuery:
    filters: Filters
    after: Place | None


def worklist_query(
    site: CurrentSite,
    q: Annotated[
        str,
        Query(
            max_length=MAX_SEARCH_CHARACTERS,
            pattern=NO_NUL,
            description="Names or numbers of the case, its patient or its orders, or their starts.",
        ),
    ] = "",
    kind: Annotated[Kind | None, _MAY_BE_BLANK] = None,
    outcome: Annotated[Outcome | None, _MAY_BE_BLANK] = None,
    state: Annotated[State | None, _MAY_BE_BLANK] = None,
    since: Annotated[_Moment, Query(description="Decided then or later.")] = None,
    until: Annotated[_Moment, Query(description="Decided before then.")] = None,
    reading: Annotated[Read | None, _MAY_BE_BLANK] = None,
    after: Annotated[str | None, Query(description="As given in `next`.")] = None,
) -> WorklistQuery:
    start, end = (
        each.replace(tzinfo=each.tzinfo or time_zone(site)).timestamp() if each else None
        for each in (since, until)
    )
    filters = Filters(q.strip(), kind, outcome, state, start, end, reading)
    return WorklistQuery(filters, _place(after) if after else None)


Listing = Annotated[WorklistQuery, Depends(worklist_query)]


_Number = Annotated[int, Field(ge=1, le=MAX_ID)]


class CorrectionTerms(BaseModel):
    """The fields of `Correction`, and the version of the case that they were chosen for."""

    keep: Keep | None = None
    inputs: list[_Number] = []
    to: Annotated[_Number | None, _MAY_BE_BLANK] = None
    key: str = ""
    order: str = ""
    change_patient: bool = False
    version: str | None = None

    def correction(self, action: Action) -> Correction:
        try:
            return Correction.of(action, **self.model_dump(exclude={"version"}))
        except ValueError as error:
            raise HTTPException(422, str(error)) from None


_YesOrNo = Annotated[bool | None, BeforeValidator(lambda given: None if given == "" else given)]


class ReadingTerms(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    """A reading needs a category or a recall."""

    verdict_id: Annotated[_Number | None, _MAY_BE_BLANK] = Field(
        default=None, description="The `id` of the verdict that was seen, if the case has one."
    )
    version: str | None = Field(default=None, description="Of the case, as it was seen.")
    category: str | None = Field(default=None, max_length=200, description="BI-RADS or Bethesda.")
    recall: _YesOrNo = Field(default=None, description="By default, as the category implies.")
    agrees: _YesOrNo = Field(default=None, description="With the verdict.")
    consensus: bool = Field(default=False, description="It settles the case.")

    def entered(self) -> Entered:
        said = (self.category or "", self.recall, self.agrees, self.consensus)
        return Entered(self.verdict_id, self.version, *said)


def time_zone(site: Site) -> tzinfo:
    """In which pages give times, and in which a time that names no zone is read."""
    return site.settings.batch.time_zone or UTC


def following(request: Request, **changes: Any) -> str:
    """The path and query of this request's next page."""
    url = request.url.include_query_params(**changes)
    return f"{url.path}?{url.query}"


def cursor(place: Place) -> str:
    return "_".join(map(repr, place))


def _place(text: str) -> Place:
    try:
        band, suspicion, case_id = text.split("_")
        within = min(max(int(band), -len(ORDER)), 0)
        return Place(within, float(suspicion), min(max(int(case_id), 0), MAX_ID))
    except ValueError:
        raise HTTPException(422, "after: Pass it on as the previous page gave it.") from None
