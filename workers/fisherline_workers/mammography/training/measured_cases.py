"""Read every image of the labelled sets once, so that the folds need only fit discriminants."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fisherline.batching import batched
from fisherline.domain.reasons import Code, Reason
from fisherline.domain.verdicts import FindingType, Outcome, Screening
from fisherline.errors import Refused, RetryLater
from fisherline_workers.mammography.breast import COARSE, MM_PER_PX
from fisherline_workers.mammography.case_rule import ScreenedImage, SkippedImage, Thresholds, decide
from fisherline_workers.mammography.detection import Detection, Finder, detect
from fisherline_workers.mammography.detectors.heat_map import Detector
from fisherline_workers.mammography.detectors.networks import SEEN_BY_ALL, fingerprint
from fisherline_workers.mammography.masses import MASS, MassRead
from fisherline_workers.mammography.readings import Instrument, Reading
from fisherline_workers.mammography.screener import view_result
from fisherline_workers.mammography.suspicion import DetectedImage
from fisherline_workers.mammography.training.dataset import LabelledCase, LabelledImage
from fisherline_workers.mammography.views import View

Progress = Callable[[Sequence[LabelledCase]], Iterable[LabelledCase]]
Readers = Mapping[str, Callable[[View], Any]]  # by detector

HIT_MARGIN_MM = {FindingType.MASS: 0.0, FindingType.CALCIFICATION: 3.0}  # beyond the radius
STUDIES_QUEUED = 1000
_NO_LABELS = np.array([], "U9")


@dataclass(frozen=True, eq=False)
class MeasuredImage:
    source: LabelledImage
    reads: Mapping[str, Any]  # by detector; None if it could not search the image
    labels: NDArray[np.str_]  # of `reading.regions`: the manifest's, then any drawn at random
    spacing_mm: tuple[float, float]  # of the image as stored
    side: str | None
    projection: str | None
    synthetic_2d: bool
    fingerprint: NDArray[np.uint8]
    settled: tuple[DetectedImage, DetectedImage] | None = None  # kept in place of `reads`

    @property
    def reading(self) -> Reading:
        """The mass detector's."""
        read: MassRead = self.reads[MASS]
        return read.reading

    @property
    def is_mass(self) -> NDArray[np.bool_]:
        return np.asarray(self.labels != "normal")

    @cached_property
    def hits(self) -> NDArray[np.bool_]:
        """(candidates, masses): which of the mass detector's candidates hit which masses."""
        points = [(each.x, each.y) for each in self.reads[MASS].candidates]
        return self.hits_of(FindingType.MASS, points)

    @property
    def on_mass(self) -> NDArray[np.bool_]:
        """For each candidate, whether it hits any mass."""
        return np.asarray(self.hits.any(axis=1))

    def hits_of(self, finding_type: FindingType, points: ArrayLike) -> NDArray[np.bool_]:
        """(points, `source.findings`): whether a mark there, in stored pixels, hits the finding."""
        regions = [each.region for each in self.source.findings(finding_type)]
        true = np.array([(each.x, each.y, each.radius_mm) for each in regions]).reshape(-1, 3)
        offsets_mm = (np.reshape(points, (-1, 1, 2)) - true[:, :2]) * self.spacing_mm
        reach_mm = true[:, 2] + HIT_MARGIN_MM[finding_type]
        return np.asarray(np.linalg.norm(offsets_mm, axis=2) <= reach_mm)


@dataclass(frozen=True, slots=True, eq=False)
class MeasuredCase:
    source: LabelledCase
    images: Sequence[MeasuredImage]  # those that were read
    left_out: Sequence[Refused] = ()  # those that cannot be screened
    recognised: int = 0  # images that the networks were trained on
    seen_by_all: bool = False  # no network is a stranger to it, so it was not read
    ruled_out: int = 0  # further images, which their headers show not to be for screening
    unflagged: Outcome = Outcome.UNCLEAR  # the case rule's outcome if no score flags it
    cause: str = ""  # why it has no score, if no image was read

    @property
    def fold(self) -> int:
        return self.source.fold

    @property
    def readings(self) -> list[Reading]:
        return [each.reading for each in self.images]

    def detected(self, finders: Sequence[Finder[Any]]) -> list[tuple[DetectedImage, DetectedImage]]:
        """Each image's detections in its study, and as if the study had no other view."""
        if settled := [each.settled for each in self.images if each.settled]:
            return settled
        together = detect(finders, [each.reads for each in self.images])
        return [
            (_detected(image, found), _detected(image, detect(finders, [image.reads])[0]))
            for image, found in zip(self.images, together, strict=True)
        ]

    def settled(self, finders: Sequence[Finder[Any]]) -> "MeasuredCase":
        """With only what the stages above these detectors need, which is far less."""
        images = []
        for image, (together, alone) in zip(self.images, self.detected(finders), strict=True):
            shown = _lean(together, marks=bool(image.source.annotated)), _lean(alone, marks=False)
            images.append(replace(image, reads={}, labels=_NO_LABELS, settled=shown))
        return replace(self, images=images)


def _detected(image: MeasuredImage, detections: Mapping[str, Detection]) -> DetectedImage:
    return DetectedImage(image.side, image.projection, image.synthetic_2d, detections)


def _lean(image: DetectedImage, *, marks: bool) -> DetectedImage:
    detections = {
        name: replace(each, findings=[f for f in each.findings if marks and f["marked"]])
        for name, each in image.detections.items()
    }
    return replace(image, detections=detections)


def measure(
    cases: Sequence[LabelledCase],
    instrument: Instrument | None,
    others: Readers | None = None,
    *,
    hold_out: bool,
    final: Sequence[Finder[Any]] = (),
    knows_synthetic_2d: bool = False,
    seed: int = 0,
    progress: Progress = iter,
) -> list[MeasuredCase]:
    """Read each study with the mass detector's `instrument`, and with the `others`, on all cores.

    With `hold_out`, a study that trained the networks is read by the one that never saw it.
    A set that marks no normal regions gets some drawn at random. If the detectors are `final`,
    the studies of a set that marks no findings are settled as they are read.
    """
    with_normals = {c.set_name for c in cases for image in c.images if "normal" in image.labels}
    marked = {each.set_name for each in cases if each.has_marks}
    unreachable = Thresholds(math.inf, math.inf if knows_synthetic_2d else None)

    def read(numbered: tuple[int, LabelledCase]) -> MeasuredCase:
        index, case = numbered
        rng = None if case.set_name in with_normals else np.random.default_rng([seed, index])
        try:
            measured = _measured(case, instrument, others or {}, hold_out, rng, unreachable)
            is_settled = final and measured.images and case.set_name not in marked
            return measured.settled(final) if is_settled else measured
        except RetryLater:
            raise
        except Exception as error:  # noqa: BLE001 - as in screening, it costs only this study
            return _failed(case, error)

    pool = ThreadPoolExecutor(cv2.getNumberOfCPUs())
    try:
        batches = batched(enumerate(cases), STUDIES_QUEUED)
        results = (each for batch in batches for each in pool.map(read, batch))
        return [next(results) for _ in progress(cases)]
    finally:
        pool.shutdown(cancel_futures=True)


def _measured(
    case: LabelledCase,
    instrument: Instrument | None,
    others: Readers,
    hold_out: bool,
    rng: np.random.Generator | None,
    unreachable: Thresholds,
) -> MeasuredCase:
    refusals: list[tuple[LabelledImage, Refused]] = []
    views = list(case.views(refusals))
    skipped = [SkippedImage.of(image.input, refusal) for image, refusal in refusals]
    left_out = [r for (_, r), each in zip(refusals, skipped, strict=True) if each.eligible]
    strangers: list[int] = []
    if isinstance(instrument, Detector):
        each_view = (instrument.networks.stranger_to(view.breast) for _, view in views)
        strangers = [each for each in each_view if each is not None]
        if strangers and hold_out:
            if SEEN_BY_ALL in strangers:
                return MeasuredCase(case, [], left_out, seen_by_all=True)
            instrument = replace(instrument, only=strangers[0])
    unflagged = _unflagged(views, skipped, unreachable, case.protocol)
    return MeasuredCase(
        case,
        list(_read_views(views, instrument, others, rng)),
        left_out,
        len(strangers),
        ruled_out=len(refusals) - len(left_out),
        unflagged=unflagged.outcome,
        cause="" if views else " ".join(each.cause for each in unflagged.reasons),
    )


def _failed(case: LabelledCase, error: Exception) -> MeasuredCase:
    unexpected = f"Fisherline met an unexpected {type(error).__name__}."
    reason = error.reason if isinstance(error, Refused) else Reason(Code.INTERNAL_ERROR, unexpected)
    left_out = [Refused(each.name or each.input.id, reason) for each in case.images]
    return MeasuredCase(case, [], left_out, unflagged=Outcome.FAILED, cause=reason.cause)


def _unflagged(
    views: Sequence[tuple[LabelledImage, View]],
    skipped: Sequence[SkippedImage],
    unreachable: Thresholds,
    protocol: str,
) -> Screening:
    """Whether the evidence suffices does not depend on the scores, so it is judged only once."""
    screened = [
        ScreenedImage(view_result(image.input, view, []), 0.0, True, view.signature())
        for image, view in views
    ]
    return decide(screened, skipped, unreachable, protocol, looks_for=())


def _read_views(
    views: Sequence[tuple[LabelledImage, View]],
    instrument: Instrument | None,
    others: Readers,
    rng: np.random.Generator | None,
) -> Iterator[MeasuredImage]:
    for image, opened in views:
        # The whole image is searched, as in screening, and its regions are only measured.
        view = replace(_with_random_normals(opened, rng) if rng else opened, given=())
        reads = {MASS: MassRead.of(instrument, view)} if instrument else {}
        reads |= {name: read(view) for name, read in others.items()}
        yield MeasuredImage(
            image,
            reads,
            np.append(image.labels, np.full(len(view.marked) - len(image.labels), "normal")),
            view.turn.back.sizes(view.mm_x, view.mm_y),
            view.side,
            view.projection,
            view.traits.synthetic_2d,
            fingerprint(view.breast),
        )


def _with_random_normals(view: View, rng: np.random.Generator) -> View:
    """For each mass, also mark a place of its size that lies in the breast and touches no mass."""
    normals = []
    for radius in view.marked[:, 2]:
        points = np.argwhere(view.breast.depth_mm > radius * MM_PER_PX)[:, ::-1] * COARSE
        distances = np.linalg.norm(points[:, None] - view.marked[:, :2], axis=2)
        clear = points[(distances > radius + view.marked[:, 2]).all(axis=1)]
        if len(clear):
            normals.append([*rng.choice(clear), radius])
    return replace(view, marked=np.vstack([view.marked, *normals]))
