"""Exchanging a token for a browser session, and ending a session."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response

from fisherline.domain.roles import Caller, Role
from fisherline.ledger.access import audit, sessions, tokens
from fisherline.ledger.access.tokens import TokenExpired
from fisherline.site import Site
from fisherline_services.http.server import CurrentSite, actor_of, admit, note_wrong_token
from fisherline_services.results.dashboard.drawing import back_to, draw
from fisherline_services.results.dashboard.visitors import cookie_name, lifetime, refuse_other_sites

ASK_WHO_SECONDS = 30 * 86_400

router = APIRouter()


@router.get("/sign-in")
def ask_for_token(request: Request, site: CurrentSite, ticket: str = "") -> Response:
    if not ticket:
        return sign_in_form(request, 200, "", "/")
    with site.ledger.write() as tx:
        caller = sessions.redeem(tx, ticket, lifetime(site))
    if caller is None:
        return _reject(request, "This link has been used or has expired.", "/")
    return _admit(request, site, caller, "/")


@router.post("/sign-in", dependencies=[Depends(refuse_other_sites)])
def sign_in(
    request: Request,
    site: CurrentSite,
    token: Annotated[str, Form()] = "",
    back: Annotated[str, Form()] = "/",
) -> Response:
    try:
        with site.ledger.read() as tx:
            caller = tokens.holder(tx, token.strip())
    except TokenExpired as error:
        return _reject(request, str(error), back)
    if caller is None:
        return _reject(request, "This token is not valid, or has been revoked.", back)
    return _admit(request, site, caller, back)


@router.post("/sign-out", dependencies=[Depends(refuse_other_sites)])
def sign_out(request: Request, site: CurrentSite) -> Response:
    """Needs no mark of the session, since the page may be from an earlier one."""
    response = back_to("/sign-in")
    if secret := request.cookies.get(cookie_name(site)):
        with site.ledger.write() as tx:
            with suppress(TokenExpired):
                if session := sessions.find(tx, secret, lifetime(site)):
                    audit.record(tx, actor_of(request, session.caller), "sign out")
            sessions.end(tx, secret)
        response.delete_cookie(cookie_name(site))
    if site.settings.results.oidc:
        ask_who_next_time(site, response)
    return response


def sign_in_form(request: Request, status: int, trouble: str, back: str) -> Response:
    response = draw(request, "sign_in", status, trouble=trouble, here=back)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def start_session(
    request: Request, site: Site, caller: Caller, back: str, *, secure: bool, detail: str = ""
) -> Response:
    with site.ledger.write() as tx:
        sessions.end(tx, request.cookies.get(cookie_name(site), ""))
        secret = sessions.start(tx, caller, lifetime(site))
        audit.record(tx, actor_of(request, caller), "sign in", detail)
    response = back_to(back)
    response.set_cookie(cookie_name(site), secret, secure=secure, httponly=True, samesite="lax")
    return response


def ask_who_cookie(site: Site) -> str:
    return f"{cookie_name(site)}-ask-who"


def ask_who_next_time(site: Site, response: Response) -> None:
    """Or the identity provider would let the next person at this computer in as the last."""
    response.set_cookie(ask_who_cookie(site), "1", ASK_WHO_SECONDS, httponly=True, samesite="lax")


def _reject(request: Request, trouble: str, back: str) -> Response:
    note_wrong_token(request)
    return sign_in_form(request, 401, trouble, back)


def _admit(request: Request, site: Site, caller: Caller, back: str) -> Response:
    try:
        admit(request, caller, Role.READER)
    except HTTPException as refusal:
        trouble = (
            "This is a sender's token, which can only send cases."
            " Sign in with the token of a reader, a clinician or an operator."
        )
        return sign_in_form(request, refusal.status_code, trouble, back)
    # Behind a proxy that ends TLS, only the browser knows that it used HTTPS.
    origin = request.headers.get("origin", "")
    secure = request.url.scheme == "https" or origin.startswith("https:")
    return start_session(request, site, caller, back, secure=secure)
