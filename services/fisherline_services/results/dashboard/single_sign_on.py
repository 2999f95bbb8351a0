"""Signing in through the hospital's identity provider. Only a site that has one has these pages."""

import re
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from fisherline.ledger.access import audit
from fisherline.logs import log
from fisherline.site import Site
from fisherline_services.http.server import CurrentSite, actor_of
from fisherline_services.results.dashboard.sign_in import (
    ask_who_cookie,
    ask_who_next_time,
    sign_in_form,
    start_session,
)
from fisherline_services.results.dashboard.visitors import cookie_name
from fisherline_services.results.identity_provider import (
    CALLBACK_PATH,
    Attempt,
    Identity,
    IdentityProvider,
    ProviderFailed,
)

ATTEMPT_SECONDS = 30 * 60
MAX_BACK_BYTES = 2000  # a browser drops a cookie of over 4 kB
MAX_GROUPS_AUDITED = 50

router = APIRouter(include_in_schema=False)


async def _provider(request: Request) -> IdentityProvider:
    provider: IdentityProvider = request.app.state.identity_provider
    return provider


Provider = Annotated[IdentityProvider, Depends(_provider)]


@router.get("/sign-in/provider")
async def go_to_provider(
    request: Request, site: CurrentSite, provider: Provider, back: str = "/"
) -> Response:
    """Reached by a link: the content policy lets no form lead to another site."""
    callback = _callback(request, provider)
    try:
        url, attempt = await provider.begin(
            callback, ask_who=ask_who_cookie(site) in request.cookies
        )
    except ProviderFailed as error:
        return _failed(request, error, back)
    back = quote(back, safe="")
    response = RedirectResponse(url, 303)
    response.set_cookie(
        _attempt_cookie(site, attempt.state),
        f"{attempt.nonce}:{attempt.code_verifier}:{back if len(back) <= MAX_BACK_BYTES else ''}",
        max_age=ATTEMPT_SECONDS,
        path=CALLBACK_PATH,
        secure=callback.startswith("https:"),
        httponly=True,
        samesite="lax",
    )
    return response


@router.get(CALLBACK_PATH)
async def return_from_provider(
    request: Request,
    site: CurrentSite,
    provider: Provider,
    state: str = "",
    code: str = "",
    error: str = "",
) -> Response:
    cookie = _attempt_cookie(site, state)
    kept = re.fullmatch(r"(\w+):(\w+):(.*)", request.cookies.get(cookie, ""))
    if not (kept and state.isascii() and state.isalnum()):
        trouble = "This sign-in is too old, or began in another browser. Sign in again."
        return sign_in_form(request, 400, trouble, "/")
    attempt, back = Attempt(state, kept[1], kept[2]), unquote(kept[3])
    callback = _callback(request, provider)
    try:
        if code:
            identity = await provider.finish(callback, attempt, code)
            secure = callback.startswith("https:")
            response = await run_in_threadpool(_admit, request, site, identity, back, secure)
        else:
            reason = error if re.fullmatch(r"[a-z_]{1,50}", error) else "no reason given"
            trouble = f"The identity provider did not sign you in ({reason})."
            response = sign_in_form(request, 401, trouble, back)
    except ProviderFailed as failure:
        response = _failed(request, failure, back)
    response.delete_cookie(cookie, CALLBACK_PATH)
    return response


def _admit(request: Request, site: Site, identity: Identity, back: str, secure: bool) -> Response:
    caller, detail = identity.caller, f"single sign-on, subject {identity.subject}"
    if caller.roles:
        detail += f", as {' and '.join(sorted(caller.roles))}"
        response = start_session(request, site, caller, back, secure=secure, detail=detail)
        response.delete_cookie(ask_who_cookie(site))
        return response
    groups = ", ".join(identity.groups[:MAX_GROUPS_AUDITED]) or "none"
    with site.ledger.write() as tx:
        audit.record(tx, actor_of(request, caller), "denied", f"{detail}, groups: {groups}")
    trouble = f"{caller.name} is in no group that may use Fisherline. Ask an administrator."
    if not identity.groups:
        trouble += " The identity provider sent no groups at all."
    response = sign_in_form(request, 403, trouble, back)
    ask_who_next_time(site, response)
    return response


def _failed(request: Request, error: ProviderFailed, back: str) -> Response:
    log.warning("single sign-on failed", cause=str(error))
    return sign_in_form(request, 502, f"{error} You can still sign in with a token.", back)


def _callback(request: Request, provider: IdentityProvider) -> str:
    origin = provider.settings.dashboard_url or f"{request.url.scheme}://{request.url.netloc}"
    return origin + CALLBACK_PATH


def _attempt_cookie(site: Site, state: str) -> str:
    """One for each attempt, so that two tabs can sign in at once."""
    return f"{cookie_name(site)}-{state}"
