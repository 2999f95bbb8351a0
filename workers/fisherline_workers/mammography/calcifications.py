"""Finding clusters of calcifications: read each view's specks, and rank their groups by LDA."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fisherline.domain.cases import Region
from fisherline.domain.verdicts import Finding, FindingType
from fisherline.model_file import Model, pack_array
from fisherline_workers.mammography.breast import Floats
from fisherline_workers.mammography.detection import Detection, chance, mark_name
from fisherline_workers.mammography.detectors.clusters import GROUPS, Clusters, find_clusters
from fisherline_workers.mammography.detectors.specks import Tissue, find_specks
from fisherline_workers.mammography.views import View
from fisherline_workers.stats.lda import Discriminant

FINDINGS = 5  # of an image
APART_MM = 10.0  # between two findings
CERTAIN = 4.0  # log odds
_WEIGHTS, _TYPICAL = "clusters.npy", "clusters-typical.npy"


@dataclass(frozen=True, slots=True, eq=False)
class ClusterRead:
    clusters: Clusters
    candidates: list[Region]  # the same, in the image as stored

    @classmethod
    def of(cls, view: View, tissue: Tissue, clusters: Clusters) -> "ClusterRead":
        points = (clusters.places[:, :2] + tissue.corner_mm) / (view.mm_x, view.mm_y) - 0.5
        return cls(clusters, view.regions_at(points, clusters.places[:, 2]))


@dataclass(frozen=True, slots=True, eq=False)
class ClusterFinder:
    lda: Discriminant  # a suspicious cluster, or another group of specks
    typical: Floats  # the mean features of those other groups
    mark: float = 0.5
    name = FindingType.CALCIFICATION.value
    looks_for = (FindingType.CALCIFICATION,)

    @classmethod
    def from_model(cls, model: Model) -> "ClusterFinder":
        distance, bias, *weights = model.array(_WEIGHTS).tolist()
        mark = model.thresholds[mark_name(FindingType.CALCIFICATION)]
        return cls(Discriminant(np.array(weights), bias, distance), model.array(_TYPICAL), mark)

    def parts(self) -> Mapping[str, bytes]:
        weights = np.r_[self.lda.distance, self.lda.bias, self.lda.weights]
        return {_WEIGHTS: pack_array(weights), _TYPICAL: pack_array(self.typical)}

    def probe(self) -> list[float]:
        drawn = find_clusters(find_specks(_drawn_tissue())).features[:1]
        rows = np.vstack([drawn, self.typical])
        return [round(each, 4) for each in self.lda.log_odds(rows).tolist()]

    def read(self, view: View) -> ClusterRead | None:
        if (tissue := Tissue.of(view)) is None:
            return None
        return ClusterRead.of(view, tissue, find_clusters(find_specks(tissue)))

    def detect(self, study: Sequence[ClusterRead]) -> list[Detection]:
        return [self._detect(each) for each in study]

    def _detect(self, read: ClusterRead) -> Detection:
        log_odds, centres = self.lda.log_odds(read.clusters.features), read.clusters.places[:, :2]
        best: list[int] = []
        for index in np.argsort(-log_odds, kind="stable").tolist():
            if (np.linalg.norm(centres[best] - centres[index], axis=1) > APART_MM).all():
                best.append(index)
        findings = [self._finding(read, each, log_odds[each]) for each in best[:FINDINGS]]
        return Detection(findings, signs={"cluster": _sign(log_odds.max(initial=-np.inf))})

    def _finding(self, read: ClusterRead, index: int, log_odds: float) -> Finding:
        region, score = read.candidates[index], chance(log_odds)
        terms = (read.clusters.features[index] - self.typical) * self.lda.weights
        return Finding(
            type=FindingType.CALCIFICATION,
            x=round(region.x, 2),
            y=round(region.y, 2),
            radius_mm=round(region.radius_mm, 2),
            score=score,
            malignancy=None,
            marked=score >= self.mark,
            evidence={g: round(float(terms[np.equal(GROUPS, g)].sum()), 2) + 0.0 for g in GROUPS},
        )


def _sign(log_odds: float) -> float:
    """The log odds, held softly between 0 and `CERTAIN`.

    Lower ones are those of noise, which differs by device. Higher ones only make it surer
    that there is a cluster, not that it is cancer.
    """
    return float(np.logaddexp(log_odds, 0) - np.logaddexp(log_odds - CERTAIN, 0))


def _drawn_tissue() -> Tissue:
    """Twelve specks in a spiral and a coarse calcification, in noise that needs no generator."""
    y, x = np.mgrid[:300, :300]
    image = 0.4 + 0.02 * ((y * 300 + x) ** 3 % 1_000_003 % 101) / 101
    for k in range(1, 13):
        across, down = 12 * np.sqrt(k) * np.array([np.cos(2.4 * k), np.sin(2.4 * k)]).round(2)
        image += 0.015 * (k + 2) * np.exp(-((x - 150 - across) ** 2 + (y - 150 - down) ** 2) / 3)
    image += 0.1 * (np.hypot(x - 230, y - 150) < 9.5)
    return Tissue(image.astype(np.float32), 0.1, np.full((30, 30), 10, np.float32))
