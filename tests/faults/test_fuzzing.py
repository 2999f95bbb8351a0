"""Garbled bytes, for the parsers that have no such test beside their other ones."""

import socket
import struct
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import Mock

import imagecodecs
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pynetdicom.transport import AssociationSocket

from fisherline.blobs.entries import Loss, fetched
from fisherline.domain.cases import Kind
from fisherline.errors import Refused
from fisherline.formats.dicom.slides import DicomLevel, read_micrograph
from fisherline.model_file import parse_model
from fisherline_services.ingest.dicom_feed.store_messages import Answer
from fisherline_services.ingest.dicom_feed.store_stream import divert_stores
from fisherline_services.ingest.multipart_files import BadBody, BodyFiles
from tests.support.micrographs import dicom_level, smear, tiles_of
from tests.support.sites import activate, claim, receive, specimen, waiting_runs, weightless_model

_PIECES = st.sampled_from([b"", b"\0", b"\xff\xff\xff\x7f", b"\1", b"\r\n", b"../", b'"', b"--"])
EDITS = st.lists(
    st.tuples(st.integers(0, 2000), st.integers(0, 4), _PIECES | st.binary(max_size=4)), max_size=3
)
fuzz = settings(max_examples=150)


def garbled(content, edits):
    content = bytearray(content)
    for at, length, piece in edits:
        at %= len(content)
        content[at : at + (length or len(piece))] = piece
    return bytes(content)


def _p_data(control, content):
    return struct.pack(">BxLLBB", 4, len(content) + 6, len(content) + 2, 1, control) + content


_COMMAND = b"".join(
    struct.pack("<HHL", 0, tag, len(value)) + value
    for tag, value in {2: b"1.22", 0x100: b"\1\0", 0x110: b"\7\0", 0x800: b"\0\0"}.items()
)
_RELEASE = struct.pack(">BxL4x", 5, 4)
STORE = _p_data(3, _COMMAND) + _p_data(0, b"pixels, ") + _p_data(2, b"and more") + _RELEASE


@fuzz
@given(EDITS)
def test_a_c_store_is_answered_only_when_its_data_set_came_to_its_end(edits):
    with socket.create_server(("127.0.0.1", 0)) as server:
        theirs, ours = socket.create_connection(server.getsockname()), server.accept()[0]
    association, stored = Mock(), []
    association.dul.socket = AssociationSocket(association, ours)
    association.accepted_contexts = [SimpleNamespace(context_id=1, transfer_syntax=["1.2"])]

    def store(request, pieces):
        assert request.file_head()[128:132] == b"DICM"
        stored.append(b"".join(map(bytes, pieces)))
        return Answer()

    with theirs, ours:
        theirs.sendall(garbled(STORE, edits))
        theirs.shutdown(socket.SHUT_WR)
        divert_stores(association, store)
        while association.dul.socket.recv(4096):
            pass
        ours.shutdown(socket.SHUT_WR)
        answers = theirs.makefile("rb").read()
    assert answers.count(struct.pack("<HHL2s", 0, 0x100, 2, b"\1\x80")) == len(stored)
    assert edits or stored == [b"pixels, and more"]


_PART = b'--b\r\nContent-Disposition: form-data; name="file"; filename="%s"\r\n\r\n%s\r\n'
BODY = _PART % (b"in/a.csv", b"first") + _PART % (b"b.dcm", b"\r\n--c") + b"--b--\r\n"


@fuzz
@given(EDITS, st.integers(1, 200))
def test_a_multipart_body_gives_files_in_its_folder_however_it_is_cut(edits, step):
    body = garbled(BODY, edits)

    def files_from(step):
        with TemporaryDirectory() as name, suppress(BadBody):
            folder = Path(name) / "upload"
            with BodyFiles(folder, "multipart/form-data; boundary=b") as files:
                for start in range(0, len(body), step):
                    files.write(body[start : start + step])
                return {
                    str(p.resolve().relative_to(folder)): p.read_bytes() for p in files.finish()
                }
        return None

    found = files_from(len(body))
    assert files_from(step) == found
    assert edits or found == {"in/a.csv": b"first", "b.dcm": b"\r\n--c"}


@pytest.fixture(scope="module")
def levels(tmp_path_factory):
    path, tiles = tmp_path_factory.mktemp("slide") / "f", tiles_of(smear()[0][:16, :16], 8)
    jpegs = [bytes(imagecodecs.jpeg8_encode(tile)) for tile in tiles]
    made = (dicom_level(path, tiles, (16, 16), jpegs=each) for each in (None, jpegs))
    return path, [each.path.read_bytes() for each in made]


@pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
@fuzz
@given(st.integers(0, 1), EDITS)
def test_a_dicom_slide_gives_its_region_or_a_refusal(levels, which, edits):
    path, contents = levels
    path.write_bytes(garbled(contents[which], edits))
    try:
        region = DicomLevel([read_micrograph(path)]).read(2, 2, 12, 12)
    except Refused:
        assert edits
    else:
        assert region.shape[:2] == (12, 12)


def test_packed_cells_with_any_byte_changed_never_reach_their_parser(site):
    activate(site, weightless_model(Kind.CYTOLOGY))
    packed = b'["a"]  \n' + struct.pack("<2d", 1, 2)
    receive(site, specimen("T", packed))
    (run,) = claim(site, *waiting_runs(site)).runs
    with site.blobs.as_file(run.entries[0].stored.blob) as path:
        for at in range(len(packed)):
            path.write_bytes(garbled(packed, [(at, 1, b"?!")]))
            with fetched(site.blobs, run.entries) as (cells,):
                assert cells.damage == Loss.DAMAGED.value


@fuzz
@given(EDITS)
@example([(245, 0, b"\0\1")])  # marks a member as encrypted
def test_a_garbled_archive_is_the_same_model_or_is_refused(edits):
    model = weightless_model(Kind.CYTOLOGY)
    with suppress(Refused):
        assert parse_model(garbled(model.content, edits), "m").thresholds == model.thresholds
