"""A share of cases, with its interval."""

from dataclasses import dataclass
from math import log

from fisherline.domain.intervals import wilson


@dataclass(frozen=True, slots=True)
class Rate:
    count: int
    of: int
    value: float | None  # None when there are no cases
    low: float  # Wilson's 95% interval
    high: float

    def __str__(self) -> str:
        if self.value is None:
            return "no cases"
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"


def rate(count: int, of: int) -> Rate:
    return Rate(count, of, count / of if of else None, *wilson(count, of))


def log_odds(score: float) -> float:
    """Within ±9.2, beyond which a score has been rounded too much to tell."""
    return log((score + 1e-4) / (1 - score + 1e-4))
