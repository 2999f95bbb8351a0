"""Screening a specimen with a cytology model. Image code is loaded only for a model of images."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fisherline.domain.cases import Format, Input
from fisherline.domain.purposes import NEEDS_TABLES, lacking_columns
from fisherline.domain.reasons import Reason
from fisherline.domain.verdicts import Detail, Histogram, Outcome, Screening
from fisherline.formats.tables.cell_tables import Cells
from fisherline.model_file import Model
from fisherline_workers.cytology.classifier import Assessment
from fisherline_workers.cytology.drivers import Drivers
from fisherline_workers.cytology.evidence.conditions import Conditions
from fisherline_workers.cytology.illustration import illustrated
from fisherline_workers.cytology.rules import SURE, TwoLevel
from fisherline_workers.cytology.stored import restore
from fisherline_workers.cytology.tables import aligned, missing_columns, read_tables
from fisherline_workers.stats.lda import Floats

if TYPE_CHECKING:
    from fisherline_workers.cytology.image_method import ImageMethod
    from fisherline_workers.cytology.measurement import Measurement

HISTOGRAM_BINS = 20


def load(model: Model) -> "CytologyScreener":
    return CytologyScreener(model)


def _image_method(model: Model) -> "ImageMethod | None":
    if model.recipe["measurement"] is None:
        return None
    from fisherline_workers.cytology.image_method import ImageMethod

    return ImageMethod.of(model)


class CytologyScreener:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._classifier = restore(model)
        self._image_method = _image_method(model)
        negative, positive = model.recipe["labels"]
        self._labels = {Outcome.NOT_FLAGGED: negative, Outcome.FLAGGED: positive}
        self._drivers = Drivers(self._classifier, np.array(model.self_test["class_means"]))
        self._reach = float(np.ceil(self._classifier.canonical.distance / 2 + 3))

    def screen(self, inputs: Sequence[Input], protocol: str = "") -> Screening:
        blocks, faults = read_tables(inputs)
        blurred = sum(each.blurred for each in inputs)
        if not (images := [each for each in inputs if each.format is not Format.CELLS]):
            return self._screened(blocks, faults, blurred)[0]
        if self._image_method is None:
            return self._screened(blocks, [*faults, NEEDS_TABLES], blurred)[0]
        measurement = self._image_method.measure(images, pictures=True)
        blocks = [measurement.cells, *blocks]
        screening, assessment = self._screened(blocks, faults, blurred, measurement)
        return illustrated(screening, measurement, assessment, self._classifier.canonical.distance)

    def _screened(
        self,
        blocks: list[Cells],
        faults: list[Reason],
        blurred: int,
        measurement: "Measurement | None" = None,
    ) -> tuple[Screening, Assessment]:
        """`faults` says what could not be read."""
        names = self._classifier.names
        whole = []
        for block in blocks:
            if block.names != names and (missing := missing_columns(block.names, names)):
                faults.append(lacking_columns(missing, self._model.sha256))
            else:
                whole.append(block)
        conditions = Conditions.of(whole, faults, blurred, measurement)
        cells = aligned(whole, names)
        assessment = self._classifier.assess(cells, conditions)
        reasons = assessment.reasons if whole or not faults else conditions.faults
        detail = Detail(
            label=None,
            cells=len(assessment.rows),
            interval=None,
            threshold=self._classifier.rule.threshold,
            left_out=assessment.left_out,
        )
        if assessment.decision is None:
            return Screening(Outcome.UNSUITABLE, None, reasons, detail), assessment
        outcome, score, interval = assessment.decision
        detail["label"] = self._labels.get(outcome)
        detail["interval"] = list(interval)
        if isinstance(self._classifier.rule, TwoLevel):
            detail["unclear_above"] = round(1 - SURE, 9)
        detail["classes"] = list(self._labels.values())
        detail["drivers"] = self._drivers.of(cells[assessment.rows])
        detail["histogram"] = self._histogram(assessment.values)
        return Screening(outcome, score, reasons, detail), assessment

    def _histogram(self, values: Floats) -> Histogram:
        """The outermost bins also hold whatever lies beyond them."""
        places = (values + self._reach) * (HISTOGRAM_BINS / (2 * self._reach))
        bins = np.minimum(np.maximum(places, 0), HISTOGRAM_BINS - 1).astype(np.intp)
        counts = np.bincount(bins, minlength=HISTOGRAM_BINS).tolist()
        return Histogram(low=-self._reach, high=self._reach, counts=counts)
