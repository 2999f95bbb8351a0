"""Figures over all diagnoses are kept for a while, in a ledger so large that they take long."""

from collections.abc import Callable
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from sqlalchemy import Engine, func, select

from fisherline.ledger.monitoring import tallies
from fisherline.ledger.schema.monitoring import diagnoses, unretrieved_diagnoses
from fisherline.ledger.transaction import Transaction

DIAGNOSIS_CHANGES = "diagnosis_changes"  # a tally of the transactions that wrote any
KEEP_FROM_DIAGNOSES = 2000
KEEP_SECONDS = 600

T = TypeVar("T")


class SlowFigure(Generic[T]):
    """The last result for each ledger. It ends when a diagnosis is added, changed or deleted."""

    def __init__(self) -> None:
        self._kept: WeakKeyDictionary[Engine, tuple[object, float, T]] = WeakKeyDictionary()

    def get(self, tx: Transaction, work: Callable[[], T], *depends_on: object) -> T:
        counts = [
            tx.execute(select(func.count()).select_from(table)).scalar_one()
            for table in (diagnoses, unretrieved_diagnoses)
        ]
        if sum(counts) < KEEP_FROM_DIAGNOSES:
            return work()
        version = counts, tallies.named(tx, DIAGNOSIS_CHANGES), depends_on
        kept = self._kept.get(ledger := tx.connection.engine)
        if not (kept and kept[0] == version and abs(tx.now - kept[1]) < KEEP_SECONDS):
            kept = self._kept[ledger] = version, tx.now, work()
        return kept[2]
