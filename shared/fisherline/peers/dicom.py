"""Calling a DICOM peer: its URL, an association with it, and C-ECHO."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from fisherline.errors import RetryLater

if TYPE_CHECKING:  # the settings import this module, and must not wait for pynetdicom
    from pynetdicom import AE
    from pynetdicom.association import Association
    from pynetdicom.events import Event
    from pynetdicom.presentation import PresentationContext

    from fisherline.settings.section import ClientTls

CONNECT_SECONDS = 10
ANSWER_SECONDS = 60
MAX_PDU_BYTES = 2**20
DEFAULT_PORTS = {"dicom": 104, "dicoms": 2762}
_PRESENTATION_PROVIDER = 3  # rejects only for congestion or a limit (PS3.8 table 9-21)


@dataclass(frozen=True, slots=True)
class DicomPeer:
    ae_title: str
    host: str
    port: int
    secure: bool = False

    def __str__(self) -> str:
        return f"{self.ae_title}@{self.host}:{self.port}"


def checked_ae_title(text: str) -> str:
    """The title without padding. Raises ValueError, so it can check a setting."""
    title = text.strip(" ")
    if not (0 < len(title) <= 16 and title.isascii() and title.isprintable()) or "\\" in title:
        raise ValueError("an AE title has 1 to 16 ASCII characters, and no backslash")
    return title


def parse_peer(url: str) -> DicomPeer:
    """Read `dicom://AE@host:port`, or `dicoms://` for TLS. Raises ValueError."""
    parts = urlsplit(url.strip())
    title = unquote(parts.netloc.rpartition("@")[0])
    if parts.scheme not in DEFAULT_PORTS or not (title and parts.hostname) or parts.path.strip("/"):
        raise ValueError("must be dicom://AE_TITLE@host:port, or dicoms:// for TLS")
    port = parts.port or DEFAULT_PORTS[parts.scheme]
    return DicomPeer(checked_ae_title(title), parts.hostname, port, parts.scheme == "dicoms")


def application_entity(ae_title: str, answer_seconds: float) -> "AE":
    """Our end of an association, whichever end calls."""
    from pynetdicom import AE, _config

    # These would spell out every message, identifiers and all, for a log that drops it.
    _config.LOG_HANDLER_LEVEL = "none"
    _config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False
    entity = AE(ae_title)
    entity.maximum_pdu_size = MAX_PDU_BYTES
    entity.connection_timeout = CONNECT_SECONDS
    entity.acse_timeout = min(answer_seconds, 3 * CONNECT_SECONDS)
    entity.dimse_timeout = entity.network_timeout = answer_seconds
    return entity


@contextmanager
def association(
    peer: DicomPeer,
    calling_ae: str,
    contexts: Sequence["PresentationContext"],
    tls: "ClientTls | None" = None,
    *,
    answer_seconds: float = ANSWER_SECONDS,
    roles: Sequence[Any] = (),
    handlers: Sequence[Any] = (),
) -> Iterator["Association"]:
    """An association with at least one context accepted, or else RetryLater.

    `contexts` and `roles` come from pynetdicom's `build_context` and `build_role`.
    """
    from pynetdicom import evt

    from fisherline.settings.section import ClientTls

    connected = False

    def tune(event: "Event") -> None:
        nonlocal connected
        connected = True
        assert event.assoc.dul.socket and event.assoc.dul.socket.socket
        connection = event.assoc.dul.socket.socket
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(answer_seconds)  # or a frozen peer blocks a send for ever

    try:
        link = application_entity(calling_ae, answer_seconds).associate(
            peer.host,
            peer.port,
            list(contexts),
            peer.ae_title,
            max_pdu=MAX_PDU_BYTES,
            ext_neg=list(roles),
            tls_args=((tls or ClientTls()).client_context(), peer.host) if peer.secure else None,
            evt_handlers=[(evt.EVT_CONN_OPEN, tune), *handlers],
        )
    except OSError as error:
        raise RetryLater(f"{peer} cannot be reached: {error.strerror or error}.") from error
    if not link.is_established:
        raise RetryLater(f"{peer} {_why_not(link, peer, calling_ae, connected)}")
    _keep_answers_for_the_caller(link)
    try:
        yield link
    except BaseException:
        link.abort()
        raise
    link.release()


def echo(peer: DicomPeer, calling_ae: str, tls: "ClientTls | None" = None) -> None:
    """Raises RetryLater unless the peer answers C-ECHO with success."""
    from pynetdicom import build_context

    verification = build_context("1.2.840.10008.1.1")
    with association(peer, calling_ae, [verification], tls, answer_seconds=CONNECT_SECONDS) as link:
        if link.send_c_echo().get("Status") != 0:
            raise RetryLater(f"{peer} did not answer C-ECHO with success. See its log.")


def _keep_answers_for_the_caller(link: "Association") -> None:
    """Between two quick requests, pynetdicom's own polling can take an answer and drop it."""
    take = link.dimse.get_msg
    link.dimse.get_msg = lambda block=False: take(block) if block else (None, None)  # type: ignore[method-assign]


def _why_not(link: "Association", peer: DicomPeer, calling_ae: str, connected: bool) -> str:
    if not connected:
        also = ", and that each side trusts the other's certificate" if peer.secure else ""
        return f"cannot be reached. Check that it is running at that address{also}."
    if link.is_rejected and link.acceptor.primitive:
        rejected = f"rejected the association: {link.acceptor.primitive.reason_str}."
        if link.acceptor.primitive.result_source == _PRESENTATION_PROVIDER:
            return f"{rejected} It is busy, so try again later."
        return f"{rejected} Check its AE title, and that it knows ours, {calling_ae}."
    if link.rejected_contexts:
        return "accepts none of the SOP classes proposed. Enable them there."
    return "dropped the connection or did not answer. Check the port, and whether it expects TLS."
