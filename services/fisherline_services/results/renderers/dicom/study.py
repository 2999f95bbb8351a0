"""What a DICOM report is made from."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Final, Literal

from pydicom import Dataset
from pydicom.multival import MultiValue

from fisherline.domain.cases import Patient
from fisherline.domain.kinds import KINDS
from fisherline.domain.reasons import Code, Reason
from fisherline.domain.verdicts import FindingType, ImageResult, Outcome, Verdict
from fisherline.errors import Refused
from fisherline.formats.dicom.writing import dataset
from fisherline.formats.orientation import Turn, hanging_turn, stated_orientation
from fisherline_services.results.marks import (
    Mark,
    flagged_images,
    marks_of,
    scores_whole_images,
    searched_for,
)
from fisherline_services.results.renderers.headlines import WITHDRAWAL_CAUSE, WITHDRAWN

Sought = FindingType | Literal["whole image"]
WHOLE_IMAGE: Final = "whole image"

Corners = Sequence[tuple[float, float]]  # around the origin, reaching 1

_RING = [(math.cos(step * math.tau / 32), math.sin(step * math.tau / 32)) for step in range(32)]
_SHAPES: dict[str, Corners] = {"ring": _RING, "square": [(1, -1), (1, 1), (-1, 1), (-1, -1)]}


def values(header: Dataset, keyword: str) -> list[str]:
    """An attribute's values as text, and none if it is absent or garbled."""
    try:
        value = header.get(keyword)
    except ValueError:
        return []
    each = value if isinstance(value, MultiValue | list) else [value]
    return [str(one).strip() for one in each if one is not None]


def value(header: Dataset, keyword: str) -> str:
    return next(iter(values(header, keyword)), "")


def orientation_in(header: Dataset) -> list[str] | None:
    return stated_orientation(values(header, "PatientOrientation"))


@dataclass(frozen=True)
class Source:
    """An image whose header says enough for a report to refer to it."""

    id: str
    header: Dataset
    result: ImageResult | None  # a failed run has none

    @property
    def screened(self) -> bool:
        return self.result is not None and self.result["screened"]

    @property
    def searched_for(self) -> Sequence[Sought]:
        if self.result and "score" in self.result:
            return [WHOLE_IMAGE]
        return self.result.get("searched_for", []) if self.result else []

    @property
    def series_uid(self) -> str:
        return value(self.header, "SeriesInstanceUID")

    def reference(self) -> Dataset:
        return dataset(
            ReferencedSOPClassUID=value(self.header, "SOPClassUID"),
            ReferencedSOPInstanceUID=value(self.header, "SOPInstanceUID"),
        )


@dataclass(frozen=True)
class ReportedStudy:
    """Raises Refused for a verdict that belongs to no DICOM study, such as a manifest's."""

    verdict: Verdict
    patient: Patient  # the current identity, which wins over the headers
    headers: Mapping[str, Dataset]  # by input id, without pixels; damaged images may be missing
    picture: Callable[[str], bytes | None]  # the JPEG that the verdict names, if it is still kept
    report_id: str
    supersedes_report_id: str | None = None
    withdrawn: bool = False
    _stated: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        is_study = self.headers or re.fullmatch(r"\d+(\.\d+)+", self.verdict["key"])
        if not KINDS[self.verdict["kind"]].has_dicom_reports or not is_study:
            cause = "It is not of a DICOM mammography study, so a PACS has nowhere to file it."
            raise Refused(f"verdict {self.verdict['id']}", Reason(Code.NOT_REPORTABLE, cause))

    @property
    def outcome(self) -> str:
        return WITHDRAWN if self.withdrawn else self.verdict["outcome"]

    def withdrawal(self) -> "ReportedStudy":
        """An archive deletes nothing, so a report without findings replaces the earlier one."""
        verdict = self.verdict.copy()
        verdict.update({"score": None, "images": [], "breasts": [], "reasons": [WITHDRAWAL_CAUSE]})
        verdict["reason_codes"] = [Code.UNSPECIFIED]
        return replace(self, verdict=verdict, withdrawn=True)

    @cached_property
    def sources(self) -> list[Source]:
        results = {image["id"]: image for image in self.verdict.get("images", ())}
        needed = ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID")
        return [
            Source(input_id, header, results.get(input_id))
            for input_id, header in sorted(self.headers.items())
            if all(value(header, keyword) for keyword in needed)
        ]

    @cached_property
    def marks(self) -> list[Mark]:
        """A flagged study always shows something: its best candidate, if none was marked."""
        marks = marks_of(self.verdict)
        if marks or self.outcome != Outcome.FLAGGED:
            return marks
        candidates = (
            Mark(1, image, finding)
            for image in self.verdict.get("images", ())
            for finding in image.get("findings", ())
        )
        return sorted(candidates, key=lambda mark: -mark.finding["score"])[:1]

    @property
    def looks_for(self) -> Sequence[Sought]:
        """A report must name a detection, even as a failure of screening that never finished.

        One that was tried on none of the screened images has neither succeeded nor failed.
        """
        if scores_whole_images(self.verdict):
            return [WHOLE_IMAGE]
        sought = self.verdict["looks_for"] or [FindingType.MASS]
        return [each for each in sought if each in searched_for(self.verdict)] or sought

    def require_sources(self) -> None:
        """Without its images, a report would drop its marks, or say that nothing was screened."""
        referable = {source.id for source in self.sources if source.screened}
        screened = any(image["screened"] for image in self.verdict.get("images", ()))
        shown = (*(mark.image for mark in self.marks), *flagged_images(self.verdict))
        if (screened and not referable) or any(each["id"] not in referable for each in shown):
            cause = "Its findings are on images that are no longer stored, or that lack their UIDs."
            remedy = "Send the images again and replay this report, or discard it."
            raise Refused(
                f"verdict {self.verdict['id']}", Reason(Code.NOT_REPORTABLE, cause, remedy)
            )

    def turn_of(self, image_id: str) -> Turn:
        """From an image as it is stored to the way that it is hung."""
        for image in self.verdict.get("images", ()):
            if image["id"] == image_id:
                header = self.headers.get(image_id, Dataset())
                orientation = image.get("orientation", orientation_in(header))
                return hanging_turn(orientation, image.get("side"), image.get("view"))
        return Turn()

    def marks_on(self, image_id: str) -> list[Mark]:
        return [mark for mark in self.marks if mark.image["id"] == image_id]

    def stated(self, keyword: str) -> str:
        """A study's or patient's attribute, from the first image that has it."""
        if keyword not in self._stated:
            found = (value(header, keyword) for header in self._own_headers)
            self._stated[keyword] = next(filter(None, found), "")
        return self._stated[keyword]

    @cached_property
    def _own_headers(self) -> list[Dataset]:
        """An image that an operator moved here still names its old study and patient."""
        headers = [self.headers[input_id] for input_id in sorted(self.headers)]
        own = [each for each in headers if value(each, "StudyInstanceUID") == self.verdict["key"]]
        return own or headers

    @property
    def uid(self) -> str:
        return self.stated("StudyInstanceUID") or self.verdict["key"]


def centre(mark: Mark) -> list[float]:
    """A finding counts from the middle of the first pixel, and DICOM from its corner."""
    return [mark.finding["x"] + 0.5, mark.finding["y"] + 0.5]


def outline(mark: Mark) -> list[float]:
    """The finding's own extent."""
    return _polyline(mark, _RING, mark.finding["radius_mm"])


def border(image: ImageResult) -> list[float]:
    """A closed line just inside an image's edge, around all that was flagged."""
    inset = min(image["width"], image["height"]) / 100
    left, top, right, bottom = inset, inset, image["width"] - inset, image["height"] - inset
    return [left, top, right, top, right, bottom, left, bottom, left, top]


def drawn_shape(mark: Mark) -> list[float]:
    """What is drawn around the finding, which tells its type."""
    return _polyline(mark, _SHAPES[mark.words.shape], mark.reach_mm)


def _polyline(mark: Mark, corners: Corners, reach_mm: float) -> list[float]:
    """A closed line as x, y, x, y ... in stored pixels, kept inside the image.

    A polyline stays round on pixels that are not square, where DICOM's circle would not.
    """
    image, (centre_x, centre_y) = mark.image, centre(mark)
    points = []
    for across, down in corners:
        x = centre_x + reach_mm * across / image["mm_x"]
        y = centre_y + reach_mm * down / image["mm_y"]
        points += [min(max(x, 0.0), image["width"]), min(max(y, 0.0), image["height"])]
    return [float(round(each, 1)) for each in points + points[:2]]
