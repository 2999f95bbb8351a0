"""The headers that a study's DICOM reports are made from. Each is read from its image only once."""

from io import BytesIO
from pathlib import Path

from pydicom import Dataset, dcmread, dcmwrite

from fisherline.blobs.entries import fetched
from fisherline.domain.cases import Format
from fisherline.ledger.orders import matching
from fisherline.ledger.reporting import image_headers
from fisherline.ledger.screening import inputs, runs
from fisherline.site import Site

# Every attribute that a renderer reads.
_KEPT = """
    PatientID IssuerOfPatientID PatientName PatientBirthDate PatientSex
    StudyInstanceUID StudyID StudyDate StudyTime StudyDescription AccessionNumber
    ReferringPhysicianName TimezoneOffsetFromUTC SeriesInstanceUID Modality
    SOPClassUID SOPInstanceUID ContentDate ContentTime PresentationIntentType
    ImageLaterality ViewPosition PatientOrientation Rows Columns PixelRepresentation
    PhotometricInterpretation PresentationLUTShape RescaleSlope RescaleIntercept
    ModalityLUTSequence WindowCenter WindowWidth VOILUTFunction VOILUTSequence
"""


def headers_of_run(site: Site, run_id: int, most: int | None = None) -> dict[str, Dataset]:
    """By input id. An image is left out if it is gone, and was never reported."""
    with site.ledger.read() as tx:
        entries = inputs.of_runs(tx, [run_id])[run_id]
        images = [each for each in entries if each.input.format is Format.DICOM][:most]
        known = image_headers.find(tx, [each.stored.sha256 for each in images])
    new = {}
    for entry in (each for each in images if each.stored.sha256 not in known):
        with fetched(site.blobs, [entry]) as (image,):
            if not image.damage:
                new[entry.stored.sha256] = _excerpt(image.path)
    if new:
        with site.ledger.write() as tx:
            tx.shared_advisory_lock(matching.LOCK)  # an erasure comes wholly before, or after
            if not runs.erased(tx, [run_id]):
                image_headers.keep(tx, new)
    known |= new
    return {
        each.input.id: dcmread(BytesIO(known[each.stored.sha256]), force=True)
        for each in images
        if each.stored.sha256 in known
    }


def _excerpt(path: Path) -> bytes:
    header = dcmread(path, stop_before_pixels=True, force=True, specific_tags=[*_KEPT.split()])
    implicit_vr, little_endian = header.original_encoding
    bare = Dataset(header)  # without the file's meta information, which may contradict it
    bare.set_original_encoding(implicit_vr, little_endian, header.original_character_set)
    dcmwrite(file := BytesIO(), bare, implicit_vr=implicit_vr, little_endian=little_endian)
    return file.getvalue()
