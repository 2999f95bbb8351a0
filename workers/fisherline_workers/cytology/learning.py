"""Fitting a classifier to a cohort, and to the cohort without each of its patients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fisherline_workers.cytology.classifier import Assessment, Canonical, Classifier, Limits
from fisherline_workers.cytology.cohort import Cohort
from fisherline_workers.cytology.method import RuleName
from fisherline_workers.cytology.pools import Fitting, Pool, all_but_one
from fisherline_workers.cytology.rules import Mean, Proportion, Rule, TwoLevel, reject_margin
from fisherline_workers.stats.lda import Floats, Scatter
from fisherline_workers.stats.validation import Indices, grouped_folds

BETWEEN_WEIGHT = 5.0
"""For the two-level rule. Averaging nuclei removes their own scatter but not their specimen's.

With endless specimens the best weight would be the number of nuclei in one. With a few dozen,
the scatter between them is known too roughly for that, so it is shrunk towards the nuclei's.
"""

MAX_OUTER_FOLDS = 500  # more patients than this are held out a few at a time
MAX_SINGLE_INNER_FOLDS = 40  # up to here the inner loop also holds out one patient at a time
INNER_FOLDS = 10
MIN_CELLS_RANGE = (5, 20)
MEAN_MARGIN_SD = 4.0
CELL_MARGIN_SD = 0.5


@dataclass(frozen=True, slots=True, eq=False)
class _Part:
    """Specimens that are held out together."""

    members: Indices
    pool: Pool


class Learner:
    """Fits one rule to a cohort or to parts of it, from sums over each specimen's nuclei."""

    def __init__(
        self, cohort: Cohort, rule: RuleName, *, stepwise: bool = True, seed: int = 0
    ) -> None:
        self.cohort = cohort
        self.rule = rule
        self._fitting = Fitting(stepwise, BETWEEN_WEIGHT if rule is RuleName.TWO_LEVEL else 1.0)
        self._empty = Pool.empty(len(cohort.names))
        self._specimens = [each for each in cohort.specimens if len(each.cells)]
        self._positive = np.array([each.positive for each in self._specimens])
        self._sizes = np.array([len(each.cells) for each in self._specimens], dtype=np.float64)
        self._means = np.array([each.cells.mean(axis=0) for each in self._specimens])
        self._least = np.array([each.cells.min(axis=0) for each in self._specimens])
        self._most = np.array([each.cells.max(axis=0) for each in self._specimens])
        self._outer, self._inner = folds([each.patient for each in self._specimens], seed)

    def fit(self) -> Classifier:
        """The classifier of the whole cohort."""
        return self._classifier(self.pool, self._parts)

    def held_out(self) -> list[Assessment]:
        """Each specimen's assessment by a classifier that owes nothing to its patient."""
        found = {}
        for members, classifier in self._outer_classifiers():
            for specimen in (self._specimens[each] for each in members):
                found[specimen.key] = classifier.assess(specimen.cells)
        # A specimen without nuclei is unsuitable to any classifier.
        return [found.get(s.key) or classifier.assess(s.cells) for s in self.cohort.specimens]

    def held_out_means(self) -> Floats:
        """Each specimen's mean on a canonical variable that was fitted without its inner fold."""
        means, _ = self._crossed(self._parts)
        return means[np.argsort(np.concatenate([part.members for part in self._parts]))]

    @cached_property
    def pool(self) -> Pool:
        return sum((part.pool for part in self._parts), self._empty)

    @cached_property
    def _parts(self) -> list[_Part]:
        groups = (np.flatnonzero(self._inner == fold) for fold in np.unique(self._inner))
        return [_Part(members, self._pooled(members)) for members in groups]

    def _pooled(self, members: Indices) -> Pool:
        specimens = (self._specimens[each] for each in members)
        return sum((Pool.of(Scatter.of(s.cells), s.positive) for s in specimens), self._empty)

    def _outer_classifiers(self) -> Iterator[tuple[Indices, Classifier]]:
        """Holding a patient out changes one inner fold. The others are used as they are."""
        rests = all_but_one([part.pool for part in self._parts], self._empty)
        for part, rest in zip(self._parts, rests, strict=True):
            others = [each for each in self._parts if each is not part]
            outer = self._outer[part.members]
            masks = [outer == fold for fold in np.unique(outer)]
            remainders = all_but_one([self._pooled(part.members[m]) for m in masks], self._empty)
            for out, remainder in zip(masks, remainders, strict=True):
                parts = others if out.all() else [*others, _Part(part.members[~out], remainder)]
                yield part.members[out], self._classifier(rest + remainder, parts)

    def _classifier(self, pool: Pool, parts: Sequence[_Part]) -> Classifier:
        canonical = self._fitting(pool)
        members = np.concatenate([part.members for part in parts])
        rule = self._rule(canonical, parts, members)
        limits = self._limits(canonical.features, pool, members)
        return Classifier(self.cohort.names, canonical, rule, limits)

    def _rule(self, canonical: Canonical, parts: Sequence[_Part], members: Indices) -> Rule:
        if self.rule is RuleName.TWO_LEVEL:
            means, within = self._crossed(parts)
            return TwoLevel.fit(means, self._sizes[members], self._positive[members], within)
        if self.rule is RuleName.MEAN:
            return Mean(0.5, canonical.distance)
        cells, owner = self._all_cells
        values = cells @ self._all_weights(canonical) + canonical.offset
        training = np.bincount(members, minlength=len(self._specimens)) > 0
        negative = values[(training & ~self._positive)[owner]]
        positive = values[(training & self._positive)[owner]]
        rejects = self.rule is RuleName.PROPORTION_REJECT
        margin = reject_margin(canonical.distance) if rejects else 0.0
        return Proportion.fit(negative, positive, margin)

    @cached_property
    def _all_cells(self) -> tuple[Floats, Indices]:
        owner = np.repeat(np.arange(len(self._specimens)), self._sizes.astype(np.intp))
        return np.concatenate([each.cells for each in self._specimens]), owner

    def _crossed(self, parts: Sequence[_Part]) -> tuple[Floats, float]:
        """The inner loop: each part's specimen means, and the variance about them, held out."""
        means, squares = [], 0.0
        rests = all_but_one([part.pool for part in parts], self._empty)
        for part, rest in zip(parts, rests, strict=True):
            canonical = self._fitting(rest)
            weights = self._all_weights(canonical)
            means.append(self._means[part.members] @ weights + canonical.offset)
            squares += float(weights @ part.pool.within @ weights)
        return np.concatenate(means), squares / (sum(part.pool.freedom for part in parts) or 1)

    def _all_weights(self, canonical: Canonical) -> Floats:
        """With zeros for unused features, which is quicker than picking out the others."""
        weights = np.zeros(len(self.cohort.names))
        weights[canonical.features] = canonical.weights
        return weights

    def _limits(self, features: Indices, pool: Pool, members: Indices) -> Limits:
        """A nucleus may stray a whole range beyond those seen; a specimen's mean far less."""
        least = self._least[members].min(axis=0)[features]
        most = self._most[members].max(axis=0)[features]
        means = self._means[members][:, features]
        spread = pool.spread[features]
        low = np.maximum(means.min(0) - MEAN_MARGIN_SD * spread, least - CELL_MARGIN_SD * spread)
        high = np.minimum(means.max(0) + MEAN_MARGIN_SD * spread, most + CELL_MARGIN_SD * spread)
        cell = np.array([2 * least - most, 2 * most - least])
        return Limits(fewest_nuclei(self._sizes[members]), cell, np.array([low, high]))


def folds(patients: Sequence[str], seed: int) -> tuple[Indices, Indices]:
    """Each specimen's outer and inner fold. Neither looks at a diagnosis."""
    outer = grouped_folds(patients, MAX_OUTER_FOLDS, seed=seed)
    return outer, outer if outer.max() < MAX_SINGLE_INNER_FOLDS else outer % INNER_FOLDS


def fewest_nuclei(sizes: Floats) -> int:
    """Half the smallest training specimen, within `MIN_CELLS_RANGE` unless most are smaller."""
    floor, ceiling = MIN_CELLS_RANGE
    floor = min(floor, int(np.median(sizes)))
    return max(2, floor, min(int(sizes.min()) // 2, ceiling))
