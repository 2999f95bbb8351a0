"""Fisher's linear discriminant for two classes, from scatter matrices that add up."""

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

    `a + b` is the scatter of both samples together (Chan, Golub and LeVeque 1979).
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
        count = self.count + other.count
        gap = other.mean - self.mean
        share = other.count / count
        matrix = self.matrix + other.matrix + np.outer(gap * (self.count * share), gap)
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


def fisher(
    negative: Scatter, positive: Scatter, *, shrinkage: float = 0.0, positive_prior: float = 0.5
) -> Discriminant:
    """Fit the discriminant of two classes that share a covariance. See `fisher_weights`."""
    covariance = (negative.matrix + positive.matrix) / max(negative.count + positive.count - 2, 1)
    weights = fisher_weights(covariance, negative.mean, positive.mean, shrinkage)
    low, high = float(weights @ negative.mean), float(weights @ positive.mean)
    bias = log(positive_prior / (1 - positive_prior)) - (low + high) / 2
    return Discriminant(weights, bias, sqrt(max(high - low, 0.0)))


def fisher_weights(
    covariance: Floats, negative_mean: Floats, positive_mean: Floats, shrinkage: float = 0.0
) -> Floats:
    """covariance⁻¹ × (positive mean − negative mean): (p, p), (p,) and (p,) to (p,).

    `shrinkage`, from 0 to 1, pulls the correlations towards zero, so it does not depend on the
    features' units. A feature that never varies gets no weight.
    """
    scale = inverse_spread(covariance.diagonal(), positive_mean)
    correlation = covariance * ((1 - shrinkage) * scale[:, None] * scale)
    correlation.flat[:: len(scale) + 1] = 1 + RIDGE
    weights: Floats = scale * np.linalg.solve(correlation, scale * (positive_mean - negative_mean))
    return weights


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
