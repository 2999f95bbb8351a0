"""Applies one HL7 message, and answers it only after the commit."""

import hashlib
import threading

from fisherline.domain.arrivals import Disposition
from fisherline.domain.readings.categories import plain
from fisherline.domain.reasons import Code, Reason
from fisherline.errors import Refused, RetryLater
from fisherline.formats.hl7.acks import acknowledgements, codes_asked_for
from fisherline.formats.hl7.frames import MAX_MESSAGE_BYTES, Frame
from fisherline.formats.hl7.messages import Condition, Header, Unacceptable, read_header
from fisherline.formats.hl7.observations import Vocabulary
from fisherline.formats.hl7.requests import Conventions, NotForUs, Request, read_request
from fisherline.formats.hl7.results import read_results
from fisherline.ledger.feeds import refusals
from fisherline.ledger.orders import hl7_messages, patients, placing
from fisherline.ledger.readings import incoming
from fisherline.ledger.screening import arrivals
from fisherline.ledger.screening.arrivals import Receipt
from fisherline.logs import log
from fisherline.site import Site
from fisherline_services.background import SECONDS_AFTER_TROUBLE

FEED = "hl7"
_NO_BEARING = "It has no reading or final diagnosis that Fisherline can read, and names no case."


class MessageHandler:
    def __init__(self, site: Site, stop: threading.Event) -> None:
        self._site = site
        self._stop = stop
        settings = site.settings.ingest.hl7
        self._overdue_seconds = settings.overdue_hours * 3600
        self._conventions = Conventions(
            settings.specimen_id,
            settings.accession,
            settings.services,
            settings.issuer,
            settings.encoding,
            settings.processing_id,
        )
        self._vocabulary = Vocabulary(
            {code.upper(): topic for code, topic in settings.observations.items()},
            {
                plain(each): each in settings.positive
                for each in (*settings.positive, *settings.negative)
            },
        )

    def answer(self, frame: Frame) -> list[bytes]:
        """The acknowledgements that the message asks for."""
        header = read_header(frame.content)
        if header.code(9) == "ACK":
            return []  # answering it could go on for ever
        while True:
            try:
                problem = self._take(header, frame)
                break
            except Exception as error:  # noqa: BLE001 - the sender must hear of it, whatever it is
                log.warning("hl7 message rejected for now", error=error)
                cause = "Fisherline cannot take this just now, and its log says why. Send it again."
                problem = Unacceptable(Condition.APPLICATION_INTERNAL_ERROR, cause)
                # A sender that will not be told would never send it again, so it waits here.
                waits = isinstance(error, RetryLater) and not codes_asked_for(header, problem)
                if not waits or self._stop.wait(SECONDS_AFTER_TROUBLE):
                    break
        return acknowledgements(header, problem, self._site.ledger.clock())

    def _take(self, header: Header, frame: Frame) -> Unacceptable | None:
        self._site.require_space()
        try:
            self._apply(header, frame)
        except NotForUs as other_type:
            # Only counted, since the rest of an ADT feed would bury the real refusals.
            with self._site.ledger.write() as tx:
                tx.tally("inputs", feed=FEED, disposition="skipped")
            return other_type
        except Refused as error:
            problem = (
                error
                if isinstance(error, Unacceptable)
                else Unacceptable(Condition.DATA_TYPE_ERROR, str(error.reason))
            )
            self._keep_refusal(header, problem.condition, error.reason)
            return problem
        return None

    def _apply(self, header: Header, frame: Frame) -> None:
        if frame.too_long:
            raise Refused(
                FEED,
                Reason(
                    Code.OVER_LIMIT,
                    f"The message is over {MAX_MESSAGE_BYTES >> 20} MB.",
                    "Split it.",
                ),
            )
        if header.code(9) == "ORU":
            request = Request(
                results=read_results(frame.content, self._conventions, self._vocabulary)
            )
        else:
            request = read_request(frame.content, self._conventions)
        sha256 = hashlib.sha256(frame.content.strip()).hexdigest()
        with self._site.ledger.write() as tx:
            is_new = hl7_messages.is_new(tx, sha256)
            if is_new and request.instructions:
                placing.follow(tx, request.instructions, self._overdue_seconds)
            for change in request.changes if is_new else ():
                if doubt := patients.apply(tx, change, self._conventions.issuer):
                    refusals.add(tx, FEED, _source(header), doubt)
            if (
                is_new
                and request.results
                and not incoming.receive(tx, _source(header), request.results)
            ):
                raise NotForUs(Condition.UNSUPPORTED_MESSAGE_TYPE, _NO_BEARING)
            disposition = Disposition.ADDED if is_new else Disposition.DUPLICATE
            arrivals.account_for(tx, [Receipt(FEED, disposition)], FEED)

    def _keep_refusal(self, header: Header, condition: Condition, reason: Reason) -> None:
        log.info("hl7 message refused", condition=condition.name)
        with self._site.ledger.write() as tx:
            arrivals.account_for(tx, [Receipt.refused(_source(header), reason)], FEED)


def _source(header: Header) -> str:
    return f"HL7 message {header.raw(10)[:200]!a} from {header.raw(3)[:200]!a}"
