"""An input over each stated limit. Run as a module, it tries each under a memory cap.

A limit that only shortens a list or a page refuses nothing, and is not here.
"""

import io
import json
import multiprocessing
import re
import resource
import socket
import struct
import sys
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from fastapi.testclient import TestClient
from PIL import Image
from pydicom import uid

from fisherline.domain.cases import Format, Input, Region, Submission
from fisherline.domain.roles import Role
from fisherline.errors import FisherlineError
from fisherline.formats.dicom import read_submission
from fisherline.formats.dicom_header import read_header
from fisherline.formats.hl7_frames import Framer
from fisherline.model_file import read_model
from fisherline_services.ingest import service as ingest
from fisherline_services.results import service as results
from fisherline_workers.cytology.nuclei.segmentation import read_segmenter
from fisherline_workers.cytology.training import train_from
from fisherline_workers.pipeline import SHIPPED_MAMMOGRAPHY_MODEL, Pipeline
from tests.support import hl7
from tests.support.dicom_files import element, encapsulated, save, transcoded, view
from tests.support.micrographs import MM_PER_PX, dicom_level, measured, saved, smear
from tests.support.pushing import listening
from tests.support.servers import free_port, is_listening
from tests.support.sites import bearer, new_site, receive, specimen
from tests.support.tables import as_workbook, everything, write
from tests.support.waiting import wait_for

HEADROOM_MB = 300  # above what the libraries take
MB, GB = 2**20, 2**30
_OPEN = 0xFFFFFFFF
_ITEM = struct.pack("<HHL", 0xFFFE, 0xE000, _OPEN)
_FRAMES = element(0x5200, 0x9230, b"SQ", length=_OPEN) + _ITEM


def causes(path, **options):
    found = everything(path, **options)
    return [each.input.damage if isinstance(each, Submission) else each.cause for each in found]


def sparse(path, head, size):
    with write(path, head).open("r+b") as file:
        file.truncate(size)
    return path


def zipped(path, members):
    """Each member is pieces of bytes."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, pieces in members.items():
            with archive.open(name, "w") as member:
                member.writelines(pieces)
    return path


def workbook(path, pattern, replacement):
    with zipfile.ZipFile(io.BytesIO(as_workbook([["specimen", "area"], ["A", 1]]))) as clean:
        members = {
            name: [re.sub(pattern, replacement, clean.read(name))] for name in clean.namelist()
        }
    return zipped(path / "t.xlsx", members)


def dicom(path, tail=b"", **changes):
    image = view(PixelData=None, **changes) if tail else view(**changes)
    return write(path / "f.dcm", save(image, path / "f.dcm").read_bytes() + tail)


def deflated(path):
    file = save(transcoded(view(PixelData=None), uid.DeflatedExplicitVRLittleEndian), path / "f")
    content, start = file.read_bytes(), read_header(file).data_set_offset
    deflater = zlib.compressobj(wbits=-15)
    head = zlib.decompressobj(-15).decompress(content[start:]) + element(
        0x3001, 0, b"OB", length=GB
    )
    head, zeros = (
        deflater.compress(x) + deflater.flush(zlib.Z_FULL_FLUSH) for x in (head, bytes(MB))
    )
    return write(file, content[:start] + head + zeros * 1024)


def png(path, side):
    """Only the header says that it is large."""
    Image.new("L", (8, 8)).save(path / "f.png")
    content = (path / "f.png").read_bytes()
    header = b"IHDR" + struct.pack(">LL", side, side) + content[24:29]
    forged = content[:12] + header + struct.pack(">L", zlib.crc32(header)) + content[33:]
    return Input("f.png", Format.IMAGE, write(path / "f.png", forged))


def screened(image, **stated):
    return Pipeline(read_model(SHIPPED_MAMMOGRAPHY_MODEL)).screen([replace(image, **stated)]).detail


def mask_of_many_patches(path):
    dots = np.zeros((1000, 1000), np.uint8)
    dots[::2, ::2] = 255
    field = saved(path / "f.png", np.tile(smear()[0], (3, 3, 1))[:1000, :1000])
    return measured(field, saved(path / "m.png", dots, format=Format.MASK, mask_of=field.id)).fields


def too_coarse_a_field(path):
    usual = saved(path / "a.png", smear()[0], mm_x=MM_PER_PX, mm_y=MM_PER_PX)
    return measured(
        usual, replace(usual, id="b", mm_x=1.0, mm_y=1.0), replace(usual, id="c")
    ).fields


def slide(path, tail=b"", **changes):
    level = dicom_level(path / "f", [smear()[0]], (10**5, 10**5), **changes)
    if tail:
        write(level.path, level.path.read_bytes().rpartition(b"\xe0\x7f\x10\0")[0] + tail)
    return level


def wide_training_table(path):
    random = np.random.default_rng(0)
    rows = [["specimen", "label", *(f"f{n}" for n in range(2001))]]
    rows += [[f"S{n // 4}", "ab"[n // 4 % 2], *random.random(2001).round(4)] for n in range(40)]
    return write(path / "t.csv", "\n".join(",".join(map(str, row)) for row in rows))


def told(path, *segments):
    return hl7.answers_to(new_site(path), hl7.message("OML^O21", hl7.pid(), *segments))


def endless_hl7_message(path):
    framer = Framer()
    framer.feed(b"\x0b" + hl7.order().encode())
    for _ in range(512):
        framer.feed(bytes(MB))
    return hl7.Desk(new_site(path), None).answer(*framer.feed(b"\x1c\r"))


def asked(path, service, url, method="POST", **request):
    site = new_site(path / "site")
    client = TestClient(service.create_app(site), headers=bearer(site, Role.OPERATOR))
    answer = client.request(method, url, **request)
    return answer.status_code, answer.text


def uploaded(path, parts):
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    return asked(path, ingest, "/api/v1/inputs", content=parts + b"--b--\r\n", headers=headers)


def endless_association_request(path):
    port = free_port()
    with listening(new_site(path, ingest={"dicom_port": port})):
        wait_for(lambda: is_listening(port))
        with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
            connection.sendall(struct.pack(">BxL", 1, 2 * GB))
            return "closed" if not connection.recv(1) else "answered"


def crowded_case(path):
    blocks = (specimen("S", b"%d" % n, f"{n}.csv") for n in range(10_001))
    return receive(new_site(path), *blocks)[-1].cause


LIMITS = {
    "table file": ("1024 MiB", lambda p: causes(sparse(p / "t.csv", "specimen,area\n", 4 * GB))),
    "table cells": (
        "200,000,000 cells",
        lambda p: causes(write(p / "t.csv", "specimen" + ",a" * 5000 + "\nA,1" * 50_000)),
    ),
    "table columns": (
        "10,000 columns",
        lambda p: causes(write(p / "t.csv", "specimen" + ",a" * 200_000 + "\nA,1")),
    ),
    "table id": (
        "256 characters",
        lambda p: causes(write(p / "t.csv", f"specimen,area\n{'x' * 10**5},1\n")),
    ),
    "training features": ("at most 2,000", lambda p: train_from([wide_training_table(p)], "a")),
    "workbook unpacked": (
        "512 MiB",
        lambda p: causes(zipped(p / "t.xlsx", {"xl/sharedStrings.xml": [bytes(MB)] * 513})),
    ),
    "sheet extent": ("50,000,000", lambda p: causes(workbook(p, rb'B2"', b'XFD1048576"'))),
    "sheet extent, understated": (
        "50,000,000",
        lambda p: causes(workbook(p, rb'r="B2"', b'r="CA1000000"')),
    ),
    "folder depth": (
        "32 folders deep",
        lambda p: write(p.joinpath(*"d" * 200, "f"), "") and causes(p),
    ),
    "image pixels": ("80 million", lambda p: screened(png(p, 60_000), mm_x=0.005, mm_y=0.005)),
    "field size": ("too large a field", lambda p: measured(png(p, 8900), nucleus_px=10).fields),
    "field enlargement": ("too far from", too_coarse_a_field),
    "mask patches": ("200,000 patches", mask_of_many_patches),
    "slide tiles": ("2,000,000 tiles", lambda p: measured(slide(p, NumberOfFrames=10**9)).fields),
    "slide elements": (
        "2,000,000 elements",
        lambda p: causes(slide(p, _FRAMES + element(1, 1, b"LO") * 2_000_001).path),
    ),
    "DICOM pixels": ("64 million", lambda p: causes(dicom(p, Rows=60_000, Columns=60_000))),
    "DICOM codestream": (
        "far larger",
        lambda p: causes(save(encapsulated(view(), uid.JPEGLosslessSV1, bytes(20 * MB)), p / "f")),
    ),
    "DICOM inflated": ("256 MB", lambda p: causes(deflated(p))),
    "DICOM header": (
        "16 MB",
        lambda p: causes(
            dicom(p, b"".join(element(9, n, b"LO", bytes(60_000)) for n in range(300)))
        ),
    ),
    "DICOM elements": (
        "100,000 elements",
        lambda p: causes(dicom(p, _FRAMES + element(1, 1, b"LO") * 10**6)),
    ),
    "DICOM nesting": ("32 deep", lambda p: causes(dicom(p, _FRAMES * 10**5))),
    "DICOM UID": ("no usable Study", lambda p: causes(dicom(p, StudyInstanceUID="1" * 10_000))),
    "mammogram side": (
        "implausible size",
        lambda p: screened(saved(p / "f.png", view().pixel_array), mm_x=1000.0, mm_y=1000.0),
    ),
    "mammogram regions": (
        "200 regions",
        lambda p: screened(read_submission(dicom(p)).input, regions=(Region(9, 9, 5),) * 10**5),
    ),
    "model file": ("256 MB", lambda p: read_model(sparse(p / "m", "PK", 4 * GB))),
    "model unpacked": ("256 MB", lambda p: read_model(zipped(p / "m", {"a": [bytes(MB)] * 300}))),
    "segmenter file": ("segmenter", lambda p: read_segmenter(sparse(p / "s", "", 4 * GB))),
    "case id": ("600 characters", lambda p: receive(new_site(p), specimen("x" * MB))[0].cause),
    "inputs of a case": ("10,000 inputs", crowded_case),
    "HL7 message": ("16 MB", endless_hl7_message),
    "HL7 segments": ("200,000 segments", lambda p: told(p, *["NTE|1"] * 2_000_000)),
    "HL7 characters": ("262,144 characters", lambda p: told(p, "ORC|NW" + "|^" * 7 * MB)),
    "HL7 value": ("300 characters", lambda p: told(p, "ORC|NW|" + "x" * 10**5, "OBR|1")),
    "HL7 orders": ("200 orders", lambda p: told(p, *["ORC|NW|1|2"] * 10_000)),
    "HL7 specimens": (
        "200 specimens",
        lambda p: told(p, "ORC|NW|1", "OBR|1", *(f"SPM|1|S{n}" for n in range(10_000))),
    ),
    "upload size": (
        "413.*8192 MB",
        lambda p: asked(p, ingest, "/api/v1/inputs", headers={"Content-Length": str(9 * GB)}),
    ),
    "upload files": ("413.*10,000 files", lambda p: uploaded(p, b"--b\r\n\r\nx\r\n" * 10**6)),
    "upload part headers": (
        "4(13|00).*header",
        lambda p: uploaded(p, b"--b\r\nName: " + b"x" * 16 * MB + b"\r\n\r\nx\r\n"),
    ),
    "DICOM message": ("closed", endless_association_request),
    "form or JSON body": ("413", lambda p: asked(p, results, "/sign-in", data={"token": "x" * MB})),
    "diagnoses": ("413", lambda p: asked(p, results, "/api/v1/outcomes", content=bytes(16 * MB))),
    "page size": (
        "422.*1000",
        lambda p: asked(p, results, "/api/v1/verdicts?limit=1000000", "GET"),
    ),
}
"""For each limit, a pattern for its refusal, and a function of a folder that provokes it."""


def _provoke(name, folder):
    used_kb = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    resource.setrlimit(resource.RLIMIT_DATA, (used_kb * 1024 + HEADROOM_MB * MB,) * 2)
    (folder / "in").mkdir(parents=True)
    try:
        said = LIMITS[name][1](folder / "in")
    except FisherlineError as error:
        said = error.args
    (folder / "said").write_text(str(said)[-2000:])


def main(folder, names):
    """Each in a fork, since a reader in native code aborts when it gets no memory."""
    view(), smear()
    answers = {}
    for name in names or LIMITS:
        child = multiprocessing.get_context("fork").Process(
            target=_provoke, args=(name, folder / name)
        )
        child.start()
        child.join()
        answers[name] = None if child.exitcode else (folder / name / "said").read_text()
    (folder / "answers.json").write_text(json.dumps(answers, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
