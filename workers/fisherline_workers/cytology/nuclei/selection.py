"""Which nuclei are fit to measure: whole, isolated and in focus, as a cytologist would pick."""

import numpy as np
from numpy.typing import NDArray

from fisherline.formats.tables import columns
from fisherline_workers.cytology.nuclei.features import Nuclei

USED = ""
CUT = "cut by the edge"
TOUCHING = "touching another"
SMALL = "too small"
LARGE = "too large"
CLUMP = "clumped or broken"
BLURRED = columns.BLURRED
SURPLUS = "more than needed"  # of a whole slide
OUTSIDE = "outside the region"
BY_HAND = "rejected by hand"
REASONS = (CUT, TOUCHING, SMALL, LARGE, CLUMP, BLURRED, SURPLUS, OUTSIDE, BY_HAND)

# A nucleus comes with `USED` or a reason if a mask has settled that, and else with one of these.
FOUND = "found"  # by the segmenter
DRAWN = "drawn"  # by a user

Reasons = NDArray[np.str_]
REASON_TYPE = "U32"

SMALLEST_AREA, LARGEST_AREA = 0.25, 6.0  # of the usual area
LEAST_SOLIDITY = 0.9
MOST_BLUR = 0.2  # of the usual diameter, on top of what the pixels blur
PIXEL_BLUR_PX = 4.0  # sharp real fields have edges of up to this


def reasons_left_out(
    nuclei: Nuclei, nucleus_px: float, stated: Reasons, cut: NDArray[np.bool_]
) -> Reasons:
    """For each nucleus what is `stated`, or else the first reason that applies, or `USED`.

    The limits of size and shape catch the segmenter's errors, so `DRAWN` nuclei are spared them.
    """
    area = nuclei.feature("area") / (np.pi / 4 * nucleus_px**2)
    unmeasured = ~np.isfinite(nuclei.features).all(1)
    found = stated == FOUND
    rules = {
        CUT: nuclei.at_edge | cut,
        SMALL: (area < SMALLEST_AREA) & (found | unmeasured),
        LARGE: (area > LARGEST_AREA) & (found | unmeasured),
        TOUCHING: nuclei.contact > 0,
        CLUMP: unmeasured | (found & (nuclei.feature("solidity") < LEAST_SOLIDITY)),
        BLURRED: nuclei.blur_px > np.hypot(MOST_BLUR * nucleus_px, PIXEL_BLUR_PX),
    }
    is_open = found | (stated == DRAWN) | (unmeasured & (stated == USED))
    judged = np.select(list(rules.values()), list(rules), USED)
    return np.where(is_open, judged, stated).astype(REASON_TYPE)
