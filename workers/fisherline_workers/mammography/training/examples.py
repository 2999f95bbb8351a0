"""A labelled breast as the networks learn from it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from fisherline.domain.verdicts import FindingType
from fisherline.formats.images import raster
from fisherline.formats.manifests import LabelledRegion
from fisherline_workers.mammography.anatomy import Landmarks
from fisherline_workers.mammography.breast import (
    MM_PER_PX,
    Breast,
    Floats,
    Mask,
    NoBreast,
    find_breast,
)
from fisherline_workers.mammography.detectors.networks import TRAITS
from fisherline_workers.mammography.detectors.second_look import tissue_of
from fisherline_workers.mammography.training.dataset import LabelledCase, LabelledImage
from fisherline_workers.mammography.views import View

_SUSPICION = {"2": 0.0, "3": 0.15, "4": 0.5, "5": 1.0}  # by BI-RADS assessment
MASS_RADII_MM = 3.0, 25.0  # of an outlined part that is taken for a mass
OUTLINE_MARGIN_MM = 4.0  # tissue this near an outline is not taken for healthy


@dataclass(frozen=True, slots=True)
class Example:
    breast: Breast
    tissue: Floats  # as the second look sees it
    landmarks: Landmarks
    masses: Floats  # (n, 3): x, y and radius in the breast's fine pixels
    traits: Floats  # (n, TRAITS): from 0 to 1, NaN where unknown
    abnormal: Floats | None = None  # fine: 1 in and about an outline, where nothing is healthy

    @classmethod
    def of(cls, image: LabelledImage, view: View) -> "Example":
        seen = view.breast, tissue_of(view), Landmarks.of(view.breast, view.projection)
        if image.outline is None or image.regions:
            traits = np.reshape(list(map(_traits, image.regions, image.labels)), (-1, len(TRAITS)))
            is_mass = image.labels != "normal"
            return cls(*seen, view.marked[is_mass], traits[is_mass])
        outlined = _outlined(image.outline, view)
        masses = _round_parts(outlined)
        traits = np.full((len(masses), len(TRAITS)), np.nan)
        # The label is the breast's, so it is known only of the largest mass, if that is suspicious.
        if not image.columns.get("birads", "").startswith(("1", "2", "3")):
            traits[:1, 0] = _malignancy(image.breast_label)
        abnormal = cv2.dilate(outlined.astype(np.float32), _disc(OUTLINE_MARGIN_MM))
        return cls(*seen, masses, traits, np.asarray(abnormal, np.float32))

    def is_clear(self, places: Floats) -> Mask:
        """Whether each place lies in healthy tissue."""
        apart = np.linalg.norm(places[:, None, :2] - self.masses[:, :2], axis=2)
        clear = np.asarray((apart > 1.2 * self.masses[:, 2] + 4).all(axis=1))
        if self.abnormal is not None:
            x, y = np.clip(places[:, :2], 0, np.flip(self.abnormal.shape) - 1).astype(np.intp).T
            clear &= self.abnormal[y, x] == 0
        return clear


def teaching_views(cases: Iterable[LabelledCase]) -> Iterator[tuple[LabelledImage, View]]:
    """The images whose masses are known. Any other could pass a cancer off as healthy tissue."""
    for case in cases:
        for image, view in case.views(left_out=[]):
            if FindingType.MASS in image.annotated or image.outline:
                yield image, view


def with_white_corner(view: View, rng: np.random.Generator) -> View:
    """As an underexposed film shows the pectoral muscle: its corner is white, and like a mass.

    A view that is not oblique, or has a mass there, comes back as it is.
    """
    landmarks, image = Landmarks.of(view.breast, view.projection), view.image.copy()
    width, height = rng.uniform(12, 40) / MM_PER_PX, rng.uniform(30, 90) / MM_PER_PX

    def nearness(x: Floats, y: Floats) -> Floats:
        return np.asarray(np.exp(-((x / width) ** 2) - ((y - landmarks.armpit) / height) ** 2))

    if not landmarks.lean or (nearness(*view.marked.T[:2]) > 0.05).any():
        return view
    inside = view.breast.detail != 0
    box = view.breast.frame.turn(image)[: inside.shape[0], : inside.shape[1]]  # not a copy
    inside = inside[: box.shape[0], : box.shape[1]]
    dark, bright = np.percentile(box[inside], [2, 99])
    y, x = np.indices(box.shape, float)
    lifted = box + inside * nearness(x, y) * rng.uniform(0.25, 0.8) * (bright - dark)
    white = bright + rng.uniform(0, 0.25) * (bright - dark)
    box[:] = np.maximum(box, np.minimum(lifted, white))
    try:
        breast = find_breast(image)
    except NoBreast:
        return view
    points = breast.frame.from_image(view.breast.frame.to_image(view.marked[:, :2]))
    marked = np.column_stack([points, view.marked[:, 2]])
    return replace(view, image=image, breast=breast, marked=marked)


def _malignancy(label: str | None) -> float:
    return {"benign": 0.0, "malignant": 1.0}.get(label or "", np.nan)


def _traits(region: LabelledRegion, label: str) -> list[float]:
    def says(column: str, word: str) -> float:
        written = region.columns.get(column, "").lower()
        return float(word in written) if written else np.nan

    return [
        _malignancy(label),
        says("margins", "spiculated"),
        says("margins", "circumscribed"),
        says("shape", "irregular"),
        _SUSPICION.get(region.columns.get("birads", "")[:1], np.nan),
    ]


def _outlined(path: Path, view: View) -> Mask:
    """The mask in the breast's fine pixels."""
    stored = view.turn.pixels(np.atleast_3d(raster.read_pixels(path))[..., 0]) > 0
    size = view.image.shape[::-1]
    fine = cv2.resize(stored.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    rows, columns = view.breast.detail.shape
    return np.asarray(view.breast.frame.turn(np.asarray(fine, np.float32))[:rows, :columns] > 0.5)


def _round_parts(outlined: Mask) -> Floats:
    """The places of the two largest parts, if round. Outlines also follow skin and vessels."""
    least, most = MASS_RADII_MM
    thick = cv2.morphologyEx(outlined.astype(np.uint8), cv2.MORPH_OPEN, _disc(least))
    _, parts, stats, centres = cv2.connectedComponentsWithStats(thick)
    depth = cv2.distanceTransform(np.pad(thick, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    radii = np.sqrt(stats[:, cv2.CC_STAT_AREA] / np.pi)
    places = [
        (*centres[part], radii[part])
        for part in 1 + np.argsort(-radii[1:], kind="stable")[:2]
        if radii[part] * MM_PER_PX < most and depth[parts == part].max() > 0.6 * radii[part]
    ]
    return np.reshape(places, (-1, 3))


def _disc(radius_mm: float) -> cv2.typing.MatLike:
    side = 2 * int(radius_mm / MM_PER_PX) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
