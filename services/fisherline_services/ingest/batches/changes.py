"""Noticing what the PACS has deleted, or moved to another study or patient, and following it.

A listing may be cut off without notice, so an image counts as gone only when a query for it alone
succeeds and finds nothing, and the same query does find an image that is there.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from fisherline.domain.cases import Patient
from fisherline.domain.rejections import StudyImage
from fisherline.errors import RetryLater
from fisherline.ledger.corrections import from_pacs
from fisherline.ledger.feeds import listings
from fisherline.ledger.feeds.listings import Listing
from fisherline.logs import log
from fisherline.peers.http import Busy
from fisherline.site import Site
from fisherline_services.ingest.batches.pacs import UID_OF, Level, Session

Address = tuple[str, ...]
"""The UID of a study, then of one of its series, then of one of that one's images."""


@dataclass(frozen=True, slots=True)
class Changes:
    site: Site
    session: Session
    day: date

    def record(self, study_uid: str, patient: Patient, series_of: Mapping[str, str]) -> bool:
        """Keep a study's listing. True if it names a patient for whom we have none of them."""
        seconds = self.site.settings.ingest.quiet_seconds
        images = {StudyImage(study_uid, uid) for uid in series_of}
        with self.site.ledger.write() as tx:
            before = listings.last(tx, study_uid).patient_id
            listing = Listing(patient.id or before, series_of)
            from_pacs.restore(tx, listings.record(tx, study_uid, listing), seconds)
            is_news = patient.id not in ("", before)
            if is_news and before:
                from_pacs.change_patient(tx, images, patient, seconds)
            return is_news and not from_pacs.has_any(tx, images, patient)

    def in_study(self, study_uid: str, series_of: Mapping[str, str]) -> None:
        """Follow a listing that has images, once they have been retrieved.

        An old study of which nothing is left to screen may simply have been purged.
        """
        listed = {StudyImage(study_uid, uid) for uid in series_of}
        with self.site.ledger.read() as tx:
            images = from_pacs.in_other_studies(tx, study_uid, series_of)
            if not self._is_old(tx.now) or from_pacs.has_any_to_screen(tx, listed):
                before = listings.last(tx, study_uid).series_of
                images |= {StudyImage(study_uid, uid) for uid in before} - listed
        there = next((study_uid, series, uid) for uid, series in series_of.items())
        self._remove_if_gone(images, there)

    def in_day(self, batch_id: int, accessions: Mapping[str, str]) -> None:
        """Follow a complete search that found some studies, for those that it no longer finds.

        An old study may simply have been purged, unless a new one has its accession number.
        """
        with self.site.ledger.read() as tx:
            before = listings.accessions_found(tx, batch_id)
            reused = {accessions[uid] for uid in accessions.keys() - before.keys()} - {""}
            images = {
                StudyImage(study_uid, uid)
                for study_uid in before.keys() - accessions.keys()
                if not self._is_old(tx.now) or before[study_uid] in reused
                for uid in listings.last(tx, study_uid).series_of
            }
        self._remove_if_gone(images, (min(accessions),))

    def _is_old(self, now: float) -> bool:
        return self.day < self.site.settings.batch.first_recent_day(now, None)

    def _remove_if_gone(self, images: set[StudyImage], there: Address) -> None:
        """`there` is something that the PACS has just listed."""
        try:
            if not images or self._lacks(there):
                return
            for study_uid in sorted({each.study_uid for each in images}):
                with self.site.ledger.read() as tx:
                    series_of = listings.last(tx, study_uid).series_of
                gone = [
                    uid
                    for of, uid in sorted(images)
                    if of == study_uid
                    and self._lacks((of, series_of[uid], uid) if uid in series_of else (of,))
                ]
                with self.site.ledger.write() as tx:
                    seconds = self.site.settings.ingest.quiet_seconds
                    from_pacs.remove_unlisted(tx, study_uid, gone, seconds)
        except Busy:
            raise
        except RetryLater as error:  # the next run asks again
            log.warning("could not check for deleted images", error=error)

    def _lacks(self, address: Address) -> bool:
        """From the study down, since a query within something that is gone may fail."""
        query: dict[str, str] = {}
        for level, uid in zip(Level, address, strict=False):
            query[UID_OF[level]] = uid
            answer = self.session.find(level, query)
            if answer.said_cut_off:
                raise RetryLater("The PACS is out of resources.")
            if not answer.by_uid:
                return True
        return False
