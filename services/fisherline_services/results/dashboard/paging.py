"""One page of a list that can grow. The macro `pager` of parts.html draws its links."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fastapi import HTTPException, Request

ROWS_A_PAGE = 100
MAX_PAGE = 999_999


@dataclass(frozen=True, slots=True)
class Page:
    rows: Sequence[Any]
    first: str  # the addresses of other pages, each empty if there is no such page
    previous: str
    next: str
    ahead: int | None  # the rows on earlier pages. None if they were not counted
    total: int | None


def paged(
    request: Request,
    read: Callable[[int, int], Sequence[Any]],
    name: str = "page",
    size: int = 0,
    total: int | None = None,
) -> Page:
    """`read(limit, skip)` gives rows. `name` is the list's query parameter, and its anchor."""
    size, asked = size or ROWS_A_PAGE, request.query_params.get(name, "1")
    if not (asked.isdecimal() and len(asked) <= len(str(MAX_PAGE)) and (number := int(asked))):
        raise HTTPException(422, f"{name}: Give a number from 1 to {MAX_PAGE}.")
    skip = (number - 1) * size
    rows = read(size + 1, skip)
    has_more = len(rows) > size

    def link(to: int, exists: bool) -> str:
        return f"{address(request, **{name: str(to)})}#{name}" if exists else ""

    links = link(1, number > 2), link(number - 1, number > 1), link(number + 1, has_more)
    return Page(rows[:size], *links, skip, skip + len(rows) if rows and not has_more else total)


def sliced(request: Request, rows: Sequence[Any], name: str = "page") -> Page:
    """For a list that has been read whole."""
    return paged(request, lambda limit, skip: rows[skip : skip + limit], name, total=len(rows))


def address(request: Request, **changes: str) -> str:
    """This page with other query parameters, and without the note of what was just done."""
    url = request.url.remove_query_params(("done", "mark", *changes))
    url = url.include_query_params(**{name: value for name, value in changes.items() if value})
    return f"{url.path}?{url.query}".removesuffix("?")
