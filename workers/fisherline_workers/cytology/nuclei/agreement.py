"""How well found nuclei agree with outlined ones."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

SMALLEST_PX = 10


@dataclass(frozen=True, slots=True)
class Agreement:
    matched: int = 0
    found: int = 0
    outlined: int = 0

    def __add__(self, other: "Agreement") -> "Agreement":
        return Agreement(
            self.matched + other.matched, self.found + other.found, self.outlined + other.outlined
        )

    @property
    def f1(self) -> float:
        return 2 * self.matched / max(self.found + self.outlined, 1)


def nuclei_of(mask: NDArray[np.uint32]) -> NDArray[np.int32]:
    """Number a user's mask from 1: each connected patch of one value is a nucleus."""
    if mask.min() == mask.max() or not mask[mask != mask.max()].any():
        return np.asarray(cv2.connectedComponents((mask > 0).view(np.uint8))[1], np.int32)
    from skimage.measure import label

    return np.asarray(label(mask, connectivity=2), np.int32)


def agreement(found: NDArray[np.int32], outlined: NDArray[np.int32]) -> Agreement:
    """Match nuclei whose intersection is over half their union. Outlined specks do not count."""
    found_areas, outlined_areas = np.bincount(found.ravel()), np.bincount(outlined.ravel())
    both = (found > 0) & (outlined > 0)
    pairs, shared = np.unique([found[both], outlined[both]], axis=1, return_counts=True)
    union = found_areas[pairs[0]] + outlined_areas[pairs[1]] - shared
    matches = (2 * shared > union) & (outlined_areas[pairs[1]] >= SMALLEST_PX)
    return Agreement(
        int(matches.sum()),
        int(np.count_nonzero(found_areas[1:])),
        int(np.count_nonzero(outlined_areas[1:] >= SMALLEST_PX)),
    )
