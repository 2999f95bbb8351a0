"""Pooled nuclei of many specimens, and the canonical variable that is fitted to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from fisherline_workers.cytology.classifier import Canonical
from fisherline_workers.stats.lda import Floats, Scatter, fisher_weights
from fisherline_workers.stats.stepwise import Selection, stepwise_from

MAX_WEIGHT = 500
"""A specimen weighs as much as its nuclei, up to this many, so that no one slide sets the model."""


@dataclass(frozen=True, slots=True, eq=False)
class Pool:
    """What a fit needs to know of some specimens. Pools add, so no fit goes back to the nuclei.

    They are never subtracted: what a held-out specimen leaves behind as rounding error can
    swamp a feature, or pass for one.
    """

    counts: tuple[int, int]  # nuclei of the negative and of the positive class
    means: Floats  # (2, p)
    within: Floats  # (p, p): scatter of nuclei about their specimen's mean
    between: Floats  # (p, p): scatter of specimens' means, once a nucleus, about their class's
    freedom: float  # of `within`

    @classmethod
    def of(cls, nuclei: Scatter, positive: bool) -> "Pool":
        """One specimen."""
        count = min(nuclei.count, MAX_WEIGHT)
        weight = count / nuclei.count
        return cls(
            (0, count) if positive else (count, 0),
            np.outer([not positive, positive], nuclei.mean),
            weight * nuclei.matrix,
            np.broadcast_to(0.0, nuclei.matrix.shape),
            weight * (nuclei.count - 1),
        )

    @classmethod
    def empty(cls, features: int) -> "Pool":
        nothing = np.broadcast_to(0.0, (features, features))
        return cls((0, 0), np.zeros((2, features)), nothing, nothing, 0.0)

    def __add__(self, other: "Pool") -> "Pool":
        (a, b), (c, d) = self.counts, other.counts
        gaps = other.means - self.means
        moves = gaps * np.array([[c / (a + c or 1)], [d / (b + d or 1)]])
        between = (moves.T * self.counts) @ gaps
        between += self.between
        between += other.between
        within = self.within + other.within
        freedom = self.freedom + other.freedom
        return Pool((a + c, b + d), self.means + moves, within, between, freedom)

    @property
    def spread(self) -> Floats:
        """(p,): each feature's standard deviation within a class."""
        spread: Floats = np.sqrt(
            (self.within.diagonal() + self.between.diagonal()) / sum(self.counts)
        )
        return spread

    def select(self) -> Selection:
        """Stepwise selection among the features of the pooled nuclei."""
        (negatives, positives), count = self.counts, sum(self.counts)
        gap = self.means[1] - self.means[0]
        pooled = self.within + self.between
        scatter = pooled + gap[:, None] * (gap * (negatives * positives / count))
        total = Scatter(count, self.means[0] + gap * (positives / count), scatter)
        return stepwise_from(pooled, total, classes=2)


@dataclass(frozen=True, slots=True)
class Fitting:
    """How a canonical variable is fitted. The defaults give the paper's."""

    stepwise: bool = True
    between_weight: float = 1.0  # how many times the scatter between specimens counts
    shrinkage: float = 0.0  # of the correlations; it is scaled by features / (features + nuclei)

    def __call__(self, pool: Pool) -> Canonical:
        nothing = Canonical(np.zeros(0, np.intp), np.zeros(0), 0.0, 0.0)
        if not all(pool.counts):
            return nothing
        features = pool.select().features if self.stepwise else np.arange(len(pool.within))
        within = pool.within.take(features, 0).take(features, 1)
        between = pool.between.take(features, 0).take(features, 1)
        negative, positive = pool.means.take(features, 1)
        freedom = max(sum(pool.counts) - 2, 1)
        covariance = (within + self.between_weight * between) / freedom
        shrinkage = self.shrinkage * len(features) / (len(features) + sum(pool.counts))
        weights = fisher_weights(covariance, negative, positive, shrinkage)
        variance = float(weights @ (within + between) @ weights) / freedom
        if variance <= 0:
            return nothing
        weights /= variance**0.5
        low, high = float(weights @ negative), float(weights @ positive)
        return Canonical(features, weights, -(low + high) / 2, high - low)


def all_but_one(pools: Sequence[Pool], empty: Pool) -> Iterator[Pool]:
    """For each pool in turn, the sum of the others: what comes before plus what comes after."""
    after = list(accumulate(reversed(pools[1:]), initial=empty))
    before = accumulate(pools[:-1], initial=empty)
    return (each + after.pop() for each in before)
