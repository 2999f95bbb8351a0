"""Forward selection of features by the training accuracy of Fisher's discriminant."""

import numpy as np
from numpy.typing import NDArray

from fisherline_workers.stats.lda import Floats, Scatter

TOLERANCE = 1e-8
"""A feature is passed over once the chosen ones explain all but this share of its variance."""


def select_greedily(rows: Floats, positive: NDArray[np.bool_], count: int) -> list[int]:
    """Up to `count` columns of `rows` (n, p), each the one that then classifies most rows rightly.

    Priors are the classes' shares, and ties go to the first column. No LDA is ever refitted: the
    chosen features are swept out of the others within classes (Gram-Schmidt), after which adding a
    feature adds one term to each row's log odds. So a step costs O(np) for all candidates together.
    """
    negatives, positives = Scatter.of(rows[~positive]), Scatter.of(rows[positive])
    covariance = (negatives.matrix + positives.matrix) / (len(rows) - 2)
    least_variance = TOLERANCE * covariance.diagonal()
    gap = positives.mean - negatives.mean
    # Signed so that a row is classified rightly when its log odds are above zero.
    sign = np.where(positive, 1.0, -1.0)
    residuals = np.ascontiguousarray((rows - (positives.mean + negatives.mean) / 2).T * sign)
    log_odds = sign * np.log(positives.count / negatives.count)
    chosen: list[int] = []
    while len(chosen) < count and (usable := covariance.diagonal() > least_variance).any():
        weights = gap / np.where(usable, covariance.diagonal(), np.inf)
        right = np.count_nonzero(residuals * weights[:, None] > -log_odds, axis=1)
        best = int(np.where(usable, right, -1).argmax())
        chosen.append(best)
        log_odds = log_odds + weights[best] * residuals[best]
        slopes = covariance[best] / covariance[best, best]
        residuals -= np.outer(slopes, residuals[best])
        gap = gap - slopes * gap[best]
        covariance = covariance - np.outer(slopes, covariance[best])
    return chosen
