"""Which nuclei are fit to measure: whole, isolated and in focus, as a cytologist would pick."""

import numpy as np
from numpy.typing import NDArray

from fisherline_workers.cytology.nuclei.features import Nuclei

USED = ""
CUT = "cut by the edge"
TOUCHING = "touching another"
SMALL = "too small"
LARGE = "too large"
CLUMP = "clumped or broken"
BLURRED = "out of focus"
SURPLUS = "more than needed"  # of a whole slide

SMALLEST_AREA, LARGEST_AREA = 0.25, 6.0  # of the usual area
LEAST_SOLIDITY = 0.9
MOST_BLUR = 0.2  # of the usual diameter, on top of what the pixels blur
PIXEL_BLUR_PX = 4.0  # sharp real fields have edges of up to this


def reasons_left_out(nuclei: Nuclei, nucleus_px: float, *, outlined: bool) -> NDArray[np.str_]:
    """For each nucleus the first reason that applies, or `USED`.

    The limits of size and shape catch the segmenter's errors, so `outlined` nuclei are spared them.
    """
    area = nuclei.feature("area") / (np.pi / 4 * nucleus_px**2)
    unmeasured = ~np.isfinite(nuclei.features).all(1)
    found = not outlined
    rules = {
        CUT: nuclei.at_edge,
        SMALL: (area < SMALLEST_AREA) & (found | unmeasured),
        LARGE: (area > LARGEST_AREA) & (found | unmeasured),
        TOUCHING: nuclei.contact > 0,
        CLUMP: unmeasured | (found & (nuclei.feature("solidity") < LEAST_SOLIDITY)),
        BLURRED: nuclei.blur_px > np.hypot(MOST_BLUR * nucleus_px, PIXEL_BLUR_PX),
    }
    return np.select(list(rules.values()), list(rules), USED).astype("U32")
