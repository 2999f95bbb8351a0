"""Sets of names that the feeds must recognise, and that the ledger may keep only as hashes."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Column, select

from fisherline.ledger.schema.batches import ignored_objects
from fisherline.ledger.schema.storage import erased_hashes
from fisherline.ledger.transaction import Transaction


@dataclass(frozen=True, slots=True)
class HashedNames:
    column: Column[str]

    def add(self, tx: Transaction, names: Iterable[str]) -> None:
        rows = [{str(self.column.name): each} for each in sorted(map(_hashed, names))]
        tx.insert_rows(self.column.table, rows, unless_present=True)

    def among(self, tx: Transaction, names: Iterable[str]) -> set[str]:
        by_hash = {_hashed(name): name for name in names}
        known = select(self.column).where(tx.among(self.column, by_hash))
        return {by_hash[each] for each in tx.execute(known).scalars()}


def _hashed(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()


# Erased patients' Study Instance UIDs, and the SHA-256 of their watched files' contents.
ERASED = HashedNames(erased_hashes.c.sha256)
# SOP Instance UIDs of objects that are no inputs. Nothing says whose they are.
IGNORED = HashedNames(ignored_objects.c.uid)
