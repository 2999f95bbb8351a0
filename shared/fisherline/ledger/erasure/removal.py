"""Removing a `Scope` from the ledger, in one transaction."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter

from sqlalchemy import delete, exists, insert, select, update

from fisherline.domain.batches import Retrieval
from fisherline.domain.cases import Format, Patient
from fisherline.domain.orders import OrderState, Tie
from fisherline.ledger.browsing import search
from fisherline.ledger.erasure import mentions, placeholders, shared_cases
from fisherline.ledger.erasure.scope import Scope
from fisherline.ledger.feeds import leases, pulls, watched_files
from fisherline.ledger.orders import matching
from fisherline.ledger.schema import metadata
from fisherline.ledger.schema.batches import batch_studies, listed_images, rejected_images
from fisherline.ledger.schema.corrections import corrected_cases, corrections
from fisherline.ledger.schema.monitoring import unretrieved_diagnoses
from fisherline.ledger.schema.readings import awaited_names, incoming_results, readings
from fisherline.ledger.schema.reporting import (
    deliveries,
    delivery_parts,
    image_headers,
    merges,
    order_names,
    order_ties,
    orders,
    patient_details,
)
from fisherline.ledger.schema.screening import IS_DICOM, cases, inputs
from fisherline.ledger.schema.storage import erasing
from fisherline.ledger.screening import cases as case_moves
from fisherline.ledger.storage import blob_references, invariants
from fisherline.ledger.transaction import Transaction

_BY_CASE = [table for table in reversed(metadata.sorted_tables) if "case_id" in table.c]


def stop_arrivals(tx: Transaction) -> None:
    """Call it before finding the scope, so that no input, order or correction changes that."""
    tx.advisory_lock(matching.LOCK)


def is_being_pulled(tx: Transaction, scope: Scope) -> bool:
    """Whether a batch is at work that has read its list of studies, with one of these on it."""
    wanted = (batch_studies.c.retrieval == Retrieval.WANTED).is_(True)
    theirs = select(batch_studies).where(tx.among(batch_studies.c.study_uid, scope.studies), wanted)
    return leases.is_held(tx, pulls.LEASE) and tx.execute(theirs).first() is not None


def lock(tx: Transaction, scope: Scope) -> set[int]:
    """Its cases, and those that stay and share an input or order with it, which are returned."""
    order_ids = [each.id for each in scope.orders]
    tied = select(order_ties.c.case_id).where(tx.among(order_ties.c.order_id, order_ids))
    related = {row.case_id for row in (*scope.inputs, *scope.kept_rows)}
    related = related.union(tx.execute(tied).scalars()) - scope.cases.keys()
    case_moves.lock(tx, matching.of_same_keys(tx, {*scope.cases, *related}))
    return related


def remove(tx: Transaction, scope: Scope) -> set[str]:
    """Returns the blobs that it named. The caller sees to their deletion."""
    related = lock(tx, scope)
    for name in ("verdicts", "diagnoses"):
        tx.advisory_lock(name)
    blob_references.state(tx)  # so that nobody catalogues their pictures meanwhile
    blobs = {row.blob for row in scope.inputs if row.blob}
    blobs |= {blob for _, blob in blob_references.pictures_of(tx, scope.cases)}
    _count(tx, scope.cases)
    placeholders.add_above(tx, scope.cases)
    with _past_the_triggers(tx):
        blobs |= shared_cases.blank_strays(tx, scope)
        shared_cases.keep_moved_inputs(tx, scope)
        mentions.blank(tx, scope, {*related, *scope.same_key})
        for folder, files in groupby(mentions.watched(tx, scope), itemgetter(0)):
            watched_files.erase_names(tx, folder, [name for _, name in files])
        _delete_corrections(tx, {*scope.cases, *related})
        _delete_orders_and_cases(tx, scope)
    _delete_studies(tx, scope)
    _delete_patient(tx, scope)
    search.renew(tx, related)
    if scope.person:
        for case_id in sorted(related):
            matching.follow(tx, case_id)  # what held it may have gone
    return blobs


@contextmanager
def _past_the_triggers(tx: Transaction) -> Iterator[None]:
    """No other transaction ever sees the row, so the triggers go on refusing them."""
    tx.execute(insert(erasing).values(id=1))
    yield
    tx.execute(delete(erasing))


def _count(tx: Transaction, case_ids: Collection[int]) -> None:
    """The running totals stay, and these say how much of them has no rows any more."""
    for name, counted in invariants.counts(tx, tx.among(cases.c.id, case_ids)).items():
        for (kind, outcome), number in counted.items():
            tx.tally(f"erased_{name}", number, kind=kind, outcome=outcome)


def _delete_corrections(tx: Transaction, case_ids: Collection[int]) -> None:
    """What it takes to undo one names inputs, orders and patients. Its line of history stays."""
    made = select(corrected_cases.c.correction_id).where(
        tx.among(corrected_cases.c.case_id, case_ids)
    )
    ids = tx.execute(made).scalars().all()
    tx.execute(delete(corrected_cases).where(tx.among(corrected_cases.c.correction_id, ids)))
    tx.execute(delete(corrections).where(tx.among(corrections.c.id, ids)))


def _delete_orders_and_cases(tx: Transaction, scope: Scope) -> None:
    order_ids = [each.id for each in scope.orders]
    had = select(order_ties.c.order_id).where(tx.among(order_ties.c.case_id, scope.cases))
    left = set(tx.execute(had).scalars()) - set(order_ids)
    for column in (order_ties.c.order_id, order_names.c.order_id, orders.c.id):
        tx.execute(delete(column.table).where(tx.among(column, order_ids)))
    applied = update(readings).where(tx.among(readings.c.result_id, scope.result_ids))
    tx.execute(applied.values(result_id=None))
    for column in (awaited_names.c.result_id, incoming_results.c.id):
        tx.execute(delete(column.table).where(tx.among(column, scope.result_ids)))
    sent = select(deliveries.c.id).where(tx.among(deliveries.c.case_id, scope.cases))
    tx.execute(delete(delivery_parts).where(delivery_parts.c.delivery_id.in_(sent)))
    for table in _BY_CASE:
        tx.execute(delete(table).where(tx.among(table.c.case_id, scope.cases)))
    tx.execute(delete(cases).where(tx.among(cases.c.id, scope.cases)))
    is_live = order_ties.c.tie.in_([Tie.JOINED, Tie.CONTESTED])
    has_case = exists().where(order_ties.c.order_id == orders.c.id, is_live)
    is_joined = (orders.c.state == OrderState.JOINED).is_(True)
    alone = update(orders).where(tx.among(orders.c.id, left), is_joined, ~has_case)
    tx.execute(alone.values(state=OrderState.WAITING))


def _delete_studies(tx: Transaction, scope: Scope) -> None:
    for table in (batch_studies, listed_images, unretrieved_diagnoses):
        tx.execute(delete(table).where(tx.among(table.c.study_uid, scope.studies)))
    tx.execute(delete(rejected_images).where(tx.among(rejected_images.c.study_uid, scope.studies)))
    images = [row for row in scope.inputs if row.format == Format.DICOM]
    of_studies = tx.among(listed_images.c.study_uid, {r.stated.get("study", "") for r in images})
    tx.execute(delete(listed_images).where(of_studies, tx.among(listed_images.c.uid, scope.images)))
    alike = select(inputs.c.sha256).where(
        IS_DICOM, tx.among(inputs.c.name, [r.name for r in images])
    )
    unused = {row.sha256 for row in images}.difference(tx.execute(alike).scalars())
    tx.execute(delete(image_headers).where(tx.among(image_headers.c.sha256, unused)))


def _delete_patient(tx: Transaction, scope: Scope) -> None:
    if scope.person is None:
        return
    for table, record in (
        (merges, "patient"),
        (rejected_images, "patient"),
        (patient_details, "corrected"),
    ):
        keys = list(table.primary_key)
        query = select(table.c[record], *keys).where(tx.among(table.c.patient_id, scope.person.ids))
        for stated, *key in tx.execute(query).all():
            if scope.owns(Patient(**stated)):
                tx.execute(delete(table).where(*(a == b for a, b in zip(keys, key, strict=True))))
    # What is left of the listings is of studies that another patient's case has.
    theirs = scope.person.ids - {each.id for each in scope.person.namesakes}
    listed = update(listed_images).where(tx.among(listed_images.c.patient_id, theirs))
    tx.execute(listed.values(patient_id=""))
