"""Nuclei that are in the data twice would be tested on by a model that was trained on them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fisherline_workers.cytology.cohort import Cohort
from fisherline_workers.stats.lda import Floats
from fisherline_workers.stats.validation import Indices

MIN_AGREEMENT = 0.6
"""A copy need not be equal in every column, since some may have been computed again.

Columns count by how rarely two nuclei agree in them, so shared zeros and small counts say little.
"""

MAX_CHANCE_MATCHES = 0.01  # expected among all pairs; where features are coarse, equal is no copy
MANY = 0.2  # specimens with this share of their nuclei in common are held out together
_SEARCHED_COLUMNS = 16
_PAIRS_AT_ONCE = 4096


@dataclass(frozen=True, slots=True)
class Duplicates:
    nuclei: int  # the copies that were left out
    pairs: tuple[tuple[str, str], ...]  # keys of specimens that have nuclei in common


def without_duplicates(cohort: Cohort) -> tuple[Cohort, Duplicates]:
    """Keep the first copy of each nucleus, and join the patients of specimens that shared many."""
    specimens = list(cohort.specimens)
    sizes = [len(each.cells) for each in specimens]
    original = _originals(np.concatenate([each.cells for each in specimens]))
    owner = np.repeat(np.arange(len(specimens)), sizes)
    is_copy = original < np.arange(len(original))
    # The odd repeat within one specimen leaks nothing. Many would make its interval too narrow.
    many = np.bincount(owner, is_copy, len(sizes)) >= MANY * np.array(sizes)
    is_copy &= many[owner] | (owner[original] != owner)
    shared = Counter(zip(owner[original[is_copy]].tolist(), owner[is_copy].tolist(), strict=True))
    for index, copies in enumerate(np.split(is_copy, np.cumsum(sizes)[:-1])):
        if copies.any():
            specimens[index] = replace(specimens[index], cells=specimens[index].cells[~copies])
    for (first, second), count in shared.items():
        stays, goes = specimens[first].patient, specimens[second].patient
        if stays != goes and count >= MANY * min(sizes[first], sizes[second]):
            specimens = [replace(s, patient=stays) if s.patient == goes else s for s in specimens]
    pairs = tuple((specimens[a].key, specimens[b].key) for a, b in sorted(shared) if a != b)
    return replace(cohort, specimens=tuple(specimens)), Duplicates(shared.total(), pairs)


def _originals(cells: Floats) -> Indices:
    """For each row an earlier one that it copies, or else itself."""
    original = np.arange(len(cells))
    if len(cells) < 2:
        return original
    surprise = np.array([_surprise(column) for column in cells.T])
    needed = max(MIN_AGREEMENT * surprise.sum(), np.log(len(cells) ** 2 / 2 / MAX_CHANCE_MATCHES))
    for earlier, later in _candidates(cells, np.argsort(-surprise, kind="stable")):
        same = (cells[earlier] == cells[later]) @ surprise >= needed
        original[later[same]] = np.minimum(original[later[same]], earlier[same])
    return original


def _surprise(column: Floats) -> float:
    """Minus the log of the chance that two nuclei agree in a column."""
    shares = np.unique(column, return_counts=True)[1] / len(column)
    return -float(np.log(shares @ shares))


def _candidates(cells: Floats, columns: Indices) -> Iterator[tuple[Indices, Indices]]:
    """Pairs of rows that agree in a few of the first `columns`, or in all, found by sorting."""
    telling = columns[:_SEARCHED_COLUMNS]
    for group in (*np.array_split(telling, max(len(telling) // 2, 1)), columns):
        key = sum((cells[:, j] * np.sqrt(j + np.pi) for j in group), np.zeros(len(cells)))
        order = np.argsort(key, kind="stable")
        ties = np.flatnonzero(np.diff(key[order]) == 0)
        for start in range(0, len(ties), _PAIRS_AT_ONCE):
            some = ties[start : start + _PAIRS_AT_ONCE]
            yield order[some], order[some + 1]
