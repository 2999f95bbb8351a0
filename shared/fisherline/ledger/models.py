"""Which models the ledger knows, and which of them are in use."""

from sqlalchemy import select

from fisherline.domain.cases import Kind
from fisherline.ledger.schema.screening import deployments, models
from fisherline.ledger.transaction import Transaction
from fisherline.model_file import Model


def register(tx: Transaction, model: Model) -> None:
    """Record a model whose file is already in the blob store."""
    tx.execute(
        tx.upsert(models)
        .values(
            sha256=model.sha256,
            kind=model.kind,
            method=model.method,
            simulated=model.simulated,
            registered_at=tx.now,
        )
        .on_conflict_do_nothing()
    )


def activate(tx: Transaction, kind: Kind, sha256: str, *, only_if_none: bool = False) -> None:
    """Make a registered model live. Runs already waiting use it too."""
    first = tx.upsert(deployments).values(kind=kind, live=sha256, activated_at=tx.now)
    if only_if_none:
        tx.execute(first.on_conflict_do_nothing())
        return
    change = {"live": sha256, "previous": deployments.c.live, "activated_at": tx.now}
    tx.execute(
        first.on_conflict_do_update(
            index_elements=["kind"], set_=change, where=deployments.c.live != sha256
        )
    )


def live(tx: Transaction) -> dict[Kind, str]:
    rows = tx.execute(select(deployments.c.kind, deployments.c.live))
    return {Kind(kind): sha256 for kind, sha256 in rows}
