"""Takes each file of a watched folder in once, when it is whole."""

import hashlib
import os
import posixpath
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path, PurePath

from fisherline.batching import batched
from fisherline.blobs.hashes import sha256_of
from fisherline.domain.cases import Skipped, Submission
from fisherline.domain.reasons import Code, Reason
from fisherline.errors import Refused, RetryLater, disk_errors
from fisherline.formats.folders import as_text, name_in
from fisherline.formats.images.masks import image_name
from fisherline.formats.sources import Options, Reader, is_table
from fisherline.formats.unfinished import ends_early
from fisherline.ledger.feeds import hashed_names, watched_files
from fisherline.ledger.feeds.watched_files import Read
from fisherline.logs import log
from fisherline.settings.ingest import WatchedFolder
from fisherline.site import Site
from fisherline_services.background import repeating
from fisherline_services.ingest.dropped_files import relative_to
from fisherline_services.ingest.exclusive_lease import exclusive_lease
from fisherline_services.ingest.filed_images import FiledImages
from fisherline_services.ingest.intake import FileHandling, Intake
from fisherline_services.ingest.late_masks import earlier_fields
from fisherline_services.ingest.watched.findings import Findings
from fisherline_services.ingest.watched.folder_scan import FolderScan

FEED = "folder"
FILES_COMPARED = 10_000  # read before any of them is taken, to see which cases are unfinished
MAX_WAIT_SECONDS = 300  # for a busy folder to calm down, and for a stalled copy to go on
_REST_FOR_EACH_SECOND_OF_LISTING = 10
_REMEDIES = {
    Code.FOLDER_TOO_DEEP: "Move its files up.",
    Code.KIND_NOT_STATED: "Give the folder the kind mammography or cytology.",
}
_ERASED = Refused(
    "A watched file",
    Reason(
        Code.NOT_AN_INPUT,
        "It has changed, and still has an erased patient's data. That was left out.",
        "Remove the data from the folder.",
    ),
)
_MAY_BE_PLACED = (
    Code.COLUMN_MISSING,
    Code.CONFLICTING_ROWS,
    Code.FILE_TRUNCATED,
    Code.NOT_AN_INPUT,  # the table of images was still empty
)


@dataclass(frozen=True, slots=True)
class _File:
    """A file that has been read, and is not taken in yet."""

    name: str
    findings: Findings
    parts: list[str]  # itself, and the files that it lists

    @property
    def keys(self) -> list[str]:
        return [each.key for each in self.findings.described if isinstance(each, Submission)]

    @property
    def specimen_id(self) -> str:
        """The shortest by which an order may name its case."""
        found = (each for each in self.findings.described if isinstance(each, Submission))
        return next((min((each.key, *each.naming.ids), key=len) for each in found), "")


class Watcher:
    def __init__(self, site: Site, settings: WatchedFolder) -> None:
        self._site = site
        self._ledger = site.ledger
        self._settle_seconds = settings.settle_seconds
        self._folder = folder = Path(os.path.normpath(settings.path))
        self._intake = Intake(site, FEED, FileHandling.COPY, urgent=settings.urgent)
        # A table that stalls at the end of a line looks whole, so its cases get the quiet time.
        self._tables = Intake(site, FEED, FileHandling.COPY, urgent=settings.urgent, eager=False)
        self._filed = FiledImages(site.ledger, folder)
        self._options = Options(
            kind=settings.kind,
            mm_per_px=settings.mm_per_px,
            specimen_column=settings.specimen_column,
            preparation=settings.preparation,
            confine_to=folder,
            earlier=self._filed,
            earlier_fields=partial(earlier_fields, site.ledger, folder),
            watched=True,
            scratch=site.spool,
            remedies=_REMEDIES,
        )
        self._files = FolderScan(folder)
        self._read: dict[str, Read] = {}  # the ledger's record, as of our last turn
        self._put_off: dict[str, list[str]] = {}  # names, and the unfinished files they wait for
        self._awaited: dict[str, list[str]] = {}  # unfinished files, and the keys of their cases
        self._mount_point: Path | None = None  # as the ledger has it
        self._listing_seconds = 0.0

    def serve(self, stop: threading.Event) -> None:
        def step() -> None:
            if not stop.wait(_REST_FOR_EACH_SECOND_OF_LISTING * self._listing_seconds):
                self.step(stop.is_set)

        repeating(step, min(1, self._settle_seconds))(stop)

    def step(self, stopping: Callable[[], bool] = bool) -> None:
        started = time.monotonic()
        try:
            if self._files.look(self._ledger.clock()):
                self._put_off.clear()
                self._await_changing_tables()
        finally:  # a folder that is too full takes the longest
            self._listing_seconds = time.monotonic() - started
        self._require_mounted()
        self._stop_awaiting(name for name in self._awaited if name not in self._files.versions)
        if not (self._ready() or self._gone()):
            return
        with exclusive_lease(self._ledger, f"folder {self._folder}") as ours:
            if not ours():
                return
            with self._ledger.write() as tx:
                self._read = watched_files.of_folder(tx, str(self._folder), self._files.versions)
                gone = self._gone()
                watched_files.forget(tx, str(self._folder), gone)
            for name in gone:
                del self._read[name]
            self._take_ready(lambda: ours() and not stopping())

    def _require_mounted(self) -> None:
        """A share that is not mounted leaves an empty folder, as if nothing had been sent."""
        if (now := self._files.mount_point()) == self._mount_point:
            return
        with self._ledger.write() as tx:
            before = watched_files.mount_point(tx, str(self._folder))
            if before and now in before.parents and not self._files.versions:
                raise RetryLater(
                    f"The watched folder {self._folder} is empty, and {before} is no longer"
                    " mounted. Mount it again. If it was removed on purpose, put any file in the"
                    " folder."
                )
            watched_files.remember_mount_point(tx, str(self._folder), now)
        self._mount_point = now

    def _ready(self) -> list[str]:
        files = self._files
        is_calm = files.folder_seconds >= self._settle_seconds
        unread = (
            name
            for name in files.versions
            if self._is_unread(name) and (is_calm or self._has_waited([name]))
        )
        names = set(map(self._read_with, unread))
        names -= {name for name in names if is_table(name) and files.is_being_written(name)}
        return sorted(name for name in names if not self._is_put_off(name))

    def _await_changing_tables(self) -> None:
        for name in filter(is_table, self._read.keys() & self._files.versions.keys()):
            if self._is_unread(name):
                self._await(name, self._awaited.get(name, []))

    def _is_put_off(self, name: str) -> bool:
        return name in self._put_off and not self._has_waited(self._put_off[name])

    def _take_ready(self, go_on: Callable[[], bool]) -> None:
        """Tables come first, so that no image which a manifest lists is also taken on its own."""
        ready = self._ready()
        listed = {part for name, parts in self._put_off.items() if is_table(name) for part in parts}
        ready = sorted({*ready, *self._unplaced_beside(ready)})
        for names in _sent_together(filter(is_table, ready)):
            if not go_on():
                return
            tables = [self._open(name, Reader(self._options)) for name in names]
            listed.update(part for each in tables for part in each.parts)
            self._take_tables([each for each in tables if not self._must_wait(each)])
        # A mask is read with its image if that is new too, so it comes last.
        images = sorted((name for name in ready if name not in listed), key=_may_be_mask)
        for batch in batched(images, FILES_COMPARED):
            reader = Reader(self._options)
            for case in self._whole_cases([self._open(name, reader) for name in batch]):
                if not go_on():
                    return
                self._take_images(case)

    def _unplaced_beside(self, ready: list[str]) -> Iterator[str]:
        """Nuclei may have come before their table of images, or an empty file before its study."""
        places = {(posixpath.dirname(name), is_table(name)) for name in ready}
        for name, read in self._read.items():
            if read.unplaced and (posixpath.dirname(name), is_table(name)) in places:
                yield name

    def _open(self, name: str, reader: Reader) -> _File:
        self._site.require_space()
        try:
            findings = Findings(self._discover(name, reader), self._site.spool)
        except RetryLater:
            raise
        except Exception as error:  # noqa: BLE001 - or one odd file would block all after it
            log.error("a watched file could not be read", error=error)
            cause = "Reading it ended in an internal error."
            reason = Reason(Code.INTERNAL_ERROR, cause, "See Fisherline's log.")
            findings = Findings([Refused(name, reason)], self._site.spool)
        parts = [name, *(self._part(each, name) for each in findings.described)]
        return _File(name, findings, list(dict.fromkeys(parts)))

    def _discover(self, name: str, reader: Reader) -> Iterator[Submission | Refused]:
        if refusal := self._files.refused_folders.get(name):
            yield Refused(name, self._options.with_remedy(refusal.reason))
            return
        for found in reader.read(self._folder / name, self._folder):
            if not isinstance(found, Skipped):
                yield relative_to(self._folder, found)

    def _must_wait(self, file: _File) -> bool:
        """Whether it is unfinished. If so, its cases wait with it for up to MAX_WAIT_SECONDS."""
        files, found = self._files, file.findings.described
        is_broken = any(isinstance(each, Refused) or each.input.damage for each in found)
        is_unsettled = files.seconds(file.parts) < self._settle_seconds
        is_open = any(map(files.is_being_written, file.parts))
        if self._has_waited(file.parts):
            # From now on a broken image counts against its case, even if its writer is still there.
            return is_open and (is_table(file.name) or not (is_broken and file.keys))
        is_cut = is_broken or (bool(found) and self._ends_early(file))
        if is_cut and not is_open:
            self._put_off[file.name] = file.parts
        if is_unfinished := is_cut or is_open or is_unsettled:
            self._await(file.name, file.keys)
        return is_unfinished

    def _ends_early(self, file: _File) -> bool:
        """A manifest that is cut off lists a missing file, and needs no other sign."""
        is_manifest = is_table(file.name) and len(file.parts) > 1
        return any(ends_early(self._folder / part) for part in file.parts[is_manifest:])

    def _await(self, name: str, keys: list[str]) -> None:
        """Keep the cases that already have some of their inputs from being screened."""
        if keys or is_table(name):
            self._awaited[name] = keys
            self._freeze_in(2 * max(MAX_WAIT_SECONDS, self._settle_seconds), name)

    def _stop_awaiting(self, names: Iterable[str]) -> None:
        for name in self._awaited.keys() & set(names):
            self._freeze_in(self._site.settings.ingest.timeouts.quiet_seconds, name)
            keys = set(self._awaited.pop(name))
            self._put_off = {each: its for each, its in self._put_off.items() if its != [name]}
            for other, its_keys in self._awaited.items():
                if not keys.isdisjoint(its_keys):
                    self._await(other, its_keys)

    def _freeze_in(self, seconds: float, name: str) -> None:
        with self._ledger.write() as tx:
            watched_files.freeze_in(tx, seconds, self._awaited[name], [as_text(name)])

    def _whole_cases(self, files: list[_File]) -> Iterator[list[_File]]:
        """The files of each case that has no unfinished one. Those of no case come first.

        Cases that one order may name go in together, so that neither takes it for being first.
        """
        cases: defaultdict[str, list[_File]] = defaultdict(list, {"": []})
        for file in [each for each in files if not self._must_wait(each)]:
            cases[next(iter(file.keys), "")].append(file)
        coming = {file.name for its in cases.values() for file in its}
        unfinished = {
            key: name
            for name, keys in self._awaited.items()
            if name not in coming and not self._has_waited([name])
            for key in keys
        }
        whole: defaultdict[str, list[_File]] = defaultdict(list)
        for key, its in cases.items():
            if key in unfinished:
                self._put_off |= {file.name: [unfinished[key]] for file in its}
            elif its:
                whole[min((file.specimen_id for file in its), key=len)] += its
        yield from whole.values()

    def _take_tables(self, tables: list[_File]) -> None:
        self._tables.receive(chain.from_iterable(map(self._news, tables)))
        self._remember(tables)

    def _take_images(self, files: list[_File]) -> None:
        found = [each for file in files for each in self._news(file)]
        cases = defaultdict(list)
        for each in found:
            if isinstance(each, Submission):
                cases[each.key].append(each)
        images = chain(*(self._filed.against_removed_fields(its, FEED) for its in cases.values()))
        self._intake.receive([*(each for each in found if isinstance(each, Refused)), *images])
        self._remember(files)

    def _news(self, file: _File) -> Iterator[Submission | Refused]:
        """Of a file that was read before, only what has changed or has found its case since."""
        is_new = self._is_unread(file.name)
        was_unplaced = not is_new and self._read[file.name].unplaced
        for each in file.findings:
            is_placed_now = was_unplaced and isinstance(each, Submission)
            if is_new or is_placed_now or self._is_unread(self._part(each, file.name)):
                yield _ERASED if self._is_erased(each, file.name) else each

    def _is_erased(self, found: Submission | Refused, name: str) -> bool:
        """A table may get more rows, or a file a new date, and still have an erased patient's."""
        if isinstance(found, Refused) or found.input.damage:
            return False
        if not self._had_erased(self._part(found, name)):
            return False
        data = found.input.data
        with disk_errors(self._folder):
            sha256 = sha256_of(data) if isinstance(data, Path) else hashlib.sha256(data).hexdigest()
        with self._ledger.read() as tx:
            return bool(hashed_names.ERASED.among(tx, [sha256]))

    def _had_erased(self, name: str) -> bool:
        return name in self._read and self._read[name].is_erased

    def _remember(self, files: list[_File]) -> None:
        read = {}
        for file in files:
            refusals = (each for each in file.findings.described if isinstance(each, Refused))
            unplaced = any(each.reason.code in _MAY_BE_PLACED for each in refusals)
            for part in file.parts:
                reader = part if _may_be_mask(part) and not is_table(file.name) else file.name
                version = self._files.versions.get(part, "")
                read[part] = Read(version, reader, unplaced, self._had_erased(part))
            self._put_off.pop(file.name, None)
        if read:
            with self._ledger.write() as tx:
                watched_files.remember(tx, str(self._folder), read)
        self._read |= read
        self._stop_awaiting(read)

    def _part(self, found: Submission | Refused, name: str) -> str:
        data = found.input.data if isinstance(found, Submission) else None
        return name_in(self._folder, data) if isinstance(data, Path) else name

    def _is_unread(self, name: str) -> bool:
        read = self._read.get(name)
        return read is None or read.version != self._files.versions.get(name, "")

    def _read_with(self, name: str) -> str:
        read = self._read.get(name)
        return read.read_with if read and read.read_with in self._files.versions else name

    def _has_waited(self, names: list[str]) -> bool:
        return self._files.seconds(names) >= max(MAX_WAIT_SECONDS, self._settle_seconds)

    def _gone(self) -> list[str]:
        there = self._files.versions
        return [
            name
            for name, read in self._read.items()
            if name not in there and read.read_with not in there
        ]


def _may_be_mask(name: str) -> bool:
    return bool(image_name(PurePath(name)))


def _sent_together(tables: Iterable[str]) -> Iterable[list[str]]:
    """Those in one subfolder may be parts of a specimen. At the top they meet only by chance."""
    groups = defaultdict(list)
    for name in tables:
        groups[posixpath.dirname(name) or name].append(name)
    return groups.values()
