"""DICOMweb's Store transaction, STOW-RS (PS3.18 10.5)."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydicom import Dataset
from python_multipart.multipart import parse_options_header

from fisherline.blobs.hashes import Hashes
from fisherline.domain.cases import Skipped, Submission
from fisherline.domain.reasons import Code, Reason
from fisherline.domain.roles import Role
from fisherline.errors import Refused
from fisherline.formats.dicom.header import read_header
from fisherline.formats.dicom.mammogram_header import sop_class_of
from fisherline.formats.dicom.writing import dataset
from fisherline.site import Site
from fisherline_services.http.server import CurrentSite, needs
from fisherline_services.ingest.dicom_feed.objects import answer_to, read_object
from fisherline_services.ingest.dicom_feed.store_messages import Status
from fisherline_services.ingest.intake import FileHandling, Intake
from fisherline_services.ingest.request_files import with_files

router = APIRouter(prefix="/dicom-web", dependencies=[Depends(needs(Role.SENDER))])

_JSON, _XML = "application/dicom+json", "application/dicom+xml"
_BODY = 'multipart/related; type="application/dicom"'
_DESCRIPTION = {
    "requestBody": {"content": {_BODY: {"schema": {"type": "string", "format": "binary"}}}},
    "responses": {
        "202": {"description": "Some instances failed, and the others are stored."},
        "409": {"description": "Every instance failed."},
    },
}


@router.post("/studies", openapi_extra=_DESCRIPTION)
async def store_instances(request: Request, site: CurrentSite, urgent: bool = False) -> Response:
    """What the answer lists in Referenced SOP Sequence is on disk and in the ledger."""
    return await store_study("", request, site, urgent)


@router.post("/studies/{study}", openapi_extra=_DESCRIPTION)
async def store_study(
    study: str, request: Request, site: CurrentSite, urgent: bool = False
) -> Response:
    """The same, but instances of any other study fail."""
    media_type, options = parse_options_header(request.headers.get("content-type"))
    part_type = options.get(b"type", b"application/dicom").lower()
    if (media_type.lower(), part_type) != (b"multipart/related", b"application/dicom"):
        raise HTTPException(415, f"Send {_BODY}.")
    answer = await with_files(
        request, site, lambda _, files: _take_in(site, files, study, urgent), keep_names=False
    )
    failed = "FailedSOPSequence" in answer or "OtherFailuresSequence" in answer
    code = 200 if not failed else 202 if "ReferencedSOPSequence" in answer else 409
    accept = request.headers.get("accept", "")
    if _XML in accept and _JSON not in accept:
        root = Element("NativeDicomModel", xmlns="http://dicom.nema.org/PS3.19/models/NativeDICOM")
        return Response(tostring(_as_xml(answer, root), "utf-8"), code, media_type=_XML)
    return Response(answer.to_json(), code, media_type=_JSON)


def _take_in(site: Site, files: Mapping[Path, Hashes], study: str, urgent: bool) -> Dataset:
    """The Store Instances Response (PS3.18 annex I)."""
    if not files:
        raise HTTPException(400, "The request holds no instance.")
    items: list[Dataset] = []
    offered: list[tuple[Dataset, Submission | Refused]] = []
    for path in files:
        item, its_study = _identify(path)
        items.append(item)
        source = item.get("ReferencedSOPInstanceUID", path.name)
        found = read_object(site, path, source)
        if study and its_study and its_study != study:
            item.FailureReason = int(Status.DOES_NOT_MATCH)
            found = Refused(
                source,
                Reason(Code.WRONG_STUDY, "It is not of the study that the request's URL names."),
            )
        if not isinstance(found, Skipped):
            offered.append((item, found))
    intake = Intake(site, "stow", FileHandling.SPOOLED, files, urgent=urgent)
    receipts = intake.receive(found for _, found in offered)
    for (item, _), receipt in zip(offered, receipts, strict=True):
        if status := answer_to(receipt).status:
            item.setdefault("FailureReason", int(status))
    sequences: dict[str, list[Dataset]] = {}
    for item in items:
        sequences.setdefault(_sequence_for(item), []).append(item)
    return dataset(RetrieveURL="", **sequences)  # empty, as nothing can be retrieved from us


def _identify(path: Path) -> tuple[Dataset, str]:
    """The part's item in the answer, and its Study Instance UID."""
    try:
        attributes = read_header(path).attributes
    except Refused:
        return Dataset(), ""
    item = Dataset()
    if instance := attributes.text("SOPInstanceUID"):
        item.ReferencedSOPClassUID = _one_uid(sop_class_of(attributes))
        item.ReferencedSOPInstanceUID = _one_uid(instance)
    return item, attributes.text("StudyInstanceUID")


def _one_uid(text: str) -> str:
    return "".join(c for c in text[:256] if c.isprintable() and c != "\\")


def _sequence_for(item: Dataset) -> str:
    if "FailureReason" not in item:
        item.RetrieveURL = ""
        return "ReferencedSOPSequence"
    return "FailedSOPSequence" if "ReferencedSOPInstanceUID" in item else "OtherFailuresSequence"


def _as_xml(attributes: Dataset, parent: Element) -> Element:
    """The Native DICOM Model of PS3.19 A.1, for single values and sequences."""
    for each in attributes:
        names = {"tag": f"{each.tag:08X}", "vr": str(each.VR), "keyword": each.keyword}
        node = SubElement(parent, "DicomAttribute", names)
        if each.VR == "SQ":
            for number, item in enumerate(each.value, 1):
                _as_xml(item, SubElement(node, "Item", number=str(number)))
        elif not each.is_empty:
            SubElement(node, "Value", number="1").text = str(each.value)
    return parent
