"""Takes C-STORE off an association's socket, and leaves all else to pynetdicom.

pynetdicom reads 4 kB at a time, copies each PDU several times, holds a PDU of any length in
memory, and polls between messages. Here a data set goes from the socket to its consumer through
one buffer (PS3.8 9.3.5 and annex E).
"""

import mmap
import socket
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property
from struct import Struct
from typing import NamedTuple, cast

from pynetdicom.association import Association
from pynetdicom.transport import AssociationSocket

from fisherline.logs import log
from fisherline_services.ingest.dicom_feed.store_messages import Answer, StoreRequest, store_request

MAX_MESSAGE_BYTES = 2**20  # of anything but the data set of a C-STORE

_BUFFER_BYTES = 2**20
_PDU_HEAD, _FRAGMENT_HEAD = Struct(">BxL"), Struct(">LBB")
_P_DATA = 4
_COMMAND, _LAST = 1, 2  # the bits of a fragment's control byte

Store = Callable[[StoreRequest, Iterator[memoryview]], Answer]
"""Consumes a data set, or as much as it wants of it. Each piece is valid until the next."""


class ConnectionLost(Exception):
    """The peer left, fell silent or broke the protocol. The argument, if any, is for the log."""


class _Fragment(NamedTuple):
    context_id: int
    control: int
    length: int


def divert_stores(association: Association, store: Store) -> None:
    """Call this when the connection opens. Its socket's time-out limits every wait."""
    transport = association.dul.socket
    assert transport and transport.socket
    transport.__class__ = _Transport
    cast(_Transport, transport).stream = _Stream(association, transport.socket, store)


class _Transport(AssociationSocket):
    stream: "_Stream"

    @property
    def ready(self) -> bool:
        return bool(self.stream.ahead) or super().ready

    def recv(self, nr_bytes: int) -> bytearray:
        return self.stream.recv(nr_bytes)


class _Stream:
    def __init__(self, association: Association, connection: socket.socket, store: Store) -> None:
        self._association = association
        self._connection = connection
        self._store = store
        self._buffer = memoryview(mmap.mmap(-1, _BUFFER_BYTES, mmap.MAP_PRIVATE))
        self._passed_on = bytearray()  # the rest of the PDU that pynetdicom is reading
        self._left_in_pdu = 0
        self.ahead = self._buffer[:0]  # received, and not used yet

    def recv(self, count: int) -> bytearray:
        """What pynetdicom reads. Nothing means that the connection has ended."""
        if count and not self._passed_on:
            try:
                self._passed_on += self._serve_stores()
            except ConnectionLost as lost:
                if lost.args:
                    log.warning("DICOM connection dropped", cause=lost.args[0])
            finally:
                self._let_pynetdicom_poll(True)
        taken = self._passed_on[:count]
        del self._passed_on[:count]
        return taken

    def _serve_stores(self) -> bytes:
        """Answer C-STOREs until something else comes, and return that as a PDU."""
        while True:
            self._acknowledge_at_once()
            first = self._next()
            if isinstance(first, bytes):
                return first
            message = self._whole(first)
            syntax = self._transfer_syntaxes[first.context_id]
            request = store_request(message, syntax) if first.control & _COMMAND else None
            if request is None:
                return _pdu(first.context_id, first.control | _LAST, message)
            self._let_pynetdicom_poll(False)
            data_set = self._pieces(self._continuation(first.context_id, command=0))
            answer = self._store(request, data_set)
            deque(data_set, maxlen=0)  # a sender listens only when it has finished
            try:
                response = request.response(answer)
                self._connection.sendall(_pdu(first.context_id, _COMMAND | _LAST, response))
            except OSError as error:
                raise ConnectionLost("the sender left before its answer") from error

    def _next(self) -> _Fragment | bytes:
        """The head of the next fragment, or a whole PDU of another type."""
        if not self._left_in_pdu:
            head = self._read(_PDU_HEAD.size)
            kind, length = _PDU_HEAD.unpack(head)
            if kind != _P_DATA:
                if length > MAX_MESSAGE_BYTES:
                    raise ConnectionLost("not DICOM; check the port, and TLS on both sides")
                return head + self._read(length)
            self._left_in_pdu = length
        length, context_id, control = _FRAGMENT_HEAD.unpack(self._read(_FRAGMENT_HEAD.size))
        self._left_in_pdu -= length + 4
        if length < 2 or self._left_in_pdu < 0 or context_id not in self._transfer_syntaxes:
            raise ConnectionLost("a malformed P-DATA PDU")
        return _Fragment(context_id, control, length - 2)

    def _continuation(self, context_id: int, command: int) -> _Fragment:
        fragment = self._next()
        if isinstance(fragment, bytes):
            raise ConnectionLost("the association ended within a message")
        if fragment.context_id != context_id or fragment.control & _COMMAND != command:
            raise ConnectionLost("two messages were interleaved")
        return fragment

    def _pieces(self, fragment: _Fragment) -> Iterator[memoryview]:
        """The command or data set that begins with this fragment."""
        while True:
            left = fragment.length
            while left:
                piece = self._take(left)
                left -= len(piece)
                yield piece
            if fragment.control & _LAST:
                return
            fragment = self._continuation(fragment.context_id, fragment.control & _COMMAND)

    def _whole(self, first: _Fragment) -> bytes:
        message = bytearray()
        for piece in self._pieces(first):
            message += piece
            if len(message) > MAX_MESSAGE_BYTES:
                raise ConnectionLost(f"a message of over {MAX_MESSAGE_BYTES} bytes")
        return bytes(message)

    def _read(self, count: int) -> bytes:
        found = bytearray()
        while len(found) < count:
            found += self._take(count - len(found))
        return bytes(found)

    def _take(self, most: int) -> memoryview:
        """Valid until the next call. One read of the socket takes all that has arrived."""
        if not self.ahead:
            try:
                self.ahead = self._buffer[: self._connection.recv_into(self._buffer)]
            except TimeoutError as error:
                raise ConnectionLost("the peer was silent for too long") from error
            except OSError as error:
                raise ConnectionLost from error
            if not self.ahead:
                raise ConnectionLost
        piece, self.ahead = self.ahead[:most], self.ahead[most:]
        return piece

    @cached_property
    def _transfer_syntaxes(self) -> dict[int | None, str]:
        contexts = self._association.accepted_contexts
        return {each.context_id: each.transfer_syntax[0] for each in contexts}

    def _acknowledge_at_once(self) -> None:
        """Senders that leave Nagle's algorithm on would wait 40 ms for each delayed ACK."""
        if hasattr(socket, "TCP_QUICKACK") and self._connection.fileno() >= 0:
            self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def _let_pynetdicom_poll(self, polling: bool) -> None:
        """It would wake every millisecond, and take a long transfer for an idle association."""
        self._association.dul._idle_timer.restart()
        if self._association.is_acceptor:  # a requestor pauses itself for its C-GET
            checkpoint = self._association._reactor_checkpoint
            (checkpoint.set if polling else checkpoint.clear)()


def _pdu(context_id: int, control: int, content: bytes) -> bytes:
    fragment = _FRAGMENT_HEAD.pack(len(content) + 2, context_id, control) + content
    return _PDU_HEAD.pack(_P_DATA, len(fragment)) + fragment
