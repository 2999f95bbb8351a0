"""The last canaries. They are ordinary cases, so nothing else is kept of them."""

from sqlalchemy import select

from fisherline.domain import canary
from fisherline.domain.canary import CanaryRun, Schedule, Status
from fisherline.domain.cases import Kind
from fisherline.ledger.schema.monitoring import IS_CANARY
from fisherline.ledger.schema.screening import cases, models, verdicts
from fisherline.ledger.schema.storage import IS_PLACEHOLDER
from fisherline.ledger.transaction import Transaction
from fisherline.model_file import IMPORTED

RUNS_COMPARED = 24


def statuses(tx: Transaction, schedule: Schedule | None) -> list[Status]:
    """For each kind whose canary can be judged. `schedule` is `settings.monitoring.canary`."""
    if schedule is None:
        return []
    found = (canary.status(kind, recent_runs(tx, kind), tx.now, schedule) for kind in Kind)
    return [each for each in found if each]


def recent_runs(tx: Transaction, kind: Kind) -> list[CanaryRun]:
    """The last first."""
    is_misdated = ((cases.c.received_at > tx.horizon) | (cases.c.decided_at > tx.horizon)).is_(True)
    query = (
        select(cases.c.id, cases.c.received_at)
        .add_columns(*verdicts.c["decided_at", "model", "outcome", "score", "reasons"])
        .add_columns(verdicts.c.detail["complete"].as_boolean())
        .add_columns((models.c.method == IMPORTED).is_(True))
        .outerjoin_from(cases, verdicts, verdicts.c.id == cases.c.verdict_id)
        .outerjoin(models, models.c.sha256 == verdicts.c.model)
        .where(IS_CANARY, ~IS_PLACEHOLDER, cases.c.kind == kind)
        .order_by(cases.c.id.desc())
        .limit(RUNS_COMPARED)
    )
    return [CanaryRun(*row) for row in tx.execute(query.add_columns(is_misdated))]
