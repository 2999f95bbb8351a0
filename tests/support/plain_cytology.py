"""Nested validation the plain way: every fit starts again from the nuclei.

It shares only constants and the deal of the inner folds with the product. It is the tests' oracle
and the benchmark's peer, so it is simple but not slow on purpose.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, fdtrc, logit

from fisherline_workers.cytology.learning import BETWEEN_WEIGHT, SHRINKAGE, folds
from fisherline_workers.stats.stepwise import SIGNIFICANCE, TOLERANCE


def plain_score(cohort, index, rule, seed=0):
    """The score of one specimen, and the threshold for it, from a fit without its patient."""
    specimens, held = cohort.specimens, cohort.specimens[index]
    training = [each for each in specimens if each.patient != held.patient]
    if rule == "two-level":
        fold_of = dict(zip(specimens, folds(cohort, seed)[1], strict=True))
        return _posterior(held.cells, training, fold_of), 0.8
    ((project, distance),) = _canonicals(training, two_level=False)
    values = project(held.cells)
    if rule == "mean":
        return expit(distance * values.mean()), 0.5
    margin = logit(0.55) / distance if rule == "proportion-reject" else 0
    classes = [
        np.concatenate([project(s.cells) for s in training if s.positive == c]) for c in (0, 1)
    ]
    (low, lows), (high, highs) = (_proportion(each, margin) for each in classes)

    def log_density(t, share, count):
        variance = share * (1 - share) / count
        return -((t - share) ** 2) / variance - np.log(variance)

    crossing = brentq(lambda t: log_density(t, low, lows) - log_density(t, high, highs), low, high)
    return _proportion(values, margin)[0], crossing


def _proportion(values, margin):
    classified = values[np.abs(values) > margin]
    return np.mean(classified > 0), len(classified)


def _posterior(cells, training, fold_of):
    held_out = {}, {}
    for fold in {fold_of[each] for each in training}:
        canonicals = _canonicals([s for s in training if fold_of[s] != fold], two_level=True)
        for values, (project, _) in zip(held_out, canonicals, strict=True):
            values |= {s: project(s.cells) for s in training if fold_of[s] == fold}
    calibrations = [_calibration(each) for each in held_out]
    best = np.argmax([separation for separation, *_ in calibrations])
    _, gap, middle, between, within = calibrations[best]
    project, _ = _canonicals(training, two_level=True)[best]
    return expit(gap * (project(cells).mean() - middle) / (between + within / len(cells)))


def _calibration(held_out):
    sizes = np.array([len(each) for each in held_out.values()])
    means = np.array([each.mean() for each in held_out.values()])
    positive = np.array([each.positive for each in held_out])
    within = sum(len(each) * each.var() for each in held_out.values()) / (sizes - 1).sum()
    low, high = means[~positive].mean(), means[positive].mean()
    variance = ((means - np.where(positive, high, low)) ** 2).sum() / (len(means) - 2)
    sampling, gap = within * np.mean(1 / sizes), max(high - low, 0)
    between = max(variance - sampling, 0)
    return gap / np.sqrt(between + sampling), gap, (low + high) / 2, between, within


def _canonicals(training, two_level):
    """The paper's canonical variable, or else the two that the two-level rule chooses between."""
    groups = [[each.cells for each in training if each.positive == c] for c in (False, True)]
    classes = [np.concatenate(group) for group in groups]
    means = [each.mean(axis=0) for each in classes]
    centred = [each - mean for each, mean in zip(classes, means, strict=True)]
    pooled = sum(each.T @ each for each in centred)
    negatives, positives = map(len, classes)
    count, gap = negatives + positives, means[1] - means[0]
    chosen = _stepwise(pooled, pooled + np.outer(gap, gap) * negatives * positives / count, count)

    def fit(covariance, features):
        weights = np.zeros(len(gap))
        weights[features] = np.linalg.solve(covariance[np.ix_(features, features)], gap[features])
        weights /= np.sqrt(weights @ pooled @ weights / (count - 2))
        middle = weights @ (means[0] + means[1]) / 2
        return lambda cells: cells @ weights - middle, weights @ gap

    if not two_level:
        return [fit(pooled, chosen)]
    offsets = np.array(
        [
            np.sqrt(len(cells)) * (cells.mean(axis=0) - mean)
            for group, mean in zip(groups, means, strict=True)
            for cells in group
        ]
    )
    covariance = pooled + (BETWEEN_WEIGHT - 1) * offsets.T @ offsets
    shrinkage = SHRINKAGE * len(gap) / (len(gap) + count)
    shrunk = (1 - shrinkage) * covariance + shrinkage * np.diag(np.diag(covariance))
    return [fit(covariance, chosen), fit(shrunk, np.arange(len(gap)))]


def _stepwise(within, total, count):
    chosen = []
    while True:
        inverses = [np.linalg.inv(each[np.ix_(chosen, chosen)]) for each in (within, total)]
        freedom = count - 2 - len(chosen)
        to_remove = (np.diag(inverses[0]) / np.diag(inverses[1]) - 1) * (freedom + 1)
        if chosen and fdtrc(1, freedom + 1, max(to_remove.min(), 0)) > SIGNIFICANCE:
            del chosen[to_remove.argmin()]
            continue
        left_within, left_total = (
            np.diag(each) - (each[chosen] * (inverse @ each[chosen])).sum(axis=0)
            for each, inverse in zip((within, total), inverses, strict=True)
        )
        free = np.flatnonzero(left_within > TOLERANCE * np.diag(within))
        to_enter = (left_total[free] / left_within[free] - 1) * freedom
        if not len(free) or fdtrc(1, freedom, to_enter.max()) >= SIGNIFICANCE:
            return chosen
        chosen.append(free[to_enter.argmax()])
