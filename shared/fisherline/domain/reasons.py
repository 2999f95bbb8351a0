"""Why an input was refused or a verdict is what it is. Programs read the code, people the text."""

from dataclasses import dataclass, replace
from enum import StrEnum, auto


class Code(StrEnum):
    """Stored and sent, so never renamed. docs/reference/verdicts.md lists them in this order."""

    # Files
    FILE_MISSING = auto()
    FILE_UNREADABLE = auto()
    FILE_TRUNCATED = auto()
    FILE_DAMAGED = auto()
    FORMAT_UNSUPPORTED = auto()
    NOT_AN_INPUT = auto()
    OVER_LIMIT = auto()

    # Feeds
    FOLDER_TOO_DEEP = auto()
    OUTSIDE_FOLDER = auto()
    KIND_NOT_STATED = auto()
    WRONG_KIND = auto()
    ID_UNUSABLE = auto()
    WRONG_STUDY = auto()
    NOT_RETRIEVED = auto()

    # Tables and manifests
    COLUMN_MISSING = auto()
    TABLE_MALFORMED = auto()
    BAD_VALUE = auto()
    CONFLICTING_ROWS = auto()

    # Inputs that arrived whole
    INPUT_EXPIRED = auto()
    INPUT_LOST = auto()
    INPUT_CHANGED = auto()

    # Images of either kind
    BLANK_IMAGE = auto()
    PIXEL_SIZE_UNUSABLE = auto()

    # One mammogram
    NOT_A_MAMMOGRAM = auto()
    RAW_IMAGE = auto()
    TOMOSYNTHESIS = auto()
    SPECIAL_VIEW = auto()
    IMPLANT = auto()
    NO_BREAST_FOUND = auto()
    BREAST_CUT_OFF = auto()
    INVERTED_IMAGE = auto()
    BAD_REGION = auto()

    # A mammography study
    NO_IMAGES = auto()
    VIEW_NOT_STATED = auto()
    VIEWS_MISSING = auto()
    BREAST_NOT_SCREENED = auto()
    REGIONS_ONLY = auto()
    PARTIAL_VIEW = auto()
    SYNTHETIC_2D = auto()
    NOT_CALIBRATED = auto()
    SAME_PICTURE = auto()
    OTHER_PROTOCOL = auto()
    CALCIFICATIONS_NOT_SEARCHED = auto()

    # One field or slide
    NOT_A_FIELD = auto()
    OUT_OF_FOCUS = auto()
    NO_NUCLEI = auto()
    MASK_UNUSABLE = auto()
    SLIDE_INCOMPLETE = auto()
    PART_OF_SLIDE = auto()

    # A cytology specimen
    FIELDS_UNREADABLE = auto()
    FIELDS_UNUSABLE = auto()
    INADEQUATE = auto()
    SCANT_WITH_ATYPIA = auto()
    TOO_FEW_NUCLEI = auto()
    GROUPS_NOT_COUNTED = auto()
    NUCLEI_UNUSABLE = auto()
    NUCLEI_REPEATED = auto()
    UNLIKE_TRAINING = auto()
    DEPENDS_ON_STAIN = auto()
    INCONCLUSIVE = auto()

    # Models
    MODEL_UNUSABLE = auto()
    MODEL_NEEDS_TABLES = auto()
    MODEL_SIMULATED = auto()
    NO_MODEL_FITS = auto()

    # Screening that never finished
    OUT_OF_MEMORY = auto()
    WORKER_LOST = auto()
    INTERNAL_ERROR = auto()

    # Orders and reports
    BAD_MESSAGE = auto()
    OTHER_PATIENT = auto()
    PATIENT_IN_DOUBT = auto()
    ORDER_CANCELLED = auto()
    NOT_REPORTABLE = auto()

    # Commands
    BAD_SETTINGS = auto()
    WRONG_FOLDER = auto()
    FOLDER_IN_USE = auto()

    # Stored by version 0.1.0, which kept only the text
    UNSPECIFIED = auto()


@dataclass(frozen=True, slots=True)
class Reason:
    """Cause and remedy are whole sentences, which need no file name in front of them.

    `str(reason)` is the text. Code may show that, but decides only by `code`.
    """

    code: Code
    cause: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}" if self.remedy else self.cause

    def after(self, context: str) -> "Reason":
        """The same reason, introduced by such words as "L CC was not screened"."""
        return replace(self, cause=f"{context}: {self.cause}")


def unreadable(error: OSError) -> Reason:
    return Reason(Code.FILE_UNREADABLE, f"It cannot be read: {error.strerror}.")
