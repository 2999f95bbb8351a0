"""Drawing a page within the dashboard's frame, and leading a browser back to one."""

import re
from datetime import datetime, tzinfo
from functools import partial
from http import HTTPStatus
from typing import Any

from fastapi import Request
from fastapi.datastructures import URL
from fastapi.responses import HTMLResponse, RedirectResponse

from fisherline.domain.roles import Role
from fisherline.pages.rendering import MISSING
from fisherline_services.http.server import NO_TOKEN
from fisherline_services.results.dashboard.visitors import Visitor
from fisherline_services.results.page_templates import page_templates
from fisherline_services.results.parameters import time_zone

_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")
_NOTICE = ("done", "mark")


def draw(request: Request, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    site = request.app.state.site
    visitor: Visitor | None = getattr(request.state, "visitor", None)
    done, mark = (request.query_params.get(name, "") for name in _NOTICE)
    here = request.url.remove_query_params(_NOTICE)
    frame = {
        "status": status,
        "visitor": visitor,
        "oidc": site.settings.results.oidc,
        "may_act": visitor is not None and visitor.caller.may(Role.OPERATOR),
        "may_read": visitor is not None and visitor.caller.may(Role.CLINICIAN),
        "here": _path_and_query(here) if request.method == "GET" else "/",
        "done": done if visitor and visitor.has_signed(f"done {done}", mark) else "",
        "now": site.ledger.clock(),
        "when": partial(_when, time_zone(site)),
        "zone": time_zone(site),
    }
    page = page_templates().get_template(f"dashboard/{template}.html")
    return HTMLResponse(page.render(frame | context), status)


def error_page(request: Request, status: int, cause: str) -> HTMLResponse:
    if status == HTTPStatus.UNAUTHORIZED:
        return draw(request, "sign_in", status, trouble="" if cause == NO_TOKEN else cause)
    return draw(request, "error", status, title=HTTPStatus(status).phrase, cause=cause)


def back_to(path: str, visitor: Visitor | None = None, done: str = "") -> RedirectResponse:
    """To a page of this site only. `done` is signed, so that no link can put words on a page."""
    url = URL(path if _LOCAL_PATH.fullmatch(path) else "/")
    if visitor:
        url = url.include_query_params(done=done, mark=visitor.sign(f"done {done}"))
    return RedirectResponse(_path_and_query(url), HTTPStatus.SEE_OTHER)


def _path_and_query(url: URL) -> str:
    return f"{url.path}?{url.query}" if url.query else url.path


def _when(zone: tzinfo, at: float | str | None) -> str:
    """From seconds, or from a verdict's ISO 8601."""
    if at is None:
        return MISSING
    seconds = datetime.fromisoformat(at).timestamp() if isinstance(at, str) else at
    return f"{datetime.fromtimestamp(seconds, zone):%Y-%m-%d %H:%M}"
