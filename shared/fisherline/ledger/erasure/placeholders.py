"""Keeping erased numbers from being given out again, which SQLite does with a table's highest.

Readers of the API page by verdict id, the audit names cases by number, and a worker or a courier
may still hold the id of a run or a delivery.
"""

import secrets
from collections.abc import Collection
from typing import Any

from sqlalchemy import Table, insert, select

from fisherline.domain.cases import Kind
from fisherline.domain.deliveries import DeliveryState
from fisherline.domain.lifecycle import RunState, State
from fisherline.domain.verdicts import Outcome
from fisherline.ledger.schema.reporting import deliveries
from fisherline.ledger.schema.screening import cases, runs, verdicts
from fisherline.ledger.transaction import Transaction


def add_above(tx: Transaction, case_ids: Collection[int]) -> None:
    """Add an empty case, if the last row of a table belongs to one of these."""
    last = {
        table: tx.execute(select(table).order_by(table.c.id.desc()).limit(1)).first()
        for table in (cases, runs, verdicts, deliveries)
    }
    if all(getattr(row, "case_id", row.id) not in case_ids for row in last.values() if row):
        return

    def add(table: Table, **values: Any) -> Any:
        return tx.execute(insert(table).values(values).returning(table.c.id)).scalar_one()

    kind, now = Kind.CYTOLOGY, tx.now
    key = f"Fisherline placeholder {secrets.token_hex(8)}"
    times = {"received_at": now, "collecting_since": now}
    case_id = add(cases, kind=kind, key=key, state=State.WITHDRAWN, canary=True, **times)
    unseen = {"case_id": case_id, "shadow": True}
    run_id = add(runs, kind=kind, state=RunState.DONE, cheap=True, queued_at=now, **unseen)
    nothing: dict[str, Any] = {"outcome": Outcome.FAILED, "reasons": [], "detail": {}}
    verdict_id = add(verdicts, run_id=run_id, decided_at=now, **nothing, **unseen)
    if (sent := last[deliveries]) and sent.case_id in case_ids:
        way = {name: getattr(sent, name) for name in ("destination", "form", "occasion")}
        never = {"state": DeliveryState.CANCELLED, "created_at": now, "due_at": now}
        add(deliveries, case_id=case_id, verdict_id=verdict_id, **way, **never)
