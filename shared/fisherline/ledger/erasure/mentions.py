"""Rows that belong to no case, and whose free text may quote what is erased."""

from collections.abc import Collection, Iterator
from urllib.parse import unquote_plus

from sqlalchemy import Column, ColumnElement, and_, select, true, update

from fisherline.formats.folders import as_text
from fisherline.ledger.erasure.columns import FREE_TEXT
from fisherline.ledger.erasure.scope import Scope
from fisherline.ledger.erasure.traces import ERASED, Place, Traces
from fisherline.ledger.feeds import watched_files
from fisherline.ledger.schema.access import audit
from fisherline.ledger.schema.corrections import corrected_cases
from fisherline.ledger.schema.reporting import deliveries
from fisherline.ledger.schema.screening import cases, events, refusals
from fisherline.ledger.schema.storage import IS_SEARCH
from fisherline.ledger.transaction import Transaction


def blank(tx: Transaction, scope: Scope, related: Collection[int]) -> None:
    """`related` are the cases that stay, and have shared something with those that go."""
    traces = scope.traces
    for column in FREE_TEXT:
        _blank_where_quoted(tx, column, traces, Place.ANYWHERE, true())
    for column, case_id in (
        (events.c.what, events.c.case_id),
        (cases.c.hold_reason, cases.c.id),
        (deliveries.c.last_error, deliveries.c.case_id),
    ):
        _blank_where_quoted(tx, column, traces, Place.RELATED, tx.among(case_id, related))
    if scope.person:  # an operator may have named them as the reason for any correction
        corrected = events.c.case_id.in_(select(corrected_cases.c.case_id))
        by_hand = corrected & events.c.what.startswith("Corrected by")
        _blank_where_quoted(tx, events.c.what, traces, Place.FILE_NAME, by_hand)
    refused = update(refusals).where(tx.among(refusals.c.id, list(_refusals(tx, scope))))
    tx.execute(refused.values(source=ERASED, cause=ERASED))
    searched = update(audit).where(tx.among(audit.c.id, list(_searches(tx, scope))))
    tx.execute(searched.values(detail=f"search {ERASED}"))


def watched(tx: Transaction, scope: Scope) -> list[tuple[str, str]]:
    """The folder and name of each watched file that has their inputs, or is named after them."""
    sources = {row.source for row in scope.inputs if row.feed == "folder"}
    return sorted(
        (folder, name)
        for folder, name in watched_files.named(tx, sources)
        if as_text(name) in sources or scope.traces.occur_in(name, Place.FILE_NAME)
    )


def _blank_where_quoted(
    tx: Transaction, column: Column[str], traces: Traces, place: Place, which: ColumnElement[bool]
) -> None:
    keys = list(column.table.primary_key)
    for text, *key in tx.execute(select(column, *keys).where(which, column != "")).all():
        if traces.occur_in(text, place):
            this = and_(*(each == value for each, value in zip(keys, key, strict=True)))
            tx.execute(update(column.table).where(this).values({column.name: ERASED}))


def _refusals(tx: Transaction, scope: Scope) -> Iterator[int]:
    """A damaged input was refused at the instant at which its case got it."""
    damaged = {(row.source, row.received_at) for row in scope.inputs if not row.sha256}
    for row in tx.execute(select(refusals).where(refusals.c.source != ERASED)):
        in_name = scope.traces.occur_in(row.source, Place.FILE_NAME)
        if in_name or (row.source, row.at) in damaged or scope.traces.occur_in(row.cause):
            yield row.id


def _searches(tx: Transaction, scope: Scope) -> Iterator[int]:
    """A search that found one of the cases may have any part of a name."""
    numbers = set(map(str, scope.cases))
    query = select(*audit.c["id", "detail", "case_ids"]).where(IS_SEARCH).order_by(audit.c.id)
    for entry_id, detail, case_ids in tx.execute(query):
        has_found = not numbers.isdisjoint(case_ids.split())
        if has_found or scope.traces.occur_in(unquote_plus(detail), Place.RELATED):
            yield entry_id
