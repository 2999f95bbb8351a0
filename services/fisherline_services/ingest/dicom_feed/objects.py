"""From a DICOM object in the spool to intake, and the answer that its sender gets."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from fisherline.blobs.hashes import Hashes
from fisherline.domain.arrivals import Disposition
from fisherline.domain.cases import Skipped, Submission
from fisherline.domain.lifecycle import CollectionTimeouts
from fisherline.domain.reasons import Code, Reason
from fisherline.errors import Refused, RetryLater
from fisherline.formats.dicom import read_submission
from fisherline.formats.dicom.header import read_header
from fisherline.ledger.feeds import pulls
from fisherline.ledger.screening.arrivals import Receipt
from fisherline.logs import log
from fisherline.site import Site
from fisherline_services.ingest.dicom_feed.store_messages import Answer, Status, StoreRequest
from fisherline_services.ingest.dicom_feed.store_stream import ConnectionLost
from fisherline_services.ingest.intake import FileHandling, Intake
from fisherline_services.ingest.spool import spooled

# The batch freezes a study when it is all in. The day is for a batch that never comes back.
_UNTIL_PULLED = CollectionTimeouts(86_400, 86_400)


def batch_intake(site: Site, hashes: Mapping[Path, Hashes] | None = None) -> Intake:
    """For objects that a nightly batch asked for."""
    return Intake(site, "batch", FileHandling.SPOOLED, hashes, timeouts=_UNTIL_PULLED, eager=False)


def store(
    site: Site,
    request: StoreRequest,
    data_set: Iterator[memoryview],
    *,
    pulled: bool = False,
    urgent: bool = False,
) -> Answer:
    """Serve one C-STORE. Success means that the object is on disk and in the ledger."""
    try:
        return _store(site, request, data_set, pulled, urgent)
    except RetryLater as error:
        log.warning("object rejected for now", error=error)
        return Answer(Status.OUT_OF_RESOURCES, "Cannot store just now. Send it again later.")
    except ConnectionLost:
        raise
    except Exception as error:  # noqa: BLE001 - the sender must hear of it, and others go on
        log.error("object could not be stored", error=error)
        return Answer(Status.PROCESSING_FAILURE, "An internal error. See Fisherline's log.")


def read_object(site: Site, path: Path, source: str) -> Submission | Skipped | Refused:
    try:
        found = read_submission(path, source)
    except Refused as refusal:
        return refusal
    if isinstance(found, Skipped) and site.settings.batch.pacs:
        instance = read_header(path).attributes.text("SOPInstanceUID")
        with site.ledger.write() as tx:
            pulls.ignore(tx, [instance[:64]])
    return found


def answer_to(receipt: Receipt) -> Answer:
    """A held object is safely stored, so its sender has nothing more to do."""
    if receipt.disposition is Disposition.REFUSED:
        return Answer(Status.CANNOT_UNDERSTAND, receipt.cause or "")
    return Answer()


def _store(
    site: Site, request: StoreRequest, data_set: Iterator[memoryview], pulled: bool, urgent: bool
) -> Answer:
    source = request.sop_instance.decode("ascii", "replace").strip("\0 ")
    pieces = _limited(data_set, site.settings.ingest.dicom.max_object_mb, source)
    with ExitStack() as spool:
        try:
            path, hashed = spool.enter_context(spooled(site, chain([request.file_head()], pieces)))
            found, hashes = read_object(site, path, source), {path: hashed}
        except Refused as too_large:
            found, hashes = too_large, {}
        if isinstance(found, Skipped):
            return Answer()
        if pulled or (isinstance(found, Submission) and _was_moved_here(site, found)):
            intake = batch_intake(site, hashes)
        else:
            intake = Intake(site, "dicom", FileHandling.SPOOLED, hashes, urgent=urgent)
        return answer_to(intake.receive([found])[0])


def _limited(pieces: Iterable[memoryview], limit_mb: int, source: str) -> Iterator[memoryview]:
    size = 0
    for piece in pieces:
        size += len(piece)
        if size > limit_mb * 2**20:
            raise Refused(
                source,
                Reason(
                    Code.OVER_LIMIT,
                    f"It is over {limit_mb} MB.",
                    "Raise ingest.dicom.max_object_mb.",
                ),
            )
        yield piece


def _was_moved_here(site: Site, found: Submission) -> bool:
    """The ledger is asked because any replica may get it, and Move Originator is optional."""
    batch = site.settings.batch
    if batch.pacs and not batch.moves:  # with no PACS here, `batch run` may have its own settings
        return False
    with site.ledger.read() as tx:
        return pulls.is_being_fetched(tx, found.key)
