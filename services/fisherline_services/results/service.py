"""The results service: the API and metrics."""

from fastapi import FastAPI

from fisherline.site import Site
from fisherline_services.results import verdict_api
from fisherline_services.results.courier import service as courier
from fisherline_services.results.monitoring import service as monitoring
from fisherline_services.running import Part
from fisherline_services.web import http_server, new_app


def create_app(site: Site) -> FastAPI:
    app = new_app(site, "Fisherline results")
    app.include_router(verdict_api.router)
    app.include_router(monitoring.router)
    return app


def parts(site: Site) -> dict[str, Part]:
    settings = site.settings.results
    return {
        "results http": http_server(
            create_app(site), settings.host, settings.http_port, settings.tls
        ),
        **courier.parts(site),
        **monitoring.parts(site),
    }
