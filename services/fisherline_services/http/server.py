"""What both HTTP services share: tokens, errors, headers, the health check and the server."""

import asyncio
import socket
import ssl
import threading
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Annotated, Any

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException as AnyHttpError
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from fisherline import NOTICE
from fisherline.domain.roles import Caller, Role
from fisherline.errors import FisherlineError, NotFound, NotNow, RetryLater
from fisherline.ledger.access import audit, tokens
from fisherline.ledger.access.audit import Actor
from fisherline.ledger.access.tokens import TokenExpired
from fisherline.ledger.screening import models
from fisherline.logs import log
from fisherline.settings.section import Tls
from fisherline.site import Site
from fisherline_services.background import BackgroundTask
from fisherline_services.http.port import HttpPort
from fisherline_services.http.wrong_tokens import WrongTokens

RETRY_AFTER_SECONDS = 30
DRAIN_SECONDS = 30
MAX_HEAD_BYTES = 64 * 2**10  # of a request's address and headers
MAX_CAUSES_TOLD = 10
READ_BYTES = 2**20
NO_TOKEN = "Send `Authorization: Bearer TOKEN`, with one from `fisherline token create`."

HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Permissions-Policy": "camera=(), geolocation=(), microphone=()",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_ONLY_TLS = {"Strict-Transport-Security": "max-age=31536000"}

ErrorPage = Callable[[Request, int, str], Response]
"""Shows a browser a status and its cause."""


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


CurrentSite = Annotated[Site, Depends(_site)]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def needs(role: Role) -> Callable[..., Actor]:
    """A dependency that admits only a bearer token whose role covers `role`."""

    def by_token(request: Request, site: CurrentSite, bearer: Bearer) -> Actor:
        return admit(request, token_holder(site, bearer), role)

    return by_token


def token_holder(site: Site, bearer: HTTPAuthorizationCredentials | None) -> Caller | None:
    if bearer is None:
        return None
    with site.ledger.read() as tx:
        return tokens.holder(tx, bearer.credentials)


def admit(request: Request, caller: Caller | None, role: Role) -> Actor:
    """Raises 401 for nobody, and 403, which is audited, for a role that does not cover `role`."""
    if caller is None:
        if request.headers.get("authorization", "").lower().startswith("bearer "):
            note_wrong_token(request)
        raise HTTPException(401, NO_TOKEN, {"WWW-Authenticate": "Bearer"})
    actor = actor_of(request, caller)
    if not caller.may(role):
        with request.app.state.site.ledger.write() as tx:
            audit.record(tx, actor, "denied", f"{request.method} {request.scope['route'].path}")
        holder = "you have" if caller.token_id is None else "the token has"
        held = " and the ".join(sorted(caller.roles))
        raise HTTPException(403, f"This needs the {role} role, and {holder} the {held} role.")
    return actor


def actor_of(request: Request, caller: Caller) -> Actor:
    return Actor(caller.name, caller.token_id, _address(request), caller.person)


def note_wrong_token(request: Request) -> None:
    """Not audited, or anyone could fill a table that nobody may prune. May raise 429."""
    request.app.state.wrong_tokens.note(_address(request))


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


def new_app(
    site: Site, title: str, max_body_bytes: int | None = None, error_page: ErrorPage | None = None
) -> FastAPI:
    """A route may set a body limit of its own."""
    # FastAPI's pages for browsing an API load scripts from the internet, so they are off.
    app = _App(
        title=title,
        description=NOTICE,
        version=version("fisherline"),
        docs_url=None,
        redoc_url=None,
        max_body_size=max_body_bytes,
        # Its spans and logs would carry queries and error messages, which may name patients.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.site = site
    app.state.wrong_tokens = WrongTokens(site.ledger.clock)
    _explain_errors(app, error_page)

    @app.get("/healthz", summary="200 while the database answers, otherwise 503")
    def healthz() -> dict[str, str]:
        with site.ledger.read() as tx:
            models.live(tx)
        return {"status": "ok"}

    return app


def _explain_errors(app: FastAPI, error_page: ErrorPage | None) -> None:
    def answer(
        request: Request, status: int, cause: str, headers: Mapping[str, str] | None = None
    ) -> Response:
        if error_page and "text/html" in request.headers.get("accept", ""):
            response = error_page(request, status, cause)
        else:
            response = JSONResponse({"detail": cause}, status)
        response.headers.update(headers or {})
        return response

    @app.exception_handler(AnyHttpError)
    def turned_down(request: Request, error: AnyHttpError) -> Response:
        too_deep = isinstance(error.__cause__, RecursionError)
        cause = "The JSON is nested too deeply." if too_deep else error.detail
        return answer(request, error.status_code, cause, error.headers)

    @app.exception_handler(TokenExpired)
    def expired(request: Request, error: TokenExpired) -> Response:
        try:
            note_wrong_token(request)
        except HTTPException as too_many:
            return turned_down(request, too_many)
        return answer(request, 401, str(error), {"WWW-Authenticate": "Bearer"})

    @app.exception_handler(ClientDisconnect)
    def broken_off(request: Request, _: ClientDisconnect) -> Response:
        log.warning("request broken off", address=_address(request))
        return answer(request, 400, "The body ended early. Send it again.")

    @app.exception_handler(RequestValidationError)
    def misspelt(request: Request, error: RequestValidationError) -> Response:
        return answer(request, 422, " ".join(map(_cause, error.errors()[:MAX_CAUSES_TOLD])))

    @app.exception_handler(NotFound)
    @app.exception_handler(NotNow)
    def cannot_be_done(request: Request, error: FisherlineError) -> Response:
        return answer(request, 404 if isinstance(error, NotFound) else 409, str(error))

    @app.exception_handler(RetryLater)
    def come_back_later(request: Request, error: RetryLater) -> Response:
        log.warning("request rejected for now", error=error)
        cause = "The service cannot do this just now, and its log says why. Try again."
        return answer(request, 503, cause, {"Retry-After": str(RETRY_AFTER_SECONDS)})

    @app.exception_handler(Exception)
    def broke_down(request: Request, _: Exception) -> Response:
        return answer(request, 500, "The service met an internal error. See its log.")


def _cause(error: Mapping[str, Any]) -> str:
    place = error["loc"][1:] or error["loc"]  # the first says only "query", "path" or "body"
    if error["type"] == "json_invalid":
        return f"The body is not JSON at character {place[0] + 1}."
    return f"{'.'.join(map(str, place))}: {error['msg']}."


class _App(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        """Outermost, since a 413 and a 500 pass no middleware that is added the usual way."""
        return _WithHeaders(super().build_middleware_stack())


class _WithHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                over_tls = scope["scheme"] == "https"
                MutableHeaders(scope=message).update(HEADERS | _ONLY_TLS if over_tls else HEADERS)
            await send(message)

        await self._app(scope, receive, send_with_headers)


class _Protocol(H11Protocol):
    """Not that of httptools, which has no limit on headers."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        # uvicorn stops and starts reading after each piece, and asyncio's are a quarter of this.
        transport.max_size = READ_BYTES  # type: ignore[attr-defined]
        super().connection_made(transport)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise FisherlineError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another in the settings."
        ) from error


def http_server(
    app: FastAPI, host: str, port: int, tls: Tls | None, bound: socket.socket | None = None
) -> BackgroundTask:
    """`bound` is a socket that already listens there."""

    def part(stop: threading.Event) -> None:
        config = uvicorn.Config(
            app,
            loop="asyncio",  # uvloop would accept connections behind the back of `HttpPort`
            http=_Protocol,
            h11_max_incomplete_event_size=MAX_HEAD_BYTES,
            log_config=None,
            access_log=False,  # paths and queries may name patients
            server_header=False,
            timeout_graceful_shutdown=DRAIN_SECONDS,
            ssl_certfile=tls.cert if tls else None,
            ssl_keyfile=tls.key if tls else None,
            ssl_ca_certs=str(tls.ca) if tls and tls.ca else None,
            ssl_cert_reqs=ssl.CERT_REQUIRED if tls and tls.ca else ssl.CERT_NONE,
        )
        try:
            config.load()
        except OSError as error:
            raise FisherlineError(
                f"The TLS files of {app.title} cannot be used: {error}. `cert` and `key` must be"
                " PEM files that belong together."
            ) from error
        server = uvicorn.Server(config)

        async def every_second() -> None:
            if not stop.is_set():  # asking shows that the event loop is not stuck
                await listener.drop_the_silent()

        def relay_stop() -> None:
            stop.wait()
            server.should_exit = True

        with HttpPort(bound or listen(host, port)) as listener:
            config.loaded_app = listener.timing(config.loaded_app)
            config.callback_notify, config.timeout_notify = every_second, 0
            threading.Thread(target=relay_stop, daemon=True).start()
            log.info("listening", service=app.title, host=host, port=port, tls=bool(tls))
            server.run([listener])

    return part
