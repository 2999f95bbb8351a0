"""A mass shows in both views of a breast, as large and as far from the nipple. Overlap does not."""

from collections.abc import Sequence

import numpy as np

from fisherline.formats.orientation import FROM_ABOVE_OR_BELOW
from fisherline_workers.mammography.breast import Floats
from fisherline_workers.mammography.readings import Reading, Sites

_DIRECTIONS = {
    **dict.fromkeys(FROM_ABOVE_OR_BELOW, "from above"),
    **dict.fromkeys(("MLO", "LMO", "ML", "LM"), "from the side"),
}
DISTANCE_SPREAD_MM, DISTANCE_SPREAD_SHARE = 6.0, 0.08
LOG_RADIUS_SPREAD = 0.25


def direction_of(projection: str | None) -> str | None:
    """Whether a view shows the breast from above or from the side. None if that is unknown."""
    return _DIRECTIONS.get(projection or "")


def partners(case: Sequence[Reading], of: Reading) -> list[Sites]:
    """The candidates of each view that shows the same breast from another direction."""
    own = direction_of(of.projection)
    if not of.side or not own:
        return []
    return [
        other.candidates
        for other in case
        if other.side == of.side and direction_of(other.projection) not in (own, None)
    ]


def likeness(ours: Sites, theirs: Sites) -> Floats:
    """(ours, theirs), from 0 to 1: how well each pair fits being one thing seen twice."""
    here, there = ours.nipple_mm[:, None], theirs.nipple_mm
    distance = (here - there) / (DISTANCE_SPREAD_MM + DISTANCE_SPREAD_SHARE * (here + there) / 2)
    size = np.log(ours.places[:, 2:] / theirs.places[:, 2]) / LOG_RADIUS_SPREAD
    return np.asarray(np.exp(-(distance**2 + size**2) / 2))
