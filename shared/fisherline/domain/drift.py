"""Noticing that one device's verdicts under one model have changed.

Each signal has a cumulative sum (Page's CUSUM): the log likelihood ratio of "changed" against
"as in the reference", held at zero from below. It raises an alarm when it reaches its limit.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import accumulate
from math import log, sqrt
from typing import NamedTuple

from fisherline.domain.intervals import wilson
from fisherline.domain.rates import log_odds
from fisherline.domain.verdicts import Outcome

FIRST_REFERENCE_CASES = 300  # nothing is watched before there are this many
OWN_REFERENCE_CASES = 2000  # until then a newcomer is compared with the whole site
MAX_REFERENCE_CASES = 10_000  # from then on it stands still, so that slow drift shows too
BLOCK_CASES = 100
RECENT_BLOCKS = 3  # kept out of the reference, so that a change cannot hide in it

SCORE_BINS = 80
_LOG_ODDS_A_BIN = 0.25
_FLAGGED_ODDS_RATIO = 2.25  # the change that is looked for: 10% to 20%
_UNSUITABLE_ODDS_RATIO = 4.0  # a smaller change in so rare an event takes too long to show
_RANK_TILT = 1.5  # the same in scores: the shift of 0.44 SD that takes 10% to 20%
_LOWEST_RATE = 0.005  # or a reference with no such case would make the first few an alarm
_ONE_STANDARD_ERROR = 0.683  # the benefit of the doubt that an estimated reference gives


class Signal(StrEnum):
    MORE_FLAGGED = "more_flagged"
    FEWER_FLAGGED = "fewer_flagged"
    MORE_UNSUITABLE = "more_unsuitable"
    HIGHER_SCORES = "higher_scores"
    LOWER_SCORES = "lower_scores"
    NEW_DEVICE = "new_device"


# False alarms come at least e**limit cases apart. The first signal has the least evidence to work
# with and matters most, so it gets most of those that a site can bear.
LIMITS = {
    Signal.MORE_FLAGGED: 9.5,
    Signal.FEWER_FLAGGED: 11.0,
    Signal.MORE_UNSUITABLE: 10.0,
    Signal.HIGHER_SCORES: 15.0,
    Signal.LOWER_SCORES: 15.0,
}


class Case(NamedTuple):
    """All that drift knows of one."""

    flagged: bool
    score_bin: int | None  # None: unsuitable

    @classmethod
    def of(cls, outcome: str, score: float | None) -> "Case":
        if score is None:
            return cls(False, None)
        place = int(log_odds(score) // _LOG_ODDS_A_BIN) + SCORE_BINS // 2
        return cls(outcome == Outcome.FLAGGED, min(max(place, 0), SCORE_BINS - 1))


@dataclass(frozen=True)
class Counts:
    """A set of cases. `scores` counts the screened ones, in equal bins of log odds."""

    flagged: int = 0
    unsuitable: int = 0
    scores: tuple[int, ...] = (0,) * SCORE_BINS

    @classmethod
    def of(cls, cases: list[Case]) -> "Counts":
        scores = [0] * SCORE_BINS
        for case in cases:
            if case.score_bin is not None:
                scores[case.score_bin] += 1
        return cls(sum(case.flagged for case in cases), len(cases) - sum(scores), tuple(scores))

    def __add__(self, other: "Counts") -> "Counts":
        scores = tuple(a + b for a, b in zip(self.scores, other.scores, strict=True))
        return Counts(self.flagged + other.flagged, self.unsuitable + other.unsuitable, scores)

    @cached_property
    def screened(self) -> int:
        return sum(self.scores)

    @cached_property
    def cases(self) -> int:
        return self.screened + self.unsuitable

    @cached_property
    def ranks(self) -> list[float]:
        """For each bin, the share of these scores below it, with ties counting half."""
        totals = zip(accumulate(self.scores), self.scores, strict=True)
        return [(total - count / 2) / self.screened for total, count in totals]

    def evidence(self, case: Case) -> tuple[float, ...]:
        """What a case adds to each sum, in the order of `LIMITS`, with this as the reference."""
        more, fewer, unsuitable = self._rate_steps
        if case.score_bin is None or not self.screened:
            return 0.0, 0.0, unsuitable[case.score_bin is None], 0.0, 0.0
        # A rank is uniform, with variance 1/12, until scores shift.
        lean = _RANK_TILT * (self.ranks[case.score_bin] - 0.5)
        cost = _RANK_TILT**2 / 24 + _RANK_TILT / sqrt(12 * self.screened)
        return more[case.flagged], fewer[case.flagged], unsuitable[False], lean - cost, -lean - cost

    @cached_property
    def _rate_steps(self) -> tuple[tuple[float, float], ...]:
        low, high = wilson(self.flagged, self.screened, _ONE_STANDARD_ERROR)
        unsuitable = wilson(self.unsuitable, self.cases, _ONE_STANDARD_ERROR)[1]
        return (
            _steps(high, _FLAGGED_ODDS_RATIO),
            _steps(1 - low, _FLAGGED_ODDS_RATIO)[::-1],
            _steps(unsuitable, _UNSUITABLE_ODDS_RATIO),
        )


def _steps(rate: float, odds_ratio: float) -> tuple[float, float]:
    """The log likelihood ratio that a rate has risen, for a case without the event and with it."""
    miss = -log(1 + max(rate, _LOWEST_RATE) * (odds_ratio - 1))
    return miss, miss + log(odds_ratio)


@dataclass(slots=True)
class Watch:
    """The cases of one device under one model, or of all devices together."""

    borrows: bool = False  # it appeared when the site already had a reference
    reference: Counts = Counts()
    recent: list[Case] = field(default_factory=list)
    sums: list[float] = field(default_factory=lambda: [0.0] * len(LIMITS))
    raised: list[Signal] = field(default_factory=list)

    @property
    def is_ready(self) -> bool:
        return self.reference.cases >= FIRST_REFERENCE_CASES

    @property
    def is_borrowing(self) -> bool:
        return self.borrows and self.reference.cases < OWN_REFERENCE_CASES

    def add(self, case: Case, site: "Watch") -> list[Signal]:
        """Count a case here and for the site, and return the alarms that it raises."""
        standard = site if self.is_borrowing else self
        raised = self._weigh(standard.reference.evidence(case)) if standard.is_ready else []
        self._remember(case)
        if not self.raised:
            site._remember(case)
        return raised

    def _weigh(self, evidence: tuple[float, ...]) -> list[Signal]:
        raised = []
        for index, (signal, limit) in enumerate(LIMITS.items()):
            total = self.sums[index] + evidence[index]
            self.sums[index] = total if total > 0 else 0.0
            if total >= limit and signal not in self.raised:
                raised.append(signal)
        self.raised += raised
        return raised

    def _remember(self, case: Case) -> None:
        self.recent.append(case)
        kept_back = RECENT_BLOCKS if self.is_ready or self.borrows else 0
        if len(self.recent) >= (kept_back + 1) * BLOCK_CASES:
            if not self.raised and self.reference.cases < MAX_REFERENCE_CASES:
                self.reference += Counts.of(self.recent[:BLOCK_CASES])
            del self.recent[:BLOCK_CASES]

    def restarted(self, *, new_normal: bool) -> "Watch":
        """After an operator has dealt with its alarms."""
        return Watch() if new_normal else Watch(self.borrows, self.reference)
