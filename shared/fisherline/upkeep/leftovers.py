"""A patient's files that the ledger does not name: second copies, and what a crash left behind."""

import hashlib
import mmap
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fisherline.batching import batched
from fisherline.blobs.store import MissingBlob
from fisherline.errors import disk_errors
from fisherline.ledger.erasure.scope import Scope
from fisherline.ledger.erasure.traces import Place
from fisherline.ledger.storage import blob_references, deletions, table_blobs
from fisherline.site import Site
from fisherline.upkeep.ownership import OWNER_BLOB

HEADER_BYTES = 2**20
_UID = re.compile(rb"\d+(?:\.\d+)+")
_PATIENT_ID_TAG = b"\x10\x00\x20\x00"


@dataclass(slots=True)
class Found:
    orphans: set[str] = field(default_factory=set)
    tables: set[str] = field(default_factory=set)  # with rows that no input uses any more


class Leftovers:
    """A new file that nothing names may be about to be recorded, so it goes only if theirs."""

    def __init__(self, site: Site, scope: Scope) -> None:
        self._site = site
        self._traces = scope.traces
        self._uids = {each.encode() for each in (*scope.studies, *scope.images)}
        self._hashes = {row.sha256 for row in scope.inputs}
        self._parts = set(filter(None, self._rows_of_tables(scope)))
        self._in_header = set(_patient_id_elements(scope))

    def in_store(self, ours_since: float) -> Found:
        """The pictures' catalogue must be up to date."""
        found, old = Found(), self._site.ledger.clock() - deletions.GRACE_SECONDS
        for some in batched(self._site.blobs.listing(), blob_references.ROWS_AT_ONCE):
            listed = {each.name: each for each in some if each.name != OWNER_BLOB}
            with self._site.ledger.read() as tx:
                unneeded, used = (
                    blob_references.unneeded(tx, listed),
                    table_blobs.slices(tx, listed),
                )
            found.tables |= {b for b in used if sum(n for _, n in used[b]) < listed[b].size}
            for name in unneeded:
                if ours_since <= listed[name].stored_at < old or self._has_blob(name):
                    found.orphans.add(name)
        return found

    def clear_spool(self) -> None:
        """Nothing there has been acknowledged."""
        spool = self._site.spool
        with disk_errors(spool):
            for path in sorted(spool.rglob("*"), reverse=True):  # a folder after its files
                # The first name is ours, and random. The others are the sender's.
                given = "/".join(path.relative_to(spool).parts[1:])
                is_named = self._traces.occur_in(given, Place.FILE_NAME)
                with suppress(FileNotFoundError):  # its owner is alive, and has just removed it
                    if not path.is_dir():
                        if is_named or self._has_file(path, is_spooled=True):
                            path.unlink()
                    elif is_named and not any(path.iterdir()):
                        path.rmdir()

    def _has_blob(self, name: str) -> bool:
        with suppress(MissingBlob), self._site.blobs.as_file(name) as path, disk_errors("A blob"):
            return self._has_file(path, is_spooled=False)
        return False

    def _has_file(self, path: Path, *, is_spooled: bool) -> bool:
        if not path.stat().st_size:
            return False
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            head = data[:HEADER_BYTES]
            if is_spooled and b"\0" not in head:  # a table or a manifest, as it was sent
                return any(self._traces.occur_in(line.decode(errors="replace")) for line in file)
            return (
                not self._uids.isdisjoint(_UID.findall(head))
                or any(each in head for each in self._in_header)
                or any(data.find(each) >= 0 for each in self._parts)
                or (is_spooled and hashlib.sha256(data).hexdigest() in self._hashes)
            )

    def _rows_of_tables(self, scope: Scope) -> Iterator[bytes]:
        for row in scope.inputs:
            if row.blob and row.offset is not None:
                with suppress(MissingBlob):
                    yield self._site.blobs.read(row.blob, row.offset, row.length)


def _patient_id_elements(scope: Scope) -> Iterator[bytes]:
    """As DICOM writes them, with and without their value representation."""
    if (person := scope.person) and not scope.refiled:
        for patient_id in person.ids - {each.id for each in person.namesakes}:
            value = patient_id.encode()
            value += b" " * (len(value) % 2)
            yield _PATIENT_ID_TAG + b"LO" + struct.pack("<H", len(value)) + value
            yield _PATIENT_ID_TAG + struct.pack("<I", len(value)) + value
