"""What screening concludes. A verdict has the same shape in the ledger, the files and the API."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NotRequired

from typing_extensions import TypedDict

from fisherline.domain.cases import Kind
from fisherline.domain.reasons import Code, Reason

# The first release's words. Its verdicts and models are read with them, so they never change.
MASSES_ONLY_LIMITS = (
    "Marks possible masses only. It does not look for calcifications and does not rule out cancer."
    " A score orders a worklist and is not a probability of cancer."
)

RULES = {Kind.MAMMOGRAPHY: 2, Kind.CYTOLOGY: 2}
"""Each kind's version of the screening rules. Raise it when a release changes any verdict that the
same inputs and model give. Verdicts of the first release carry none."""


class Outcome(StrEnum):
    FLAGGED = "flagged"
    NOT_FLAGGED = "not_flagged"
    UNCLEAR = "unclear"
    UNSUITABLE = "unsuitable"
    FAILED = "failed"


class FindingType(StrEnum):
    MASS = "mass"
    CALCIFICATION = "calcification"  # a cluster of them


class Finding(TypedDict):
    """A candidate, in pixels of the image as stored, origin top left."""

    type: FindingType
    x: float
    y: float
    radius_mm: float
    score: float
    malignancy: float | None  # None when its detector has no such score
    marked: bool
    evidence: dict[str, float]  # each kind of evidence's share of the discriminant, signed


class ImageResult(TypedDict):
    """One mammogram, or one field or slide of a specimen. Geometry is present when screened."""

    id: str
    screened: bool
    reason: str | None  # why it was not screened
    reason_code: Code | None
    findings: NotRequired[list[Finding]]  # mammograms: each type's best, best first, masses first
    searched_for: NotRequired[list[FindingType]]  # mammograms: in this image, if it was screened
    score: NotRequired[float]  # this and the next: from a model that scores whole images
    flagged: NotRequired[bool]
    side: NotRequired[str | None]
    view: NotRequired[str | None]
    synthetic_2d: NotRequired[bool]  # computed from tomosynthesis
    partial_view: NotRequired[bool]  # so it does not count as its view
    implant_displaced: NotRequired[bool]
    orientation: NotRequired[list[str] | None]  # its Patient Orientation, if that is usable
    width: NotRequired[int]
    height: NotRequired[int]
    mm_x: NotRequired[float]
    mm_y: NotRequired[float]
    nuclei: NotRequired[int]  # fields: how many were used
    picture: NotRequired[str]  # the whole image as stored, shrunk; a field's has outlines drawn
    outlines: NotRequired[str]  # fields: the SHA-256 of their nuclei as GeoJSON, gzipped


def image_result(image_id: str, reason: Reason | None = None) -> ImageResult:
    """The keys that every image has. One with a reason was not screened."""
    text, code = (str(reason), reason.code) if reason else (None, None)
    return ImageResult(id=image_id, screened=reason is None, reason=text, reason_code=code)


class BreastResult(TypedDict):
    """The suspicion of cancer in one breast. A study's score is its highest breast's."""

    side: str | None
    score: float
    flagged: bool
    # Each kind of evidence's signed share of the log odds, from those of an average healthy breast.
    evidence: dict[str, float]  # empty if the model does not combine its evidence


class Synthetic2d(TypedDict):
    """A study's screened synthetic 2D images, counted and scored apart from its acquired ones."""

    images: int
    score: float
    acquired_score: float | None


class Nucleus(TypedDict):
    picture: str
    value: float  # on the canonical variable


class Driver(TypedDict):
    """One kind of measurement, and how far it moved a specimen."""

    name: str  # in plain words
    share: float  # of the mean canonical value; above 0 it speaks for the positive class
    feature: str  # the feature of this kind that best tells the classes apart
    value: float  # its mean in this specimen
    class_means: list[float]  # and in the training set, in the order of `classes`


class Histogram(TypedDict):
    """A specimen's nuclei along the canonical variable, in equal bins from `low` to `high`."""

    low: float
    high: float
    counts: list[int]


class Detail(TypedDict, total=False):
    """The part of a verdict that depends on its kind."""

    rules: int  # the kind's entry in `RULES` at the time
    looks_for: list[FindingType]  # the types that the model marks
    limits: str  # likewise; the notice ends with them
    threshold: float  # on the scale of the score
    images: list[ImageResult]  # mammography
    breasts: list[BreastResult]  # mammography
    protocol: str  # mammography: the views that it needed
    missing_views: list[str]  # mammography, such as "L MLO"
    complete: bool  # mammography: the evidence would suffice for `not_flagged`
    synthetic_2d: Synthetic2d  # mammography, if it has any
    label: str | None  # cytology from here on; the class decided, in the laboratory's words
    cells: int
    interval: list[float] | None  # low and high, on the scale of the score
    left_out: dict[str, int]  # nuclei not used, by reason
    unclear_above: float  # the score up to which it is not flagged, if its rule has such a bound
    classes: list[str]  # the laboratory's words for the negative and the positive one
    drivers: list[Driver]
    histogram: Histogram
    fields: list[ImageResult]
    gallery: list[Nucleus]


def first_release_scope(kind: Kind) -> Detail:
    """What held for every model and verdict of version 0.1.0, which stored it in neither."""
    if kind is Kind.MAMMOGRAPHY:
        return Detail(looks_for=[FindingType.MASS], limits=MASSES_ONLY_LIMITS)
    return Detail(looks_for=[], limits="")


def image_reasons(detail: Detail) -> list[Reason]:
    """One for each image, field or slide that was not screened."""
    images = (*detail.get("images", ()), *detail.get("fields", ()))
    return [
        Reason(Code(each["reason_code"]), each["reason"])
        for each in images
        if each["reason_code"] and each["reason"]
    ]


@dataclass(frozen=True, slots=True)
class Screening:
    """What a pipeline makes of one case."""

    outcome: Outcome
    score: float | None  # rises with suspicion, from 0 to 1; None when nothing was screened
    reasons: tuple[Reason, ...] = ()
    detail: Detail = field(default_factory=Detail)
    pictures: Mapping[str, bytes] = field(default_factory=dict)  # and outlines, by `picture_name`


class Verdict(Detail):
    """The result of one run, as users get it."""

    id: int
    case: int  # the number of its case, since a key may be used again
    kind: Kind
    key: str
    revision: int
    outcome: Outcome
    score: float | None
    reasons: list[str]
    reason_codes: list[Code]  # one for each of `reasons`
    model: str | None
    simulated: bool
    supersedes: int | None  # the id of the verdict that this one amends
    decided_at: str  # ISO 8601, UTC
    notice: str
