"""ROC curves, and intervals that allow for several exams of one patient.

Arrays have one entry an exam. `patients` holds small whole numbers, equal for one patient's exams.
"""

from math import exp, log, sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fisherline.domain.intervals import normal_quantile, wilson
from fisherline.domain.rates import Rate, rate

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]


def roc_counts(scores: ArrayLike, positive: ArrayLike) -> tuple[Indices, Indices, Floats]:
    """The negatives and positives with `score >= threshold`, and the falling thresholds.

    The first threshold is infinite and has no exams. Equal scores are never parted.
    """
    truth = np.asarray(positive, dtype=bool)
    thresholds, rank = np.unique(np.asarray(scores, dtype=np.float64), return_inverse=True)
    false, true = (
        np.bincount(rank[members], minlength=len(thresholds) + 1)[::-1].cumsum()
        for members in (~truth, truth)
    )
    return false, true, np.append(thresholds, np.inf)[::-1]


def auc_with_interval(
    scores: Floats, positive: Flags, patients: Indices
) -> tuple[float, float, float]:
    """The AUC, ties counting half, and its 95% limits. Both classes must be present.

    The variance is Obuchowski's (1997) for clustered data, which is DeLong's when each patient has
    one exam. The limits are taken on the logit scale. A sample that shows no variance gets
    Newcombe's interval.
    """
    placements = _placements(scores, positive)
    area = round(float(placements[positive].mean()), 12)
    variance = _variance(placements - area, positive, patients)
    with_cancer, without = (_distinct(patients[each]) for each in (positive, ~positive))
    if variance < 1e-18:
        return area, *auc_score_interval(area, without, with_cancer)
    reach = normal_quantile(0.95) * sqrt(variance) / (area * (1 - area))
    centre = log(area / (1 - area))
    return area, 1 / (1 + exp(reach - centre)), 1 / (1 + exp(-reach - centre))


def auc_difference(
    scores: Floats, others: Floats, positive: Flags, patients: Indices
) -> tuple[float, tuple[float, float] | None]:
    """The AUC of `scores` minus that of `others` on the same exams, and its 95% limits.

    The variance is the paired form of `auc_with_interval`'s. Without any, there are no limits.
    """
    placements = _placements(scores, positive) - _placements(others, positive)
    difference = round(float(placements[positive].mean()), 12)
    variance = _variance(placements - difference, positive, patients)
    if variance < 1e-18:
        return difference, None
    reach = normal_quantile(0.95) * sqrt(variance)
    return difference, (max(difference - reach, -1.0), min(difference + reach, 1.0))


def auc_score_interval(
    area: float, negatives: int, positives: int, confidence: float = 0.95
) -> tuple[float, float]:
    """Newcombe's (2006) score interval: the true AUCs from which `area` is not too far.

    Unlike a bootstrap, it keeps a width when a small sample happens to separate perfectly.
    """
    true = np.linspace(0, 1, 10_001)
    shape = (1 - true) / (2 - true) + true / (1 + true)
    variance = true * (1 - true) * (1 + ((negatives + positives) / 2 - 1) * shape)
    reach = normal_quantile(confidence) * np.sqrt(variance / (negatives * positives))
    near = np.append(true[np.abs(true - area) <= reach], area)
    return float(near.min()), float(near.max())


def share_of(counted: Flags, among: Flags, patients: Indices) -> Rate:
    """With Wilson's interval, for a sample that is smaller by the design effect of its patients."""
    hits, who = counted[among], patients[among]
    count, total = int(hits.sum()), len(hits)
    distinct = _distinct(who)
    if distinct == total:
        return rate(count, total)
    share, effective = count / total, float(distinct)
    if 0 < share < 1:
        residuals = np.bincount(who, hits - share)
        effective = total / max(1.0, _dot(residuals, residuals) / (total * share * (1 - share)))
    return Rate(count, total, share, *wilson(share * effective, effective))


def _placements(scores: Floats, positive: Flags) -> Floats:
    """For each exam, the share of the other class with which it is in the right order."""
    placements = np.empty(len(scores))
    placements[positive] = _share_below(scores[positive], scores[~positive])
    placements[~positive] = 1 - _share_below(scores[~positive], scores[positive])
    return placements


def _variance(centred: Floats, positive: Flags, patients: Indices) -> float:
    """Of a mean of placements. It is 0 if a class has a single patient."""
    with_cancer, without = (_distinct(patients[each]) for each in (positive, ~positive))
    if min(with_cancer, without) < 2:
        return 0.0
    first, second = (
        np.bincount(patients[each], centred[each], patients.max() + 1) / each.sum()
        for each in (positive, ~positive)
    )
    everyone = _distinct(patients)
    return (
        _dot(first, first) * with_cancer / (with_cancer - 1)
        + _dot(second, second) * without / (without - 1)
        + 2 * _dot(first, second) * everyone / (everyone - 1)
    )


def _dot(one: ArrayLike, other: ArrayLike) -> float:
    """Not `@`: on a busy machine, waking the threads of BLAS takes far longer than the sum."""
    return float(np.multiply(one, other).sum())


def _distinct(patients: Indices) -> int:
    return int(np.count_nonzero(np.bincount(patients)))


def _share_below(values: Floats, others: Floats) -> Floats:
    """For each value, the share of `others` below it. An equal one counts half."""
    ordered = np.sort(others)
    twice = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    return twice / (2 * len(ordered))
