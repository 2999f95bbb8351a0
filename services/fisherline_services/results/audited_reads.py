"""Reading what names patients, for the pages, the API and the command line alike.

Nothing is returned until the audit has it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace

from fisherline.domain.batches import StudyStatus
from fisherline.domain.corrections import Correction
from fisherline.domain.readings.results import Fate
from fisherline.errors import NotFound
from fisherline.ledger.access import audit
from fisherline.ledger.access.audit import Actor
from fisherline.ledger.browsing import case_details, worklist
from fisherline.ledger.browsing.case_details import CaseDetails
from fisherline.ledger.browsing.worklist import Filters, Page, Place
from fisherline.ledger.corrections import applying
from fisherline.ledger.corrections.applying import Corrected
from fisherline.ledger.corrections.edits import no_such_case
from fisherline.ledger.feeds import batches, refusals
from fisherline.ledger.feeds.batches import Batch, Study
from fisherline.ledger.feeds.refusals import Refusal
from fisherline.ledger.readings import incoming
from fisherline.ledger.readings.incoming import Incoming
from fisherline.ledger.reporting import deliveries
from fisherline.ledger.reporting.deliveries import Delivery
from fisherline.site import Site

CASES_AN_EXPORT_STEP = 1000


def seen(
    site: Site, actor: Actor, action: str, detail: str = "", case_ids: Iterable[int] = ()
) -> None:
    with site.ledger.write() as tx:
        audit.record(tx, actor, action, detail, case_ids)


def worklist_page(
    site: Site,
    actor: Actor,
    filters: Filters,
    limit: int,
    after: Place | None = None,
    action: str = "read worklist",
) -> Page:
    with site.ledger.read() as tx:
        page = worklist.page(tx, replace(filters, reader=actor.person), limit, after)
    asked = " ".join(f"{name}={value}" for name, value in asdict(filters).items() if value)
    seen(site, actor, action, asked, (each.id for each in page.cases))
    return page


def whole_worklist(site: Site, actor: Actor, filters: Filters) -> Iterator[Page]:
    """In steps, none of which keeps a transaction open while the reader is slow."""
    after = None
    while True:
        page = worklist_page(site, actor, filters, CASES_AN_EXPORT_STEP, after, "export")
        yield page
        if (after := page.next) is None:
            return


def case(site: Site, actor: Actor, case_id: int) -> CaseDetails:
    with site.ledger.read() as tx:
        found = case_details.find(tx, case_id)
    if found is None:
        raise no_such_case(case_id)
    seen(site, actor, "read case", case_ids=[case_id])
    return found


def preview(
    site: Site, actor: Actor, case_id: int, correction: Correction, version: str | None
) -> Corrected:
    """What a correction would do. It is made and rolled back, so the two cannot differ."""
    with site.ledger.write() as tx:
        with tx.rolled_back():
            found = applying.apply(tx, actor, case_id, correction, seen=version)
        shown = [each.case_id for each in found.effects if not each.is_new]
        audit.record(tx, actor, "read correction", correction.action, shown)
    return found


def reconciliation(
    site: Site, actor: Actor, batch_id: int, fate: StudyStatus | None
) -> tuple[Batch, list[Study]]:
    with site.ledger.read() as tx:
        batch, studies = batches.find(tx, batch_id), batches.studies(tx, batch_id, fate)
    if batch is None:
        raise NotFound(f"There is no batch {batch_id}.")
    seen(site, actor, "read batch", str(batch.day), (s.case_id for s in studies if s.case_id))
    return batch, studies


def dead_letters(site: Site, actor: Actor, limit: int, after: int) -> list[Delivery]:
    """Their errors may quote what a destination said of a patient."""
    with site.ledger.read() as tx:
        found = deliveries.dead_letters(tx, after=after, limit=limit)
    seen(site, actor, "read deliveries", case_ids=(each.case_id for each in found))
    return found


def refused_files(
    site: Site, actor: Actor, limit: int, before: int | None, skip: int = 0
) -> list[Refusal]:
    with site.ledger.read() as tx:
        found = refusals.latest(tx, limit, before, skip)
    seen(site, actor, "read refusals")
    return found


def incoming_results(
    site: Site, actor: Actor, fate: Fate | None, limit: int, before: int | None, skip: int = 0
) -> list[Incoming]:
    with site.ledger.read() as tx:
        found = incoming.latest(tx, fate, limit, before, skip)
    seen(site, actor, "read incoming results", case_ids=(e.case_id for e in found if e.case_id))
    return found
