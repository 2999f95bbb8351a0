"""A share of cases, with its interval."""

from dataclasses import dataclass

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
