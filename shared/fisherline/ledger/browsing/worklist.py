"""Cases in order of suspicion. A page costs the same however many cases there are.

The order is by outcome and then by score, as scores are comparable only within one model.
Withdrawn cases come last. Where one filter leaves few cases, they are fetched and sorted.
Otherwise the index `cases_by_suspicion` is walked.
"""

import operator
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, and_, case, false, func, literal, select, tuple_
from sqlalchemy.sql.expression import Grouping

from fisherline.domain.cases import Kind
from fisherline.domain.lifecycle import State
from fisherline.domain.verdicts import Outcome
from fisherline.ledger.browsing import case_details, search
from fisherline.ledger.browsing.case_details import Case
from fisherline.ledger.readings.readings import NUMBER_OF_READERS, is_read
from fisherline.ledger.schema.access import IS_REAL, SUSPICION
from fisherline.ledger.schema.readings import current_readings
from fisherline.ledger.schema.screening import IS_LISTED, cases
from fisherline.ledger.transaction import Transaction

MAX_COUNTED = 10_000
FEW_IN_A_PERIOD = 2000
FEW_READ = 5000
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
_WITHDRAWN_BAND = -len(ORDER)
_IS_WITHDRAWN = cases.c.state == State.WITHDRAWN
_BAND = case(
    (_IS_WITHDRAWN, _WITHDRAWN_BAND),
    *((cases.c.outcome == outcome, -rank) for rank, outcome in enumerate(ORDER)),
)
_PLACE = (_BAND, SUSPICION, cases.c.id)


class Read(StrEnum):
    UNREAD = auto()  # by anyone
    UNREAD_BY_ME = auto()
    AWAITING_SECOND_READER = auto()  # read by one other, and not by me
    READ = auto()
    READ_BY_ME = auto()


@dataclass(frozen=True, slots=True)
class Filters:
    search: str = ""  # names or numbers, or their starts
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


@dataclass(frozen=True, slots=True)
class Extent:
    """Where a page stands in its list."""

    total: int  # over MAX_COUNTED means that counting stopped
    ahead: int  # the cases on earlier pages, if all were counted
    previous: Place | None  # `after` for the page before. None if that is the first


def page(tx: Transaction, filters: Filters, limit: int, after: Place | None = None) -> Page:
    places, incomplete = _places(tx, filters, limit + 1, after)
    found = case_details.summaries(tx, [each.case_id for each in places[:limit]])
    return Page(found, places[limit - 1] if len(places) > limit else None, incomplete)


def extent(tx: Transaction, filters: Filters, limit: int, after: Place | None = None) -> Extent:
    is_ahead = tuple_(*_PLACE) >= tuple_(*map(literal, after)) if after else false()
    listed = select(is_ahead.label("is_ahead")).select_from(cases)
    listed = listed.where(*_counted_from(tx, filters), *_apart(_conditions(filters)))
    some = listed.limit(MAX_COUNTED + 1).subquery()
    total, ahead = tx.execute(select(func.count(), func.count().filter(some.c.is_ahead))).one()
    if after is None:
        return Extent(total, ahead, None)
    this_page = after._replace(case_id=after.case_id - 1)
    earlier, _ = _places(tx, filters, limit + 1, this_page, upwards=True)
    return Extent(total, ahead, earlier[limit] if len(earlier) > limit else None)


def neighbour(tx: Transaction, filters: Filters, case_id: int, *, upwards: bool) -> int | None:
    """The case after this one in a list, or before it. This one may have left the list."""
    place = _place_of(tx, case_id)
    found = _places(tx, filters, 1, place, upwards=upwards)[0] if place else []
    return found[0].case_id if found else None


def next_to_read(tx: Transaction, filters: Filters, case_id: int) -> int | None:
    """The case after this one in its list, going round to the top for any that were skipped.

    Unless the list says otherwise, it is one that is decided and that the reader has not read.
    """
    place = _place_of(tx, case_id)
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


def _place_of(tx: Transaction, case_id: int) -> Place | None:
    row = tx.execute(select(*_PLACE).where(cases.c.id == case_id)).first()
    return Place(*row) if row else None


def _places(
    tx: Transaction, filters: Filters, limit: int, start: Place | None, *, upwards: bool = False
) -> tuple[list[Place], bool]:
    """Those beyond `start`, the nearest first, and whether a search left some out."""
    matches, incomplete = search.matches(tx, filters.search) if filters.search else (None, False)
    places = _few(tx, filters, matches)
    if places is None:
        places = _walk(tx, filters, limit, start, upwards)
    is_beyond = operator.gt if upwards else operator.lt
    beyond = (each for each in places if start is None or is_beyond(each, start))
    return sorted(beyond, reverse=not upwards)[:limit], incomplete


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


def _rare_state(filters: Filters) -> list[ColumnElement[bool]]:
    return [] if filters.state is State.DECIDED else _state(filters)


def _read_by_anyone(filters: Filters) -> list[ColumnElement[bool]]:
    if filters.reading in (None, Read.UNREAD, Read.UNREAD_BY_ME):
        return []
    return [cases.c.id.in_(select(current_readings.c.case_id))]


def _conditions(filters: Filters) -> list[ColumnElement[bool]]:
    """All but the search."""
    wanted = [*_period(filters), ~cases.c.canary, IS_LISTED, *_state(filters), *_reading(filters)]
    wanted += [cases.c.kind == filters.kind] if filters.kind else []
    return wanted + ([cases.c.outcome == filters.outcome] if filters.outcome else [])


def _apart(conditions: list[ColumnElement[bool]]) -> list[ColumnElement[bool]]:
    """Written so, they cannot draw the planner to another index."""
    return [Grouping(each).is_(True) for each in conditions]


def _counted_from(tx: Transaction, filters: Filters) -> list[Any]:
    """The condition whose index leads to the fewest cases that are not in the list."""
    if filters.search:
        return [tx.among(cases.c.id, search.matches(tx, filters.search)[0])]
    if rare := _rare_state(filters):
        return rare
    if filters.outcome not in (None, Outcome.NOT_FLAGGED):
        return [IS_REAL, cases.c.outcome == filters.outcome]
    if period := _period(filters):
        return period
    return _read_by_anyone(filters) or ([cases.c.kind == filters.kind] if filters.kind else [])


def _few(tx: Transaction, filters: Filters, matches: set[int] | None) -> list[Place] | None:
    """Every case that passes, if one condition alone leaves few enough to read them all."""
    # As a column, the other conditions cannot draw the planner to another index.
    query = select(*_PLACE, and_(*_conditions(filters)).label("passes"))

    def passing(rows: Any) -> list[Place]:
        return [Place(*row[:3]) for row in rows if row[3]]

    if matches is not None:
        return passing(tx.execute(query.where(tx.among(cases.c.id, matches))))
    narrowings = (
        (_rare_state(filters), FEW_IN_A_STATE),
        (_period(filters), FEW_IN_A_PERIOD),
        (_read_by_anyone(filters), FEW_READ),
    )
    for narrow, few in narrowings:
        if narrow and len(rows := tx.execute(query.where(*narrow).limit(few + 1)).all()) <= few:
            return passing(rows)
    return None


def _walk(
    tx: Transaction, filters: Filters, limit: int, start: Place | None, upwards: bool
) -> list[Place]:
    """At least the next `limit` places, if there are so many."""
    first = start.band if start else 0
    places: list[Place] = []
    for band in range(first, 1) if upwards else range(first, _WITHDRAWN_BAND - 1, -1):
        for stream, fixed in _streams(filters, band):
            order = [each.asc() if upwards else each.desc() for each in (*fixed, *_PLACE[1:])]
            for query in _onwards(stream, start if band == first else None, upwards):
                rows = tx.execute(query.order_by(*order).limit(limit))
                places += (Place(band, *row) for row in rows)
        if len(places) >= limit:
            break
    return places


def _streams(filters: Filters, band: int) -> Iterator[tuple[Select[float, Any], list[Any]]]:
    """The queries for one band, each with the first columns of the index that it follows."""
    places = select(SUSPICION, cases.c.id)
    if band == _WITHDRAWN_BAND:
        yield places.where(_IS_WITHDRAWN, *_apart(_conditions(filters))), []
    elif filters.outcome in (None, ORDER[-band]):
        wanted = [
            *_period(filters),
            IS_LISTED,
            ~_IS_WITHDRAWN,
            *_state(filters),
            *_reading(filters),
        ]
        for kind in [filters.kind] if filters.kind else Kind:
            its = places.where(IS_REAL, cases.c.outcome == ORDER[-band], cases.c.kind == kind)
            # PostgreSQL does not see that IS NULL fixes the outcome, so it is in the order too.
            yield its.where(*wanted), [cases.c.outcome, cases.c.kind]


def _onwards(
    stream: Select[float, Any], start: Place | None, upwards: bool
) -> list[Select[float, Any]]:
    """Ties and other scores are asked for apart, so that each is one range of the index."""
    if start is None:
        return [stream]
    is_beyond, score = operator.gt if upwards else operator.lt, literal(start.suspicion)
    tied = stream.where(score == SUSPICION, is_beyond(cases.c.id, start.case_id))
    return [tied, stream.where(is_beyond(SUSPICION, score))]
