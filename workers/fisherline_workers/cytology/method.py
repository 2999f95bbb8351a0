"""The choices that a user has in how specimens are decided and validated."""

from enum import StrEnum


class RuleName(StrEnum):
    TWO_LEVEL = "two-level"
    PROPORTION = "proportion"
    PROPORTION_REJECT = "proportion-reject"
    MEAN = "mean"


class Protocol(StrEnum):
    NESTED = "nested"  # everything is fitted again without the held-out patient
    PAPER = "paper"  # features and the canonical variable are fitted once, on all specimens
