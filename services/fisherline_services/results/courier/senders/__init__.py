"""One sender for each way of reaching a destination."""

from fisherline.settings.destinations import Destination, Transport
from fisherline_services.results.courier.senders.c_store import CStoreSender
from fisherline_services.results.courier.senders.fhir import FhirSender
from fisherline_services.results.courier.senders.folder import FolderSender
from fisherline_services.results.courier.senders.mllp import MllpSender
from fisherline_services.results.courier.senders.sender import Sender
from fisherline_services.results.courier.senders.stow import StowSender
from fisherline_services.results.courier.senders.webhook import WebhookSender


def sender_for(destination: Destination, ae_title: str) -> Sender:
    """Nothing is opened until it is asked to send."""
    match destination.transport:
        case Transport.C_STORE:
            return CStoreSender(destination, ae_title)
        case Transport.STOW_RS:
            return StowSender(destination)
        case Transport.MLLP:
            return MllpSender(destination)
        case Transport.FHIR:
            return FhirSender(destination)
        case Transport.WEBHOOK:
            return WebhookSender(destination)
        case Transport.FOLDER:
            return FolderSender(destination)
