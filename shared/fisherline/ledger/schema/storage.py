"""Which blobs are still needed, which are on their way out, and what erasure needs."""

from sqlalchemy import JSON, Column, Index, Integer, Table, Text, text

from fisherline.domain.lifecycle import State
from fisherline.ledger.schema.access import audit
from fisherline.ledger.schema.batches import batch_studies, listed_images
from fisherline.ledger.schema.columns import Id, metadata, moment, reference, serial, words
from fisherline.ledger.schema.monitoring import diagnoses
from fisherline.ledger.schema.readings import current_readings, readings
from fisherline.ledger.schema.reporting import deliveries
from fisherline.ledger.schema.screening import cases, inputs

# One row.
upkeep = Table(
    "upkeep",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    words("identity"),  # tells this ledger from any other that is pointed at its blob store
    Column("catalogued_through", Id, nullable=False),  # the last verdict in `pictures`
    moment("swept_at", nullable=True),
    moment("clock_seen_at", nullable=True),  # by the last pass of a service
    moment("clock_jumped_at", nullable=True),  # the time that it showed after a long gap
)

# The pictures that verdicts name and retention has kept. Filled in later, off the path of a case.
pictures = Table(
    "pictures",
    metadata,
    reference("case_id", "cases.id", primary_key=True),
    Column("blob", Text, primary_key=True, index=True),
    moment("received_at"),
    Index(None, "received_at", "case_id"),
)

# Blobs that nothing needed at `discarded_at`.
discards = Table(
    "discards",
    metadata,
    Column("blob", Text, primary_key=True),
    moment("discarded_at"),
    moment("deleting_since", nullable=True),
    Index(None, "discarded_at"),
)

# An input leaves these indexes with its blob, so retention never meets it again.
_kept = text("blob IS NOT NULL")
Index("inputs_kept_by_blob", inputs.c.blob, sqlite_where=_kept, postgresql_where=_kept)
Index(
    "inputs_kept_by_age",
    inputs.c.received_at,
    inputs.c.case_id,
    sqlite_where=_kept,
    postgresql_where=_kept,
)

# It has a row only inside a transaction that erases, which the triggers then let through.
erasing = Table("erasing", metadata, Column("id", Integer, primary_key=True, autoincrement=False))

unfinished_erasures = Table(
    "unfinished_erasures",
    metadata,
    serial(),
    Column("table_blobs", JSON, nullable=False),  # those that may have the patient's rows
)

# Of erased patients' Study Instance UIDs, and of their watched files' contents.
erased_hashes = Table("erased_hashes", metadata, Column("sha256", Text, primary_key=True))

# An empty case that keeps erased numbers from being used again. No list or count has a canary.
IS_PLACEHOLDER = cases.c.canary & (cases.c.state == State.WITHDRAWN)

# A query uses these indexes only if it spells their conditions exactly so.
IS_NOT_CURRENT = text("standing <> 'current'")
IS_SEARCH = text("(detail LIKE '%search=%' OR detail LIKE '%key=%')")
IS_BACKUP = text("action = 'back up'")
for _name, _column, _condition in (
    ("inputs_not_current", inputs.c.case_id, IS_NOT_CURRENT),
    ("audit_of_searches", audit.c.id, IS_SEARCH),
    ("audit_of_backups", audit.c.id, IS_BACKUP),
):
    Index(_name, _column, sqlite_where=_condition, postgresql_where=_condition)

# Deleting a row looks for those that refer to it, and a study's rows have no case.
for _column in (
    deliveries.c.verdict_id,
    diagnoses.c.verdict_id,
    readings.c.verdict_id,
    readings.c.result_id,
    current_readings.c.reading_id,
    batch_studies.c.study_uid,
    listed_images.c.patient_id,
):
    Index(None, _column)
