"""Erasing a patient, and expiring whole cases. Both remove a `Scope` in one transaction.

A patient's blobs then go at once, and the database's files are written anew. That may be killed
anywhere, and the next erasure finishes it.
"""

from collections.abc import Collection

from fisherline.errors import NotNow
from fisherline.ledger.access import audit
from fisherline.ledger.access.audit import Actor
from fisherline.ledger.erasure import compaction, people, removal, scope, shared_cases, unfinished
from fisherline.ledger.erasure.account import Account, account
from fisherline.ledger.erasure.people import Wanted
from fisherline.ledger.erasure.scope import Scope
from fisherline.ledger.feeds import hashed_names
from fisherline.ledger.storage import blob_references, deletions, expiry
from fisherline.site import Site
from fisherline.upkeep import ownership
from fisherline.upkeep.deleting import catalogue_pictures, delete_due, repack
from fisherline.upkeep.leftovers import Leftovers


def preview(site: Site, wanted: Wanted) -> tuple[Account, Scope]:
    """Changes nothing. Raises NotFound, or NotNow if the id may mean several people."""
    with site.ledger.read() as tx:
        person = people.find(tx, wanted)
        found = scope.of_person(tx, person)
        return account(tx, person, found), found


def erase(site: Site, wanted: Wanted, actor: Actor) -> Account:
    """Remove the patient from the ledger. `finish` must follow."""
    _, found = preview(site, wanted)
    with site.ledger.write() as tx:
        identity = blob_references.state(tx).identity
    ownership.require_store(site)  # or deleting from an empty mount point would seem to succeed
    ours_since = ownership.claimed_at(site, identity) or site.ledger.clock()
    for _ in catalogue_pictures(site):
        pass
    leftovers = Leftovers(site, found)
    in_store = leftovers.in_store(ours_since)
    leftovers.clear_spool()
    with site.ledger.write() as tx:
        removal.stop_arrivals(tx)
        person = people.find(tx, wanted)
        found = scope.of_person(tx, person)
        if removal.is_being_pulled(tx, found):
            raise NotNow(
                "Nothing was erased: a batch is fetching one of this patient's studies. Try again"
                " when the batch has ended."
            )
        removal.lock(tx, found)  # or a report could go out that the account lacks
        taken = account(tx, person, found)
        if shared_cases.give_others_own_cases(tx, found):
            found = scope.of_person(tx, person)
        expired = blob_references.pictures_ever_of(tx, found.cases)
        expired |= {row.sha256 for row in found.inputs if row.sha256 and not row.file_uri}
        deletions.add_at_once(tx, removal.remove(tx, found) | expired | in_store.orphans)
        watched = (row.sha256 for row in found.inputs if row.feed == "folder" and row.sha256)
        hashed_names.ERASED.add(tx, {*found.studies, *watched})
        unfinished.add(tx, in_store.tables | _tables_of(found))
        counts = f"{len(taken.cases)} cases, {taken.inputs} inputs, {taken.orders} orders"
        audit.record(tx, actor, "erase patient", counts, [*found.cases, *taken.shared_cases])
    return taken


def finish(site: Site) -> bool:
    """Clear what erasures have left in the blob store and the files. False if there are none."""
    with site.ledger.read() as tx:
        begun = unfinished.listing(tx)
    if not begun:
        return False
    ownership.require_store(site)
    tables = {blob for its in begun.values() for blob in its}
    repack(site, tables)
    with site.ledger.write() as tx:
        deletions.add_at_once(tx, tables)
        deletions.take_over_at_once(tx)
    sum(delete_due(site))
    compaction.compact(site.ledger)
    with site.ledger.write() as tx:
        unfinished.end(tx, begun)
    return True


def expire(site: Site, case_ids: Collection[int], cutoff: float) -> set[int]:
    """Remove those of the cases that have expired whole. Their blobs go after the day of grace."""
    with site.ledger.write() as tx:
        removal.stop_arrivals(tx)
        expiry.lock(tx, case_ids)
        found = scope.of_cases(tx, expiry.expired_whole(tx, case_ids, cutoff))
        deletions.add(tx, removal.remove(tx, found))
        if real := [row.id for row in found.cases.values() if not row.canary]:
            audit.record(tx, Actor("retention"), "expire cases", case_ids=real)
    repack(site, _tables_of(found))
    return set(found.cases)


def _tables_of(found: Scope) -> set[str]:
    return {row.blob for row in found.inputs if row.blob and row.offset is not None}
