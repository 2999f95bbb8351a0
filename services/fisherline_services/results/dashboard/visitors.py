"""Who is asking for a page: a browser with a session's cookie, or a program with a token."""

import hmac
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Form, HTTPException, Request

from fisherline.domain.roles import Caller, Role
from fisherline.ledger.access import sessions
from fisherline.ledger.access.audit import Actor
from fisherline.ledger.access.sessions import Lifetime
from fisherline.site import Site
from fisherline_services.http.server import Bearer, CurrentSite, admit, token_holder


@dataclass(frozen=True, slots=True)
class Visitor:
    actor: Actor
    caller: Caller
    session: str | None  # the cookie's secret; None with a bearer token

    def sign(self, text: str) -> str:
        """A mark that only this session's own pages can bear."""
        if self.session is None:
            return ""
        return hmac.new(self.session.encode(), text.encode(), "sha256").hexdigest()

    def has_signed(self, text: str, mark: str) -> bool:
        return bool(mark) and hmac.compare_digest(self.sign(text).encode(), mark.encode())

    @property
    def csrf(self) -> str:
        return self.sign("form")


def lifetime(site: Site) -> Lifetime:
    settings = site.settings.results
    return Lifetime(settings.session_idle_minutes * 60, settings.session_hours * 3600)


def cookie_name(site: Site) -> str:
    """Cookies ignore ports, so two sites on one machine would otherwise sign each other out."""
    return f"fisherline-{site.settings.results.http_port}"


def refuse_other_sites(request: Request) -> None:
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise HTTPException(403, "The form was sent from another site, so nothing was done.")


def _visitor(role: Role) -> Callable[..., Visitor]:
    def identify(request: Request, site: CurrentSite, bearer: Bearer) -> Visitor:
        secret = None if bearer else request.cookies.get(cookie_name(site))
        caller = _session_holder(site, secret) if secret else token_holder(site, bearer)
        actor = admit(request, caller, role)
        assert caller
        visitor = Visitor(actor, caller, secret)
        request.state.visitor = visitor  # for the frame of the page, or of an error's
        return visitor

    return identify


def _session_holder(site: Site, secret: str) -> Caller | None:
    with site.ledger.read() as tx:
        session = sessions.find(tx, secret, lifetime(site))
    if session and session.needs_touch:
        with site.ledger.write() as tx:
            sessions.touch(tx, secret)
    return session.caller if session else None


def _sender_of_form(role: Role) -> Callable[..., Visitor]:
    identify = _visitor(role)

    def check(
        request: Request,
        visitor: Annotated[Visitor, Depends(identify)],
        csrf: Annotated[str, Form()] = "",
    ) -> Visitor:
        # A browser adds a cookie to any site's request, but never a bearer token.
        if visitor.session:
            refuse_other_sites(request)
            if not visitor.has_signed("form", csrf):
                raise HTTPException(403, "The form is out of date. Reload its page and try again.")
        return visitor

    return check


Viewer = Annotated[Visitor, Depends(_visitor(Role.READER))]
OperatorWithForm = Annotated[Visitor, Depends(_sender_of_form(Role.OPERATOR))]
ClinicianWithForm = Annotated[Visitor, Depends(_sender_of_form(Role.CLINICIAN))]
