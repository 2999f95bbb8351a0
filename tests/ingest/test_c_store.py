"""The DICOM port, with dcmtk and pynetdicom as senders."""

import hashlib
import socket
import struct
import subprocess
import tracemalloc
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO

import pydicom
import pytest
import trustme
from pydicom import uid
from pynetdicom import build_context
from pynetdicom.dsutils import decode, encode

from fisherline.domain.cases import Kind
from fisherline.domain.lifecycle import Priority, State
from fisherline.errors import FisherlineError, RetryLater
from fisherline.formats.dicom import REPORTER, content_fingerprint
from fisherline.formats.dicom.writing import dataset
from fisherline.peers.allow_list import require_guard
from fisherline.peers.dicom import DicomPeer, association, echo
from fisherline.settings.section import ClientTls
from fisherline_services.ingest.dicom_feed.listener import Listener
from fisherline_services.ingest.dispatch import Dispatcher
from tests.support import dicom_files
from tests.support.pushing import (
    altered,
    input_rows,
    listening,
    refusal_rows,
    small_study,
    storescu_command,
    write_huge_object,
)
from tests.support.servers import free_port, is_listening
from tests.support.sites import (
    activate,
    case_row,
    current_verdicts,
    decide_waiting,
    new_site,
    waiting_runs,
    weightless_model,
)
from tests.support.waiting import wait_for

MAMMOGRAM = uid.DigitalMammographyXRayImageStorageForPresentation
EXPLICIT = uid.ExplicitVRLittleEndian


class Port:
    def __init__(self, site, listener):
        self.site, self.listener = site, listener
        self.number = site.settings.ingest.dicom_port
        self.peer = DicomPeer("FISHERLINE", "127.0.0.1", self.number)

    def storescu(self, *paths, options=()):
        subprocess.run([*storescu_command(self.number, *options), *paths], check=True)

    def send(self, path, calling="MODALITY", **options):
        image = pydicom.dcmread(path)
        context = build_context(image.SOPClassUID, image.file_meta.TransferSyntaxUID)
        with association(self.peer, calling, [context]) as link:
            return link.send_c_store(image, **options)

    @contextmanager
    def by_hand(self):
        """The socket of an association whose context 1 is for mammograms."""

        def item(kind, content):
            return struct.pack(">BxH", kind, len(content)) + content

        context = b"\1\0\0\0" + item(0x30, MAMMOGRAM.encode()) + item(0x40, EXPLICIT.encode())
        user = item(0x51, struct.pack(">L", 16384)) + item(0x52, b"2.25.1")
        body = struct.pack(">H2x16s16s32x", 1, b"FISHERLINE".ljust(16), b"HAND".ljust(16))
        body += item(0x10, b"1.2.840.10008.3.1.1.1") + item(0x20, context) + item(0x50, user)
        with socket.create_connection(("127.0.0.1", self.number), timeout=60) as connection:
            connection.sendall(struct.pack(">BxL", 1, len(body)) + body)
            assert read_pdu(connection)[0] == 2
            yield connection


@pytest.fixture
def open_port(tmp_path):
    with ExitStack() as stack:

        def open_port(min_free_mb=0, tls=None, **dicom):
            ingest = {"dicom_port": free_port(), "dicom": dicom, "tls": tls}
            site = new_site(tmp_path / "site", ingest=ingest, min_free_mb=min_free_mb)
            stack.callback(site.ledger.close)
            activate(site, weightless_model(Kind.MAMMOGRAPHY))
            return Port(site, stack.enter_context(listening(site)))

        yield open_port


@pytest.fixture
def study(tmp_path):
    return small_study(tmp_path / "study")


def read_pdu(connection):
    """Its type and content, or (None, b"") once the connection has ended."""
    with suppress(ConnectionResetError), connection.makefile("rb") as stream:
        if head := stream.read(6):
            return head[0], stream.read(struct.unpack(">2xL", head)[0])
    return None, b""


def p_data(*fragments):
    body = b"".join(struct.pack(">LBB", len(data) + 2, 1, bits) + data for bits, data in fragments)
    return struct.pack(">BxL", 4, len(body)) + body


def store_message(path):
    image = pydicom.dcmread(path)
    command = dataset(
        AffectedSOPClassUID=MAMMOGRAM,
        CommandField=1,
        MessageID=7,
        Priority=0,
        CommandDataSetType=0,
        AffectedSOPInstanceUID=image.SOPInstanceUID,
    )
    return encode(command, True, True), encode(image, False, True)


@pytest.mark.server
def test_a_study_pushed_by_storescu_is_stored_as_sent_and_queued_once(open_port, study):
    port = open_port()
    echo(port.peer, "MODALITY")
    port.storescu(*study.paths, *study.paths)
    for row, path in zip(input_rows(port.site), study.paths, strict=True):
        with port.site.blobs.as_file(row.blob) as stored:
            assert pydicom.dcmread(stored) == pydicom.dcmread(path)
            assert hashlib.sha256(stored.read_bytes()).hexdigest() == row.blob
    assert len(waiting_runs(port.site)) == 1
    assert list(port.site.spool.iterdir()) == []


def test_every_lossless_transfer_syntax_arrives_with_the_same_content(open_port, tmp_path):
    port = open_port()
    for number, syntax in enumerate(dicom_files.LOSSLESS):
        image = dicom_files.transcoded(dicom_files.view(SOPInstanceUID=f"2.25.{number}"), syntax)
        path = dicom_files.save(image, tmp_path / "sent.dcm")
        assert port.send(path).Status == 0
        with port.site.blobs.as_file(input_rows(port.site)[number].blob) as stored:
            assert pydicom.dcmread(stored).file_meta.TransferSyntaxUID == syntax
            assert content_fingerprint(stored) == content_fingerprint(path)


def test_a_lossy_syntax_is_chosen_only_when_nothing_else_is_offered(open_port):
    proposed = [
        build_context(MAMMOGRAM, [uid.JPEGExtended12Bit, uid.JPEG2000Lossless, EXPLICIT]),
        build_context(uid.VLWholeSlideMicroscopyImageStorage, uid.JPEGBaseline8Bit),
        build_context("1.3.12.2.1107.5.9.1", EXPLICIT),  # a private class
        build_context(uid.VideoEndoscopicImageStorage, uid.MPEG2MPML),
        build_context("1.2.840.10008.1.20.1", EXPLICIT),  # storage commitment
    ]
    with association(open_port().peer, "PACS", proposed) as link:
        chosen = [each.transfer_syntax[0] for each in link.accepted_contexts]
    assert chosen == [uid.JPEG2000Lossless, uid.JPEGBaseline8Bit, EXPLICIT]


@pytest.mark.server
def test_our_own_report_and_other_documents_are_acknowledged_and_ignored(open_port, study):
    port = open_port()
    ours = altered(study.paths[0], "ours.dcm", Manufacturer=REPORTER)
    port.storescu(ours, altered(study.paths[1], SOPClassUID=uid.BasicTextSRStorage))
    assert input_rows(port.site) == refusal_rows(port.site) == []


@pytest.mark.server
def test_an_image_after_the_report_amends_it(open_port, study):
    port = open_port()
    port.storescu(*study.paths)
    decide_waiting(port.site)
    (first,) = current_verdicts(port.site)
    port.storescu(altered(study.paths[0], SOPInstanceUID="2.25.5"))
    port.site.ledger.clock.advance(port.site.settings.ingest.quiet_seconds)
    Dispatcher(port.site).tick()
    decide_waiting(port.site)
    (amended,) = current_verdicts(port.site)
    assert (amended["revision"], amended["supersedes"]) == (2, first["id"])


@pytest.mark.server
@pytest.mark.parametrize("correction", [{"ImageLaterality": "L"}, {"PatientID": "other"}])
def test_a_uid_resent_with_a_correction_holds_the_case_and_keeps_both(open_port, study, correction):
    port = open_port()
    port.storescu(*study.paths, altered(study.paths[0], **correction))
    assert case_row(port.site, study.uid).state == State.HELD
    assert len({row.blob for row in input_rows(port.site)}) == 5


def test_a_damaged_image_gets_a_failure_status_and_the_cause(open_port, study):
    port = open_port()
    answer = port.send(altered(study.paths[0], PixelData=bytes(10)))
    assert answer.Status == 0xC000
    assert "truncated" in answer.ErrorComment
    assert len(refusal_rows(port.site)) == 1


def test_a_full_disk_is_answered_with_out_of_resources(open_port, study):
    port = open_port(min_free_mb=10**9)
    assert port.send(study.paths[0]).Status == 0xA700
    assert input_rows(port.site) == []


@pytest.mark.server
def test_an_object_over_the_limit_is_refused_and_the_association_goes_on(open_port, study):
    port = open_port(max_object_mb=1)
    port.storescu(write_huge_object(study.paths[0].parent, 3), study.paths[1], options=["-nh"])
    assert "max_object_mb" in refusal_rows(port.site)[0].cause
    assert len(input_rows(port.site)) == 1
    assert list(port.site.spool.iterdir()) == []


@pytest.mark.server
def test_a_large_object_is_hashed_right_and_never_held_in_memory(open_port, tmp_path):
    port, huge = open_port(), write_huge_object(tmp_path, 64)
    tracemalloc.start()
    port.storescu(huge)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2**20
    (row,) = input_rows(port.site)
    assert hashlib.sha256(port.site.blobs.read(row.blob)).hexdigest() == row.blob


@pytest.mark.server
def test_high_priority_and_an_urgent_sender_overtake_earlier_studies(open_port, tmp_path):
    clinic = {"address": "127.0.0.1", "ae_title": "CLINIC", "urgent": True}
    port = open_port(senders=[{"address": "127.0.0.0/8"}, clinic])
    routine, high, walk_in = (small_study(tmp_path, seed) for seed in (1, 2, 3))
    port.storescu(*routine.paths, *high.paths[:3])
    port.send(high.paths[3], priority=1)
    port.storescu(*walk_in.paths, options=["-aet", "CLINIC"])
    assert waiting_runs(port.site) == [[2], [3], [1]]
    assert case_row(port.site, routine.uid).priority == Priority.ROUTINE


def test_a_sender_needs_both_its_title_and_its_address_on_the_list(open_port):
    here, elsewhere = {"address": "127.0.0.1", "ae_title": "PACS"}, {"address": "127.0.0.9"}
    port = open_port(senders=[here, {**elsewhere, "ae_title": "OTHER"}])
    echo(port.peer, "PACS")
    with pytest.raises(RetryLater, match="Calling AE title not recognised"):
        echo(port.peer, "OTHER")
    with pytest.raises(RetryLater, match="Called AE title not recognised"):
        echo(DicomPeer("ARCHIVE", "127.0.0.1", port.number), "PACS")
    with pytest.raises(RetryLater):
        echo(open_port(senders=[elsewhere]).peer, "PACS")


def test_it_will_not_listen_beyond_loopback_unguarded():
    with pytest.raises(FisherlineError, match=r"ingest\.dicom\.senders"):
        require_guard("192.0.2.1", (), None, "ingest.dicom.senders")


def test_a_port_in_use_is_named(open_port):
    port = open_port()
    with pytest.raises(FisherlineError, match=f"Cannot listen on 127.0.0.1:{port.number}"):
        Listener(port.site)


@pytest.mark.server
def test_tls_admits_only_certified_senders_and_a_silent_one_delays_nobody(open_port, study):
    authority, folder = trustme.CA(), study.paths[0].parent
    pem = {name: folder / f"{name}.pem" for name in ("ca", "cert", "key")}
    authority.cert_pem.write_to_path(pem["ca"])
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(pem["cert"])
    issued.private_key_pem.write_to_path(pem["key"])
    port = open_port(tls=pem)
    secure = DicomPeer("FISHERLINE", "127.0.0.1", port.number, secure=True)
    with socket.create_connection(("127.0.0.1", port.number)):
        port.storescu(*study.paths, options=["+tls", pem["key"], pem["cert"], "+cf", pem["ca"]])
        echo(secure, "PACS", ClientTls(**pem))
    assert len(input_rows(port.site)) == 4
    for peer in (secure, port.peer):
        with pytest.raises(RetryLater):
            echo(peer, "PACS", ClientTls(ca=pem["ca"]))


def test_associations_over_the_limit_are_told_to_wait_and_probes_do_not_count(open_port):
    port = open_port(max_associations=1)
    with port.by_hand(), pytest.raises(RetryLater, match="Local limit exceeded"):
        echo(port.peer, "PACS")
    assert is_listening(port.number)
    wait_for(lambda: not port.listener.connections, seconds=20)
    wait_for(lambda: not port.listener.ae.active_associations, seconds=20)


def test_fragments_may_be_cut_and_packed_in_any_way(open_port, study):
    port, (command, data) = open_port(), store_message(study.paths[0])
    wire = p_data((1, command[:9])) + p_data((3, command[9:]), (0, data[:100]), (0, data[100:]))
    with port.by_hand() as connection:
        connection.sendall(wire + p_data((2, b"")))
        _, answer = read_pdu(connection)
    response = decode(BytesIO(answer[6:]), True, True)
    assert (response.Status, response.MessageIDBeingRespondedTo) == (0, 7)
    assert len(input_rows(port.site)) == 1


def test_messages_that_come_in_one_piece_with_an_image_are_answered(open_port, study):
    port, (command, data) = open_port(), store_message(study.paths[0])
    asking = dataset(
        AffectedSOPClassUID="1.2.840.10008.1.1",
        CommandField=0x30,
        MessageID=8,
        CommandDataSetType=0x101,
    )
    asked = p_data((3, encode(asking, True, True)))
    with port.by_hand() as connection, connection.makefile("rb") as stream:
        connection.sendall(p_data((3, command), (2, data)) + asked + asked)
        answers = [stream.read(struct.unpack(">2xL", stream.read(6))[0]) for _ in range(3)]
    answered = [decode(BytesIO(each[6:]), True, True).MessageIDBeingRespondedTo for each in answers]
    assert answered == [7, 8, 8]


@pytest.mark.parametrize(
    "ending",
    [
        b"",
        struct.pack(">BxL4x", 7, 4),
        p_data((3, b"a command")),
        struct.pack(">BxLLBB", 4, 6, 99, 1, 0),
        struct.pack(">BxL", 5, 2**31),
    ],
    ids=["silence", "abort", "interleaved", "overlong fragment", "huge PDU"],
)
def test_a_transfer_that_breaks_off_leaves_nothing_and_is_not_acknowledged(
    open_port, study, ending
):
    port = open_port(idle_seconds=60 if ending else 2)
    command, data = store_message(study.paths[0])
    with port.by_hand() as connection:
        connection.sendall(p_data((3, command), (0, data)) + ending)
        assert read_pdu(connection)[0] is None
    assert input_rows(port.site) == list(port.site.spool.iterdir()) == []
