"""The training report: one self-contained page on what a model can and cannot do."""

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from fisherline.batching import batched
from fisherline.domain.reasons import Code
from fisherline.domain.verdicts import Outcome
from fisherline.pages import render
from fisherline.pages.charts import (
    Axis,
    Interval,
    Reference,
    Series,
    Strip,
    interval_plot,
    line_chart,
    strips,
)
from fisherline_workers.cytology.evaluation import Evaluation
from fisherline_workers.cytology.evidence.appearance import TRAITS
from fisherline_workers.cytology.reports.outlined_fields import outlined_fields
from fisherline_workers.cytology.reports.paper_tables import paper_tables
from fisherline_workers.cytology.rules import SURE, TwoLevel
from fisherline_workers.cytology.training import Training
from fisherline_workers.stats.validation import roc

TICKS_A_SPECIMEN = 100
SPECIMENS_A_CHART = 20  # so that a chart fits a printed page, even with long ids


@dataclass(frozen=True, slots=True)
class _Weight:
    name: str
    standardised: float  # per standard deviation of the feature within a class
    means: tuple[float, float]
    limits: tuple[float, float]


def training_report(training: Training, source: str = "data given in Python") -> str:
    """The page names specimens, so it is for the laboratory only. The model file names none."""
    evaluation = training.evaluation
    cohort = evaluation.cohort
    return render(
        "fisherline_workers.cytology.reports",
        "training.html",
        source=source,
        training=training,
        cohort=cohort,
        evaluation=evaluation,
        figures=evaluation.figures(),
        nuclei=sum(len(each.cells) for each in cohort.specimens),
        outcomes=(Outcome.NOT_FLAGGED, Outcome.FLAGGED, Outcome.UNCLEAR, Outcome.UNSUITABLE),
        to_review=[
            (specimen, assessment)
            for specimen, assessment in evaluation.pairs
            if assessment.outcome is (Outcome.NOT_FLAGGED if specimen.positive else Outcome.FLAGGED)
            or any(each.code is not Code.INCONCLUSIVE for each in assessment.reasons)
        ],
        traits=TRAITS,
        outlined=list(outlined_fields(training.gathered)),
        roc=_roc(evaluation) if evaluation.auc is not None else "",
        specimen_charts=_specimen_charts(training),
        weights=_weights(training),
        paper_tables=paper_tables(cohort, evaluation.seed),
    )


def _roc(evaluation: Evaluation) -> Markup:
    false_rate, true_rate, _ = roc(evaluation.scores, [s.positive for s in evaluation.scored])
    negative, positive = evaluation.cohort.labels
    return line_chart(
        "ROC curve of the held-out scores",
        [Series("This model", false_rate, true_rate), Series("Chance", (0, 1), (0, 1))],
        Axis(f"Share of {negative} specimens at or above a score", 0, 1),
        Axis(f"Share of {positive} specimens", 0, 1),
    )


def _specimen_charts(training: Training) -> list[tuple[Markup, Markup]]:
    """Pairs of charts with the same rows: by diagnosis, then by score."""
    labels, rule = training.evaluation.cohort.labels, training.classifier.rule
    decided = [(s, a.decision, a.values) for s, a in training.evaluation.pairs if a.decision]
    decided.sort(key=lambda row: (row[0].positive, row[1].score))
    if not decided:
        return []
    scores = [Interval(s.key, d.score, *d.interval, labels[s.positive]) for s, d, _ in decided]
    lines = [Reference(rule.threshold, "flag")]
    lines += [Reference(1 - SURE, "do not flag")] if isinstance(rule, TwoLevel) else []
    low, high = np.quantile(np.concatenate([values for *_, values in decided]), [0.002, 0.998])
    spreads = []
    for specimen, _, values in decided:
        ticks = np.quantile(values, np.linspace(0, 1, min(len(values), TICKS_A_SPECIMEN)))
        spreads.append(Strip(specimen.key, ticks.clip(low, high), labels[specimen.positive]))
    score, boundary = Axis("Score", 0, 1), [Reference(0, "boundary")]
    value = Axis("Canonical variable", min(float(low), 0), max(float(high), 0))
    return [
        (
            interval_plot(
                "Score and its 90% interval", left, score, references=lines, groups=labels
            ),
            strips(
                "Nuclei along the canonical variable",
                right,
                value,
                references=boundary,
                groups=labels,
            ),
        )
        for left, right in zip(
            batched(scores, SPECIMENS_A_CHART), batched(spreads, SPECIMENS_A_CHART), strict=True
        )
    ]


def _weights(training: Training) -> list[_Weight]:
    classifier, pool = training.classifier, training.pool
    canonical, spread = classifier.canonical, pool.spread
    weights = [
        _Weight(classifier.names[j], weight * spread[j], tuple(pool.means[:, j]), tuple(limits))
        for j, weight, limits in zip(
            canonical.features, canonical.weights, classifier.limits.mean.T, strict=True
        )
    ]
    return sorted(weights, key=lambda each: -abs(each.standardised))
