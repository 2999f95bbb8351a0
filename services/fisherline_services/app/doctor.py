"""The checks of `fisherline doctor`. They run side by side, so a peer that hangs delays none."""

import asyncio
import errno
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx

from fisherline.domain.cases import Kind
from fisherline.domain.kinds import KINDS
from fisherline.errors import FisherlineError, NoLedger, disk_errors
from fisherline.ledger.reporting import choices, deliveries
from fisherline.ledger.screening import models, workers
from fisherline.model_file import Model
from fisherline.pages.rendering import count
from fisherline.peers.allow_list import require_guard
from fisherline.settings import Settings
from fisherline.settings.destinations import Destination
from fisherline.settings.oidc import Oidc
from fisherline.settings.section import Tls
from fisherline.site import Site
from fisherline_services.app import access, earlier_verdicts, queries, routing
from fisherline_services.http.server import listen
from fisherline_services.results.courier.senders import sender_for
from fisherline_services.results.overview import assess
from fisherline_services.results.overview.concerns import Severity
from fisherline_services.results.silent_mode import SILENT_MODE
from fisherline_workers.pipeline import Pipeline

MAX_WAIT_SECONDS = 45
PEER_SECONDS = 10
_PROBE = b"fisherline doctor"


class Grade(StrEnum):
    OK = "ok"
    NOTE = "note"
    WRONG = "WRONG"


class Note(str):
    """What a check returns when nothing is wrong, yet something is worth knowing."""


class Finding(NamedTuple):
    subject: str
    grade: Grade
    words: str


Check = Callable[[], str]
"""Says what worked, or raises FisherlineError with the cause and the remedy."""


def examine(site: Site) -> Iterator[Finding]:
    yield from _stray_variables()
    database = {"database": partial(_database, site)}
    others = _started(database | _without_ledger(site))
    (ledger,) = _findings({"database": others.pop("database")})
    yield ledger
    if ledger.grade is not Grade.OK:
        yield Finding("blob store, models, workers, outbox", Grade.NOTE, "not tried without it.")
    else:
        yield from _findings(_started(_with_ledger(site)))
        if routing.is_silent(site):
            yield Finding("silent mode", Grade.NOTE, SILENT_MODE)
        elif site.settings.silent:
            words = "It is set, but begins only when a service starts with the setting."
            yield Finding("silent mode", Grade.NOTE, words)
        for each in queries.models_and_newer(site)[1]:
            yield Finding("shipped model", Grade.NOTE, f"{each.news} {each.advice}")
    yield from _findings(others)
    if ledger.grade is Grade.OK:
        yield from _overview(site)


def _stray_variables() -> Iterator[Finding]:
    """They cannot be refused at start-up: Kubernetes, for one, makes up names that start so."""
    for name in sorted(os.environ):
        prefix, _, setting = name.lower().partition("_")
        section = setting.partition("__")[0]
        if prefix == "fisherline" and section not in {*Settings.model_fields, "config"}:
            words = "is no setting, and is ignored. Check its spelling, with __ for each dot."
            yield Finding(name, Grade.NOTE, words)


def _with_ledger(site: Site) -> dict[str, Check]:
    return {
        "blob store": partial(_blobs, site),
        **{f"{kind} model": partial(_model, site, kind) for kind in Kind},
        "workers": partial(_workers, site),
        "outbox": partial(_outbox, site),
        "tokens": partial(_tokens, site),
    }


def _without_ledger(site: Site) -> dict[str, Check]:
    settings = site.settings
    ingest, results = settings.ingest, settings.results
    ingest_ports = (ingest.http_port, ingest.dicom_port, ingest.hl7_port)
    return {
        "disk": partial(_disk, site),
        "broker": partial(_broker, site),
        "senders": partial(_senders, site),
        "ingest ports": partial(_ports, ingest.host, ingest_ports, ingest.tls, [results.http_port]),
        "results port": partial(_ports, results.host, [results.http_port], results.tls, []),
        **{
            f"watched folder {number}": partial(_folder, folder.path)
            for number, folder in enumerate(ingest.folders, 1)
        },
        **({"single sign-on": partial(_provider, results.oidc)} if results.oidc else {}),
        **({"batch PACS": partial(_pacs, site)} if settings.batch.pacs else {}),
        **{f"destination {to.name}": partial(_peer, site, to) for to in settings.destinations},
    }


def _started(checks: dict[str, Check]) -> dict[str, tuple[Future[str], float]]:
    """On threads that never keep the command from ending."""

    def run(check: Check, outcome: Future[str]) -> None:
        try:
            outcome.set_result(check())
        except Exception as error:  # noqa: BLE001 - the other checks go on
            outcome.set_exception(error)

    outcomes = {subject: Future[str]() for subject in checks}
    for subject, check in checks.items():
        threading.Thread(target=run, args=(check, outcomes[subject]), daemon=True).start()
    return {name: (each, time.monotonic() + MAX_WAIT_SECONDS) for name, each in outcomes.items()}


def _findings(started: dict[str, tuple[Future[str], float]]) -> Iterator[Finding]:
    for subject, (outcome, give_up_at) in started.items():
        try:
            error = outcome.exception(max(give_up_at - time.monotonic(), 0))
        except TimeoutError:
            error = FisherlineError(f"No answer in {MAX_WAIT_SECONDS} s. Check that it is running.")
        if error is None:
            words = outcome.result()
            yield Finding(subject, Grade.NOTE if isinstance(words, Note) else Grade.OK, f"{words}.")
        else:
            known = isinstance(error, FisherlineError)
            yield Finding(subject, Grade.WRONG, str(error) if known else repr(error))


def _database(site: Site) -> str:
    try:
        with site.ledger.write() as tx:
            models.live(tx)
    except NoLedger:
        ours = (site.settings.ingest, site.settings.results)
        if any(_is_ours(each.host, each.http_port) for each in ours):
            raise  # a service is running, so it has other settings
        return Note(
            "There is no ledger yet. The first service creates it. If the site has run before,"
            " set FISHERLINE_DATA_DIR or FISHERLINE_DATABASE_URL as its services have them"
        )
    except FisherlineError as error:
        setting = "database_url" if site.settings.database_url else "data_dir"
        raise FisherlineError(f"{error} Check the setting {setting}.") from error
    url = site.ledger.engine.url
    return f"{url.set(query={}).render_as_string(hide_password=True)} answers, and is up to date"


def _disk(site: Site) -> str:
    with site.spool_folder() as folder, disk_errors(folder):
        (folder / "probe").write_bytes(_PROBE)
        return f"{site.settings.data_dir} has {shutil.disk_usage(folder).free / 1e9:,.1f} GB free"


def _blobs(site: Site) -> str:
    name = site.blobs.put(_PROBE)
    intact = site.blobs.read(name) == _PROBE
    site.blobs.delete(name)
    if not intact:
        raise FisherlineError(
            "It gave back other bytes than it was given. Run `fisherline verify`."
        )
    return "a blob was written, read and deleted"


def _broker(site: Site) -> str:
    if not site.settings.broker_url:
        return "none is set, so workers take their runs straight from the ledger"
    from fisherline.broker import Broker

    broker = Broker(site.settings)
    try:
        return f"Redis answers, with {count(sum(map(broker.depth, Kind)), 'message')} waiting"
    except FisherlineError as error:
        raise FisherlineError(f"{error} Check the setting broker_url.") from error


def _model(site: Site, kind: Kind) -> str:
    with site.ledger.read() as tx:
        live = models.live_purposes(tx, kind)
    if live:
        found = list(map(site.stored_model, live))
        lines = "; ".join(map(_self_tested, found))
        return Note(lines) if any(each.simulated for each in found) else lines
    remedy = (
        "The shipped one is made live when a service first starts"
        if KINDS[kind].ships_model
        else f"Train one with `fisherline train {kind}`, then run `fisherline model activate`"
    )
    return Note(f"none is live. {remedy}")


def _self_tested(model: Model) -> str:
    Pipeline(model)
    purpose = f" ({model.purpose})" if str(model.purpose) else ""
    limit = ", but screens only simulated inputs" if model.simulated else ""
    return f"{model.sha256[:12]}{purpose} passes its self-test{limit}"


def _workers(site: Site) -> str:
    with site.ledger.read() as tx:
        alive = workers.alive(tx)
    return f"{len(alive)} alive" if alive else Note("none is running")


def _outbox(site: Site) -> str:
    with site.ledger.read() as tx:
        statuses = deliveries.statuses(tx)
        unseen = list(choices.unseen_devices(tx, site.settings.choices))
    notes = list(earlier_verdicts.in_words(earlier_verdicts.counts(site)))
    notes += (f"{name} chooses {device!r}, which no recent case is from" for name, device in unseen)
    pending = f"{count(sum(each.pending for each in statuses), 'report')} pending"
    return Note(". ".join([pending, *notes])) if notes else pending


def _tokens(site: Site) -> str:
    summary, warnings = access.describe_expiry(site)
    return Note(". ".join([summary, *warnings])) if warnings else summary


def _provider(settings: Oidc) -> str:
    from fisherline_services.results.identity_provider import IdentityProvider

    return asyncio.run(IdentityProvider(settings).probe())


def _overview(site: Site) -> Iterator[Finding]:
    """Each concern under its code. What makes the overview red is wrong."""
    with site.ledger.read() as tx:
        found = assess(tx, site.settings)
    yield Finding(
        "overview", Grade.OK if found.tone is Severity.GOOD else Grade.NOTE, f"{found.headline}."
    )
    for each in found.concerns:
        grade = Grade.WRONG if each.tone is Severity.BAD else Grade.NOTE
        yield Finding(each.code, grade, f"{each.what}. {each.remedy}")


def _senders(site: Site) -> str:
    ingest = site.settings.ingest
    require_guard(ingest.host, ingest.dicom.senders, ingest.tls, "ingest.dicom.senders")
    require_guard(ingest.host, ingest.hl7.allow, ingest.tls, "ingest.hl7.allow")
    return "the DICOM and HL7 ports are not open to all"


def _ports(host: str, ports: Sequence[int], tls: Tls | None, others: Sequence[int]) -> str:
    """The first port is the service's HTTP port."""
    listed = f"{', '.join(map(str, ports))} on {host}"
    if len({*ports, *others}) < len(ports) + len(others):
        raise FisherlineError("Two listeners have the same port. Give each its own.")
    if tls:
        with disk_errors(f"The certificate {tls.cert} with its key"):
            tls.server_context()
    try:
        for port in ports:
            listen(host, port).close()
    except FisherlineError as error:
        in_use = getattr(error.__cause__, "errno", None) == errno.EADDRINUSE
        if in_use and tls:
            return Note(f"{listed}: in use, as is right while the service runs")
        if in_use and _is_ours(host, ports[0]):
            return f"{listed}: the service is running"
        raise
    return f"{listed}: free to listen on"


def _is_ours(host: str, port: int) -> bool:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = httpx.URL(scheme="http", host=host, port=port, path="/healthz")
    try:
        answer = httpx.get(url, timeout=PEER_SECONDS, trust_env=False)
    except httpx.HTTPError:
        return False
    return answer.status_code in (200, 503) and "json" in answer.headers.get("content-type", "")


def _folder(path: Path) -> str:
    with disk_errors(path):
        next(path.iterdir(), None)
    return f"{path} can be read"


def _pacs(site: Site) -> str:
    from fisherline_services.ingest.batches.puller import try_pacs

    try_pacs(site)
    return "it answers a query"


def _peer(site: Site, destination: Destination) -> str:
    seconds = min(destination.timeout_seconds, PEER_SECONDS)
    impatient = destination.model_copy(update={"timeout_seconds": seconds})
    return sender_for(impatient, site.settings.ingest.ae_title).probe()
