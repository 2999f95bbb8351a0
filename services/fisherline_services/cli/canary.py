"""Sending the canary. It joins the simulator to intake, which may not import each other."""

import threading

from fisherline.domain import canary
from fisherline.domain.canary import Schedule
from fisherline.ledger import canaries, models
from fisherline.logs import log
from fisherline.site import Site
from fisherline_services.running import Part, repeating

CHECKS_A_DEADLINE = 20


def parts(site: Site) -> dict[str, Part]:
    settings = site.settings.monitoring
    if (schedule := settings.canary) is None:
        return {}

    def part(stop: threading.Event) -> None:
        stop.wait(settings.canary_first_after_seconds)
        pause = min(schedule.deadline_seconds / CHECKS_A_DEADLINE, schedule.every_seconds)
        repeating(lambda: send_due(site, schedule), pause)(stop)

    return {"canary": part}


def send_due(site: Site, schedule: Schedule) -> None:
    """Send a canary for each kind that has a live model and is due one.

    Its key follows from the last one, so replicas that send at once make a single case. Its
    content is always the same, so all canaries share their blobs.
    """
    with site.ledger.read() as tx:
        due = [
            (model, flights[0].case_id if flights else 0)
            for kind, model in models.live(tx).items()
            if canary.is_due(kind, flights := canaries.flights(tx, kind), tx.now, schedule)
        ]
    for model, last_id in due:
        _send(site, model, f"Fisherline canary after {last_id}")


def _send(site: Site, model: str, key: str) -> None:
    from fisherline_services.ingest.intake import Custody, Intake
    from fisherline_workers.simulate.canaries import simulate_canary

    # Urgent, so that it tests the path and not the length of the night's queue.
    intake = Intake(
        site, "canary", Custody.SPOOLED, canary=True, urgent=True, corrects=lambda new, old: True
    )
    with site.spool_folder() as folder:
        receipts = intake.receive(simulate_canary(site.stored_model(model), key, folder))
    log.info("canary sent", case=receipts[0].case_id)
