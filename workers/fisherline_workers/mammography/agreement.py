"""A mass shows in both views of a breast, as large and as far from the nipple. Overlap does not."""

from collections.abc import Sequence

import cv2
import numpy as np

from fisherline_workers.mammography.breast import COARSE, MM_PER_PX, Breast, Floats
from fisherline_workers.mammography.readings import Reading, Sites

_DIRECTIONS = {
    **dict.fromkeys(("CC", "XCC", "XCCL", "XCCM", "FB"), "from above"),
    **dict.fromkeys(("MLO", "LMO", "ML", "LM"), "from the side"),
}
DISTANCE_SPREAD_MM, DISTANCE_SPREAD_SHARE = 6.0, 0.08
LOG_RADIUS_SPREAD = 0.25


def nipple_distances_mm(breast: Breast, places: Floats) -> Floats:
    return np.asarray(np.linalg.norm(places[:, :2] - _nipple(breast), axis=1) * MM_PER_PX)


def _nipple(breast: Breast) -> Floats:
    """The skin farthest from the chest wall, which leans as the breast's long axis does."""
    mask = breast.depth_mm > 0
    rows = np.flatnonzero(mask.any(axis=1))
    front = mask.shape[1] - 1 - mask[rows, ::-1].argmax(axis=1)
    moments = cv2.moments(mask.astype(np.uint8), binaryImage=True)
    lean = np.clip(LEAN * moments["mu11"] / max(moments["mu02"], 1), -0.6, 0.6)
    reach = front + lean * rows
    weights = np.exp((reach - reach.max()) / 1.0)
    return np.asarray(np.average([front, rows], axis=1, weights=weights) * COARSE)


LEAN = 3.0


def partners(case: Sequence[Reading], of: Reading) -> list[Sites]:
    """The candidates of each view that shows the same breast from another direction."""
    own = _DIRECTIONS.get(of.projection or "")
    if not of.side or not own:
        return []
    return [
        other.candidates
        for other in case
        if other.side == of.side and _DIRECTIONS.get(other.projection or "", own) != own
    ]


def likeness(ours: Sites, theirs: Sites) -> Floats:
    """(ours, theirs), from 0 to 1: how well each pair fits being one thing seen twice."""
    here, there = ours.nipple_mm[:, None], theirs.nipple_mm
    distance = (here - there) / (DISTANCE_SPREAD_MM + DISTANCE_SPREAD_SHARE * (here + there) / 2)
    size = np.log(ours.places[:, 2:] / theirs.places[:, 2]) / LOG_RADIUS_SPREAD
    return np.asarray(np.exp(-(distance**2 + size**2) / 2))
