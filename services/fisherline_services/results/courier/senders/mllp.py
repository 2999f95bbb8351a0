"""HL7 v2 over MLLP: a connection for each message, and its acknowledgement."""

import socket
import ssl
import time
from functools import cached_property

from fisherline.errors import RetryLater
from fisherline.formats.hl7.acks import Acknowledgement, read_acknowledgement
from fisherline.formats.hl7.frames import Framer, framed
from fisherline.formats.hl7.messages import Unacceptable
from fisherline.settings.destinations import Destination
from fisherline_services.results.courier.senders.sender import (
    Rejected,
    ReportFile,
    Unconfirmed,
    tls_context,
)

MAX_ANSWER_BYTES = 2**20


class MllpSender:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._address = destination.address
        self._peer = f"{self._address.hostname}:{self._address.port}"

    def send(self, part: ReportFile) -> None:
        with self._connect() as connection:
            try:
                connection.sendall(framed(part.content))
                answer = self._answer(connection, part.report_id)
            except OSError as error:
                cause = error.strerror or error
                raise Unconfirmed(f"{self._peer} sent no acknowledgement: {cause}.") from error
            except Unacceptable as error:
                cause = f"{self._peer} answered with something other than an HL7 acknowledgement."
                raise Unconfirmed(cause) from error
        if answer.code in ("AA", "CA"):
            return
        if answer.passing_trouble:
            raise RetryLater(
                f"{self._peer} cannot take the report just now"
                f" (condition {answer.passing_trouble.value}). See its log."
            )
        raise Rejected(f"{self._peer} did not accept the report: {answer.remark}")

    def finish(self) -> None:
        pass

    def probe(self) -> str:
        self._connect().close()
        return f"{self._peer} takes connections"

    @cached_property
    def _tls(self) -> ssl.SSLContext | None:
        return tls_context(self._destination.tls) if self._address.scheme == "mllps" else None

    def _connect(self) -> socket.socket:
        host, port, tls = self._address.hostname, self._address.port or 0, self._tls
        try:
            plain = socket.create_connection((host, port), self._destination.timeout_seconds)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return tls.wrap_socket(plain, server_hostname=host) if tls else plain
        except OSError as error:
            raise RetryLater(
                f"{self._peer} cannot be reached: {error.strerror or error}. Check the address,"
                " and whether it expects TLS."
            ) from error

    def _answer(self, connection: socket.socket, report_id: str) -> Acknowledgement:
        """The answer to this message. A peer that could not read it may name no message."""
        give_up_at = time.monotonic() + self._destination.timeout_seconds
        framer = Framer(MAX_ANSWER_BYTES)
        while (seconds_left := give_up_at - time.monotonic()) > 0:
            connection.settimeout(seconds_left)
            received = connection.recv(65536)
            if not received:
                raise ConnectionError("it closed the connection")
            for frame in framer.feed(received):
                answer = read_acknowledgement(frame.content)
                unread = not answer.control_id and answer.code not in ("AA", "CA")
                if answer.control_id == report_id or unread:
                    return answer
        raise TimeoutError("timed out")
