"""Deleting what is no longer needed: expired cases, their blobs, and orphans.

Every step is a short transaction that may be repeated, so any number of passes may run at once,
and one may be killed anywhere.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

from fisherline.batching import batched
from fisherline.blobs.spool import clear_abandoned
from fisherline.errors import disk_errors
from fisherline.ledger.storage import blob_references, deletions, expiry
from fisherline.logs import log
from fisherline.site import Site
from fisherline.upkeep.deleting import catalogue_pictures, delete_due
from fisherline.upkeep.erasure import expire
from fisherline.upkeep.ownership import OWNER_BLOB, ForeignStore, claim, claimed_at

DAY_SECONDS = 86_400
PASS_EVERY_SECONDS = 3600
SWEEP_EVERY_SECONDS = 7 * DAY_SECONDS


@dataclass(slots=True)
class RetentionResult:
    """What a pass did, or in a dry run would do."""

    cases: int = 0  # whose retention period ended
    whole_cases: int = 0  # that were deleted, with all their rows
    orphans: int = 0  # blobs that nothing names, found by the sweep
    deleted: int = 0  # blobs whose grace period ended


class Pass:
    """One round of retention, in steps, so that a service can stop between any two."""

    def __init__(self, site: Site, *, dry_run: bool = False, sweep_now: bool = False) -> None:
        self._site = site
        self._ledger = site.ledger
        self._dry_run = dry_run
        self._sweep_now = sweep_now
        self.done = RetentionResult()

    def run(self) -> RetentionResult:
        for _ in self.steps():
            pass
        return self.done

    def steps(self) -> Iterator[None]:
        now = self._ledger.clock()
        if not self._dry_run:
            with disk_errors(self._site.spool):
                clear_abandoned(self._site.spool, now)
        with self._ledger.write() as tx:
            state = blob_references.state(tx)
        ours_since = (claimed_at if self._dry_run else claim)(self._site, state.identity)
        yield from catalogue_pictures(self._site)
        if days := self._site.settings.storage.case_retention_days:
            yield from self._remove_whole(now - days * DAY_SECONDS)
        if days := self._site.settings.storage.retention_days:
            yield from self._release(now - days * DAY_SECONDS)
        if self._sweep_now or now - (state.swept_at or 0) >= SWEEP_EVERY_SECONDS:
            yield from self._sweep(ours_since or now, now - deletions.GRACE_SECONDS)
        yield from self._delete()

    def _remove_whole(self, cutoff: float) -> Iterator[None]:
        for case_ids in expiry.old_cases(self._ledger, cutoff):
            with self._ledger.read() as tx:
                expired = expiry.expired_whole(tx, case_ids, cutoff)
            if expired:
                gone = expired if self._dry_run else expire(self._site, expired, cutoff)
                self.done.whole_cases += len(gone)
            yield

    def _release(self, cutoff: float) -> Iterator[None]:
        counted: set[int] = set()
        for case_ids in expiry.with_old_blobs(self._ledger, cutoff):
            with self._ledger.read() as tx:
                expired = expiry.expired(tx, case_ids, cutoff)
            if self._dry_run:
                counted |= expired
                self.done.cases = len(counted)
            elif expired:
                with self._ledger.write() as tx:
                    self.done.cases += expiry.release(tx, expired, cutoff)
            yield

    def _sweep(self, since: float, until: float) -> Iterator[None]:
        """Discard the blobs, stored between two moments, that nothing names."""
        for some in batched(self._site.blobs.listing(), blob_references.ROWS_AT_ONCE):
            old = {each.name for each in some if since <= each.stored_at < until} - {OWNER_BLOB}
            with self._ledger.read() as tx:
                orphans = deletions.new_among(tx, old)
            self.done.orphans += len(orphans)
            if orphans and not self._dry_run:
                with self._ledger.write() as tx:
                    deletions.add(tx, orphans)
            yield
        if not self._dry_run:
            with self._ledger.write() as tx:
                blob_references.mark_swept(tx)

    def _delete(self) -> Iterator[None]:
        if self._dry_run:
            with self._ledger.read() as tx:
                self.done.deleted = deletions.count_due(tx)
            return
        for deleted in delete_due(self._site):
            self.done.deleted += deleted
            yield


class Routine:
    """Passes without end, for a service."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._steps = self._one_pass()

    def step(self) -> bool:
        """True until a pass ends. The next call begins another."""
        for _ in self._steps:
            return True
        self._steps = self._one_pass()
        return False

    def _one_pass(self) -> Iterator[None]:
        with self._site.ledger.write() as tx:
            is_trusted = blob_references.is_clock_trusted(tx)
        if not is_trusted:  # what is deleted by a wrong clock cannot be brought back
            log.warning("retention waits for a day, in case the clock is wrong")
            return
        this = Pass(self._site)
        try:
            yield from this.steps()
        except ForeignStore:
            log.warning("the blob store is another ledger's; run `fisherline retention`")
        if this.done != RetentionResult():
            log.info("retention ran", **asdict(this.done))
