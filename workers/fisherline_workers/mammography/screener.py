"""Screen one study: check each image, hand it to the model's detectors, and apply the case rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fisherline.domain.cases import Input
from fisherline.domain.protocols import FOUR_VIEW
from fisherline.domain.verdicts import (
    BreastResult,
    FindingType,
    ImageResult,
    Screening,
    image_result,
)
from fisherline.errors import Refused
from fisherline.model_file import FLAG, FLAG_SYNTHETIC_2D, Model
from fisherline_workers.mammography.breast import Floats
from fisherline_workers.mammography.bundle import Bundle
from fisherline_workers.mammography.case_rule import ScreenedImage, SkippedImage, Thresholds, decide
from fisherline_workers.mammography.detection import NoScore, detect
from fisherline_workers.mammography.suspicion import DetectedImage, Suspicion, suspicions
from fisherline_workers.mammography.views import View, open_view
from fisherline_workers.pipeline import picture_name
from fisherline_workers.threads import map_on_cores


@dataclass(frozen=True, slots=True, eq=False)
class _ReadImage:
    """All that is kept of a view. Its pixels are released before its thread opens another."""

    result: ImageResult
    preview: bytes
    signature: Floats
    searched: bool  # false when only given regions were scored
    reads: Mapping[str, Any]  # by detector


@dataclass(frozen=True, slots=True)
class StudyScreener:
    bundle: Bundle
    thresholds: Thresholds

    def screen(self, inputs: Sequence[Input], protocol: str = FOUR_VIEW) -> Screening:
        try:
            images = map_on_cores(self._read, inputs)
        except NoScore as error:
            unscored = [SkippedImage.of(each, error) for each in inputs]
            failed = decide([], unscored, self.thresholds, protocol, self.bundle.looks_for)
            return replace(failed, detail={**failed.detail, "images": [i.result for i in unscored]})
        read = [each for each in images if isinstance(each, _ReadImage)]
        skipped = [each for each in images if isinstance(each, SkippedImage)]
        detected = self._detect(read)
        found = suspicions(self.bundle.case_lda, detected)
        scores = {image: each.score for each in found for image in each.images}
        screened = [
            ScreenedImage(each.result, scores[image], each.searched, each.signature)
            for each, image in zip(read, detected, strict=True)
        ]
        decided = decide(screened, skipped, self.thresholds, protocol, self.bundle.looks_for)
        if not self.bundle.looks_for:  # in place of marks, each image shows its own score
            for image in screened:
                limit = self.thresholds.of(image.result["synthetic_2d"])
                image.result.update({"score": image.score, "flagged": image.score >= limit})
        for each in filter(self._is_flagged, found):
            if finding := each.leading_finding():  # a flag always shows why
                finding["marked"] = True
        results = [each.result for each in images]
        return replace(
            decided,
            detail={**decided.detail, "images": results, "breasts": self._breasts(found)},
            pictures={each.result["picture"]: each.preview for each in read},
        )

    def _read(self, input: Input) -> _ReadImage | SkippedImage:
        try:
            view = open_view(input)
        except Refused as refusal:
            return SkippedImage.of(input, refusal)
        # Given regions are possible masses, and the rest of such an image is not searched.
        whole = not (input.regions and FindingType.MASS in self.bundle.looks_for)
        finders = [f for f in self.bundle.finders if whole or FindingType.MASS in f.looks_for]
        reads = {each.name: each.read(view) for each in finders}
        searched_for = [
            t for each in finders if reads[each.name] is not None for t in each.looks_for
        ]
        preview = view.preview()
        result = view_result(input, view, searched_for)
        result["picture"] = picture_name(preview)
        return _ReadImage(result, preview, view.signature(), whole, reads)

    def _detect(self, read: Sequence[_ReadImage]) -> list[DetectedImage]:
        """Also gives each image's result its findings."""
        detected = []
        study = detect(self.bundle.finders, [each.reads for each in read])
        for image, detections in zip(read, study, strict=True):
            result = image.result
            result["findings"] = [f for each in detections.values() for f in each.findings]
            detected.append(
                DetectedImage(result["side"], result["view"], result["synthetic_2d"], detections)
            )
        return detected

    def _is_flagged(self, suspicion: Suspicion) -> bool:
        return suspicion.score >= self.thresholds.of(suspicion.images[0].synthetic_2d)

    def _breasts(self, found: Sequence[Suspicion]) -> list[BreastResult]:
        """Right, then left. An image that states no side is a breast of its own, after those."""
        breasts: dict[object, BreastResult] = {}
        for each in sorted(found, key=lambda each: -each.score):
            side = each.images[0].side
            evidence = {name: round(share, 2) + 0.0 for name, share in each.evidence.items()}
            highest = BreastResult(side=side, score=each.score, flagged=False, evidence=evidence)
            breasts.setdefault(side or each, highest)["flagged"] |= self._is_flagged(each)
        return sorted(breasts.values(), key=lambda each: each["side"] or "", reverse=True)


def view_result(input: Input, view: View, searched_for: list[FindingType]) -> ImageResult:
    width, height = view.turn.back.sizes(view.width, view.height)
    mm_x, mm_y = view.turn.back.sizes(view.mm_x, view.mm_y)
    return {
        **image_result(input.id),
        "searched_for": searched_for,
        "side": view.side,
        "view": view.projection,
        "synthetic_2d": view.traits.synthetic_2d,
        "partial_view": view.traits.partial_view,
        "implant_displaced": view.traits.implant_displaced,
        "orientation": view.stored.orientation if view.stored else None,
        "width": width,
        "height": height,
        "mm_x": mm_x,
        "mm_y": mm_y,
    }


def load(model: Model) -> StudyScreener:
    """Raises `Refused` unless the model passes its self-test."""
    bundle = Bundle.from_model(model)
    thresholds = Thresholds(model.thresholds[FLAG], model.thresholds.get(FLAG_SYNTHETIC_2D))
    return StudyScreener(bundle, thresholds)
