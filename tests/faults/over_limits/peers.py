"""Answers over the limits, from a PACS or a destination that we call."""

import itertools
import json
from contextlib import suppress
from datetime import date
from types import SimpleNamespace

from fisherline.settings.destinations import Destination
from fisherline_services.ingest.batches.pacs import Level, Matches
from fisherline_services.ingest.batches.puller import configured_pacs
from fisherline_services.ingest.batches.search import find_studies
from fisherline_services.results.courier.senders import sender_for
from tests.faults.over_limits.files import MB
from tests.support.peers import Peer
from tests.support.sites import new_site

START_OF_FRAME = b"\x0b"


def answering(opening, endlessly=b""):
    """The port of a peer with this answer."""

    def answer(connection, *_):
        with suppress(OSError):
            connection.recv(MB)
            connection.sendall(opening)
            while endlessly:
                connection.sendall(endlessly)

    return Peer(None).serve(answer).port


def http_head(status=200, media_type="application/dicom+json"):
    return f"HTTP/1.0 {status} \r\nContent-Type: {media_type}\r\n\r\n".encode()


def pacs_at(path, port):
    batch = {"pacs": f"http://127.0.0.1:{port}"}
    site = new_site(path, batch=batch, ingest={"dicom": {"max_object_mb": 8}})
    return configured_pacs(site).session()


def queried(path, body, endlessly=b""):
    with pacs_at(path, answering(http_head() + body, endlessly)) as session:
        return session.find(Level.STUDY, {"StudyInstanceUID": ""})


def many_matches(path):
    matches = [{"0020000D": {"vr": "UI", "Value": [f"2.25.{n}"]}} for n in range(100_001)]
    return queried(path, json.dumps(matches).encode())


def endless_object(path):
    opening = http_head(media_type="multipart/related; boundary=b") + b"--b\r\n\r\n"
    with pacs_at(path, answering(opening, bytes(MB))) as session:
        return session.retrieve("2.25.1", "2.25.2")


def endless_search(_):
    """Whatever it is asked, the PACS has two more patients and says that there are others."""
    numbers = itertools.count()

    def find(_, query):
        ending = query["PatientID"].lstrip("*")
        study = {**query, "StudyTime": ""}
        matches = {f"2.25.{next(numbers)}": {**study, "PatientID": c + ending} for c in "01"}
        if len(ending) == 3:
            matches.popitem()
        return Matches(matches, said_cut_off=len(ending) < 3)

    return find_studies(SimpleNamespace(find=find), date(2026, 3, 2), ["MG"]).doubt


def delivered(url, **more):
    report = SimpleNamespace(report_id="R1", content=b"report")
    return sender_for(Destination(name="peer", url=url, **more), "FISHERLINE").send(report)


LIMITS = {
    "PACS matches": ("100,000 matches", many_matches),
    "PACS page": ("64 MB", lambda p: queried(p, b"[", b" " * MB)),
    "PACS page nesting": ("not answer in DICOM JSON", lambda p: queried(p, b"[" * MB)),
    "PACS object": ("over 8 MB", endless_object),
    "PACS queries": ("20,000 queries", endless_search),
    "destination's HTTP answer": (
        "HTTP 422",
        lambda _: delivered(
            f"http://127.0.0.1:{answering(http_head(422), b'x' * MB)}", secret="hush"
        ),
    ),
    "destination's HL7 answer": (
        "no acknowledgement",
        lambda _: delivered(
            f"mllp://127.0.0.1:{answering(START_OF_FRAME, b'x' * MB)}", timeout_seconds=0.5
        ),
    ),
}
