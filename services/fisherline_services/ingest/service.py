"""The ingest service: its feeds, and the dispatcher."""

from fastapi import FastAPI

from fisherline.site import Site
from fisherline_services.ingest import upload
from fisherline_services.ingest.dispatch import Dispatcher
from fisherline_services.ingest.hl7_feed import service as hl7_feed
from fisherline_services.running import Part, repeating
from fisherline_services.web import http_server, new_app

DISPATCH_SECONDS = 0.2


def create_app(site: Site) -> FastAPI:
    app = new_app(site, "Fisherline ingest")
    app.include_router(upload.router)
    return app


def parts(site: Site) -> dict[str, Part]:
    settings = site.settings.ingest
    return {
        "ingest http": http_server(
            create_app(site), settings.host, settings.http_port, settings.tls
        ),
        "dispatch": repeating(Dispatcher(site).tick, DISPATCH_SECONDS),
        **hl7_feed.parts(site),
    }
