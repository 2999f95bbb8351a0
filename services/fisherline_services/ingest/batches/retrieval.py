"""Retrieving what we lack of one study. The ledger, not the PACS's word, says what has come."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date

from pydicom import uid

from fisherline.domain.cases import Format, Input, Kind, Patient, Submission
from fisherline.domain.reasons import Code, Reason
from fisherline.errors import RetryLater
from fisherline.formats.dicom import valid_date
from fisherline.formats.dicom.mammogram_header import TOMOSYNTHESIS_CLASSES
from fisherline.ledger.feeds import listings, pulls
from fisherline.ledger.feeds.pulls import ReceivedImages
from fisherline.peers.http import Busy
from fisherline.site import Site
from fisherline_services.ingest.batches.changes import Changes
from fisherline_services.ingest.batches.pacs import Level, Match, Session
from fisherline_services.ingest.dicom_feed.objects import batch_intake

_NOT_RETRIEVED = Reason(
    Code.NOT_RETRIEVED, "The PACS lists this image but did not send it.", "See its batch."
)


_PATIENT_KEYS = ("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex")


@dataclass
class StudyPull:
    """One attempt. It remembers the images listed, even if it ends in `RetryLater`."""

    site: Site
    uid: str
    day: date
    patient: Patient = field(default_factory=Patient)
    # The series of each object, by its SOP Instance UID.
    images: dict[str, str] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)  # any may be a rejection note
    volumes: dict[str, str] = field(default_factory=dict)  # of tomosynthesis, never retrieved
    is_listed: bool = False

    def run(self, session: Session) -> bool:
        """Raises RetryLater unless it is all in. False if the study is of another modality."""
        self._list(session)
        self.is_listed = True
        if not (listed := self.images | self.volumes):
            with self.site.ledger.read() as tx:  # the PACS may have purged its images since
                return bool(listings.last(tx, self.uid).series_of)
        self._retrieve(session, self.notes, self.notes.keys() - self._received().ignored)
        # If ours name another patient, the PACS's copies show whether the case is to be held.
        changes = Changes(self.site, session, self.day)
        is_in_doubt = changes.record(self.uid, self.patient, listed)
        received = self._received()
        wanted = self.images.keys() - received.ignored if is_in_doubt else self._missing(received)
        trouble = self._retrieve(session, self.images, wanted)
        changes.in_study(self.uid, listed)
        received = self._received()
        if missing := self._missing(received):
            total = len(self.images)
            raise RetryLater(f"{len(missing)} of its {total} images did not come whole. {trouble}")
        if self.notes.keys() - received.ignored:
            raise RetryLater("A Key Object Selection, which may reject its images, did not come.")
        return bool(received.whole or self.volumes)

    def may_lack_something(self) -> bool:
        """After a failure. False if we have the study, and the PACS only no longer lists it."""
        with self.site.ledger.read() as tx:
            return self.is_listed or not pulls.has_all_that_is_known(tx, self.uid)

    def record_missing_images(self) -> None:
        """Enter them as damaged, so that what did come cannot pass for the whole study."""
        received = self._received()
        if received.whole:
            batch_intake(self.site).receive(
                Submission(
                    Kind.MAMMOGRAPHY,
                    self.uid,
                    Input(image, Format.DICOM, b"", damage=_NOT_RETRIEVED),
                    image,
                )
                for image in sorted(self._missing(received) - received.damaged)
            )

    def _list(self, session: Session) -> None:
        study = {"StudyInstanceUID": self.uid}
        every = _list(session, Level.SERIES, {**study, "SeriesInstanceUID": "", "Modality": ""})
        modalities = ("", "KO", *self.site.settings.batch.modalities)
        keys = dict.fromkeys(("SOPInstanceUID", "SOPClassUID", "NumberOfFrames"), "")
        for series in (each for each, match in every.items() if match["Modality"] in modalities):
            query = {**study, "SeriesInstanceUID": series, **keys}
            for image, match in _list(session, Level.IMAGE, query).items():
                sop_class = uid.UID(match["SOPClassUID"])
                if (
                    every[series]["Modality"] == "KO"
                    or sop_class == uid.KeyObjectSelectionDocumentStorage
                ):
                    self.notes[image] = series
                elif _is_volume(sop_class, match["NumberOfFrames"]):
                    self.volumes[image] = series
                elif _may_be_an_image(sop_class):
                    self.images[image] = series
        found = session.find(Level.STUDY, {**study, **dict.fromkeys(_PATIENT_KEYS, "")})
        if about := found.by_uid.get(self.uid):
            stated = Patient(*(about[key] for key in _PATIENT_KEYS))
            self.patient = replace(stated, birth_date=valid_date(stated.birth_date))

    def _retrieve(
        self, session: Session, series_of: Mapping[str, str], wanted: Iterable[str]
    ) -> str:
        """By series, except where that would bring a volume too. Returns what may be wrong."""
        trouble = "Check that the PACS sends to this Fisherline, and see the refused inputs."
        mixed = set(self.volumes.values())
        parts = {(series_of[each], each if series_of[each] in mixed else "") for each in wanted}
        for series, image in sorted(parts):
            try:
                session.retrieve(self.uid, series, image)
            except Busy:
                raise
            except RetryLater as error:
                trouble = str(error)  # the others may still come
        return trouble

    def _received(self) -> ReceivedImages:
        with self.site.ledger.read() as tx:
            patient = self.patient if self.patient.id else None  # not every PACS says
            return pulls.received_images(tx, self.uid, patient, [*self.images, *self.notes])

    def _missing(self, received: ReceivedImages) -> set[str]:
        return self.images.keys() - received.whole - received.ignored


def _list(session: Session, level: Level, query: Match) -> Mapping[str, Match]:
    matches = session.find(level, query)
    if matches.said_cut_off:
        raise RetryLater(f"The PACS cut off its answer at the {level} level. Raise its limit.")
    if not matches.by_uid:
        raise RetryLater(f"The PACS lists nothing of it at the {level} level.")
    return matches.by_uid


def _is_volume(sop_class: str, frames: str) -> bool:
    if sop_class == uid.BreastTomosynthesisImageStorage:
        return frames != "1"  # that would be a synthetic 2D image
    return sop_class in TOMOSYNTHESIS_CLASSES or (frames.isdecimal() and int(frames) > 1)


def _may_be_an_image(sop_class: uid.UID) -> bool:
    return sop_class.name == sop_class or "Image Storage" in sop_class.name
