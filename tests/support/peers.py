"""Peers that take reports and answer as a test tells them."""

import json
import socketserver
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple

import pytest

from tests.support.mllp import fields, framed, read_frames
from tests.support.servers import free_port

HANG, DROP = "hang", "drop"
SIGN_IN_PAGE = b'\xef\xbb\xbf<?xml version="1.0"?>\n<HTML><FORM><INPUT name="user"></FORM></HTML>'


class Peer:
    """Gives the `answers` in turn, then `usual`. It is down until started."""

    def __init__(self, usual):
        self.port, self.usual, self.answers, self.received = free_port(), usual, [], []
        self.server, self.tls = None, None
        self.released = threading.Event()

    def take(self, report):
        self.received.append(report)
        answer = self.answers.pop(0) if self.answers else self.usual
        if answer == HANG:
            self.released.wait()
            return DROP
        return answer

    def serve(self, handler):
        self.server = _Server(("127.0.0.1", self.port), handler)
        if self.tls:
            self.server.socket = self.tls.wrap_socket(self.server.socket, server_side=True)
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def stop(self):
        self.released.set()
        if self.server:
            self.server.shutdown()
            self.server.server_close()
            self.server = None


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True


class Lab(Peer):
    """An answer is a code for MSA-1, or the bytes to send."""

    def __init__(self):
        super().__init__("AA")
        self.url = f"mllp://127.0.0.1:{self.port}"

    def start(self):
        def handle(connection, *_):
            with suppress(OSError):
                for content in read_frames(connection, 1):
                    answer = self.take(content)
                    if answer != DROP:
                        connection.sendall(framed(self._acknowledgement(content, answer)))

        return self.serve(handle)

    def _acknowledgement(self, content, answer):
        ours = (
            f"MSH|^~\\&|LIS||||20260304||ACK|1|P|2.5.1\rMSA|{answer}|{fields(content, 'MSH')[10]}"
        )
        return answer if isinstance(answer, bytes) else f"{ours}|About Jane Doe\r"


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class WebServer(Peer):
    """An answer is a status, a status with a body and any headers, or a function of the request."""

    def __init__(self):
        super().__init__(200)
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        peer = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(self.command, self.path, dict(self.headers), body)
                answer = peer.take(request)
                answer = answer(request) if callable(answer) else answer
                if answer != DROP:
                    status, said, *more = answer if isinstance(answer, tuple) else (answer, b"")
                    self.send_response(status)
                    self.send_header("Content-Length", len(said))
                    for header in {"Location": "/elsewhere", **dict(*more)}.items():
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(said)

            do_GET = do_OPTIONS = do_POST = do_PUT = answer

            def log_message(self, *_):
                pass

        return self.serve(Handler)

    @property
    def reports(self):
        return [json.loads(each.body) for each in self.received]


class Pacs(Peer):
    """An answer is a C-STORE status. It receives (data set, its bytes)."""

    def __init__(self):
        super().__init__(0)
        self.url = f"dicom://PACS@127.0.0.1:{self.port}"

    def start(self, contexts=None):
        from pynetdicom import AE, AllStoragePresentationContexts, evt

        def store(event):
            answer = self.take((event.dataset, event.request.DataSet.getvalue()))
            if answer == DROP:
                event.assoc.abort()
                return 0
            return answer

        entity = AE("PACS")
        entity.supported_contexts = contexts or AllStoragePresentationContexts
        entity.add_supported_context("1.2.840.10008.1.1")
        handlers = [(evt.EVT_C_STORE, store)]
        address = ("127.0.0.1", self.port)
        self.server = entity.start_server(address, False, self.tls, handlers)
        return self


@pytest.fixture
def lab():
    peer = Lab().start()
    yield peer
    peer.stop()


@pytest.fixture
def web():
    peer = WebServer().start()
    yield peer
    peer.stop()


@pytest.fixture
def pacs():
    peer = Pacs().start()
    yield peer
    peer.stop()
