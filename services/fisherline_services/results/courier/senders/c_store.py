"""DICOM C-STORE, with one association for a batch."""

from contextlib import ExitStack
from io import BytesIO
from itertools import product
from typing import TYPE_CHECKING

from pydicom import dcmread, uid

from fisherline.errors import FisherlineError, RetryLater
from fisherline.peers.dicom import association, echo, parse_peer
from fisherline.settings.destinations import Destination
from fisherline_services.results.courier.senders.sender import Rejected, ReportFile, Unconfirmed

if TYPE_CHECKING:
    from pynetdicom.association import Association

_SYNTAXES: list[str] = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
_WARNINGS = (0x0001, 0x0107, 0x0116)  # beside 0xBxxx, PS3.7 annex C
DUPLICATE = 0x0111  # a UID names one report, so the PACS has this one from an earlier attempt


def failure_for(status: int) -> FisherlineError:
    """For a status with which a PACS did not store an object. A full one may later."""
    if status >> 8 == 0xA7:
        return RetryLater(f"The PACS is out of resources (status {status:04X}). See its log.")
    return Rejected(f"The PACS answered with the failure status {status:04X}. See its log.")


class CStoreSender:
    def __init__(self, destination: Destination, ae_title: str) -> None:
        self._destination = destination
        self._peer = parse_peer(destination.url.get_secret_value())
        self._ae_title = ae_title
        self._classes: set[str] = set()  # those met so far, which every association proposes
        self._link: Association | None = None
        self._opened = ExitStack()

    def send(self, part: ReportFile) -> None:
        instance = dcmread(BytesIO(part.content))
        sop_class = instance.SOPClassUID
        link = self._link_for(sop_class)
        if all(each.abstract_syntax != sop_class for each in link.accepted_contexts):
            remedy = (
                "remove the report that this note rejects by hand, and discard the note"
                if sop_class == uid.KeyObjectSelectionDocumentStorage
                else f'take "{part.form}" out of the setting send'
            )
            raise Rejected(
                f"{self._peer} does not accept {sop_class.name}. Enable it there, or {remedy}."
            )
        try:
            status = link.send_c_store(instance).get("Status")
        except RuntimeError as error:  # how pynetdicom says that the association has ended
            raise RetryLater(f"{self._peer} ended the association.") from error
        if status is None:
            raise Unconfirmed(f"{self._peer} did not answer the C-STORE.")
        if status not in (0, DUPLICATE, *_WARNINGS) and status >> 12 != 0xB:
            raise failure_for(status)

    def finish(self) -> None:
        self._link = None
        self._opened.close()

    def probe(self) -> str:
        echo(self._peer, self._ae_title, self._destination.tls)
        return f"{self._peer} answers C-ECHO"

    def _link_for(self, sop_class: str) -> "Association":
        from pynetdicom import build_context

        if self._link and self._link.is_established and sop_class in self._classes:
            return self._link
        self.finish()
        self._classes.add(sop_class)
        # A context for each syntax, so that a report is converted only if the PACS needs that.
        contexts = [build_context(*pair) for pair in product(sorted(self._classes), _SYNTAXES)]
        # With Verification beside them, a PACS that refuses a class is told from one that is away.
        contexts.append(build_context("1.2.840.10008.1.1"))
        tls, seconds = self._destination.tls, self._destination.timeout_seconds
        self._link = self._opened.enter_context(
            association(self._peer, self._ae_title, contexts, tls, answer_seconds=seconds)
        )
        return self._link
