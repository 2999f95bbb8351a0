"""Which HL7 messages have been applied, so that one sent again changes nothing."""

from sqlalchemy import bindparam, delete, insert, select

from fisherline.ledger.orders.matching import LOCK
from fisherline.ledger.schema.reporting import hl7_messages
from fisherline.ledger.transaction import Transaction

REMEMBERED_SECONDS = 30 * 86_400

_KNOWN = select(hl7_messages.c.sha256).where(hl7_messages.c.sha256 == bindparam("sha256"))
_REMEMBER = insert(hl7_messages)


def is_new(tx: Transaction, sha256: str) -> bool:
    """True once for each content, which includes the sender and the control id."""
    tx.advisory_lock(LOCK)
    if tx.run(_KNOWN, sha256=sha256):
        return False
    tx.run(_REMEMBER, sha256=sha256, received_at=tx.now)
    return True


def forget_old(tx: Transaction) -> None:
    tx.execute(delete(hl7_messages).where(hl7_messages.c.received_at < tx.now - REMEMBERED_SECONDS))
