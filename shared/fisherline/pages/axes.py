"""Where a value falls on a chart, and which values get a tick."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

TICKS_WANTED = 6


@dataclass(frozen=True)
class Axis:
    """An end left as None fits the data. Values beyond a stated end are drawn at that end."""

    label: str
    low: float | None = None
    high: float | None = None
    log: bool = False
    percent: bool = False  # values are shares, and ticks read 0% to 100%
    ticks: tuple[float, ...] = ()  # round numbers unless given


@dataclass(frozen=True)
class Scale:
    """An axis fitted to its data and laid between two coordinates of the drawing."""

    axis: Axis
    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        warp = math.log if self.axis.log else float
        within = min(max(value, self.low), self.high)
        share = (warp(within) - warp(self.low)) / (warp(self.high) - warp(self.low))
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> list[tuple[float, str]]:
        """Each tick's coordinate and text."""
        slack = (self.high - self.low) * 1e-9
        return [
            (self(value), self._text(value))
            for value in self.axis.ticks or self._round_values()
            if self.low - slack <= value <= self.high + slack
        ]

    def _text(self, value: float) -> str:
        text = f"{value * 100:z.6g}%" if self.axis.percent else f"{value:z,.8g}"
        return text.replace("-", "−")

    def _round_values(self) -> list[float]:
        if self.axis.log:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            leading = (1, 2, 5) if len(powers) <= 5 else (1,)
            return [digit * 10.0**power for power in powers for digit in leading]
        step = _round_step(self.high - self.low)
        first, last = math.floor(self.low / step), math.ceil(self.high / step)
        return [index * step for index in range(first, last + 1)]


def fit(axis: Axis, values: Iterable[float], start: float, end: float) -> Scale:
    usable = [float(v) for v in values if math.isfinite(v) and (v > 0 or not axis.log)]
    low = min(usable, default=float(axis.log)) if axis.low is None else axis.low
    high = max(usable, default=low) if axis.high is None else axis.high
    if high <= low:
        high = low * 10 if axis.log else low + max(1, abs(low))
    if not axis.log:
        step = _round_step(high - low)
        low = math.floor(low / step) * step if axis.low is None else low
        high = math.ceil(high / step) * step if axis.high is None else high
    return Scale(axis, low, high, start, end)


def _round_step(span: float) -> float:
    rough = span / TICKS_WANTED
    power = 10.0 ** math.floor(math.log10(rough))
    return next(digit * power for digit in (1, 2, 5, 10) if digit * power >= rough)
