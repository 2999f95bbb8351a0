"""What a benchmark reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One measurement, beside its peer's from the same run where there is one."""

    name: str
    ours: float
    unit: str
    peer: str | None = None
    theirs: float | None = None
