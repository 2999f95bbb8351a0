"""Batches pulled from the PACS, and files seen in watched folders."""

from sqlalchemy import JSON, Column, Date, Double, LargeBinary, Table, Text

from fisherline.domain.batches import Retrieval, Stage
from fisherline.ledger.schema.columns import (
    Id,
    choice,
    flag,
    metadata,
    moment,
    number,
    reference,
    serial,
    words,
)

batches = Table(
    "batches",
    metadata,
    serial(),
    Column("day", Date, nullable=False, unique=True),  # the Study Date
    *choice("stage", Stage),
    moment("requested_at"),
    flag("backfill"),  # of an old day, so that its cases are `on_request`
    Column("due_at", Double, index=True),  # when to work on it next; empty once it is pulled
    moment("pulled_at", nullable=True),
    words("fetching"),  # the study whose images are arriving now
    words("trouble"),  # why it is waiting
    words("doubt"),  # why studies may have been missed
    flag("settled"),  # it was pulled whole, or an operator has dealt with what it lacks
)

batch_studies = Table(
    "batch_studies",
    metadata,
    reference("batch_id", "batches.id", primary_key=True),
    Column("study_uid", Text, primary_key=True),
    words("accession"),
    *choice("retrieval", Retrieval),
    number("attempts"),
    words("cause"),
)

# One row: the moment up to which the schedule has been turned into batches.
batch_schedule = Table(
    "batch_schedule",
    metadata,
    serial(),
    moment("followed_until"),
    Column("left_out_since", Date),  # the first day that was too long ago to be caught up
)

# Objects that turned out to be no input, so that a batch does not wait for them or ask again.
# Each is the SHA-256 of its UID.
ignored_objects = Table("ignored_objects", metadata, Column("uid", Text, primary_key=True))

# The images of each study, as the PACS last listed them.
listed_images = Table(
    "listed_images",
    metadata,
    Column("study_uid", Text, primary_key=True),
    Column("uid", Text, primary_key=True),
    Column("series_uid", Text, nullable=False),
    Column("patient_id", Text, nullable=False),
    Column("removed_input", Id),  # the input that was set aside when the PACS no longer had it
)

# The images that rejection notes have named.
rejected_images = Table(
    "rejected_images",
    metadata,
    Column("uid", Text, primary_key=True),
    Column("study_uid", Text, primary_key=True),
    Column("title", Text, primary_key=True),  # a `Rejection`
    Column("patient_id", Text, primary_key=True),
    Column("patient", JSON, nullable=False),  # the note's
)

watched_files = Table(
    "watched_files",
    metadata,
    Column("folder", Text, primary_key=True),
    Column("name_sha256", Text, primary_key=True),  # a path may be too long for an index
    Column("name", LargeBinary, nullable=False),  # and need not be text
    words("version"),  # its size and times when it was read; empty if it was missing
    Column("read_with", LargeBinary, nullable=False),  # the manifest that lists it, or itself
    flag("unplaced"),  # it was refused, and a file that comes beside it may show its case
)

# Work that one replica does at a time.
leases = Table(
    "duties",
    metadata,
    Column("name", Text, primary_key=True),
    words("token"),
    moment("lease_expires_at"),
)
