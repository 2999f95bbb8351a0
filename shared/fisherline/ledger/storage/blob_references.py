"""The blobs that the ledger needs: inputs, pictures and models."""

import secrets
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from sqlalchemy import Row, select, update

from fisherline.domain.verdicts import Detail
from fisherline.ledger.database import Ledger
from fisherline.ledger.schema.screening import inputs, models, runs, verdicts
from fisherline.ledger.schema.storage import pictures, upkeep
from fisherline.ledger.transaction import Transaction

ROWS_AT_ONCE = 500
CLOCK_JUMP_SECONDS = 86_400
_NAMING_BLOBS = (models.c.sha256, inputs.c.blob, pictures.c.blob)


class Picture(NamedTuple):
    case_id: int
    blob: str
    received_at: float


def state(tx: Transaction) -> Row[*tuple[Any, ...]]:
    """The one row of `upkeep`, locked."""
    first = {"id": 1, "identity": secrets.token_hex(16), "catalogued_through": 0}
    tx.execute(tx.upsert(upkeep).values(first).on_conflict_do_nothing())
    return tx.execute(select(upkeep).with_for_update()).one()


def mark_swept(tx: Transaction) -> None:
    tx.execute(update(upkeep).values(swept_at=tx.now))


def is_clock_trusted(tx: Transaction) -> bool:
    """False for a day after the clock has leapt ahead, or all services were down for as long."""
    known = state(tx)
    jumped_at = known.clock_jumped_at
    if tx.now - (known.clock_seen_at or tx.now) > CLOCK_JUMP_SECONDS:
        jumped_at = tx.now
    elif jumped_at and jumped_at > tx.horizon:  # it has come back
        jumped_at = None
    tx.execute(update(upkeep).values(clock_seen_at=tx.now, clock_jumped_at=jumped_at))
    return jumped_at is None or tx.now - jumped_at >= CLOCK_JUMP_SECONDS


def latest_inputs(tx: Transaction) -> list[str]:
    """The blobs of the inputs that came last, the latest first. Any site may have a canary's."""
    kept = select(inputs.c.blob, inputs.c.feed).where(inputs.c.blob.is_not(None))
    rows = tx.execute(kept.order_by(inputs.c.received_at.desc()).limit(ROWS_AT_ONCE))
    return list(dict.fromkeys(blob for blob, feed in rows if feed != "canary"))


def catalogue(tx: Transaction) -> bool:
    """Note the pictures of some more verdicts, whose ids appear in order. True if more wait."""
    after = state(tx).catalogued_through
    batch = select(verdicts.c.id).where(verdicts.c.id > after).order_by(verdicts.c.id)
    ids = tx.execute(batch.limit(ROWS_AT_ONCE)).scalars().all()
    if ids:
        found = [each._asdict() for each in _named(tx, verdicts.c.id.between(ids[0], ids[-1]))]
        tx.execute_many(tx.upsert(pictures).on_conflict_do_nothing(), found)
        tx.execute(update(upkeep).values(catalogued_through=ids[-1]))
    return len(ids) == ROWS_AT_ONCE


def pictures_of(tx: Transaction, case_ids: Collection[int]) -> set[tuple[int, str]]:
    """(case, blob) for the pictures that these cases should have, catalogued or not."""
    through = tx.execute(select(upkeep.c.catalogued_through)).scalar() or 0
    # `+ 0` has the verdicts found by their cases, and not among all that are new.
    recent = _named(tx, tx.among(verdicts.c.case_id, case_ids), verdicts.c.id + 0 > through)
    kept = tx.execute(select(pictures).where(tx.among(pictures.c.case_id, case_ids)))
    return {(case_id, blob) for case_id, blob, _ in (*recent, *kept)}


def pictures_ever_of(tx: Transaction, case_ids: Collection[int]) -> set[str]:
    """Also those that retention has let go."""
    return {each.blob for each in _named(tx, tx.among(verdicts.c.case_id, case_ids))}


def unneeded(tx: Transaction, blobs: Collection[str]) -> set[str]:
    """Those that no input, model or catalogued picture names."""
    left = set(blobs)
    for column in _NAMING_BLOBS:
        naming = select(column).where(tx.among(column, left), column.is_not(None)).distinct()
        left.difference_update(tx.execute(naming).scalars())
    return left


def needed(ledger: Ledger) -> Iterator[list[str]]:
    """Every blob of an input, a model or a catalogued picture, some at a time."""
    for column in _NAMING_BLOBS:
        after = ""
        while True:
            following = select(column).where(column > after).distinct().order_by(column)
            with ledger.read() as tx:
                blobs = list(tx.execute(following.limit(ROWS_AT_ONCE)).scalars())
            if not blobs:
                break
            yield blobs
            after = blobs[-1]


def _named(tx: Transaction, *which: Any) -> Iterator[Picture]:
    query = (
        select(verdicts.c.case_id, verdicts.c.detail, verdicts.c.decided_at)
        .join_from(verdicts, runs, runs.c.id == verdicts.c.run_id)
        .where(*which, ~runs.c.cheap)
    )
    for case_id, detail, decided_at in tx.execute(query):
        yield from (Picture(case_id, blob, decided_at) for blob in picture_names(detail))


def picture_names(detail: Detail) -> set[str]:
    shown = (*detail.get("images", ()), *detail.get("fields", ()), *detail.get("gallery", ()))
    outlines = {each["outlines"] for each in detail.get("fields", ()) if "outlines" in each}
    return {each["picture"] for each in shown if "picture" in each} | outlines
