"""What both HTTP services share: tokens, errors, the health check and the server."""

import socket
import ssl
import threading
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from fisherline import NOTICE
from fisherline.domain.roles import Caller, Role
from fisherline.errors import FisherlineError, RetryLater
from fisherline.ledger import models, tokens
from fisherline.logs import log
from fisherline.settings.section import Tls
from fisherline.site import Site
from fisherline_services.running import Part

RETRY_AFTER_SECONDS = 30
DRAIN_SECONDS = 30


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


CurrentSite = Annotated[Site, Depends(_site)]
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def needs(role: Role) -> Callable[..., Caller]:
    """A dependency that admits only a bearer token whose role covers `role`."""

    def admit(site: CurrentSite, bearer: _Bearer) -> Caller:
        caller = None
        if bearer:
            with site.ledger.read() as tx:
                caller = tokens.holder(tx, bearer.credentials)
        if caller is None:
            cause = "Send `Authorization: Bearer TOKEN`, with one from `fisherline token create`."
            raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})
        if not caller.role.covers(role):
            raise HTTPException(
                403, f"This needs the {role} role, and the token is a {caller.role}'s."
            )
        return caller

    return admit


def new_app(site: Site, title: str) -> FastAPI:
    # FastAPI's pages for browsing an API load scripts from the internet, so they are off.
    app = FastAPI(
        title=title,
        description=NOTICE,
        version=version("fisherline"),
        docs_url=None,
        redoc_url=None,
    )
    app.state.site = site

    @app.exception_handler(RetryLater)
    def come_back_later(_: Request, error: RetryLater) -> JSONResponse:
        log.warning("request turned away", error=error)
        cause = "The service cannot do this just now, and its log says why. Try again."
        return JSONResponse({"detail": cause}, 503, {"Retry-After": str(RETRY_AFTER_SECONDS)})

    @app.get("/healthz", summary="200 while the ledger answers, otherwise 503")
    def healthz() -> dict[str, str]:
        with site.ledger.read() as tx:
            models.live(tx)
        return {"status": "ok"}

    return app


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise FisherlineError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another in the settings."
        ) from error


def http_server(app: FastAPI, host: str, port: int, tls: Tls | None) -> Part:
    def part(stop: threading.Event) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,  # paths and queries may name patients
            server_header=False,
            timeout_graceful_shutdown=DRAIN_SECONDS,
            ssl_certfile=tls.cert if tls else None,
            ssl_keyfile=tls.key if tls else None,
            ssl_ca_certs=str(tls.ca) if tls and tls.ca else None,
            ssl_cert_reqs=ssl.CERT_REQUIRED if tls and tls.ca else ssl.CERT_NONE,
        )
        server = uvicorn.Server(config)

        def relay_stop() -> None:
            stop.wait()
            server.should_exit = True

        with listen(host, port) as listener:
            # Inherited by connections; asyncio sets it only on sockets that it made itself.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=relay_stop, daemon=True).start()
            log.info("listening", service=app.title, host=host, port=port, tls=bool(tls))
            server.run([listener])

    return part
