"""The one write path. Every feed hands its inputs to `Intake`, and acknowledges on its receipts."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Any

from fisherline.blobs.hashes import Hashes, hashes_of
from fisherline.domain.arrivals import Entry, Stored
from fisherline.domain.cases import MAX_ID_CHARACTERS, Format, Kind, Patient, Submission
from fisherline.domain.lifecycle import CollectionTimeouts
from fisherline.domain.pooling.placement import Evidence
from fisherline.domain.protocols import FOUR_VIEW
from fisherline.domain.reasons import Code, Reason, unreadable
from fisherline.errors import Refused
from fisherline.formats.dicom import pixel_hash
from fisherline.ledger.corrections import from_pacs
from fisherline.ledger.screening import arrivals
from fisherline.ledger.screening.arrivals import Arrival, IntakeOptions, Receipt
from fisherline.site import Site
from fisherline_services.ingest.contents import Contents, Unread
from fisherline_services.ingest.spool import spooled

INPUTS_A_TRANSACTION = 1000
TABLE_BYTES_A_TRANSACTION = 32 * 2**20
FILES_AT_ONCE = 4
_COPY_BYTES = 2**20


class FileHandling(Enum):
    """What intake does with an input's file."""

    IN_PLACE = auto()  # reads it where it lies
    COPY = auto()  # copies it into the blob store
    SPOOLED = auto()  # takes it from a `Site.spool_folder` without a copy


class Intake:
    """An input is on disk and in the ledger before its receipt is given.

    Raises `RetryLater` when the disk is nearly full or the database is unreachable. Sending again
    is always safe, as the same content changes nothing. `hashes` has those of files that were
    hashed as they arrived. `Evidence` and `IntakeOptions` explain the other options.
    """

    def __init__(
        self,
        site: Site,
        feed: str,
        handling: FileHandling,
        hashes: Mapping[Path, Hashes] | None = None,
        *,
        timeouts: CollectionTimeouts | None = None,
        corrects: Callable[[Entry, Entry], bool] = lambda new, old: False,
        urgent: bool = False,
        canary: bool = False,
        rereads: bool = False,
        eager: bool = True,
        on_request: bool = False,
        one_off: str = "",
    ) -> None:
        self._hashes = hashes or {}
        self._site = site
        self._handling = handling
        self._evidence = partial(Evidence, corrects, rereads=rereads)
        timeouts = timeouts or site.settings.ingest.timeouts
        protocol = FOUR_VIEW if canary else site.settings.mammography.protocol
        self._options = IntakeOptions(
            feed, timeouts, protocol, urgent, canary, eager, on_request, one_off
        )

    def receive(self, offered: Iterable[Submission | Refused]) -> list[Receipt]:
        """Take inputs in, and record refusals for operators to see. One receipt each, in order.

        What one call is given is one submission, whose tables may be parts of one specimen.
        """
        return list(self.receipts(offered))

    def receipts(self, offered: Iterable[Submission | Refused]) -> Iterator[Receipt]:
        """As `receive`, lazily, for more inputs than fit in memory."""
        batch: list[Submission | Refused] = []
        table_bytes = 0
        tables: set[tuple[str, str]] = set()
        for each in offered:
            is_full = len(batch) >= INPUTS_A_TRANSACTION or table_bytes > TABLE_BYTES_A_TRANSACTION
            if is_full and (isinstance(each, Refused) or not each.input.mask_of):
                yield from self._commit(batch, tables)  # never between a field and its mask
                batch, table_bytes = [], 0
            batch.append(_storable(each))
            table_bytes += len(_cells(each))
        if batch:
            yield from self._commit(batch, tables)

    def _commit(
        self, batch: Sequence[Submission | Refused], tables: set[tuple[str, str]]
    ) -> list[Receipt]:
        self._site.require_space()
        places = self._store_cells(batch)
        files = sum(isinstance(each, Submission) and not _cells(each) for each in batch)
        if files > 1:
            with ThreadPoolExecutor(FILES_AT_ONCE) as threads:  # hashing and syncing free the GIL
                stored = list(threads.map(self._store, batch, places))
        else:
            stored = list(map(self._store, batch, places))
        taken = (each for each in stored if not isinstance(each, Refused))
        tables.update((given.key, entry.stored.sha256) for given, entry in taken if _cells(given))
        contents = Contents(self._site.blobs)
        evidence = self._evidence(contents.of)
        while True:
            with suppress(Unread), self._site.ledger.write() as tx:
                left = from_pacs.follow_notes(tx, stored, self._site.settings.ingest.quiet_seconds)
                receipts = arrivals.record(tx, left, self._options, evidence, tables)
                contents.check()
                return receipts
            contents.read_wanted()

    def _store_cells(self, batch: Sequence[Submission | Refused]) -> Iterator[Stored | None]:
        """The cells of many specimens share one blob, so that they cost one sync to disk."""
        blocks = [_cells(each) for each in batch]
        blob = self._site.blobs.put(b"".join(blocks)) if any(blocks) else None
        offset = 0
        for block in blocks:
            sha256 = hashlib.sha256(block).hexdigest()
            yield Stored(sha256, blob, offset, len(block)) if block else None
            offset += len(block)

    def _store(self, submission: Submission | Refused, place: Stored | None) -> Arrival | Refused:
        if isinstance(submission, Refused):
            return submission
        given = submission.input
        damage, pixels = given.damage, None
        try:
            if given.format is Format.DICOM and submission.kind is Kind.CYTOLOGY and not damage:
                pixels = pixel_hash(given.path)
            is_kept = not (damage or submission.rejects)
            place = (place or self._store_file(submission)) if is_kept else Stored("")
        except OSError as error:
            place, damage = Stored(""), unreadable(error)
        except Refused as refusal:  # the file has changed since it was first read
            place, damage = Stored(""), refusal.reason
        described = replace(given, data=b"", damage=damage, pixels=pixels)
        return submission, Entry(
            described,
            place,
            submission.source,
            submission.eligible,
            patient=submission.patient,
            is_sent_now=True,
        )

    def _store_file(self, submission: Submission) -> Stored:
        path = submission.input.path
        if self._handling is FileHandling.COPY:
            return self._copy(path)
        hashes = self._hashes.get(path) or hashes_of(path)
        if self._handling is FileHandling.IN_PLACE:
            return Stored(hashes.sha256, file_uri=path.absolute().as_uri(), xxh3=hashes.xxh3)
        return self._keep(path, hashes)

    def _copy(self, path: Path) -> Stored:
        """It is the copy that is hashed, since the sender may still change the file."""
        with path.open("rb") as file:
            pieces = iter(partial(file.read, _COPY_BYTES), b"")
            with spooled(self._site, pieces, path.stat().st_size) as (copy, hashes):
                return self._keep(copy, hashes)

    def _keep(self, path: Path, hashes: Hashes) -> Stored:
        self._site.blobs.put_file(path, hashes.sha256, spooled=True)
        return Stored(hashes.sha256, blob=hashes.sha256, xxh3=hashes.xxh3)


def _cells(offered: Submission | Refused) -> bytes:
    data = b"" if isinstance(offered, Refused) else offered.input.data
    return data if isinstance(data, bytes) else b""


def _storable(offered: Submission | Refused) -> Submission | Refused:
    """Databases refuse NUL, the stray bytes of a file name that is not UTF-8, and huge keys."""
    if isinstance(offered, Refused):
        return Refused(_escaped(offered.source), _with_escapes(offered.reason))
    content = offered.input
    if max(len(offered.key), len(content.id)) > MAX_ID_CHARACTERS:
        return Refused(
            _escaped(offered.source),
            Reason(
                Code.ID_UNUSABLE,
                f"It has an id of over {MAX_ID_CHARACTERS} characters.",
                "Shorten it.",
            ),
        )
    patient: Patient = _with_escapes(offered.patient)
    content = _with_escapes(content)
    if content.damage:
        content = replace(content, damage=_with_escapes(content.damage))
    if patient is not offered.patient or content is not offered.input:
        offered = replace(offered, input=content, patient=patient)
    submission: Submission = _with_escapes(offered)
    return submission


def _with_escapes(record: Any) -> Any:
    changes = {
        name: _escaped(text)
        for name in record.__slots__
        if type(text := getattr(record, name)) is str and not text.isprintable()
    }
    return replace(record, **changes) if changes else record


def _escaped(text: str) -> str:
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")
