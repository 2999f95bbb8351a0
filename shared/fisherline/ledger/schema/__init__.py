"""The ledger's tables, one module an area. Times are seconds since 1970, UTC."""

from fisherline.ledger.schema import (
    access,
    batches,
    monitoring,
    operations,
    reporting,
    screening,
    storage,
)
from fisherline.ledger.schema.columns import metadata

__all__ = [
    "access",
    "batches",
    "metadata",
    "monitoring",
    "operations",
    "reporting",
    "screening",
    "storage",
]
