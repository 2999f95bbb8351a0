"""Verdicts as a table for spreadsheets, one row a case."""

from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from fisherline.domain.verdicts import Verdict
from fisherline.formats.tables import write_csv
from fisherline_services.results.presentation import images_of, marks_of

COLUMNS = (
    "kind",
    "key",
    "outcome",
    "score",
    "threshold",
    "reasons",
    "marks",
    "images_screened",
    "images_not_screened",
    "missing_views",
    "label",
    "cells",
    "interval_low",
    "interval_high",
    "simulated",
    "revision",
    "model",
    "decided_at",
    "notice",
)


def write_table(target: Path | TextIO, verdicts: Iterable[Verdict]) -> None:
    write_csv(target, COLUMNS, map(_row, verdicts))


def _row(verdict: Verdict) -> tuple[str | float | None, ...]:
    """The cells under `COLUMNS`. What was not measured is empty, never zero."""
    screened = [image["screened"] for image in images_of(verdict)]
    low, high = verdict.get("interval") or (None, None)
    return (
        verdict["kind"],
        verdict["key"],
        verdict["outcome"],
        verdict["score"],
        verdict.get("threshold"),
        " ".join(verdict["reasons"]),
        len(marks_of(verdict)) if "images" in verdict and any(screened) else None,
        screened.count(True) if screened else None,
        screened.count(False) if screened else None,
        ", ".join(verdict.get("missing_views", ())),
        verdict.get("label"),
        verdict.get("cells"),
        low,
        high,
        "true" if verdict["simulated"] else "false",
        verdict["revision"],
        verdict["model"],
        verdict["decided_at"],
        verdict["notice"],
    )
