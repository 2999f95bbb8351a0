"""What a case is made of. A case is one mammography study or one cytology specimen."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from fisherline.domain.reasons import Reason
from fisherline.domain.rejections import RejectionNote

SIMULATOR = "Fisherline simulator"
"""How the simulator signs its files: a DICOM Manufacturer, or an image's Software tag."""

MAX_ID_CHARACTERS = 600
"""Of a case's key and an input's id."""

STANDARD_VIEWS = (("R", "CC"), ("L", "CC"), ("R", "MLO"), ("L", "MLO"))
"""The (side, view) pairs of a complete screening study."""


class Kind(StrEnum):
    MAMMOGRAPHY = "mammography"
    CYTOLOGY = "cytology"

    @classmethod
    def _missing_(cls, value: object) -> "Kind | None":
        """A request or a notebook may write "Cytology"."""
        return next((each for each in cls if each == str(value).strip().lower()), None)


class Format(StrEnum):
    DICOM = "dicom"  # a mammogram, a microscope field or one level of a slide
    IMAGE = "image"  # PNG, JPEG or TIFF
    SLIDE = "slide"  # a whole slide that OpenSlide reads
    MASK = "mask"  # the user's own nucleus labels for another input
    CELLS = "cells"  # one specimen's rows of a cell table, packed


@dataclass(frozen=True, slots=True)
class Region:
    """A place in a mammogram, in pixels of the image as stored, origin top left."""

    x: float
    y: float
    radius_mm: float


@dataclass(frozen=True, slots=True)
class Input:
    """One image or block of cells, with what its sender stated about it.

    Screening depends on nothing else but the model, and not on where `data` lies.
    """

    id: str  # the SOP Instance UID, the manifest's path or the file's name; unique in its case
    format: Format
    data: Path | bytes  # bytes for CELLS, otherwise a file, which may have no extension
    side: str | None = None  # "L" or "R"
    view: str | None = None  # "CC", "MLO", "ML", "XCCL" ...
    mm_x: float | None = None  # stated by the user; a DICOM file's own spacing comes first
    mm_y: float | None = None
    regions: tuple[Region, ...] = ()  # when given, only these places are scored
    mask_of: str | None = None  # for a MASK, the id of the field that it labels
    study: str | None = None  # its Study Instance UID, or what a manifest has for "study"
    pixels: str | None = None  # for DICOM microscopy, a hash that stays when its UIDs change
    images: tuple[str, ...] = ()  # for CELLS, the images in which they were measured
    image_numbers: tuple[str, ...] = ()  # the same, where the table only numbers them
    rivals: tuple[str, ...] = field(default=(), compare=False)  # ids that it was held against
    preparations: tuple[str, ...] = field(default=(), compare=False)  # stains, as they were stated
    column_set: str = field(default="", compare=False)  # for CELLS, names the table's columns
    blurred: int = field(default=0, compare=False)  # for CELLS, rows left out as out of focus
    simulated: bool = False
    stated_mammogram: bool = False  # the user says so of a DICOM file whose header does not
    other_modality: bool = False  # its header says that it is, for example, a CT image
    damage: Reason | None = None  # why `data` cannot be read; the case must not look complete

    @property
    def path(self) -> Path:
        if not isinstance(self.data, Path):
            raise TypeError(f"a {self.format} input is not a file")
        return self.data


@dataclass(frozen=True, slots=True)
class Patient:
    """Never in a log, a metric or the broker. Empty text means unknown."""

    id: str = ""
    issuer: str = ""
    name: str = ""  # Family^Given
    birth_date: str = ""  # YYYYMMDD; HL7 may give only YYYY or YYYYMM
    sex: str = ""


@dataclass(frozen=True, slots=True)
class Naming:
    """What a path shows beside the key, of a specimen that is named after a file or folder."""

    ids: tuple[str, ...] = ()  # by which an order or a sheet may also name it, the fullest first
    outer_ids: tuple[str, ...] = ()  # of other specimens, in whose folders it lies
    former_keys: tuple[str, ...] = ()  # under which release 0.1.0 may have stored it


@dataclass(frozen=True, slots=True)
class Submission:
    """An input and the case it belongs to: what every feed hands to intake."""

    kind: Kind
    key: str  # the Study Instance UID, or the specimen or patient id
    input: Input
    source: str  # the file's name, for messages
    patient: Patient = Patient()
    accession: str = ""
    study_date: str = ""  # YYYYMMDD
    device: str = ""  # make, model and software version, or the scanner or stain batch
    eligible: bool = True  # false when the header shows it is no whole, acquired image of its view
    label: str | None = None  # the diagnosis, for training only
    rejects: RejectionNote | None = None  # it is this note, and joins no case itself
    density: str = ""  # of the breasts, "A" to "D"
    age: int | None = None  # in years, where it is stated
    site: str = ""  # the institution
    naming: Naming = Naming()
    columns: tuple[str, ...] = ()  # of a table, which its input has only as `column_set`


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file that is no input at all, such as a DICOMDIR or one of our own reports."""

    source: str
    cause: str


@dataclass(frozen=True, slots=True)
class Repeated(Skipped):
    """A file whose content was taken from another file."""
