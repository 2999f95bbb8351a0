"""Finding masses: read each view, and score its candidates in the light of the other views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fisherline.domain.cases import Region
from fisherline.domain.verdicts import Finding, FindingType
from fisherline.model_file import FLAG, Model
from fisherline_workers.mammography.breast import Floats
from fisherline_workers.mammography.detection import Detection, chance, mark_name
from fisherline_workers.mammography.detectors.heat_map import Detector
from fisherline_workers.mammography.detectors.networks import Networks
from fisherline_workers.mammography.method import Method
from fisherline_workers.mammography.patches import PatchCutter
from fisherline_workers.mammography.ranker import Ranker, Scores
from fisherline_workers.mammography.readings import Instrument, Reading
from fisherline_workers.mammography.self_test import probe_answer
from fisherline_workers.mammography.views import View
from fisherline_workers.stats.lda import logistic

MASS = FindingType.MASS.value
LEAST_CHANCE = 1e-4  # of a malignant mass; an image without candidates has this too


@dataclass(frozen=True, slots=True)
class MassRead:
    reading: Reading
    candidates: list[Region]
    given: Sequence[Region]  # if there are any, only they are scored

    @classmethod
    def of(cls, instrument: Instrument, view: View) -> "MassRead":
        reading = instrument.read(view)
        return cls(reading, view.regions(reading.candidates.places), view.given)


@dataclass(frozen=True)
class MassFinder:
    instrument: Instrument
    ranker: Ranker
    mark: float = 0.5
    flag: float = 0.5
    name = MASS
    looks_for = (FindingType.MASS,)

    @classmethod
    def from_model(cls, model: Model) -> "MassFinder":
        is_default = Method(model.method) is Method.DEFAULT
        instrument = Detector(Networks.from_model(model)) if is_default else PatchCutter()
        thresholds = model.thresholds[mark_name(FindingType.MASS)], model.thresholds[FLAG]
        return cls(instrument, Ranker.from_model(model), *thresholds)

    def parts(self) -> Mapping[str, bytes]:
        networks = self.instrument.networks.parts() if isinstance(self.instrument, Detector) else {}
        return {**networks, **self.ranker.parts()}

    def probe(self) -> list[float]:
        instrument = self.instrument
        if isinstance(instrument, Detector):  # the self-test scores no candidate
            instrument = replace(instrument, looks=0)
        return probe_answer(instrument, self.ranker)

    def read(self, view: View) -> MassRead:
        return MassRead.of(self.instrument, view)

    def detect(self, study: Sequence[MassRead]) -> list[Detection]:
        case = [each.reading for each in study]
        return [(self._given if each.given else self._found)(each, case) for each in study]

    def _given(self, view: MassRead, case: Sequence[Reading]) -> Detection:
        scores = self.ranker.regions(case, view.reading)
        order = np.argsort(-scores.mass, kind="stable")
        findings = [self._finding(view.given[i], scores, i, 0.5) for i in order]
        # A region is a mass from even odds, so even odds are moved to the flag threshold.
        return Detection(findings, chance(scores.mass.max() + _log_odds(self.flag)))

    def _found(self, view: MassRead, case: Sequence[Reading]) -> Detection:
        scores = self.ranker.candidates(case, view.reading)
        best = scores.best
        malignant = _log_odds(logistic(scores.mass[best]) * logistic(scores.malignancy[best]))
        return Detection(
            [self._finding(view.candidates[i], scores, i, self.mark) for i in best],
            chance(scores.mass.max(initial=-np.inf)),
            {"malignant": float(malignant.max(initial=_log_odds(0)))},
            int(malignant.argmax()) if best else 0,
            np.column_stack([view.reading.candidates.offsets_mm[best], malignant])
            if best
            else None,
        )

    def _finding(self, region: Region, scores: Scores, index: int, mark: float) -> Finding:
        terms = scores.terms[index]
        evidence = {group: float(terms @ members) for group, members in self._groups.items()}
        if scores.agreement is not None:
            evidence["other view"] = float(scores.agreement[index])
        score = chance(scores.mass[index])
        return Finding(
            type=FindingType.MASS,
            x=round(region.x, 2),
            y=round(region.y, 2),
            radius_mm=round(region.radius_mm, 2),
            score=score,
            malignancy=chance(scores.malignancy[index]),
            marked=score >= mark,
            evidence={group: round(term, 2) for group, term in evidence.items()},
        )

    @cached_property
    def _groups(self) -> dict[str, Floats]:
        """For each kind of evidence, 1 at its features and 0 at the others."""
        groups = self.instrument.groups
        return {name: 1.0 * (np.array(groups) == name) for name in dict.fromkeys(groups)}


def _log_odds(probability: ArrayLike) -> Any:
    bounded = np.clip(probability, LEAST_CHANCE, 1 - LEAST_CHANCE)
    return np.log(bounded / (1 - bounded))
