"""Draws a compressed breast: its outline, the pectoral muscle, tissue texture and a mass.

Lengths are in millimetres, with the chest wall at x = 0 and y growing downward.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import scipy.fft
from numpy.typing import NDArray

Image = NDArray[np.floating[Any]]

FIELD_MM = (230.0, 175.0)  # the height and width that hold any of these breasts

_NIPPLE_Y_MM = {"CC": 115.0, "MLO": 138.0}


@dataclass(frozen=True, slots=True)
class Build:
    """What a woman's two breasts share."""

    depth_mm: float  # from the chest wall to the nipple
    half_width_mm: float
    density: float  # 0 is fatty, 1 is dense

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> "Build":
        return cls(rng.uniform(105, 140), rng.uniform(78, 95), rng.uniform(0.2, 0.7))


@dataclass(frozen=True, slots=True)
class Lump:
    """A mass as one view shows it."""

    x_mm: float
    y_mm: float
    radius_mm: float


def place_lumps(build: Build, rng: np.random.Generator) -> dict[str, Lump]:
    """One mass in both views, by view. Compression keeps its distance from the nipple."""
    distance_mm = rng.uniform(0.38, 0.52) * build.depth_mm
    radius_mm = rng.uniform(7.5, 11)
    lumps = {}
    for view, nipple_y_mm in _NIPPLE_Y_MM.items():
        angle = rng.uniform(-0.4, 0.4)
        x_mm = build.depth_mm - distance_mm * np.cos(angle)
        lumps[view] = Lump(x_mm, nipple_y_mm + distance_mm * np.sin(angle), radius_mm)
    return lumps


def draw_breast(
    build: Build,
    view: str,
    lump: Lump | None,
    shape: tuple[int, int],
    mm_per_px: float,
    rng: np.random.Generator,
) -> Image:
    """Brightness from 0, which is air, to 1."""
    y, x = ((np.indices(shape, np.float32, sparse=True)[axis] + 0.5) * mm_per_px for axis in (0, 1))
    inside = _outline(build, view, x, y)
    under_skin_mm = cv2.distanceTransform(inside.astype(np.uint8), cv2.DIST_L2, 5) * mm_per_px
    thickness = np.sqrt(1 - (1 - np.minimum(under_skin_mm / 16, 1)) ** 2)

    # Glandular tissue lies in a cone behind the nipple, with fat around it.
    along = (x - 0.6 * build.depth_mm) / (0.42 * build.depth_mm)
    across = (y - _NIPPLE_Y_MM[view]) / (0.62 * build.half_width_mm)
    gland = np.exp(-((along**2 + across**2) ** 1.5))
    texture = _power_law_noise(shape, mm_per_px, rng)
    # Ligaments are the contour lines of a smoother field.
    field = cv2.GaussianBlur(_power_law_noise(shape, mm_per_px, rng), (0, 0), 1.2 / mm_per_px)
    strands = np.exp(-((field / 0.14) ** 2))
    tissue = 0.36 + 0.26 * build.density * gland + (0.012 + 0.03 * build.density * gland) * texture
    tissue += (0.02 + 0.025 * gland) * strands
    if view == "MLO":
        tissue += 0.2 * _smooth_step((0.42 * build.depth_mm * (1 - y / 150) - x) / 2.5)
    if lump:
        tissue += _mass(lump, x, y, rng)
    skin = 0.08 * np.exp(-under_skin_mm / 1.2)
    return np.asarray(
        np.clip((tissue * (0.25 + 0.75 * thickness) + skin) * inside, 0, 1), np.float32
    )


def _outline(build: Build, view: str, x: Image, y: Image) -> NDArray[np.bool_]:
    """Where the breast is: for each height, it reaches some way from the chest wall."""
    below = y - _NIPPLE_Y_MM[view]
    half_mm = build.half_width_mm * (np.where(below > 0, 0.8, 1.0) if view == "MLO" else 1.0)
    reach = np.sqrt(np.maximum(1 - (below / half_mm) ** 2, 0)) ** 1.3
    if view == "MLO":  # above the nipple it slopes up into the armpit
        reach = np.where(below > 0, reach, 0.5 + 0.5 * np.exp(-((below / 68) ** 2)))
    nipple_mm = 3.5 * np.exp(-((below / 5) ** 4))
    return np.asarray(x < build.depth_mm * reach + nipple_mm - 0.5)


def _power_law_noise(shape: tuple[int, int], mm_per_px: float, rng: np.random.Generator) -> Image:
    """Unit-variance noise whose power falls with the cube of frequency, as breast tissue's does."""
    rows, columns = (scipy.fft.next_fast_len(side, real=True) for side in shape)
    per_mm = np.hypot(np.fft.fftfreq(rows, mm_per_px)[:, None], np.fft.rfftfreq(columns, mm_per_px))
    amplitude = (per_mm.astype(np.float32) + 0.035) ** -1.5  # level off, or the noise makes masses
    spectrum = rng.standard_normal((*amplitude.shape, 2), np.float32).view(np.complex64)[..., 0]
    noise: Image = scipy.fft.irfft2(spectrum * amplitude, (rows, columns))[: shape[0], : shape[1]]
    return np.asarray((noise - noise.mean()) / (noise.std() or 1))


def _mass(lump: Lump, x: Image, y: Image, rng: np.random.Generator) -> Image:
    """A lobulated ball seen in projection, with spicules."""
    radius = np.hypot(x - lump.x_mm, y - lump.y_mm) / lump.radius_mm
    near = radius < 3
    angle = np.arctan2(y - lump.y_mm, x - lump.x_mm)[near]
    lobes = sum(0.14 / k * np.cos(k * angle + rng.uniform(0, 2 * np.pi)) for k in range(2, 8))
    r = radius[near] / (1 + lobes)
    ball = (1 - 0.35 * np.minimum(r, 1) ** 2) * _smooth_step((1 - r) / 0.16)
    spicules = sum(
        np.exp((np.cos(angle - direction) - 1) * (r / 0.06) ** 2)
        * _smooth_step((rng.uniform(1.4, 2.2) - r) / 0.4)
        for direction in rng.uniform(0, 2 * np.pi, 16)
    )
    added = np.zeros(radius.shape, np.float32)
    added[near] = 0.27 * ball + 0.05 * spicules * _smooth_step((r - 0.8) / 0.2)
    return added


def _smooth_step(at: Image) -> Image:
    return 0.5 + 0.5 * np.tanh(at)
