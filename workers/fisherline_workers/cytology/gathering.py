"""From a laboratory's tables, manifests and folders to a cohort that is fit to learn from."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fisherline.domain.cases import Format, Input
from fisherline.domain.purposes import listed
from fisherline.errors import FisherlineError
from fisherline.formats.tables.cell_tables import Cells
from fisherline_workers.cytology.cohort import Cohort, Specimen
from fisherline_workers.cytology.diagnosed import (
    Diagnosed,
    Sources,
    find_diagnosed,
    in_classes,
    require_masks_used,
    unfit_masks,
)
from fisherline_workers.cytology.diagnosed.classes import Classes, choose_classes
from fisherline_workers.cytology.diagnosed.preparations import of_preparation
from fisherline_workers.cytology.duplicates import without_duplicates
from fisherline_workers.cytology.evidence.appearance import following_stain
from fisherline_workers.cytology.evidence.conditions import Conditions
from fisherline_workers.cytology.evidence.sufficiency import complete_rows
from fisherline_workers.cytology.tables import aligned, missing_columns, read_tables
from fisherline_workers.stats.lda import Floats

if TYPE_CHECKING:
    from fisherline_workers.cytology.image_method import ImageMethod

MIN_PATIENTS = 4  # in each class
ADVISED_PATIENTS = 20
MAX_FEATURES = 2000
MAX_SHARE_EMPTY = 0.1  # an emptier column is left out, rather than its nuclei
SLIP_SPANS = 100  # a value this many times the span of the middle 90% beyond it is no measurement

Progress = Callable[[int, int], None]
"""Is told how many specimens have been measured, and of how many."""


@dataclass(frozen=True, slots=True)
class Gathered:
    cohort: Cohort
    warnings: tuple[str, ...]  # they name specimens and files
    simulated: bool  # whether any input was
    image_method: "ImageMethod | None"  # None when all specimens came as tables
    classes: Classes
    images: Mapping[str, Sequence[Input]]  # of each specimen that has any
    preparation: str = ""  # of them all; empty for any


@dataclass(slots=True)
class _Read:
    blocks: list[Cells]
    conditions: Conditions
    background: Floats | None = None

    @classmethod
    def of(cls, specimen: Diagnosed) -> "_Read":
        blocks, faults = read_tables(specimen.inputs)
        blurred = sum(each.blurred for each in specimen.inputs)
        return cls(blocks, Conditions.of(blocks, faults, blurred))


def gather(sources: Sources, workers: int = 1, progress: Progress | None = None) -> Gathered:
    """Read and measure the specimens. Raises `FisherlineError` if they are too few to validate."""
    warnings: list[str] = []
    found, preparation = of_preparation(
        find_diagnosed(sources, warnings), sources.preparation, warnings
    )
    classes = choose_classes((each.label for each in found), *sources.named)
    found = in_classes(found, classes, warnings)
    read = [_Read.of(each) for each in found]
    images = {s.key: [e for e in s.inputs if e.format is not Format.CELLS] for s in found}
    image_method = _measure_images(images, read, sources, workers, progress)
    warnings += [
        f'Specimen "{specimen.key}": {fault}'
        for specimen, each in zip(found, read, strict=True)
        for fault in each.conditions.faults
    ]
    cohort = _cohort(found, read, classes, warnings)
    cohort = _deduplicated(_without_slips(cohort, warnings), warnings)
    _check_size(cohort, warnings)
    simulated = any(each.simulated for specimen in found for each in specimen.inputs)
    pictured = {key: inputs for key, inputs in images.items() if inputs}
    return Gathered(
        cohort, tuple(warnings), simulated, image_method, classes, pictured, preparation
    )


def _measure_images(
    images: Mapping[str, Sequence[Input]],
    read: Sequence[_Read],
    sources: Sources,
    workers: int,
    progress: Progress | None,
) -> "ImageMethod | None":
    """Add each specimen's measured nuclei to what has been read of it."""
    jobs = [(key, each) for key, each in zip(images, read, strict=True) if images[key]]
    if not jobs:
        return None
    from fisherline_workers.cytology.image_method import ImageMethod

    specimens = [images[key] for key, _ in jobs]
    image_method = ImageMethod.suited_to(specimens, sources.nucleus_px, sources.segmenter)
    for index, measurement in enumerate(image_method.measure_all(specimens, workers)):
        key, target = jobs[index]
        require_masks_used(unfit_masks(key, measurement.fields))
        target.blocks.append(measurement.cells)
        faults, blurred = target.conditions.faults, target.conditions.blurred
        target.conditions = Conditions.of(target.blocks, faults, blurred, measurement)
        target.background = measurement.background
        if progress:
            progress(index + 1, len(jobs))
    return image_method


def _cohort(
    found: Sequence[Diagnosed], read: Sequence[_Read], classes: Classes, warnings: list[str]
) -> Cohort:
    names = _feature_names([block for each in read for block in each.blocks], warnings)
    specimens = []
    for diagnosed, each in zip(found, read, strict=True):
        whole = [block for block in each.blocks if not missing_columns(block.names, names)]
        cells = aligned(whole, names)
        rows = complete_rows(cells)
        lost = sum(len(block.values) for block in each.blocks) - len(rows)
        specimens.append(
            Specimen(
                diagnosed.key,
                diagnosed.holder,
                bool(classes.of(diagnosed.label)),
                cells if len(rows) == len(cells) else cells[rows],
                each.background,
                replace(each.conditions, incomplete=lost),
                diagnosed.batch,
                diagnosed.label,
            )
        )
    if incomplete := sum(each.conditions.incomplete for each in specimens):
        warnings.append(f"Nuclei left out for an empty or non-finite value: {incomplete:,}.")
    if empty := [each.key for each in specimens if not len(each.cells)]:
        warnings.append(f"Specimens with no usable nuclei, counted as unsuitable: {listed(empty)}.")
    return Cohort(names, classes.names, tuple(specimens))


def _feature_names(blocks: Sequence[Cells], warnings: list[str]) -> tuple[str, ...]:
    """The columns that nearly all nuclei have, and that vary, but not with the stain."""
    blocks = [each for each in blocks if len(each.values)]
    filled, varying = Counter[str](), set[str]()
    nuclei = 0
    for block in blocks:
        finite = np.isfinite(block.values)
        nuclei += int(finite.any(axis=1).sum())
        filled.update(dict(zip(block.names, finite.sum(axis=0).tolist(), strict=True)))
        differs = np.fmax.reduce(block.values) > np.fmin.reduce(block.values)
        varying.update(compress(block.names, differs))
    if not nuclei:
        raise _too_little("No specimen has any usable nuclei.", warnings)
    full = [name for name, count in filled.items() if count >= (1 - MAX_SHARE_EMPTY) * nuclei]
    if sparse := missing_columns(tuple(full), tuple(filled)):
        warnings.append(f"Columns left out as over {MAX_SHARE_EMPTY:.0%} empty: {listed(sparse)}.")
    if flat := [name for name in full if name not in varying]:
        warnings.append(f"Columns left out as never varying within a specimen: {listed(flat)}.")
    steady = varying - following_stain(tuple(filled))
    names = tuple(name for name in full if name in steady)
    if not names:
        advice = "Give tables with the same columns, a row for each nucleus."
        raise _too_little(f"No column is left to learn from. {advice}", warnings)
    if len(names) > MAX_FEATURES:
        raise FisherlineError(
            f"There are {len(names):,} features, and at most {MAX_FEATURES:,} can be used."
            " Export fewer."
        )
    return names


def _without_slips(cohort: Cohort, warnings: list[str]) -> Cohort:
    """One value like 99999999 would ruin its feature, and the check on that feature's range."""
    nuclei = np.concatenate([each.cells for each in cohort.specimens])
    if not len(nuclei):
        return cohort
    low, high = np.quantile(nuclei[:: 1 + len(nuclei) // 20_000], [0.05, 0.95], axis=0)
    reach = np.where(high > low, SLIP_SPANS * (high - low), np.inf)

    def slips(cells: Floats) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = (cells < low - reach) | (cells > high + reach)
        return found

    if not (found := slips(nuclei)).any():
        return cohort
    warnings.append(
        f"Nuclei left out for a value far beyond all others: {found.any(axis=1).sum():,}, in"
        f" {listed([cohort.names[j] for j in np.flatnonzero(found.any(axis=0))])} of specimens"
        f" {listed([each.key for each in cohort.specimens if slips(each.cells).any()])}."
    )
    return cohort.mapped(cohort.names, lambda cells: cells[~slips(cells).any(axis=1)])


def _deduplicated(cohort: Cohort, warnings: list[str]) -> Cohort:
    cohort, duplicates = without_duplicates(cohort)
    if duplicates.nuclei:
        warning = (
            f"Duplicated nuclei, of which only the first copy was kept: {duplicates.nuclei:,}."
        )
        if duplicates.pairs:
            pairs = listed([f"{first} = {second}" for first, second in duplicates.pairs], 5)
            warning += (
                f" Specimens that share nuclei: {pairs}. Those that share many were held out"
                " together, and a mere copy counts as unsuitable. Check the export."
            )
        warnings.append(warning)
    return cohort


def _check_size(cohort: Cohort, warnings: list[str]) -> None:
    counts = cohort.patients(False), cohort.patients(True)
    sizes = " and ".join(f'{n} "{label}"' for n, label in zip(counts, cohort.labels, strict=True))
    if min(counts) < MIN_PATIENTS:
        raise _too_little(
            f"Too few specimens to validate a model: there are {sizes}, counting a patient once."
            f" Each class needs at least {MIN_PATIENTS}, and better {ADVISED_PATIENTS}.",
            warnings,
        )
    if min(counts) < ADVISED_PATIENTS:
        warnings.append(
            f"There are few specimens ({sizes}, counting a patient once), so the figures are rough."
            f" Aim for at least {ADVISED_PATIENTS} in each class."
        )


def _too_little(message: str, warnings: Sequence[str]) -> FisherlineError:
    """What was left out on the way is usually the cause."""
    return FisherlineError("\n".join([message, *warnings[:10]]))
