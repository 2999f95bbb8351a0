"""From a DICOM file to the submission that it makes. No pixel is decoded on the way."""

import hashlib
from dataclasses import replace
from datetime import date
from pathlib import Path

import xxhash
from pydicom import config, uid

from fisherline.blobs.hashes import sha256_of
from fisherline.domain.accuracy.exams import age_in_years, density_category
from fisherline.domain.cases import SIMULATOR, Format, Input, Kind, Patient, Skipped, Submission
from fisherline.domain.purposes import preparations_in
from fisherline.domain.reasons import Code, Reason
from fisherline.errors import Refused
from fisherline.formats.dicom.codes import sct
from fisherline.formats.dicom.header import Attributes, Header, first_element_offset, read_header
from fisherline.formats.dicom.layout import damage_of, layout_of
from fisherline.formats.dicom.mammogram_header import (
    exclusion_of,
    is_unmarked,
    side_of,
    sop_class_of,
    spacings_mm,
    states_other_modality,
    traits_of,
    view_of,
)
from fisherline.formats.dicom.rejection_notes import read_note

REPORTER = "Fisherline"
"""The Manufacturer of every object that we create, by which we know it when it comes back."""

MAX_IDENTIFIER_CHARACTERS = 256  # the standard allows 64

_BREAST_COMPOSITION = sct("129715009", "Breast composition", "F-01710")
_USING_SUBSTANCE = ("424361007", "G-C350")  # in SNOMED CT, and as DICOM coded it before
_MICROSCOPY_CLASSES = {
    uid.VLWholeSlideMicroscopyImageStorage,
    uid.VLMicroscopicImageStorage,
    uid.VLSlideCoordinatesMicroscopicImageStorage,
}


def is_dicom(path: Path) -> bool:
    """Judged by content: neither an extension nor a preamble is needed."""
    with path.open("rb") as file:
        return first_element_offset(file.read(132)) is not None


def read_submission(
    path: Path, source: str | None = None, kind: Kind | None = None
) -> Submission | Skipped:
    """Say which case a file belongs to. Raises Refused when not even that can be read.

    A damaged or unsuitable image is still a submission, so that its case accounts for it.
    `kind` is what the user says it is, which counts where the header was stripped.
    """
    source = source or str(path)
    header = read_header(path, source)
    is_ours = header.attributes.text("Manufacturer") == REPORTER
    if not is_ours and (note := read_note(header, source)):
        return replace(_submission(header, source), rejects=note)
    if cause := _why_no_input(header):
        return Skipped(source, cause)
    return _submission(header, source, kind)


def content_fingerprint(path: Path) -> str:
    """A SHA-256 of the pixel values and of the clinical attributes.

    It survives what a PACS does in passing: lossless transcoding, another character set, more
    tags. A file that cannot be decoded is known by its bytes.
    """
    from fisherline.formats.dicom.pixels import decode_frames  # intake seldom needs the codecs

    try:
        header = read_header(path)
        digest = hashlib.sha256(repr(_clinical_content(header)).encode())
        for frame in decode_frames(header) if header.pixel_data else ():
            common = "<u2" if frame.itemsize <= 2 else "<f8"
            digest.update(frame.astype(common, order="C", copy=False).data)
    except Refused:
        return sha256_of(path)
    return digest.hexdigest()


def pixel_hash(path: Path) -> str | None:
    """A quick hash of the pixel data as it is encoded, and of its place in a slide."""
    header = read_header(path)
    if header.pixel_data is None:
        return None
    digest = xxhash.xxh3_128(header.attributes.raw("ConcatenationFrameOffsetNumber"))
    left = header.pixel_data.end - header.pixel_data.offset
    with header.open_pixels() as pixels:
        while piece := pixels.read(min(left, 2**20)):
            digest.update(piece)
            left -= len(piece)
    return digest.hexdigest()


def valid_date(text: str) -> str:
    """YYYYMMDD, or empty for the zeros and the like that anonymisers leave."""
    try:
        return date.fromisoformat(text.replace(".", "")).isoformat().replace("-", "")
    except ValueError:
        return ""


def _clinical_content(header: Header) -> tuple[object, ...]:
    submission = _submission(header, str(header.path))
    image, layout = submission.input, layout_of(header)
    spacing = next(spacings_mm(header.attributes), ())
    return (
        (submission.key, submission.accession, submission.study_date, submission.eligible),
        # Ids are for the identity rule to compare, which knows of merges and corrected names.
        bool(submission.patient.id) or replace(submission.patient, issuer=""),
        (image.id, image.side, image.view, image.damage, [f"{mm:.4g}" for mm in spacing]),
        (layout.rows, layout.columns, layout.photometric == "MONOCHROME1"),
    )


def _why_no_input(header: Header) -> str | None:
    attributes = header.attributes
    if attributes.text("Manufacturer") == REPORTER:
        return "It is one of Fisherline's own reports."
    sop_class = sop_class_of(attributes)
    if sop_class == uid.MediaStorageDirectoryStorage:
        return "It is a DICOMDIR, an index of other files."
    if (name := uid.UID(sop_class, config.IGNORE).name) != sop_class:
        return None if "Image Storage" in name else f"It is not an image: {name}."
    if sop_class and not (header.damage or header.pixel_data or attributes.short("Rows")):
        return "It is a private object that holds no image."
    return None


def _submission(header: Header, source: str, kind: Kind | None = None) -> Submission:
    attributes, layout = header.attributes, layout_of(header)
    microscopy = (
        attributes.term("Modality") in ("SM", "GM")
        or sop_class_of(attributes) in _MICROSCOPY_CLASSES
    )
    specimen = _specimen_id(attributes) if microscopy else ""
    key = specimen or attributes.text("StudyInstanceUID")
    key_name = "Specimen Identifier" if specimen else "Study Instance UID"
    instance = attributes.text("SOPInstanceUID") or attributes.text("MediaStorageSOPInstanceUID")
    stated = kind is Kind.MAMMOGRAPHY and not microscopy
    if stated and not (header.damage or (key and instance)):
        own = _uid_from_content(header.path)  # nothing shows which files belong together
        key, instance = key or own, instance or own
    for name, value in ((key_name, key), ("SOP Instance UID", instance)):
        if not 0 < len(value) <= MAX_IDENTIFIER_CHARACTERS:
            why = f", as it is over {MAX_IDENTIFIER_CHARACTERS} characters" if value else ""
            reason = Reason(Code.ID_UNUSABLE, f"It has no usable {name}{why}.", "Export it again.")
            raise Refused(source, header.damage or reason)
    stated = stated and is_unmarked(attributes)
    if microscopy:
        eligible = not {"LABEL", "OVERVIEW", "THUMBNAIL"} & set(attributes.terms("ImageType"))
    else:
        traits = traits_of(attributes)
        eligible = not (
            exclusion_of(header, layout, stated) or traits.synthetic_2d or traits.partial_view
        )
    device = ("Manufacturer", "ManufacturerModelName", "SoftwareVersions")
    return Submission(
        kind=Kind.CYTOLOGY if microscopy else Kind.MAMMOGRAPHY,
        key=key,
        input=Input(
            id=instance,
            format=Format.DICOM,
            data=header.path,
            side=None if microscopy else side_of(attributes),
            view=None if microscopy else view_of(attributes),
            study=attributes.text("StudyInstanceUID")[:MAX_IDENTIFIER_CHARACTERS] or None,
            simulated=attributes.text("Manufacturer") == SIMULATOR,
            preparations=_stains(attributes) if microscopy else (),
            stated_mammogram=stated,
            other_modality=not (microscopy or stated) and states_other_modality(attributes),
            damage=damage_of(header, layout),
        ),
        source=source,
        patient=_patient(attributes),
        accession=_bounded(attributes, "AccessionNumber"),
        study_date=valid_date(attributes.text("StudyDate")),
        device=" ".join(filter(None, (_bounded(attributes, k).split("\\")[0] for k in device))),
        eligible=eligible,
        density=_density(attributes),
        age=age_in_years(attributes.text("PatientAge")),
        site=_bounded(attributes, "InstitutionName"),
    )


def _density(attributes: Attributes) -> str:
    """An image has no attribute for it, but its acquisition context may give the concept."""
    for item in attributes.items("AcquisitionContextSequence"):
        names = item.items("ConceptNameCodeSequence")
        if any(_BREAST_COMPOSITION.matches(each.term("CodeValue")) for each in names):
            coded = [_bounded(each, "CodeMeaning") for each in item.items("ConceptCodeSequence")]
            return density_category(coded[0] if coded else _bounded(item, "TextValue"))
    return ""


def _uid_from_content(path: Path) -> str:
    with path.open("rb") as file:
        return f"2.25.{int.from_bytes(hashlib.file_digest(file, 'sha256').digest()[:16])}"


def _specimen_id(attributes: Attributes) -> str:
    specimens = attributes.items("SpecimenDescriptionSequence")
    stated = specimens[0].text("SpecimenIdentifier") if len(specimens) == 1 else ""
    return stated or attributes.text("ContainerIdentifier")


def _stains(attributes: Attributes) -> tuple[str, ...]:
    """The substances used in preparing the specimen (TID 8003)."""
    names = []
    for specimen in attributes.items("SpecimenDescriptionSequence")[:1]:
        for step in specimen.items("SpecimenPreparationSequence"):
            for item in step.items("SpecimenPreparationStepContentItemSequence"):
                concepts = {e.text("CodeValue") for e in item.items("ConceptNameCodeSequence")}
                if not concepts.isdisjoint(_USING_SUBSTANCE):
                    coded = (e.text("CodeMeaning") for e in item.items("ConceptCodeSequence"))
                    names += [*coded, item.text("TextValue")]
    return preparations_in([", ".join(filter(None, names))])


def _patient(attributes: Attributes) -> Patient:
    groups = _bounded(attributes, "PatientName").split("=")
    return Patient(
        id=_bounded(attributes, "PatientID"),
        issuer=_bounded(attributes, "IssuerOfPatientID"),
        name="=".join(group.rstrip("^ ") for group in groups).rstrip("="),
        birth_date=valid_date(attributes.text("PatientBirthDate")),
        sex=attributes.term("PatientSex")[:1],
    )


def _bounded(attributes: Attributes, keyword: str) -> str:
    return attributes.text(keyword)[:MAX_IDENTIFIER_CHARACTERS]
