"""Reading what names patients, for the pages, the API and the command line alike.

Nothing is returned until the audit has it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import asdict

from fisherline.domain.batches import Fate
from fisherline.errors import NotFound
from fisherline.ledger import audit, batches, deliveries, dossiers, refusals, worklist
from fisherline.ledger.audit import Actor
from fisherline.ledger.batches import Batch, Study
from fisherline.ledger.deliveries import Delivery
from fisherline.ledger.dossiers import Dossier
from fisherline.ledger.refusals import Refusal
from fisherline.ledger.worklist import Filters, Page, Place
from fisherline.site import Site
from fisherline_services.results.actions import no_such_case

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
        page = worklist.page(tx, filters, limit, after)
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


def dossier(site: Site, actor: Actor, case_id: int) -> Dossier:
    with site.ledger.read() as tx:
        found = dossiers.find(tx, case_id)
    if found is None:
        raise no_such_case(case_id)
    seen(site, actor, "read case", case_ids=[case_id])
    return found


def reconciliation(
    site: Site, actor: Actor, batch_id: int, fate: Fate | None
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


def refused_files(site: Site, actor: Actor, limit: int, before: int | None) -> list[Refusal]:
    with site.ledger.read() as tx:
        found = refusals.latest(tx, limit, before)
    seen(site, actor, "read refusals")
    return found
