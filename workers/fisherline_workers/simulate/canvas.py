"""A field being stained. Lengths are in nucleus diameters, and stains add as densities."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Plane = NDArray[np.floating[Any]]
Stain = NDArray[np.floating[Any]]
"""Natural optical density in red, green and blue."""

Point = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Shape:
    window: tuple[slice, slice]
    depth: Plane  # distance inside the outline, negative outside


@dataclass(frozen=True, slots=True)
class Chromatin:
    """How one population of nuclei looks. All but `stain` are fractions."""

    stain: Stain
    grain: float = 0.1
    clumps: float = 0.1
    rim: float = 0.0  # extra density along the membrane
    nucleoli: float = 0.0  # share of nuclei that show any
    inclusions: float = 0.0  # share with a pale inclusion
    displaces: float = 0.5  # how much of the cytoplasm under it a nucleus pushes aside


class Canvas:
    def __init__(self, rng: np.random.Generator, side_px: int, nucleus_px: float) -> None:
        self.rng = rng
        self.side_px = side_px
        self.nucleus_px = nucleus_px
        self.side = side_px / nucleus_px
        self.density = np.zeros((side_px, side_px, 3), np.float32)
        self.labels = np.zeros((side_px, side_px), np.uint16)
        self._axis = np.arange(side_px, dtype=np.float32) / nucleus_px
        self._grain, self._clumps = self.noise(0.09), self.noise(0.22)
        self._nuclei = 0

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.rng.random()

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def count(self, per_hundred: float) -> range:
        """As many things as fall on the canvas, at so many in a square of ten diameters."""
        return range(self.rng.poisson(per_hundred * self.side**2 / 100))

    def anywhere(self) -> Point:
        return self.between(-0.3, self.side + 0.3), self.between(-0.3, self.side + 0.3)

    def near(self, point: Point, distance: float) -> Point:
        angle = self.between(0, 2 * np.pi)
        return point[0] + distance * np.cos(angle), point[1] + distance * np.sin(angle)

    def noise(self, scale: float, stretch: float = 1.0) -> Plane:
        """Smooth noise of unit variance, drawn out by `stretch` in some direction."""
        step = max(scale * self.nucleus_px, 1.0)
        knots = self.rng.standard_normal((int(1.5 * self.side_px / step) + 4,) * 2, np.float32)
        turn = cv2.getRotationMatrix2D((0, 0), self.between(0, 360), 1 / step)
        turn[0] /= stretch
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        size = (self.side_px, self.side_px)
        field = cv2.warpAffine(knots, turn, size, flags=flags, borderMode=cv2.BORDER_WRAP)
        return np.asarray(field * 1.15, np.float32)

    def clouds(self, scale: float, stretch: float = 1.0) -> Plane:
        """Noise with detail at `scale` and at every finer scale."""
        octaves = [self.noise(scale / 2.3**n, stretch) * 0.55**n for n in range(4)]
        return np.asarray(0.85 * sum(octaves), np.float32)

    def oval(self, at: Point, radius: float, aspect: float = 1.0, wobble: float = 0.0) -> Shape:
        window, x, y = self._around(at, radius * aspect**0.5 * (1 + 3 * wobble))
        turned = (x + 1j * y) * np.complex64(np.exp(1j * self.between(0, 2 * np.pi)))
        along, across = turned.real / aspect**0.5, turned.imag * aspect**0.5
        depth = radius - np.hypot(along, across)
        if wobble:
            angle = np.arctan2(across, along)
            for waves in (3, 4, self.rng.integers(5, 9).item()):
                height = radius * wobble * self.between(0, 3) / waves
                depth += height * np.cos(waves * angle + self.between(0, 7))
        return Shape(window, depth)

    def polygon(self, at: Point, radius: float) -> Shape:
        """The crumpled outline of a flat cell."""
        window, x, y = self._around(at, 1.6 * radius)
        corners = self.rng.integers(5, 9)
        angles = (np.arange(corners) + self.rng.uniform(-0.35, 0.35, corners)) * 2 * np.pi / corners
        sides = [
            radius * self.between(0.55, 1.1) - x * float(np.cos(a)) - y * float(np.sin(a))
            for a in angles + self.between(0, 7)
        ]
        depth = reduce(np.minimum, sides, 1.5 * radius - np.hypot(x, y))
        return Shape(window, depth + 0.03 * self._clumps[window])

    def chain(self, at: Point, bend: float, lobes: int, lobe: float, neck: float) -> Shape:
        """Lobes along an arc of radius `bend`, joined by a band: the nucleus of a granulocyte."""
        window, x, y = self._around(at, bend + 1.5 * lobe)
        start, span = self.between(0, 7), self.between(2.2, 4.6)
        angles = np.linspace(start, start + span, lobes)
        discs = [
            lobe * self.between(0.8, 1.25)
            - np.hypot(x - bend * float(np.cos(a)), y - bend * float(np.sin(a)))
            for a in angles
        ]
        on_arc = (np.arctan2(y, x) - start) % (2 * np.pi) < span
        band = np.where(on_arc, neck - np.abs(np.hypot(x, y) - bend), -1)
        return Shape(window, reduce(np.maximum, discs, band) + 0.015 * self._clumps[window])

    def cover(self, shape: Shape, softness: float = 0.0) -> Plane:
        """How much of each pixel the shape covers."""
        edge = 1 / self.nucleus_px + softness
        return np.asarray(np.clip(shape.depth / edge + 0.5, 0, 1), np.float32)

    def paint(
        self,
        shape: Shape,
        stain: Stain,
        pattern: Plane | float = 1.0,
        softness: float = 0.0,
        displaces: float = 0.0,
    ) -> None:
        cover = self.cover(shape, softness)
        if displaces:
            self.density[shape.window] *= (1 - displaces * cover)[..., None]
        self.density[shape.window] += (cover * np.maximum(pattern, 0))[..., None] * stain

    def wash(self, stain: Stain, pattern: Plane) -> None:
        self.density += np.maximum(pattern, 0)[..., None] * stain

    def mottle(self, shape: Shape, grain: float, clumps: float) -> Plane:
        return np.asarray(
            1 + grain * self._grain[shape.window] + clumps * self._clumps[shape.window]
        )

    def nucleus(self, shape: Shape, look: Chromatin, overlap: float = 0.0) -> bool:
        """Stain and label a nucleus, unless more than `overlap` of it would lie on others."""
        inside, labels = shape.depth > 0, self.labels[shape.window]
        area = np.count_nonzero(inside)
        if not area or np.count_nonzero(labels[inside]) > overlap * area:
            return False
        self._nuclei += 1
        labels[inside & ((labels == 0) | (shape.depth > 0.12))] = self._nuclei
        pattern = self.mottle(shape, look.grain, look.clumps)
        pattern += look.rim * (np.exp(-np.maximum(shape.depth, 0) / 0.09) - 0.4)
        if self.chance(look.nucleoli):
            pattern += self.between(0.3, 1) * self._spot(shape, self.between(0.05, 0.11))
        if self.chance(look.inclusions):
            pattern *= 1 - self.between(0.3, 0.7) * self._spot(shape, self.between(0.1, 0.28))
        stain = look.stain * self.rng.lognormal(0, 0.04, 3).astype(np.float32)
        softness = self.between(0, 0.08)
        self.paint(shape, stain * self.between(0.8, 1.2), pattern, softness, look.displaces)
        return True

    def photograph(self, lamp: Stain, blur: float, noise: float) -> NDArray[np.uint8]:
        """The field in RGB, lit by `lamp` (0 to 255), with `noise` in grey levels."""
        light = (np.exp(-self.density) + 0.015) * lamp
        blurred = cv2.GaussianBlur(light, (0, 0), max(blur * self.nucleus_px, 0.3))
        grain = noise * self.rng.standard_normal((self.side_px, self.side_px, 1), np.float32)
        return np.asarray(np.clip(blurred + grain, 0, 255).round(), np.uint8)

    def _around(self, at: Point, reach: float) -> tuple[tuple[slice, slice], Plane, Plane]:
        columns, rows = (
            slice(
                *(max(int((centre + d) * self.nucleus_px), 0) for d in (-reach - 0.2, reach + 0.3))
            )
            for centre in at
        )
        x, y = self._axis[columns] - float(at[0]), self._axis[rows] - float(at[1])
        return (rows, columns), x[None, :], y[:, None]

    def _spot(self, shape: Shape, radius: float) -> Plane:
        """A disc somewhere well inside a shape."""
        rows, columns = np.nonzero(shape.depth >= min(radius + 0.08, shape.depth.max()))
        pick = self.rng.integers(len(rows))
        y, x = np.ogrid[: shape.depth.shape[0], : shape.depth.shape[1]]
        distance = np.hypot(x - columns[pick], y - rows[pick])
        return np.asarray(np.clip(radius * self.nucleus_px - distance + 0.5, 0, 1), np.float32)
