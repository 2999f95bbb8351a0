"""What the columns of a user's table mean, whatever they are called."""

import re
import unicodedata
from functools import lru_cache

# Each role lists the names it goes by, best first.
_NUMBERS = ("id", "number", "no", "nr", "num")
SPECIMEN = (
    *("specimen", "specimen_id", "specimen_name", "specimen_number", "specimen_no"),
    *("sample", "sample_id", "sample_name", "case", "case_id", "accession", "accession_number"),
    *(
        f"{name}_{number}"
        for name in (
            *("specimen", "sample", "accession", "acc", "accn", "lab", "laboratory", "lims", "lis"),
            *("cytology", "cyto", "pathology", "fna", "case", "lab_accession"),
        )
        for number in _NUMBERS
    ),
    *(f"{name}_{number}" for name in ("slide", "smear") for number in ("", *_NUMBERS)),
)
PATIENT = (
    *(
        f"{name}_{number}".strip("_")
        for name in ("patient", "subject")
        for number in ("", *_NUMBERS)
    ),
    *("mrn", "pid"),
    *(
        f"{name}_{number}"
        for name in ("pat", "pt", "medical_record", "mr", "nhs")
        for number in _NUMBERS
    ),
    *("hospital_number", "hospital_no", "hosp_no"),
)
LABEL = (
    *("label", "diagnosis", "dx", "class", "histology", "truth", "ground_truth", "target"),
    *("final_diagnosis", "cytology_diagnosis", "cytological_diagnosis", "cytologic_diagnosis"),
    *("bethesda", "bethesda_category", "bethesda_cat", "bethesda_class", "bethesda_diagnosis"),
    *("bethesda_classification", "tbsrtc", "tbsrtc_category"),
)
DEVICE = ("stain_batch", "scanner", "device")
DENSITY = ("density", "breast_density", "breast_composition", "birads_density", "acr_density")
AGE = ("age", "age_at_exam", "age_at_study", "age_at_screening", "patient_age", "age_years")
SITE = ("site", "site_id", "site_name", "institution", "institution_name", "facility")
PREPARATION = ("preparation", "stain", "staining", "prep", "preparation_type", "stain_type")
PATH = ("path", "file_path", "image_path")
IMAGE = ("image", "file", "file_name", "image_file", "image_name")
SIDE = ("side", "laterality")
VIEW = ("view", "view_position")
BLURRED = "out of focus"  # in the column "reason" of a table from `measure`
SIMULATED = ("simulated",)
IMAGE_NUMBER = ("image_number",)  # CellProfiler's
FIELD_NUMBER = (*IMAGE_NUMBER, "image_id", "field", "field_id", "field_number", "tile", "tile_id")
OBJECT_NUMBER = ("object_number",)

_ROLES = (SPECIMEN, PATIENT, LABEL, DEVICE, PATH, IMAGE, SIDE, VIEW, SIMULATED)
_BOOKKEEPING = re.compile(
    r"""
    # Numbering, and what `fisherline measure` notes beside its features.
      (row|line|index|n[or]|number|id|cell|nucleus|object|field|frame|tile|roi|name|parent)
    | (row|cell|nucleus|object|field|image|tile|roi)_?(index|idx|n[or]\.?|num|number|id|label)
    | .*_id | unnamed_\d+ | \.\.\.\d+ | column_?\d+ | level_0 | \#
    | fold | split | set | batch | group | outcome | used | reason | date | time | timepoint
    | classification | object_type | tma_core | notes? | comments?
    # What is known of the patient, which would give the diagnosis away.
    | (.*_)?(label|diagnosis|class)(_(code|num|number|encoded))? | (is_)?(malignant|cancer|tumou?r)
    | pathology | result | grade | bethesda(_.*)? | age | sex | gender
    # Where a nucleus lies and how it is turned.
    | [xyz]m? | [xyz]_(px|μm|um|mm|pos|position|min|max|centroid|center|centre) | b[xy]
    | (pos|position|center|centre)_[xyz](_.*)? | (.*_)?(bbox|bounding_?box).*
    | (.*_)?centroid([_-](local|weighted))*([_-]?[xyz012](_.*)?)? | distance_to_annotation.*
    | (.*_)?orientation(_.*)? | angle | feret_?([xy]|angle)
    # The microscope's scale.
    | (um|μm|mm)_per_px | mm_[xy] | nucleus_px
    # CellProfiler, with or without the object's name in front.
    | (.*_)?(areashape_center_[xyz]|number_object_number|(image|object)number(_.*)?)
    | (.*_)?(location|metadata|parent|filename|pathname|url|executiontime|moduleerror)_.*
    | children_.*_count | group_(index|number|length) | .*closestobjectnumber.*
    """,
    re.VERBOSE,
)


@lru_cache(maxsize=8192)
def column_name(header: str) -> str:
    """The one spelling of a header: " Nucleus: Area " and "nucleus_area" are the same column."""
    folded = unicodedata.normalize("NFKC", header).casefold()
    return re.sub(r"[\s_:\ufeff\u200b]+", "_", folded).strip("_")


@lru_cache(maxsize=8192)
def role_name(header: str) -> str:
    """A looser spelling for roles: "SpecimenID", "specimen-id" and "Metadata_Specimen_ID" agree."""
    name = column_name(header).removeprefix("metadata_")
    name = re.sub(r"(?:(?<=lab)|(?<=acc))[\W_]*#$", "_no", name)  # "Lab" alone is no number
    return re.sub(r"[\W_]+", "", name)


def keyword(cell: str) -> str:
    """The one spelling of a word from a short list, such as a diagnosis or a side."""
    return column_name(cell).rstrip(".")


_ROLE_NAMES = frozenset(role_name(name) for role in _ROLES for name in role)
_IDENTIFIERS = frozenset(map(role_name, (*SPECIMEN, *PATIENT)))


def is_identifier(name: str) -> bool:
    return role_name(name) in _IDENTIFIERS


def is_patient(name: str) -> bool:
    return role_name(name) in map(role_name, PATIENT)


@lru_cache(maxsize=8192)
def is_bookkeeping(name: str) -> bool:
    """Whether a column says which nucleus a row is, or where, rather than what it looks like."""
    return not name or role_name(name) in _ROLE_NAMES or _BOOKKEEPING.fullmatch(name) is not None
