"""`demo --serve`: the results service and a worker, on the demo's own ledger."""

import logging
import socket
from collections.abc import Callable
from pathlib import Path

from fisherline.domain.cases import Kind
from fisherline.domain.roles import Role
from fisherline.domain.services import Service
from fisherline.formats.tables.diagnoses import read_registry
from fisherline.ledger.access import sessions, tokens
from fisherline.ledger.screening import models
from fisherline.logs import configure_logs
from fisherline.model_file import read_model
from fisherline.settings.destinations import Destination
from fisherline.settings.monitoring import MonitoringSettings
from fisherline.settings.results import ResultsSettings
from fisherline.site import Site
from fisherline_services.app import serving
from fisherline_services.app.demo import MODEL, SMEARS, demo_settings
from fisherline_services.app.pulse import Pulse
from fisherline_services.app.terminal_user import command_line_actor
from fisherline_services.background import run_until_signalled
from fisherline_services.results import service as results
from fisherline_services.results.dashboard.visitors import lifetime
from fisherline_services.results.monitoring.diagnosis_import import import_diagnoses
from fisherline_workers.pipeline import SHIPPED_MAMMOGRAPHY_MODEL

LOOPBACK = "127.0.0.1"


def serve_demo(out: Path, invite: Callable[[str, str], None]) -> None:
    """`invite` is given a link that signs in once, and a token that lasts until the end."""
    configure_logs(logging.WARNING)
    # Bound from the start, so that the link works as soon as it is printed.
    with socket.create_server((LOOPBACK, 0)) as listener:
        site = _demo_site(out, listener.getsockname()[1])
        services = {
            Service.RESULTS: results.tasks(site, bound=listener),
            Service.WORKER: serving.worker_tasks(site, tuple(Kind)),
        }
        token_id = _sign_in(site, invite)
        try:
            run_until_signalled(Pulse(site, services).tasks)
        finally:
            with site.ledger.write() as tx:
                tokens.revoke(tx, token_id)


def _demo_site(out: Path, port: int) -> Site:
    """With both models live, the smears' diagnoses known, and a folder for reports."""
    reports = {"name": "demo folder", "url": (out.absolute() / "reports").as_uri()}
    (out / "reports").mkdir(exist_ok=True)
    settings = demo_settings(
        out,
        results=ResultsSettings(host=LOOPBACK, http_port=port),
        destinations=(Destination.model_validate(reports),),
        monitoring=MonitoringSettings(canary_every_seconds=0),
    )
    site = Site.open(settings.with_processes(1))
    with site.ledger.write() as tx:
        for model in map(read_model, (SHIPPED_MAMMOGRAPHY_MODEL, out / MODEL)):
            models.activate(tx, model.kind, model.sha256)  # `screen` has registered them
    truths = read_registry(out / SMEARS / "manifest.csv").rows
    import_diagnoses(site, command_line_actor(), truths, ["carcinoma"], ["adenoma"])
    return site


def _sign_in(site: Site, invite: Callable[[str, str], None]) -> int:
    """Returns the number of the token."""
    with site.ledger.write() as tx:
        token = tokens.create(tx, Role.OPERATOR, "Demo")
        caller = tokens.holder(tx, token)
        assert caller and caller.token_id
        ticket = sessions.start(tx, caller, lifetime(site), is_ticket=True)
    link = f"http://{LOOPBACK}:{site.settings.results.http_port}/sign-in?ticket={ticket}"
    invite(link, token)
    return caller.token_id
