"""Nuclei that were pasted into a table twice would be tested on by a model trained on them."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from fisherline_workers.cytology.cohort import Cohort, Specimen

SAME_PATIENT_SHARE = 0.1
"""Specimens that have this share of their nuclei in common are taken to be of one patient."""

MAX_CHANCE_MATCHES = 0.01


@dataclass(frozen=True, slots=True)
class Duplicates:
    nuclei: int  # the copies that were left out
    pairs: tuple[tuple[str, str], ...]  # keys of specimens that have nuclei in common


def without_duplicates(cohort: Cohort) -> tuple[Cohort, Duplicates]:
    """Keep the first of each set of equal nuclei, and join the patients that shared many."""
    owners: dict[bytes, int] = {}
    shared: Counter[tuple[int, int]] = Counter()
    kept = []
    for index, specimen in enumerate(cohort.specimens):
        rows = []
        for row, nucleus in enumerate(map(np.ndarray.tobytes, specimen.cells)):
            if nucleus in owners:
                shared[owners[nucleus], index] += 1
            else:
                owners[nucleus] = index
                rows.append(row)
        whole = len(rows) == len(specimen.cells)
        kept.append(specimen if whole else replace(specimen, cells=specimen.cells[rows]))
    if not shared or _equal_by_chance(kept):
        return cohort, Duplicates(0, ())
    for (first, second), count in shared.items():
        smaller = min(len(cohort.specimens[each].cells) for each in (first, second))
        stays, goes = kept[first].patient, kept[second].patient
        if stays != goes and count >= SAME_PATIENT_SHARE * smaller:
            kept = [replace(s, patient=stays) if s.patient == goes else s for s in kept]
    pairs = tuple((kept[a].key, kept[b].key) for a, b in sorted(shared) if a != b)
    return replace(cohort, specimens=tuple(kept)), Duplicates(shared.total(), pairs)


def _equal_by_chance(specimens: list[Specimen]) -> bool:
    """Whether the features are so few and so coarse that different nuclei may well be equal."""
    distinct = np.concatenate([each.cells for each in specimens])
    matches = len(distinct) ** 2 / 2
    for column in distinct.T:
        shares = np.unique(column, return_counts=True)[1] / len(distinct)
        matches *= float(shares @ shares)
        if matches < MAX_CHANCE_MATCHES:
            return False
    return True
