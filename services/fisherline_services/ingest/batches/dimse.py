"""A PACS that speaks C-FIND, and C-GET or C-MOVE, in the Study Root model."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from pydicom import Dataset, uid
from pynetdicom import build_context, build_role, evt
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext

from fisherline.errors import RetryLater
from fisherline.formats.dicom.pixels import TRANSFER_SYNTAXES
from fisherline.formats.dicom.writing import dataset
from fisherline.peers.dicom import association, parse_peer
from fisherline.site import Site
from fisherline_services.ingest.batches.pacs import (
    Level,
    Match,
    Matches,
    RateLimit,
    add_match,
    as_text,
)
from fisherline_services.ingest.dicom_feed.objects import store
from fisherline_services.ingest.dicom_feed.store_stream import divert_stores

_FIND, _MOVE, _GET = (uid.UID(f"1.2.840.10008.5.1.4.1.2.2.{number}") for number in (1, 2, 3))
_PENDING = (0xFF00, 0xFF01)
_CUT_OFF = (0xFE00, 0xA700, 0xB001)  # cancelled, out of resources, response limit reached
_DESTINATION_UNKNOWN = 0xA801

# An association has room for 128 contexts. These classes can come in any syntax, as stored.
_USUAL_CLASSES = (
    uid.DigitalMammographyXRayImageStorageForPresentation,
    uid.DigitalMammographyXRayImageStorageForProcessing,
    uid.BreastTomosynthesisImageStorage,  # in which a synthetic 2D image may be stored
    uid.SecondaryCaptureImageStorage,
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
)
_RARER_CLASSES = (
    uid.KeyObjectSelectionDocumentStorage,
    uid.DigitalXRayImageStorageForProcessing,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
    uid.RawDataStorage,
    uid.MammographyCADSRStorage,
    uid.GrayscaleSoftcopyPresentationStateStorage,
)


class DimsePacs:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._settings = site.settings.batch
        self._peer = parse_peer(self._settings.pacs or "")
        self._pace = RateLimit(self._settings.requests_per_second)
        moves = self._settings.moves
        self._storage = [] if moves else _storage_contexts()
        self._services = {_FIND: "C-FIND"} | ({_MOVE: "C-MOVE"} if moves else {_GET: "C-GET"})

    @contextmanager
    def session(self) -> Iterator["_Session"]:
        move_to = self._site.settings.ingest.ae_title if self._settings.moves else None
        with ExitStack() as links:
            yield _Session(lambda: links.enter_context(self._link()), self._pace, move_to)

    @contextmanager
    def _link(self) -> Iterator[Association]:
        ae_title = self._site.settings.ingest.ae_title
        classes = {str(each.abstract_syntax) for each in self._storage}
        take = partial(store, self._site, pulled=True)
        with association(
            self._peer,
            ae_title,
            [*map(build_context, self._services), *self._storage],
            self._settings.tls,
            answer_seconds=self._settings.timeout_seconds,
            roles=[build_role(each, scp_role=True) for each in sorted(classes)],
            handlers=[(evt.EVT_CONN_OPEN, lambda event: divert_stores(event.assoc, take))],
        ) as link:
            for refused in link.rejected_contexts:
                if refused.abstract_syntax in self._services:
                    raise RetryLater(
                        f"{self._peer} does not offer {self._services[refused.abstract_syntax]} to"
                        f" {ae_title}. Allow it there, or change the setting batch.retrieve."
                    )
            yield link


class _Session:
    def __init__(
        self, connect: Callable[[], Association], pace: RateLimit, move_to: str | None
    ) -> None:
        self._connect = connect
        self._link = connect()
        self._is_dropped = False  # pynetdicom's thread may take a moment to notice
        self._pace = pace
        self._move_to = move_to

    def find(self, level: Level, query: Match) -> Matches:
        # Some archives abort on a query that they do not know.
        if self._is_dropped or not self._link.is_established:
            self._link, self._is_dropped = self._connect(), False
        identifier = self._identifier(level, query)
        matches: dict[str, Match] = {}
        code = None
        for status, found in self._link.send_c_find(identifier, _FIND):
            code = status.get("Status")
            if code in _PENDING:
                values = found or Dataset()
                add_match(matches, level, {name: as_text(values.get(name)) for name in query})
        self._is_dropped = code is None
        if code != 0 and code not in _CUT_OFF and not (code and matches):
            raise RetryLater(_failure("C-FIND", code))
        return Matches(matches, said_cut_off=code != 0)

    def retrieve(self, study_uid: str, series_uid: str, image_uid: str = "") -> None:
        keys = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": series_uid}
        keys |= {"SOPInstanceUID": image_uid} if image_uid else {}
        identifier = self._identifier(Level.IMAGE if image_uid else Level.SERIES, keys)
        if self._move_to:
            responses = self._link.send_c_move(identifier, self._move_to, _MOVE)
        else:
            responses = self._link.send_c_get(identifier, _GET)
        code = [status.get("Status") for status, _ in responses][-1]
        if code == _DESTINATION_UNKNOWN:
            raise RetryLater(f"The PACS does not know where {self._move_to} is. Register it there.")
        if code != 0:
            raise RetryLater(_failure("C-MOVE" if self._move_to else "C-GET", code))

    def _identifier(self, level: Level, keys: Match) -> Dataset:
        self._pace.wait()
        if self._is_dropped or not self._link.is_established:
            raise RetryLater("The PACS dropped the association.")
        identifier = dataset(QueryRetrieveLevel=level.value, **keys)
        if not "".join(keys.values()).isascii():
            identifier.SpecificCharacterSet = "ISO_IR 192"
        return identifier


def _storage_contexts() -> list[PresentationContext]:
    uncompressed = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
    return [
        *(build_context(each, syntax) for each in _USUAL_CLASSES for syntax in TRANSFER_SYNTAXES),
        *(build_context(each, syntax) for each in _RARER_CLASSES for syntax in uncompressed),
    ]


def _failure(service: str, code: int | None) -> str:
    if code is None:
        cause = f"The PACS dropped the association or fell silent during {service}."
        return f"{cause} Check that it knows our AE title."
    return f"The PACS answered {service} with status {code:04X}. See its log."
