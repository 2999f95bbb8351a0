"""The figures of the accuracy report. The package's docstring defines them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fisherline.domain.accuracy.exams import AGE_BANDS, Exam, Traits, age_band
from fisherline.domain.accuracy.roc import (
    Flags,
    Floats,
    Indices,
    auc_difference,
    auc_with_interval,
    roc_counts,
    share_of,
)
from fisherline.domain.cases import Kind
from fisherline.domain.kinds import KINDS
from fisherline.domain.rates import Rate
from fisherline.domain.verdicts import Outcome

RECALL_RATES = (0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5)
MAX_GROUPS = 40  # of one trait; the smallest beyond that are reported together
MAX_ROC_POINTS = 2000
ENRICHED_ABOVE = 0.02  # a share with cancer that no screening programme has
UNKNOWN, OTHERS = "unknown", "all others"

_GROUPINGS: dict[str, Callable[[Traits], str]] = {
    "device": lambda traits: traits.device,
    "density": lambda traits: traits.density,
    "age": lambda traits: age_band(traits.age),
    "site": lambda traits: traits.site,
    "synthetic_2d": lambda traits: {True: "yes", False: "no", None: ""}[traits.synthetic_2d],
}
_ORDER = {name: place for place, name in enumerate((*AGE_BANDS.values(), OTHERS, UNKNOWN), 1)}


@dataclass(frozen=True, slots=True)
class Accuracy:
    """The AUC, and the rates of the model's own flags."""

    cases: int
    positives: int
    auc: float | None  # None unless there are exams with and without cancer
    auc_interval: tuple[float, float] | None
    sensitivity: Rate
    specificity: Rate
    positive_predictive_value: Rate
    recall_rate: Rate
    undecided: Rate  # neither flagged nor not flagged, of all
    unscored: Rate  # those of them that have no score either, of all
    sensitivity_when_decided: Rate  # these two leave out the undecided, so no report shows them
    specificity_when_decided: Rate


@dataclass(frozen=True, slots=True)
class OperatingPoint:
    """The most sensitive threshold that keeps to a rate. Ties can leave it well below that rate."""

    at_most: float
    threshold: float | None  # flags a score at or above it; None if nothing can be flagged
    sensitivity: Rate
    recall_rate: float | None
    false_recall_rate: float | None
    positive_predictive_value: float | None


@dataclass(frozen=True, slots=True)
class RocPoint:
    false_recall_rate: float
    sensitivity: float
    threshold: float | None  # None at the ends, where no threshold leads


@dataclass(frozen=True, slots=True)
class Results:
    """For one unit: exams, or breasts."""

    overall: Accuracy
    auc_of_scored: float | None  # leaves out the exams with no score
    roc: list[RocPoint]  # its corners
    by_recall_rate: list[OperatingPoint]
    by_false_recall_rate: list[OperatingPoint]
    groups: dict[str, dict[str, Accuracy]]  # by trait, then value; a trait never known is absent


@dataclass(frozen=True, slots=True)
class Unscored:
    name: str
    positive: bool
    cause: str


@dataclass(frozen=True, slots=True)
class Report(Results):
    """Of exams. It holds only numbers, text and None, so `dataclasses.asdict` gives its JSON."""

    kind: Kind
    breasts: Results | None
    unscored: list[Unscored]  # those with cancer first
    notes: list[str]  # to be shown wherever the figures are


@dataclass(frozen=True, slots=True, eq=False)
class _Sample:
    positive: Flags
    flagged: Flags
    cleared: Flags
    scores: Floats  # where there is none, minus infinity with cancer and infinity without
    patients: Indices

    @classmethod
    def of(cls, exams: Sequence[Exam]) -> "_Sample":
        positive = np.array([each.positive for each in exams], bool)
        scores = np.array([each.score for each in exams], float)
        numbers: dict[str | int, int] = {}
        patients = [numbers.setdefault(e.patient or n, len(numbers)) for n, e in enumerate(exams)]
        return cls(
            positive,
            np.array([each.outcome == Outcome.FLAGGED for each in exams], bool),
            np.array([each.outcome == Outcome.NOT_FLAGGED for each in exams], bool),
            np.where(np.isfinite(scores), scores, np.where(positive, -np.inf, np.inf)),
            np.array(patients, np.intp),
        )

    def among(self, chosen: Flags) -> "_Sample":
        flags = self.positive[chosen], self.flagged[chosen], self.cleared[chosen]
        return _Sample(*flags, self.scores[chosen], self.patients[chosen])

    @property
    def has_both_classes(self) -> bool:
        return bool(self.positive.any() and not self.positive.all())


def accuracy_report(kind: Kind, exams: Sequence[Exam], breasts: Sequence[Exam] = ()) -> Report:
    """`breasts` are those whose own diagnosis is known, each with its own score and flag."""
    results = _results(exams)
    unscored = [
        Unscored(each.name, each.positive, each.cause) for each in exams if each.score is None
    ]
    return Report(
        **{str(name): getattr(results, name) for name in Results.__match_args__},
        kind=kind,
        breasts=_results(breasts) if breasts else None,
        unscored=sorted(unscored, key=lambda each: not each.positive),
        notes=list(_notes(results, KINDS[kind].plural)),
    )


def accuracy(exams: Sequence[Exam]) -> Accuracy:
    return _accuracy(_Sample.of(exams))


def auc_gain(
    exams: Sequence[Exam], before: Sequence[Exam]
) -> tuple[float, tuple[float, float] | None]:
    """The rise in AUC from another model's scores of the same exams, and its 95% limits."""
    ours, theirs = _Sample.of(exams), _Sample.of(before)
    return auc_difference(ours.scores, theirs.scores, ours.positive, ours.patients)


def _results(exams: Sequence[Exam]) -> Results:
    sample = _Sample.of(exams)
    false, true, thresholds = roc_counts(sample.scores, sample.positive)
    # What a threshold can reach: it neither spares nor flags an exam that has no score.
    reachable = slice(int((sample.scores == np.inf).any()), int((thresholds > -np.inf).sum()))

    def points(recalled: Indices, of: int) -> list[OperatingPoint]:
        found = []
        for limit in RECALL_RATES if sample.has_both_classes else ():
            within = max(1, int((recalled[reachable] <= limit * of + 1e-9).sum()))
            best = reachable.start + int(true[reachable][:within].argmax())
            found.append(_operating_point(sample, limit, thresholds[best]))
        return found

    overall, is_scored = _accuracy(sample), np.isfinite(sample.scores)
    return Results(
        overall,
        overall.auc if is_scored.all() else _accuracy(sample.among(is_scored)).auc,
        _corners(false, true, thresholds) if sample.has_both_classes else [],
        points(false + true, len(exams)),
        points(false, false[-1]),
        dict(_groups(exams, sample)),
    )


def _accuracy(sample: _Sample) -> Accuracy:
    positive, patients = sample.positive, sample.patients
    everyone, undecided = np.ones_like(positive), ~(sample.flagged | sample.cleared)
    unscored = undecided & ~np.isfinite(sample.scores)
    recalled = sample.flagged | (unscored & ~positive)
    area = auc_with_interval(sample.scores, positive, patients) if sample.has_both_classes else None
    return Accuracy(
        cases=len(positive),
        positives=int(positive.sum()),
        auc=area[0] if area else None,
        auc_interval=area[1:] if area else None,
        sensitivity=share_of(sample.flagged, positive, patients),
        specificity=share_of(sample.cleared, ~positive, patients),
        positive_predictive_value=share_of(positive, recalled, patients),
        recall_rate=share_of(recalled, everyone, patients),
        undecided=share_of(undecided, everyone, patients),
        unscored=share_of(unscored, everyone, patients),
        sensitivity_when_decided=share_of(sample.flagged, positive & ~undecided, patients),
        specificity_when_decided=share_of(sample.cleared, ~positive & ~undecided, patients),
    )


def _operating_point(sample: _Sample, limit: float, threshold: float) -> OperatingPoint:
    recalled = sample.scores >= threshold
    return OperatingPoint(
        limit,
        _finite(threshold),
        share_of(recalled, sample.positive, sample.patients),
        float(recalled.mean()),
        float(recalled[~sample.positive].mean()),
        float(sample.positive[recalled].mean()) if recalled.any() else None,
    )


def _corners(false: Indices, true: Indices, thresholds: Floats) -> list[RocPoint]:
    across, up = np.diff(false), np.diff(true)
    kept = np.flatnonzero(np.r_[True, across[:-1] * up[1:] != across[1:] * up[:-1], True])
    if len(kept) > MAX_ROC_POINTS:
        along = (false / false[-1] + true / true[-1])[kept]
        kept = kept[np.unique(along.searchsorted(np.linspace(0, 2, MAX_ROC_POINTS)))]
    rates = (false[kept] / false[-1]).tolist(), (true[kept] / true[-1]).tolist()
    return list(map(RocPoint, *rates, map(_finite, thresholds[kept])))


def _groups(exams: Sequence[Exam], sample: _Sample) -> Iterator[tuple[str, dict[str, Accuracy]]]:
    # Exams share few objects, and an object's identity is far quicker to compare than its fields.
    _, first, which = np.unique(
        [id(e.traits) for e in exams], return_index=True, return_inverse=True
    )
    distinct = [exams[each].traits for each in first.tolist()]
    for trait, value_of in _GROUPINGS.items():
        values = [value_of(each) or UNKNOWN for each in distinct]
        sizes = Counter[str]()
        for value, size in zip(values, np.bincount(which).tolist(), strict=True):
            sizes[value] += size
        if sizes.keys() <= {UNKNOWN}:
            continue
        largest = {UNKNOWN, *sorted(sizes, key=lambda name: (-sizes[name], name))[:MAX_GROUPS]}
        shown = {name: name if name in largest else OTHERS for name in sizes}
        names = sorted(set(shown.values()), key=lambda name: (_ORDER.get(name, 0), name))
        number = {name: names.index(shown[name]) for name in sizes}
        group = np.array([number[each] for each in values])[which]
        yield trait, {name: _accuracy(sample.among(group == n)) for n, name in enumerate(names)}


def _notes(results: Results, plural: str) -> Iterator[str]:
    overall = results.overall
    if overall.cases and overall.auc is None:
        missing = "without" if overall.positives else "with"
        yield f"There are no {plural} {missing} cancer, so there is no ROC curve and no AUC."
    elif overall.positives > ENRICHED_ABOVE * overall.cases:
        yield (
            f"{overall.positives / overall.cases:.1%} of these {plural} have cancer. Recall rates"
            " and PPV depend on that share, so these are not a screening programme's. Where cancer"
            " is rare, the recall rate is close to the false recall rate."
        )
    if overall.unscored.count:
        alone = results.auc_of_scored
        yield (
            f"{overall.unscored.count:,} of {overall.cases:,} {plural} had no verdict or no score."
            " Each counts against the model in every figure: as a missed cancer that ranks lowest,"
            " or as a false recall that ranks highest."
            + ("" if alone is None else f" Without them the AUC would be {alone:.3f}.")
        )
    if others := overall.undecided.count - overall.unscored.count:
        yield (
            f"{others:,} of {overall.cases:,} {plural} had a score but were unclear or unsuitable."
            " They count against sensitivity or specificity, and rank by their score."
        )


def _finite(threshold: float) -> float | None:
    return float(threshold) if np.isfinite(threshold) else None
