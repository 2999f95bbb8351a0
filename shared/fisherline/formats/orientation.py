"""How to turn a mammogram from the way that it is stored to the way that it is hung for reading.

A hung image has its head or lateral side up. A right breast has its chest wall on the right, and a
left breast on the left, so that a pair stands back to back.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from numpy.typing import NDArray

Value = TypeVar("Value")

FROM_ABOVE_OR_BELOW = ("CC", "XCC", "XCCL", "XCCM", "FB")
_STATED = re.compile(r"[AP][LRHF]{0,2}\\[LRHF][APLRHF]{0,2}")


@dataclass(frozen=True, slots=True)
class Turn:
    """One of the eight ways to rotate and flip an image. Its steps are taken in this order."""

    transposed: bool = False
    mirrored: bool = False  # left and right change places
    flipped: bool = False  # top and bottom change places

    @property
    def back(self) -> "Turn":
        """The turn that undoes this one."""
        return Turn(self.transposed, *self.sizes(self.mirrored, self.flipped))

    def sizes(self, across: Value, down: Value) -> tuple[Value, Value]:
        """What a width and a height, or a pixel's two sides, become."""
        return (down, across) if self.transposed else (across, down)

    def pixels(self, image: "NDArray[Any]") -> "NDArray[Any]":
        """A view of (rows, columns), not a copy."""
        turned = image.swapaxes(0, 1) if self.transposed else image
        return turned[:: -1 if self.flipped else 1, :: -1 if self.mirrored else 1]

    def point(self, x: float, y: float, right: float, bottom: float) -> tuple[float, float]:
        """Where a point goes, of an image that reaches from (0, 0) to (`right`, `bottom`)."""
        (x, y), (right, bottom) = self.sizes(x, y), self.sizes(right, bottom)
        return right - x if self.mirrored else x, bottom - y if self.flipped else y


def stated_orientation(values: Sequence[str]) -> list[str] | None:
    """Patient Orientation (PS3.3 C.7.6.1.1.1), unless it is absent or not that of a mammogram.

    Its two values are the patient's directions toward the image's right and toward its bottom.
    """
    stated = [each.strip().upper() for each in values]
    is_usable = any(_STATED.fullmatch("\\".join(each)) for each in (stated, stated[::-1]))
    return stated if is_usable and len(stated) == 2 else None


def hanging_turn(orientation: Sequence[str] | None, side: str | None, view: str | None) -> Turn:
    """`orientation` is from `stated_orientation`. What is not stated stays as it is stored."""
    if not orientation:
        return Turn()
    transposed = orientation[1][0] in "AP"
    right, down = Turn(transposed).sizes(*orientation)
    # An oblique direction has two letters. The view says which of them decides.
    wanted = "LR" if view in FROM_ABOVE_OR_BELOW else "HF"
    lowest = next((letter for letter in down if letter in wanted), down[0])
    mirrored = (side, right[0]) in (("R", "A"), ("L", "P"))
    return Turn(transposed, mirrored, flipped=lowest in ("H", side))
