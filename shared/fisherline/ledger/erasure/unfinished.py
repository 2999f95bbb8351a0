"""Erasures that are committed, and whose blobs and free space have yet to be cleared."""

from collections.abc import Collection

from sqlalchemy import delete, insert, select

from fisherline.ledger.schema.storage import unfinished_erasures
from fisherline.ledger.transaction import Transaction


def add(tx: Transaction, table_blobs: Collection[str]) -> None:
    tx.execute(insert(unfinished_erasures).values(table_blobs=sorted(table_blobs)))


def listing(tx: Transaction) -> dict[int, list[str]]:
    """The blobs that each must pack again, by its id."""
    return {row.id: row.table_blobs for row in tx.execute(select(unfinished_erasures))}


def end(tx: Transaction, ids: Collection[int]) -> None:
    tx.execute(delete(unfinished_erasures).where(tx.among(unfinished_erasures.c.id, ids)))
