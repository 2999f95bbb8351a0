"""An evaluation as a self-contained page, and as a few lines for the terminal."""

import base64
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import cv2
import numpy as np
from markupsafe import Markup

from fisherline.domain.verdicts import FindingType
from fisherline.pages import render
from fisherline.pages.accuracy import accuracy_html, accuracy_text, table_text
from fisherline.pages.charts import Axis, Interval, Reference, Series, interval_plot, line_chart
from fisherline_workers.mammography.breast import Floats
from fisherline_workers.mammography.method import MARK_FALSE_MARKS
from fisherline_workers.mammography.patches import SIDE
from fisherline_workers.mammography.training.estimates import Task
from fisherline_workers.mammography.training.figures import mass_subgroups, mass_tasks
from fisherline_workers.mammography.training.froc import RESAMPLES, Froc
from fisherline_workers.mammography.training.held_out import HeldOut
from fisherline_workers.mammography.training.results.evaluation import Evaluation, SetResult
from fisherline_workers.stats.validation import group_draws, roc, share_limits

QUESTIONS = {
    "mass_or_not": "Marked regions: mass or not",
    "benign_or_malignant": "Marked masses: benign or malignant",
    "image_with_mass_or_without": "Images: with a mass or without",
}
_AUCS = {"study_auc": "Study AUC", "breast_auc": "Breast AUC, each alone"}
_FLAGGED = {
    "with_cancer": "Flagged with cancer",
    "without_cancer": "Flagged without cancer",
    "without_cancer_four_views": "  of those with four views",
}
_CALIBRATION_EDGES = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9)
_FEWEST_IN_A_BIN = 10
_UNLIKE_FROM = 0.3


def summary(figures: Mapping[str, Any], sets: Mapping[str, SetResult] | None = None) -> str:
    """A model's stored figures and, given the `sets` just scored, their accuracy reports."""
    sets = sets or {}
    if "sets" not in figures:
        return "\n".join(_set_lines(figures, next(iter(sets.values()), None), figures["protocol"]))
    lines = [figures["protocol"]]
    for name, each in figures["sets"].items():
        lines += ["", name, "=" * len(name), *_set_lines(each, sets.get(name))]
    return "\n".join(lines)


def _set_lines(figures: Mapping[str, Any], result: SetResult | None, *protocol: str) -> list[str]:
    lines = [*_left_out(figures), _extent(figures), *protocol]
    blocks = [_case_lines(figures), *_finding_lines(figures)]
    if result and result.accuracy:
        blocks.append([accuracy_text(result.accuracy)])
    if result and result.gain:
        blocks.append([table_text(result.gain.table()), *result.gain.sentences()])
    for block in blocks:
        lines += ["", *block] if block else []
    return lines


def _extent(figures: Mapping[str, Any]) -> str:
    masses = "{masses:,} masses in " * bool(figures["masses"])
    return (masses + "{images:,} images of {patients:,} patients.").format(**figures)


def _case_rows(figures: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Each figure for women and breasts that the set gives: with all views, and MLO views only."""

    def cells(of: Mapping[str, Any] | None) -> dict[str, str]:
        if not of:
            return {}
        aucs = {words: _auc(of, name) for name, words in _AUCS.items() if of[name] is not None}
        flags = {words: of["flags"][name] for name, words in _FLAGGED.items()}
        return aucs | {words: _flagged(each) for words, each in flags.items() if each["studies"]}

    oblique = cells(figures["mlo_only"])
    return [(words, cell, oblique.get(words, "–")) for words, cell in cells(figures).items()]


def _case_lines(figures: Mapping[str, Any]) -> list[str]:
    if not (rows := _case_rows(figures)):
        return []
    rows = [("", "All views", "MLO views only"), *rows]
    return [f"{words:<30}{every:<34}{oblique}" for words, every, oblique in rows] + _unlike(figures)


def _unlike(figures: Mapping[str, Any]) -> list[str]:
    """A caution if the classes differ in their number of breasts: a study takes the highest."""
    ill, well = (figures["one_breast_only"][each] for each in ("with_cancer", "without_cancer"))
    if ill is None or well is None or abs(ill - well) < _UNLIKE_FROM:
        return []
    return [
        f"{ill:.0%} of the studies with cancer show one breast only, and {well:.0%} of the others."
        " That biases the study AUC: compare breasts, each alone."
    ]


def _finding_lines(figures: Mapping[str, Any]) -> Iterator[list[str]]:
    def row(words: str, shares: Iterable[float | None]) -> str:
        return f"{words:<24}" + "".join(f"{_percent(each):>8}" for each in shares)

    def froc(words: str, of: Mapping[str, Any]) -> list[str]:
        low, high = zip(*of["sensitivity_interval"].values(), strict=True)
        return [
            f"{'False marks an image':<24}" + "".join(f"{rate:>8}" for rate in of["sensitivity"]),
            row(words, of["sensitivity"].values()),
            row("  95% interval from", low),
            row("  to", high),
        ]

    if figures["masses"]:
        yield [
            *froc("Masses found", figures),
            row("  malignant ones", figures["sensitivity_malignant"].values()),
            row("  from one view alone", figures["sensitivity_single_view"].values()),
        ]
    if (clusters := figures["calcifications"]) and clusters["clusters"]:
        yield [
            f"{clusters['clusters']:,} clusters of calcifications are not labelled benign.",
            *froc("Clusters found", clusters),
        ]
    yield [
        f"{question}: AUC {_auc(answer, 'auc')}, accuracy {_percent(answer['accuracy'])}"
        for name, question in QUESTIONS.items()
        if (answer := figures[name])
    ] + [f"Studies {words}: {_flagged(group)} flagged" for words, group in _mass_flags(figures)]


def _mass_flags(figures: Mapping[str, Any]) -> list[tuple[str, Mapping[str, Any]]]:
    """Left out where the figures for women say all that there is."""
    if not figures["masses"] and figures["study_auc"] is not None:
        return []
    groups = {"with a mass": "with_mass", "without a mass": "without_mass"}
    flags = figures["flags"]
    return [(words, flags[name]) for words, name in groups.items() if flags[name]["studies"]]


def _auc(figures: Mapping[str, Any], name: str) -> str:
    return "{:.3f} ({:.3f} to {:.3f})".format(figures[name], *figures[f"{name}_interval"])


def _flagged(group: Mapping[str, Any]) -> str:
    interval = " to ".join(map(_percent, group["flagged_interval"]))
    return f"{_percent(group['flagged'])} of {group['studies']:,} ({interval})"


def report(evaluation: Evaluation, source: str = "data given in Python") -> str:
    figures = evaluation.figures
    return render(
        __package__,
        "evaluation.html",
        source=source,
        method=figures["method"],
        protocol=figures["protocol"],
        several="sets" in figures,
        sets=[
            _section(name, figures["sets"][name] if "sets" in figures else figures, result)
            for name, result in evaluation.sets.items()
        ],
        model=evaluation.model,
        warnings=evaluation.warnings,
        unjoined=list(evaluation.unjoined.sentences()),
        left_out=list(evaluation.left_out()),
        questions=QUESTIONS,
        bases={
            name: _mosaic(each.functions)
            for name, each in zip(QUESTIONS, evaluation.stages, strict=False)
        },
    )


def _section(name: str, figures: Mapping[str, Any], result: SetResult) -> dict[str, Any]:
    held_out = result.held_out
    asked = {key: task for key, task in mass_tasks(held_out).items() if task.has_both_classes}
    section = {
        "name": name,
        "figures": figures,
        "extent": _extent(figures),
        "left_out": _left_out(figures),
        "cases": _case_rows(figures),
        "cautions": _unlike(figures),
        "mass_flags": _mass_flags(figures),
        "accuracy": result.accuracy and accuracy_html(result.accuracy),
        "gain": result.gain,
        "components": {
            key: _components_chart(key, rows) for key, rows in figures["by_components"].items()
        },
        "masses": None,
        "clusters": None,
    }
    if figures["masses"]:
        malignant = mass_subgroups(held_out)["label"] == "malignant"
        groups = {"All masses": np.ones_like(malignant), "Malignant": malignant}
        section["masses"] = {
            "froc": _froc_chart("Masses", held_out.froc(), groups),
            "subgroups": _subgroup_chart(figures["sensitivity_at_1_by"]),
            "rocs": [_roc_chart(QUESTIONS[key], task) for key, task in asked.items()],
            "calibration": _calibration_chart(held_out, asked),
        }
    if figures["calcifications"] and figures["calcifications"]["clusters"]:
        froc = held_out.froc(FindingType.CALCIFICATION)
        groups = {"Not labelled benign": np.ones(len(froc.found), bool)}
        section["clusters"] = _froc_chart("Clusters", froc, groups)
    return section


def _left_out(figures: Mapping[str, Any]) -> list[str]:
    """A sentence if any image was left out, since it changes what the figures mean."""
    if not (left_out := figures["left_out"]):
        return []
    return [
        f"{left_out:,} of {left_out + figures['images']:,} images could not be screened."
        " A study or breast that has no other counts against the model. The figures for findings"
        " cover only the images that were screened."
    ]


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def _froc_chart(findings: str, froc: Froc, groups: Mapping[str, Any]) -> Markup:
    rates = np.geomspace(0.05, 5, 41)
    series = [
        Series(name, rates, froc.sensitivity(rates, among), tuple(froc.interval(rates, among)))
        for name, among in groups.items()
        if among.any()
    ]
    return line_chart(
        f"{findings} found against false marks (FROC)",
        series,
        Axis("False marks an image", rates[0], rates[-1], log=True),
        Axis(f"{findings} found", 0, 1, percent=True),
        x_references=[Reference(MARK_FALSE_MARKS, "default marks")],
    )


def _subgroup_chart(by_column: Mapping[str, Any]) -> Markup:
    rows = [
        Interval(f"{name} ({each['masses']:,})", each["sensitivity"], low, high, column)
        for column, groups in by_column.items()
        for name, each in groups.items()
        for low, high in [each["interval"]]
    ]
    title = "Masses found at one false mark an image, by subgroup (masses)"
    return interval_plot(title, rows, Axis("Masses found", 0, 1, percent=True))


def _roc_chart(title: str, task: Task) -> Markup:
    grid = np.linspace(0, 1, 101) ** 2

    def curve(rows: Any) -> Floats:
        return np.asarray(np.interp(grid, *roc(task.scores[rows], task.positive[rows])[:2]))

    rows = np.arange(len(task.scores))
    draws = group_draws(task.patients.max() + 1, RESAMPLES).astype(int)
    resamples = (np.repeat(rows, counts[task.patients]) for counts in draws)
    curves = [curve(each) for each in resamples if len(set(task.positive[each].tolist())) == 2]
    low, high = share_limits(np.array(curves), curve(rows), len(set(task.patients[task.positive])))
    return line_chart(
        title,
        [Series(title, grid, curve(rows), (low, high))],
        Axis("False positive rate", 0, 1, percent=True),
        Axis("True positive rate", 0, 1, percent=True),
    )


def _calibration_chart(held_out: HeldOut, asked: Mapping[str, Task]) -> Markup:
    marks = [each.marks(FindingType.MASS) for each, _ in held_out.annotated(FindingType.MASS)]
    scores = np.concatenate([each for each, _ in marks])
    hits = np.concatenate([each.any(axis=1) for _, each in marks])
    series = [_reliability("Score of a finding", scores, hits)]
    if task := asked.get("benign_or_malignant"):
        series.append(_reliability("Malignancy of a mass", task.scores, task.positive))
    return line_chart(
        "Scores compared with the true labels",
        [*series, Series("Perfect", [0, 1], [0, 1])],
        Axis("Mean score", 0, 1),
        Axis("Share that were positive", 0, 1, percent=True),
    )


def _reliability(name: str, scores: Floats, positive: Any) -> Series:
    bins = np.digitize(scores, _CALIBRATION_EDGES)
    members = [bins == each for each in np.flatnonzero(np.bincount(bins) >= _FEWEST_IN_A_BIN)]
    said, were = ([values[each].mean() for each in members] for values in (scores, positive))
    return Series(name, said, were, points=True)


def _components_chart(name: str, rows: list[dict[str, Any]]) -> Markup:
    counts = [row["components"] for row in rows]
    series = [
        Series(measure.capitalize(), counts, [row[measure] for row in rows])
        for measure in ("accuracy", "sensitivity", "specificity")
    ]
    return line_chart(QUESTIONS[name], series, Axis("Components", 0), Axis("Share", percent=True))


def _mosaic(functions: Floats, columns: int = 10) -> str:
    """The basis images in rows, as a data URL."""
    scaled = 128 + 127 * functions / np.abs(functions).max(axis=1, keepdims=True)
    margins = ((0, -len(functions) % columns), (1, 1), (1, 1))
    tiles = np.pad(scaled.reshape(-1, SIDE, SIDE), margins, constant_values=255)
    rows = tiles.reshape(-1, columns, SIDE + 2, SIDE + 2).transpose(0, 2, 1, 3)
    png = cv2.imencode(".png", rows.reshape(-1, columns * (SIDE + 2)).astype(np.uint8))[1]
    return f"data:image/png;base64,{base64.b64encode(png.tobytes()).decode()}"
