"""Short ways to give a site destinations, and to drain its outbox."""

import threading
from dataclasses import replace

from fisherline.domain.cases import Kind
from fisherline.domain.verdicts import Outcome, Screening
from fisherline.formats.dicom import read_submission
from fisherline.ledger.reporting import deliveries
from fisherline.ledger.screening import cases
from fisherline.settings.destinations import Destination
from fisherline_services.results.courier.service import CourierPool
from fisherline_workers.simulate.mammograms import simulate_study
from tests.support.sites import (
    activate,
    case_row,
    decide_waiting,
    receive,
    specimen,
    weightless_model,
)
from tests.support.verdicts import because

AT_ONCE = {"wait_for_order": False}  # for a destination whose cases have no orders
FAILED = Screening(Outcome.FAILED, None, (because("It crashed."),))
FLAGGED = Screening(Outcome.FLAGGED, 0.91, detail={"label": "carcinoma", "cells": 120})


def deliver(site, couriers, *submissions, screening=FAILED):
    receive(site, *submissions)
    decide_waiting(site, screening)
    drain(couriers)
    return submissions[0].key


def decide(site, *keys, cells=b"cells", screening=None, **more):
    name = cells.decode()
    receive(site, *(specimen(key, cells, name, images=(name,), **more) for key in keys))
    steer(site, cases.freeze, [case_row(site, key).id for key in keys])
    decide_waiting(site, screening)


def keys(web):
    return [report["key"] for report in web.reports]


def steer(site, action, *arguments, **options):
    with site.ledger.write() as tx:
        return action(tx, *arguments, **options)


def webhook(web, name="hook", **more):
    return {"name": name, "url": f"{web.url}/hook", "secret": "hush", **more}


def with_destinations(site, *destinations):
    """The same site, as a results service with these destinations sees it."""
    listed = tuple(Destination(**each) for each in destinations)
    return replace(site, settings=site.settings.model_copy(update={"destinations": listed}))


def start_couriers(site, *destinations):
    """Start a results service that delivers only when the test calls `drain`."""
    for kind in Kind:
        activate(site, weightless_model(kind))
    couriers = CourierPool(with_destinations(site, *destinations))
    couriers.renew()
    return couriers


def drain(couriers):
    for courier in couriers.couriers.values():
        courier.deliver_due(threading.Event())


def keep_trying(site, couriers, rounds, seconds=3600):
    for _ in range(rounds):
        site.ledger.clock.advance(seconds)
        drain(couriers)


def sent(site, key):
    case_id = case_row(site, key).id
    with site.ledger.read() as tx:
        return deliveries.of_case(tx, case_id)


def states(site, key):
    return [each.state for each in sent(site, key)]


def status(site, name):
    with site.ledger.read() as tx:
        return next((each for each in deliveries.statuses(tx) if each.name == name), None)


def dicom_study(folder, seed=1):
    """The submissions of four tiny DICOM views."""
    study = simulate_study(folder / f"study-{seed}", seed, mass=False, shape=(64, 48))
    return [read_submission(path) for path in study.paths]
