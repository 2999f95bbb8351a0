"""Cases in order of suspicion. A page costs the same however many cases there are.

The order is by outcome and then by score, as scores are comparable only within one model. Where a
search, a state or a period leaves few cases, they are fetched and sorted. Otherwise the index
`cases_by_suspicion` is walked.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, and_, func, literal, select, true

from fisherline.domain.cases import Kind
from fisherline.domain.lifecycle import State
from fisherline.domain.verdicts import Outcome
from fisherline.ledger.browsing import case_details, search
from fisherline.ledger.browsing.case_details import Case
from fisherline.ledger.readings.readings import NUMBER_OF_READERS, is_read
from fisherline.ledger.schema.access import IS_REAL, SUSPICION
from fisherline.ledger.schema.screening import IS_LISTED, cases
from fisherline.ledger.transaction import Transaction

FEW_IN_A_PERIOD = 2000
FEW_IN_A_STATE = 50_000  # more, as the index that is walked does not hold the state

# No answer is not a negative, so it comes before one. None is a case with no verdict yet.
ORDER = (
    Outcome.FLAGGED,
    Outcome.UNCLEAR,
    Outcome.FAILED,
    Outcome.UNSUITABLE,
    None,
    Outcome.NOT_FLAGGED,
)


class Read(StrEnum):
    UNREAD = auto()  # by anyone
    UNREAD_BY_ME = auto()
    AWAITING_SECOND_READER = auto()  # read by one other, and not by me
    READ = auto()
    READ_BY_ME = auto()


@dataclass(frozen=True, slots=True)
class Filters:
    search: str = ""  # the start of a key, an accession number, or a patient's id or name
    kind: Kind | None = None
    outcome: Outcome | None = None
    state: State | None = None
    since: float | None = None  # decided then or later
    until: float | None = None  # decided before then
    reading: Read | None = None
    reader: str = ""  # who "me" is


class Place(NamedTuple):
    """Where a case stands. The greater place comes first."""

    band: int  # 0 for flagged, −1 for unclear ...
    suspicion: float
    case_id: int


@dataclass(frozen=True, slots=True)
class Page:
    cases: list[Case]
    next: Place | None  # pass it as `after` for the following page
    incomplete: bool  # the search matched more than MAX_MATCHES


def page(tx: Transaction, filters: Filters, limit: int, after: Place | None = None) -> Page:
    places, incomplete = _places(tx, filters, limit + 1, after)
    found = case_details.summaries(tx, [each.case_id for each in places[:limit]])
    return Page(found, places[limit - 1] if len(places) > limit else None, incomplete)


def next_to_read(tx: Transaction, filters: Filters, case_id: int) -> int | None:
    """The case after this one in its list, going round to the top for any that were skipped.

    Unless the list says otherwise, it is one that is decided and that the reader has not read.
    """
    this = tx.execute(select(cases.c.outcome, SUSPICION).where(cases.c.id == case_id)).first()
    place = Place(-ORDER.index(this[0]), this[1], case_id) if this else None
    wanted = replace(
        filters, state=filters.state or State.DECIDED, reading=filters.reading or Read.UNREAD_BY_ME
    )
    # Cases do not leave a list of read ones, so going round it would never end.
    starts = [place] if filters.reading in (Read.READ, Read.READ_BY_ME) else [place, None]
    for after in starts:
        for each in _places(tx, wanted, 2, after)[0]:
            if each.case_id != case_id:
                return each.case_id
    return None


def failed(tx: Transaction, at_most: int) -> list[int]:
    """The ids of the cases that failed and are not being screened again, the latest first."""
    places, _ = _places(tx, Filters(outcome=Outcome.FAILED, state=State.DECIDED), at_most, None)
    return [each.case_id for each in places]


def outcomes_since(tx: Transaction, since: float, at_most: int) -> Counter[tuple[Kind, Outcome]]:
    """What became of the cases decided since then, or of the latest `at_most` of them."""
    latest = (
        select(cases.c.kind, cases.c.outcome, cases.c.state, cases.c.canary)
        .where(cases.c.decided_at.between(since, tx.horizon))
        .where(IS_LISTED)
        .order_by(cases.c.decided_at.desc())
        .limit(at_most)
        .subquery()
    )
    groups = (latest.c.kind, latest.c.outcome)
    query = select(*groups, func.count()).where(latest.c.state == State.DECIDED, ~latest.c.canary)
    rows = tx.execute(query.group_by(*groups))
    return Counter({(Kind(kind), Outcome(outcome)): n for kind, outcome, n in rows})


def _places(
    tx: Transaction, filters: Filters, limit: int, after: Place | None
) -> tuple[list[Place], bool]:
    matches, incomplete = search.matches(tx, filters.search) if filters.search else (None, False)
    places = _few(tx, filters, matches)
    if places is None:
        places = _walk(tx, filters, limit, after)
    ahead = (each for each in places if after is None or each < after)
    return sorted(ahead, reverse=True)[:limit], incomplete


def _period(filters: Filters) -> list[ColumnElement[bool]]:
    since = [] if filters.since is None else [cases.c.decided_at >= filters.since]
    return since if filters.until is None else [*since, cases.c.decided_at < filters.until]


def _state(filters: Filters) -> list[ColumnElement[bool]]:
    return [cases.c.state == filters.state] if filters.state else []


def _reading(filters: Filters) -> list[ColumnElement[bool]]:
    mine = is_read(filters.reader)
    return {
        None: [],
        Read.UNREAD: [~is_read()],
        Read.UNREAD_BY_ME: [~mine],
        Read.AWAITING_SECOND_READER: [NUMBER_OF_READERS == 1, ~mine],
        Read.READ: [is_read()],
        Read.READ_BY_ME: [mine],
    }[filters.reading]


def _few(tx: Transaction, filters: Filters, matches: set[int] | None) -> list[Place] | None:
    """Every case that passes, if one condition alone leaves few enough to read them all."""
    wanted = [~cases.c.canary, IS_LISTED, *_period(filters), *_state(filters), *_reading(filters)]
    wanted += [cases.c.kind == filters.kind] if filters.kind else []
    wanted += [cases.c.outcome == filters.outcome] if filters.outcome else []
    # As a column, the other conditions cannot draw the planner to another index.
    query = select(cases.c.outcome, SUSPICION, cases.c.id, and_(true(), *wanted).label("passes"))

    def passing(rows: Any) -> list[Place]:
        return [Place(-ORDER.index(row[0]), row[1], row[2]) for row in rows if row[3]]

    if matches is not None:
        return passing(tx.execute(query.where(tx.among(cases.c.id, matches))))
    rare_state = [] if filters.state is State.DECIDED else _state(filters)
    for narrow, few in ((rare_state, FEW_IN_A_STATE), (_period(filters), FEW_IN_A_PERIOD)):
        if narrow and len(rows := tx.execute(query.where(*narrow).limit(few + 1)).all()) <= few:
            return passing(rows)
    return None


def _walk(tx: Transaction, filters: Filters, limit: int, after: Place | None) -> list[Place]:
    """At least the next `limit` places, if there are so many."""
    places: list[Place] = []
    for rank, outcome in enumerate(ORDER):
        if (after and -rank > after.band) or filters.outcome not in (None, outcome):
            continue
        within = after if after and after.band == -rank else None
        for kind in [filters.kind] if filters.kind else Kind:
            stream = select(SUSPICION, cases.c.id).where(
                IS_REAL, IS_LISTED, cases.c.outcome == outcome, cases.c.kind == kind
            )
            stream = stream.where(*_period(filters), *_state(filters), *_reading(filters))
            for query in _onwards(stream, within):
                places += (Place(-rank, *row) for row in tx.execute(query.limit(limit)))
        if len(places) >= limit:
            break
    return places


def _onwards(stream: Select[float, Any], after: Place | None) -> Iterator[Select[float, Any]]:
    """Ties and lower scores are asked for apart, so that each is one range of the index."""
    # PostgreSQL does not see that IS NULL fixes the outcome, so it is named in the order too.
    order = (cases.c.outcome.desc(), cases.c.kind.desc(), SUSPICION.desc(), cases.c.id.desc())
    if after is None:
        yield stream.order_by(*order)
        return
    tied = stream.where(literal(after.suspicion) == SUSPICION, cases.c.id < after.case_id)
    yield tied.order_by(*order)
    yield stream.where(literal(after.suspicion) > SUSPICION).order_by(*order)
