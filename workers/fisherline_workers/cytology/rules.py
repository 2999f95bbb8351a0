"""From the canonical values of a specimen's nuclei to a decision.

`Proportion` and `Mean` are the rules of Parui, Juetting and Burger, "Methods for classification
of two thyroid follicular tumour classes". `TwoLevel` is the model that their discussion proposes.
"""

from dataclasses import dataclass
from math import log, sqrt, tanh
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fisherline.domain.intervals import normal_quantile, wilson
from fisherline.domain.verdicts import Outcome
from fisherline_workers.stats.lda import Floats

CONFIDENCE = 0.9
SURE = 0.8  # the posterior that the two-level rule needs for either class
REJECT_BELOW = 0.55  # the posterior that a nucleus needs to count under the reject rule
_Z = normal_quantile(CONFIDENCE)


class Decision(NamedTuple):
    outcome: Outcome
    score: float  # 0..1, like the interval and the rule's threshold
    interval: tuple[float, float]


@dataclass(frozen=True, slots=True)
class Proportion:
    """The score is the share of positive nuclei among those classified."""

    threshold: float
    margin: float = 0.0  # nuclei this near the boundary are not classified

    def decide(self, values: Floats) -> Decision:
        positive, classified = count_positive(values, self.margin)
        score = positive / classified if classified else self.threshold
        return _by_interval(score, wilson(positive, classified, CONFIDENCE), self.threshold)


@dataclass(frozen=True, slots=True)
class Mean:
    """The score is the posterior of a nucleus that lies at the specimen's mean."""

    threshold: float
    distance: float  # between the class means

    def decide(self, values: Floats) -> Decision:
        mean = float(values.sum()) / len(values)
        centred = values - mean
        error = sqrt(float(centred @ centred) / (len(values) - 1) / len(values))
        return _by_interval(*_probabilities(mean, error, self.distance), self.threshold)


@dataclass(frozen=True, slots=True)
class TwoLevel:
    """The mean of n nuclei is normal about its class's mean, with variance between + within / n.

    The score is the posterior of the positive class, at equal priors.
    """

    threshold: float
    negative_mean: float
    positive_mean: float
    between: float
    within: float

    @classmethod
    def fit(
        cls, means: Floats, sizes: Floats, positive: NDArray[np.bool_], within: float
    ) -> "TwoLevel":
        """By the method of moments, from the means and sizes of specimens that were held out."""
        low, high = float(means[~positive].mean()), float(means[positive].mean())
        residuals = means - np.where(positive, high, low)
        variance = float(residuals @ residuals) / (len(means) - 2)
        return cls(SURE, low, high, max(variance - within * float((1 / sizes).mean()), 0.0), within)

    def separation(self, sizes: Floats) -> float:
        """How many standard deviations lie between the classes, for specimens of these sizes."""
        gap = max(self.positive_mean - self.negative_mean, 0.0)
        return gap and gap / sqrt(self.between + self.within * float((1 / sizes).mean()))

    def decide(self, values: Floats) -> Decision:
        sampling = self.within / len(values)
        # Classes that came out the wrong way round when held out are no evidence for either.
        gap = max(self.positive_mean - self.negative_mean, 0.0)
        slope = gap and gap / (self.between + sampling)
        middle = (self.negative_mean + self.positive_mean) / 2
        mean = float(values.sum()) / len(values)
        score, interval = _probabilities(mean - middle, sqrt(sampling), slope)
        if score >= self.threshold:
            return Decision(Outcome.FLAGGED, score, interval)
        outcome = Outcome.NOT_FLAGGED if score <= 1 - SURE else Outcome.UNCLEAR
        return Decision(outcome, score, interval)


Rule = Proportion | Mean | TwoLevel


def reject_margin(distance: float) -> float:
    """How far from the boundary a nucleus's posterior reaches `REJECT_BELOW`."""
    return log(REJECT_BELOW / (1 - REJECT_BELOW)) / distance if distance else 0.0


def count_positive(values: Floats, margin: float) -> tuple[int, int]:
    """How many nuclei are positive, and how many are classified at all."""
    positive = int(np.count_nonzero(values > margin))
    return positive, positive + int(np.count_nonzero(values < -margin))


def proportion_threshold(negative: tuple[int, int], positive: tuple[int, int]) -> float:
    """Where the sampling densities of the classes' proportions cross, between the two.

    Each class is (positive nuclei, classified nuclei). Where they do not cross there, the midpoint.
    """
    (low, low_variance), (high, high_variance) = _estimate(*negative), _estimate(*positive)
    gap = high - low
    # With u = t - low, equal densities mean a u² + 2 b u = c. This root is stable as a nears 0.
    a, b = 1 / low_variance - 1 / high_variance, gap / high_variance
    c = gap * b + log(high_variance / low_variance)
    crossing = c / (b + sqrt(max(b * b + a * c, 0.0))) if gap > 0 else 0.0
    return low + (crossing if 0 < crossing < gap else gap / 2)


def _estimate(positive: int, classified: int) -> tuple[float, float]:
    """A proportion and its variance. At 0 or 1 it would have none, so half a nucleus is added."""
    if 0 < positive < classified:
        share = positive / classified
    else:
        share = (positive + 0.5) / (classified + 1)
    return share, share * (1 - share) / max(classified, 1)


def _probabilities(value: float, error: float, slope: float) -> tuple[float, tuple[float, float]]:
    """A value and its confidence interval, on the scale where log odds = slope × value."""
    low, score, high = (0.5 + 0.5 * tanh(slope * (value + z * error) / 2) for z in (-_Z, 0, _Z))
    return score, (low, high)


def _by_interval(score: float, interval: tuple[float, float], threshold: float) -> Decision:
    if interval[0] > threshold:
        return Decision(Outcome.FLAGGED, score, interval)
    outcome = Outcome.NOT_FLAGGED if interval[1] < threshold else Outcome.UNCLEAR
    return Decision(outcome, score, interval)
