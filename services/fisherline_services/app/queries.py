"""What the commands look up. Reads that show patients are in `results.audited_reads`."""

from datetime import date

from fisherline.domain.drift_report import Alarm, DeviceDrift
from fisherline.ledger.access import audit
from fisherline.ledger.feeds import batches
from fisherline.ledger.feeds.batches import Batch, Study
from fisherline.ledger.monitoring import comparison, drift
from fisherline.ledger.reporting import deliveries
from fisherline.ledger.screening import models
from fisherline.site import Site
from fisherline_services.app.terminal_user import command_line_actor
from fisherline_services.results import audited_reads
from fisherline_services.results.newer_models import NewerModel, newer_models
from fisherline_workers.pipeline import shipped_hashes


def audit_entries(
    site: Site, limit: int, before: int | None, case: int | None, token: int | None, action: str
) -> list[audit.Entry]:
    with site.ledger.read() as tx:
        return audit.entries(
            tx, limit=limit, before=before, case_id=case, token_id=token, action=action
        )


def recent_batches(site: Site, limit: int) -> list[Batch]:
    with site.ledger.read() as tx:
        return batches.recent(tx, limit)


def batch_of_day(site: Site, day: date | None) -> Batch | None:
    """With no day, the latest batch."""
    with site.ledger.read() as tx:
        return batches.of_day(tx, day) if day else batches.latest(tx)


def batch_studies(site: Site, batch: Batch) -> list[Study]:
    return audited_reads.reconciliation(site, command_line_actor(), batch.id, None)[1]


def destinations_and_dead_letters(
    site: Site, limit: int
) -> tuple[list[deliveries.Status], list[deliveries.Delivery]]:
    letters = audited_reads.dead_letters(site, command_line_actor(), limit, 0)
    with site.ledger.read() as tx:
        return deliveries.statuses(tx), letters


def drift_and_alarms(site: Site) -> tuple[list[DeviceDrift], list[Alarm]]:
    from fisherline_services.results.monitoring.service import count_drift

    while count_drift(site):  # the results service may not be running
        pass
    with site.ledger.read() as tx:
        return drift.report(tx), drift.open_alarms(tx)


def models_and_newer(site: Site) -> tuple[list[models.Registered], list[NewerModel]]:
    site.describe_models()
    shipped = shipped_hashes()
    with site.ledger.read() as tx:
        return models.listing(tx), newer_models(tx, shipped)


def waiting_for_orders(site: Site, limit: int) -> list[deliveries.Delivery]:
    with site.ledger.read() as tx:
        return deliveries.waiting_for_orders(tx, limit)


def shadow_comparison(site: Site, sha256: str) -> comparison.Comparison:
    with site.ledger.read() as tx:
        return comparison.compare(tx, sha256)
