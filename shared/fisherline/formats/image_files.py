"""What one image file is, and what its header states, without decoding it."""

from pathlib import Path

from fisherline.domain.cases import Format, Input, Kind, Skipped, Submission
from fisherline.errors import Refused
from fisherline.formats import dicom

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff"})


def image_format(path: Path) -> Format | None:
    """DICOM is known by its content, since it often has no extension."""
    if dicom.is_dicom(path):
        return Format.DICOM
    from fisherline.formats import slides

    if slides.is_slide(path):
        return Format.SLIDE
    return Format.IMAGE if path.suffix.lower() in IMAGE_SUFFIXES else None


def plain_input(path: Path, input_id: str, file_format: Format) -> Input:
    """A PNG, JPEG, TIFF or slide file. One that cannot be read says why in `damage`."""
    if file_format is Format.SLIDE:
        return Input(input_id, file_format, path)
    from fisherline.formats import images

    try:
        simulated = images.describe(path).simulated
    except Refused as refusal:
        return Input(input_id, file_format, path, damage=refusal.cause)
    return Input(input_id, file_format, path, simulated=simulated)


def listed_file(path: Path, kind: Kind, input_id: str) -> Submission:
    """A file that a manifest lists, so one that must end in a case whatever is wrong with it."""
    source = str(path)
    try:
        if not path.is_file():
            raise Refused(path, "is listed in the manifest but missing. Check its path.")
        file_format = image_format(path) or Format.IMAGE
        if file_format is not Format.DICOM:
            return Submission(kind, input_id, plain_input(path, input_id, file_format), source)
        found = dicom.read_submission(path, source)
        if isinstance(found, Skipped):
            raise Refused(path, found.cause)
    except Refused as refusal:
        damage = refusal.cause
    except OSError as error:
        damage = f"cannot be read: {error.strerror}."
    else:
        return found
    return Submission(kind, input_id, Input(input_id, Format.IMAGE, path, damage=damage), source)
