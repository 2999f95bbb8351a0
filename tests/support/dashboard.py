"""Nights that went well and badly, and the results service that shows them, in this process."""

import re
import socket
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date

from fastapi.testclient import TestClient

from fisherline.domain.batches import Retrieval
from fisherline.domain.cases import Kind, Patient
from fisherline.domain.deliveries import Form, Route
from fisherline.domain.orders import Control, Instruction, Order
from fisherline.domain.roles import Role
from fisherline.domain.verdicts import Outcome, Screening
from fisherline.errors import Refused
from fisherline.ledger.access import audit, tokens
from fisherline.ledger.feeds import batches, pulls
from fisherline.ledger.monitoring import drift
from fisherline.ledger.orders import placing
from fisherline.ledger.reporting import outbox, sending
from fisherline.ledger.screening import workers
from fisherline_services.http.server import http_server
from fisherline_services.results import overview
from fisherline_services.results import service as results
from tests.support import verdicts
from tests.support.hl7 import running
from tests.support.sites import (
    activate,
    bearer,
    case_row,
    decide_waiting,
    receive,
    specimen,
    view,
    weightless_model,
)
from tests.support.verdicts import because

HOSTILE_NAME = '=HYPERLINK("x")<script>document.title="broken"</script><b id="planted">^Ann'
LAB = "lab"
DAY = date(2026, 3, 4)


def with_models(site):
    for kind in Kind:
        activate(site, weightless_model(kind))


def decide_study(site, folder, key, score, patient=None, device="Acme Mammo 2.1"):
    """A four-view study whose verdict has pictures, and marks if the score is over a half."""
    patient = patient or Patient(f"P-{key}", name=f"Patient^{key}")
    about = {"patient": patient, "accession": f"ACC-{key}", "device": device}
    receive(site, *(replace(view(folder, key, number), **about) for number in range(4)))
    made = verdicts.study(key, score)
    for number, image in enumerate(made["images"]):
        picture = verdicts.jpeg(64, 80) + f"{key}{number}".encode()
        image.update(id=f"{key}.{number}", picture=site.blobs.put(picture))
    _decide(site, made, "threshold", "images", "missing_views", "breasts", "looks_for", "limits")
    return case_row(site, key).id


def decide_specimen(site, key, score, **about):
    receive(site, specimen(key, **about))
    made = verdicts.specimen(key, score)
    picture = site.blobs.put(verdicts.jpeg(64, 64) + key.encode())
    made["gallery"] = [{"picture": picture, "value": 2.5}]
    made["fields"] = [
        {"id": "f.png", "screened": True, "reason": None, "nuclei": 100, "picture": picture}
    ]
    _decide(site, made, "threshold", "label", "cells", "interval", "histogram", "gallery", "fields")
    return case_row(site, key).id


def _decide(site, made, *names):
    detail = {name: made[name] for name in names}
    assert decide_waiting(site, Screening(Outcome(made["outcome"]), made["score"], (), detail))


def fail(site, key, **about):
    receive(site, specimen(key, **about))
    decide_waiting(
        site, Screening(Outcome.FAILED, None, (because("Its worker died three times."),))
    )
    return case_row(site, key).id


def hold(site, folder, key):
    receive(site, view(folder, key, 0, patient="FIRST"), view(folder, key, 1, patient="LATEST"))
    return case_row(site, key).id


def open_route(site):
    with site.ledger.write() as tx:
        outbox.open_routes(tx, [Route(LAB, Kind.CYTOLOGY, Form.JSON)], close_others=True)


def reject_next_report(site):
    with site.ledger.write() as tx:
        (due,) = sending.next_due(tx, LAB, [Form.JSON], "test")
        sending.give_up(tx, due, "The lab answered AR: unknown order.")
    return due.id


def pull(site, retrieved, lost=(), day=DAY):
    """A finished batch of the studies with these keys."""
    with site.ledger.write() as tx:
        pulls.request(tx, [day])
        batch_id = batches.of_day(tx, day).id
        pulls.record_found(tx, batch_id, {key: f"ACC-{key}" for key in (*retrieved, *lost)}, "")
        for key in retrieved:
            pulls.record_attempt(tx, batch_id, key, Retrieval.WHOLE)
        for key in lost:
            pulls.record_attempt(tx, batch_id, key, Retrieval.GIVEN_UP, "The PACS sent no image.")
        pulls.finish(tx, batch_id)
    return batch_id


def count_drift(site):
    with site.ledger.write() as tx:
        while drift.count_next(tx):
            pass
        return drift.open_alarms(tx)


def drift_upwards(site):
    """A device that flagged nothing now flags everything. Returns the alarms."""
    for count, screening in ((700, None), (100, Screening(Outcome.FLAGGED, 0.9))):
        receive(site, *(specimen(f"{count}-{n}") for n in range(count)))
        decide_waiting(site, screening)
    return count_drift(site)


@dataclass(frozen=True)
class Troubles:
    """The ids of one of everything that can need a person."""

    study: int
    specimen: int
    failed: int
    held: int
    dead_letter: int
    batch: int
    alarm: int


def troubled_night(site, folder):
    """Wherever a sender's text can go, it is `HOSTILE_NAME`."""
    with_models(site)
    open_route(site)
    patient = Patient("P-666", name=HOSTILE_NAME)
    study = decide_study(site, folder, "M1", 0.9, patient, device=HOSTILE_NAME)
    decide_study(site, folder, "M2", 0.1)
    smear = decide_specimen(site, HOSTILE_NAME, 0.8, patient=patient)
    dead_letter = reject_next_report(site)
    failed, held = fail(site, "T-FAILED", patient=Patient("P-7")), hold(site, folder, "M3")
    receive(site, Refused(HOSTILE_NAME, because("It is not a DICOM file.")))
    with site.ledger.write() as tx:
        order = Order(("PL1",), specimen_ids=("T-NEVER",), patient=patient)
        placing.follow(tx, [Instruction(Control.PLACE, order)], overdue_seconds=-3600)
    batch = pull(site, ["M1", "M2", "M3"], lost=["M4"])
    return Troubles(study, smear, failed, held, dead_letter, batch, count_drift(site)[0].id)


def client(site, role=None, **options):
    headers = bearer(site, role) if role else {}
    return TestClient(results.create_app(site), headers=headers, **options)


def new_token(site, role=Role.OPERATOR, name="Ada"):
    with site.ledger.write() as tx:
        return tokens.create(tx, role, name)


def signed_in(site, role=Role.OPERATOR, **options):
    """A client with a session's cookie and no token. `.csrf` is what its forms carry."""
    browser = client(site, **options)
    page = browser.post("/sign-in", data={"token": new_token(site, role)}, follow_redirects=True)
    browser.csrf = re.search(r'name="csrf" value="(\w+)"', page.text)[1]
    return browser


@contextmanager
def served(site, tls=None, port=0):
    """The address of the site's pages on a real socket."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        host, port = listener.getsockname()
        with running({"http": http_server(results.create_app(site), host, port, tls, listener)}):
            yield f"http{'s' if tls else ''}://{host}:{port}"


def audited(site, **which):
    """Oldest first."""
    with site.ledger.read() as tx:
        return audit.entries(tx, limit=10_000, **which)[::-1]


def morning(site, *, worker=True):
    """The overview's tone, its headline and each concern."""
    with site.ledger.write() as tx:
        if worker:
            workers.beat(tx, "worker", list(Kind))
        found = overview.assess(tx, site.settings)
    return found.tone, found.headline, [each.what for each in found.concerns]
