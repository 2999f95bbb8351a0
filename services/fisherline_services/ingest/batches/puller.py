"""Works through the batches that are due, one at a time across all replicas."""

import threading
from collections.abc import Callable, Collection
from datetime import date

from fisherline.domain.batches import MAX_RETRIEVAL_ATTEMPTS, Retrieval, Stage
from fisherline.errors import FisherlineError, RetryLater
from fisherline.ledger.feeds import batches, pulls
from fisherline.ledger.feeds.pulls import Due
from fisherline.logs import log
from fisherline.peers.http import Busy
from fisherline.site import Site
from fisherline_services.background import repeating
from fisherline_services.ingest.batches.changes import Changes
from fisherline_services.ingest.batches.dicomweb import DicomwebPacs
from fisherline_services.ingest.batches.dimse import DimsePacs
from fisherline_services.ingest.batches.pacs import Level, Pacs
from fisherline_services.ingest.batches.retrieval import StudyPull
from fisherline_services.ingest.batches.search import find_studies
from fisherline_services.ingest.exclusive_lease import exclusive_lease

POLL_SECONDS = 1
_UNEXPECTED = "What the PACS says of it could not be used. See Fisherline's log."
_NOT_COMPARED = "Fisherline has it, but could not check it against the PACS."


def configured_pacs(site: Site) -> Pacs:
    settings = site.settings.batch
    if settings.pacs is None:
        raise FisherlineError("No PACS is set. Give its URL as batch.pacs: see docs/pacs.md.")
    return DicomwebPacs(site) if settings.is_dicomweb else DimsePacs(site)


def try_pacs(site: Site) -> None:
    """Raises RetryLater, saying what to fix, unless the PACS answers a query."""
    _try(configured_pacs(site))


class Puller:
    """`days` keeps it to those batches."""

    def __init__(self, site: Site, days: Collection[date] = ()) -> None:
        self._site = site
        self._ledger = site.ledger
        self._settings = site.settings.batch
        self._pacs = configured_pacs(site)
        self._days = days

    def serve(self, stop: threading.Event) -> None:
        repeating(lambda: self.step(stop.is_set), POLL_SECONDS)(stop)

    def step(self, stopping: Callable[[], bool] = bool) -> bool:
        """Take one batch as far as it can go now. False if there was nothing for us to do."""
        if self._next_due() is None:
            return False
        with exclusive_lease(self._ledger, pulls.LEASE) as ours:
            batch = self._next_due() if ours() else None
            if batch is None:
                return False
            try:
                if batch.stage is Stage.FINDING:
                    self._find(batch)
                self._retrieve(batch, lambda: ours() and not stopping())
            except RetryLater as error:
                log.warning("batch is waiting", batch=batch.id, error=error)
                self._put_off(batch, error)
        return True

    def _put_off(self, batch: Due, error: RetryLater) -> None:
        seconds = self._settings.retry_seconds
        with self._ledger.write() as tx:
            if isinstance(error, Busy):
                pulls.put_all_off(tx, error.wait_seconds)
                # After the others, in case the PACS is busy only for one of this batch's studies.
                seconds = max(seconds, error.wait_seconds + 2 * POLL_SECONDS)
            pulls.put_off(tx, batch.id, seconds, str(error))

    def _next_due(self) -> Due | None:
        with self._ledger.read() as tx:
            return pulls.next_due(tx, self._days)

    def _find(self, batch: Due) -> None:
        with self._pacs.session() as session:
            found = find_studies(session, batch.day, self._settings.modalities)
            if found.accessions and not found.doubt:
                Changes(self._site, session, batch.day).in_day(batch.id, found.accessions)
        with self._ledger.write() as tx:
            pulls.record_found(tx, batch.id, found.accessions, found.doubt)
        if found.busy:
            raise found.busy

    def _retrieve(self, batch: Due, go_on: Callable[[], bool]) -> None:
        with self._ledger.read() as tx:
            wanted = pulls.wanted(tx, batch.id)
        for study_uid, attempts in wanted.items():
            if not go_on():
                return
            self._pull(batch, study_uid, last_try=attempts + 1 >= MAX_RETRIEVAL_ATTEMPTS)
        with self._ledger.write() as tx:
            if pulls.wanted(tx, batch.id):
                pulls.put_off(tx, batch.id, self._settings.retry_seconds)
                return
            pulls.finish(tx, batch.id)
            pulled = batches.find(tx, batch.id)
        assert pulled
        totals = {fate.value: count for fate, count in pulled.counts.items()}
        log.info("batch pulled", batch=batch.id, found=pulled.found, **totals)

    def _pull(self, batch: Due, study_uid: str, last_try: bool) -> None:
        study = StudyPull(self._site, study_uid, batch.day)
        retrieval, cause, has_images = Retrieval.WHOLE, "", True
        with self._ledger.write() as tx:
            pulls.start_fetching(tx, batch.id, study_uid)
        try:
            with self._pacs.session() as session:
                has_images = study.run(session)
        except Exception as error:  # one odd study must not stop the night
            study.record_missing_images()  # now, since no later attempt may get as far
            # These raise if the trouble is not this study's, which then costs it no attempt.
            if isinstance(error, Busy):
                with self._ledger.write() as tx:
                    pulls.send_to_back(tx, batch.id, study_uid, str(error))
                raise
            self._site.require_space()
            _try(self._pacs)
            cause = str(error) if isinstance(error, RetryLater) else _UNEXPECTED
            if not last_try:
                retrieval = Retrieval.WANTED
            elif study.may_lack_something():
                retrieval = Retrieval.GIVEN_UP
            else:
                cause = f"{_NOT_COMPARED} {cause}"
            log.warning("study not retrieved", batch=batch.id, given_up=last_try, error=error)
        with self._ledger.write() as tx:
            pulls.record_attempt(tx, batch.id, study_uid, retrieval, cause)
            if not has_images:
                pulls.leave_out(tx, batch.id, study_uid)


def _try(pacs: Pacs) -> None:
    with pacs.session() as session:
        if session.find(Level.STUDY, {"StudyInstanceUID": "2.25.0"}).said_cut_off:
            raise RetryLater("The PACS is out of resources.")
