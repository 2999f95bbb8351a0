"""The results service: the dashboard, the API, metrics and deliveries."""

import socket

from fastapi import FastAPI

from fisherline.site import Site
from fisherline_services.background import BackgroundTask
from fisherline_services.http.server import http_server, new_app
from fisherline_services.results import dashboard
from fisherline_services.results.api import operations, readings, verdicts
from fisherline_services.results.courier import service as courier
from fisherline_services.results.dashboard.drawing import error_page
from fisherline_services.results.monitoring import service as monitoring
from fisherline_services.results.newer_models import Shipped

MAX_BODY_BYTES = 64 * 2**10  # of a form or JSON
MAX_DIAGNOSES_BYTES = 2 * 2**20


def create_app(site: Site, shipped: Shipped | None = None) -> FastAPI:
    app = new_app(site, "Fisherline results", MAX_BODY_BYTES, error_page)
    app.state.shipped = shipped or {}
    app.include_router(verdicts.router)
    app.include_router(operations.router)
    app.include_router(readings.router)
    app.include_router(dashboard.router)
    app.include_router(monitoring.router, max_body_size=MAX_DIAGNOSES_BYTES)
    if oidc := site.settings.results.oidc:  # Authlib is slow to import
        from fisherline_services.results.dashboard import single_sign_on
        from fisherline_services.results.identity_provider import IdentityProvider

        app.state.identity_provider = IdentityProvider(oidc)
        app.include_router(single_sign_on.router)
    return app


def tasks(
    site: Site, shipped: Shipped | None = None, bound: socket.socket | None = None
) -> dict[str, BackgroundTask]:
    settings = site.settings.results
    return {
        "results http": http_server(
            create_app(site, shipped), settings.host, settings.http_port, settings.tls, bound
        ),
        **courier.tasks(site),
        **monitoring.tasks(site),
    }
