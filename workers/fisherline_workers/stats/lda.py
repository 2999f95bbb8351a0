"""Fisher's linear discriminant for two classes, from scatter matrices that add and subtract."""

from dataclasses import dataclass
from math import log, sqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

RIDGE = 1e-10
"""Added to the diagonal of a correlation matrix, so that collinear features share one weight."""


@dataclass(frozen=True, slots=True, eq=False)
class Scatter:
    """All that LDA needs to know of a sample of `count` rows of p features.

    `a + b` is the scatter of both samples together and `a - b` that of `a` without its part `b`
    (Chan, Golub and LeVeque 1979), so holding rows out needs no pass over the others.
    """

    count: int
    mean: Floats  # (p,)
    matrix: Floats  # (p, p): sums of squares and products about the mean

    @classmethod
    def of(cls, rows: NDArray[Any]) -> "Scatter":
        """From one or more rows, (n, p)."""
        mean = rows.mean(axis=0, dtype=np.float64)
        centred = rows - mean
        return cls(len(rows), mean, centred.T @ centred)

    def __add__(self, other: "Scatter") -> "Scatter":
        return self._joined(other, 1)

    def __sub__(self, other: "Scatter") -> "Scatter":
        return self._joined(other, -1)

    def _joined(self, other: "Scatter", sign: int) -> "Scatter":
        count = self.count + sign * other.count
        gap = other.mean - self.mean
        share = sign * other.count / count
        matrix = self.matrix + sign * other.matrix + np.outer(gap * (self.count * share), gap)
        return Scatter(count, self.mean + share * gap, matrix)

    def take(self, features: ArrayLike) -> "Scatter":
        """The scatter of the features at these indices."""
        index = np.asarray(features, dtype=np.intp)
        return Scatter(self.count, self.mean[index], self.matrix[np.ix_(index, index)])


@dataclass(frozen=True, slots=True, eq=False)
class Discriminant:
    """The log odds of the positive class, as a linear function of the features."""

    weights: Floats  # (p,)
    bias: float
    distance: float  # Mahalanobis, between the class means

    def log_odds(self, rows: NDArray[Any]) -> Floats:
        """(n, p) to (n,)."""
        odds: Floats = rows @ self.weights + self.bias
        return odds

    def posterior(self, rows: NDArray[Any]) -> Floats:
        return logistic(self.log_odds(rows))


def fisher(
    negative: Scatter, positive: Scatter, *, shrinkage: float = 0.0, positive_prior: float = 0.5
) -> Discriminant:
    """Fit weights = pooled covariance⁻¹ × (positive mean − negative mean).

    `shrinkage`, from 0 to 1, pulls the correlations towards zero, so it does not depend on the
    features' units. A feature that never varies gets no weight.
    """
    covariance = (negative.matrix + positive.matrix) / max(negative.count + positive.count - 2, 1)
    gap = positive.mean - negative.mean
    middle = (positive.mean + negative.mean) / 2
    scale = inverse_spread(covariance.diagonal(), middle)
    correlation = (1 - shrinkage) * covariance * np.outer(scale, scale)
    np.fill_diagonal(correlation, 1 + RIDGE)
    weights = scale * np.linalg.solve(correlation, scale * gap)
    bias = log(positive_prior / (1 - positive_prior)) - float(weights @ middle)
    return Discriminant(weights, bias, sqrt(max(float(weights @ gap), 0.0)))


def fit_lda(
    rows: NDArray[Any],
    positive: NDArray[np.bool_],
    *,
    shrinkage: float = 0.0,
    positive_prior: float = 0.5,
) -> Discriminant:
    """`fisher` on rows (n, p) and their classes (n,), of which both must occur."""
    classes = Scatter.of(rows[~positive]), Scatter.of(rows[positive])
    return fisher(*classes, shrinkage=shrinkage, positive_prior=positive_prior)


def inverse_spread(variance: Floats, mean: Floats) -> Floats:
    """1 / standard deviation, or 0 where the variance is no more than the mean's rounding error."""
    varies = variance > (1e-12 * mean) ** 2
    return np.where(varies, 1 / np.sqrt(np.where(varies, variance, 1.0)), 0.0)


def logistic(log_odds: ArrayLike) -> Floats:
    """Log odds to probability, without overflow."""
    probability: Floats = np.exp(-np.logaddexp(0.0, -np.asarray(log_odds, dtype=np.float64)))
    return probability
