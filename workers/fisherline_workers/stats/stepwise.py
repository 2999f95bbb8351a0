"""Stepwise selection of features on Wilks' lambda, by sweeping scatter matrices (Jennrich 1977)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from operator import add

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import fdtrc, fdtri

from fisherline_workers.stats.lda import Floats, Scatter, inverse_spread

SIGNIFICANCE = 0.005
TOLERANCE = 0.001
"""A feature may enter only if those already in leave this share of its variance unexplained."""


@dataclass(frozen=True, slots=True)
class Step:
    feature: int
    entered: bool  # false for a removal
    f: float  # to enter or to remove
    p_value: float
    wilks_lambda: float  # after the step


@dataclass(frozen=True, slots=True, eq=False)
class Selection:
    features: NDArray[np.intp]  # those left at the end, in ascending order
    _trace: Floats  # a row a step: feature, entered, F, its error degrees of freedom, lambda
    _classes: int

    @property
    def steps(self) -> list[Step]:
        return [
            Step(int(feature), bool(entered), f, float(fdtrc(self._classes - 1, freedom, f)), wilks)
            for feature, entered, f, freedom, wilks in self._trace.tolist()
        ]


def stepwise(
    classes: Sequence[Scatter], *, enter: float = SIGNIFICANCE, remove: float = SIGNIFICANCE
) -> Selection:
    """Select among the features of two or more classes.

    Each step removes the weakest feature if its F is no longer significant at `remove`, and
    otherwise adds the strongest if its F is significant at `enter`.
    """
    within = reduce(add, (each.matrix for each in classes))
    return stepwise_from(within, reduce(add, classes), len(classes), enter=enter, remove=remove)


def stepwise_from(
    within: Floats,
    total: Scatter,
    classes: int,
    *,
    enter: float = SIGNIFICANCE,
    remove: float = SIGNIFICANCE,
) -> Selection:
    """`stepwise`, given the pooled within-class scatter matrix (p, p) and the total scatter."""
    if remove < enter:
        raise ValueError("a feature could enter and be removed for ever: need remove >= enter")
    variance = within.diagonal()
    varies = inverse_spread(variance / total.count, total.mean) > 0
    freedom = total.count - classes - np.arange(len(within) + 1.0)  # by features already in
    chosen, trace = _select(
        within.copy(),
        total.matrix.copy(),
        np.where(varies, TOLERANCE * variance, np.inf),
        freedom,
        _critical_f(enter, classes - 1, freedom),
        _critical_f(remove, classes - 1, freedom),
        classes - 1,
    )
    return Selection(chosen.nonzero()[0], trace, classes)


def _critical_f(significance: float, effect: int, freedom: Floats) -> Floats:
    """Exact to 1,000 degrees of freedom, and to eight digits beyond; infinite below one."""
    critical: Floats = np.interp(freedom, *_f_table(significance, effect), left=np.inf)
    return critical


@cache
def _f_table(significance: float, effect: int) -> tuple[Floats, Floats]:
    freedom = np.concatenate([np.arange(1.0, 1000), 1 / np.linspace(1e-3**0.5, 1e-5, 4000) ** 2])
    return freedom, fdtri(effect, freedom, 1 - significance)


@njit(cache=True)
def _select(
    within: Floats,
    total: Floats,
    least_residual: Floats,
    freedom: Floats,
    f_enter: Floats,
    f_remove: Floats,
    effect: int,
) -> tuple[NDArray[np.bool_], Floats]:
    """With the chosen features swept, within / total on the diagonal is a partial lambda.

    For a chosen feature it is the inverse of the partial lambda.
    """
    count = len(within)
    chosen = np.zeros(count, np.bool_)
    trace = np.empty((4 * count, 5))
    steps, size, wilks = 0, 0, 1.0
    while steps < len(trace):
        weakest, least, strongest, most = -1, np.inf, -1, -np.inf
        for j in range(count):
            if chosen[j]:
                f = (within[j, j] / total[j, j] - 1) * freedom[size - 1] / effect
                if f < least:
                    weakest, least = j, f
            elif within[j, j] > least_residual[j]:
                f = (total[j, j] / within[j, j] - 1) * freedom[size] / effect
                # Of features that are the same but for rounding, the first one wins.
                if f * (1 - 1e-9) > most:
                    strongest, most = j, f
        if weakest >= 0 and least < f_remove[size - 1]:
            j, f, error, size = weakest, least, freedom[size - 1], size - 1
        elif most > f_enter[size]:
            j, f, error, size = strongest, most, freedom[size], size + 1
        else:
            break
        wilks *= within[j, j] / total[j, j]
        _sweep(within, j)
        _sweep(total, j)
        chosen[j] = not chosen[j]
        for column, value in enumerate((float(j), 1.0 if chosen[j] else 0.0, f, error, wilks)):
            trace[steps, column] = value
        steps += 1
    return chosen, trace[:steps]


@njit(cache=True)
def _sweep(matrix: Floats, j: int) -> None:
    """Goodnight's (1979) sweep, in place. Sweeping again undoes it."""
    pivot = matrix[j, j]
    row = np.empty(len(matrix))
    for k in range(len(matrix)):
        row[k] = matrix[j, k] / pivot
    for i in range(len(matrix)):
        factor = matrix[i, j]
        for k in range(len(matrix)):
            matrix[i, k] -= factor * row[k]
        matrix[i, j] = -factor / pivot
    for k in range(len(matrix)):
        matrix[j, k] = row[k]
    matrix[j, j] = 1 / pivot
