"""Groups the rows of a cell table into specimens: plain tables, CellProfiler's and QuPath's."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fisherline.domain.cases import Format, Input, Kind, Patient, Submission
from fisherline.errors import Refused
from fisherline.formats import columns
from fisherline.formats.cell_tables import Cells, pack_cells
from fisherline.formats.table_columns import Table
from fisherline.formats.table_numbers import Numbers
from fisherline.formats.tables import Unrelated, read_table

Coded = tuple[list[str], NDArray[np.intp]]
"""A column as its different texts, and which of them each row has."""

_SPECIMENS_AT_ONCE = 16  # few enough to stay in the cache
_MOST_DIAGNOSIS_CODES = 8
_MANY_FEATURES = 8  # more numbers than a manifest or a clinical sheet has
_ROWS_OF_A_VAGUE_TABLE = 8  # a clinical sheet may have a row for each view or visit


def feature_columns(table: Table, specimen_column: str | None = None) -> dict[str, Numbers]:
    """The measurements, in an order that does not depend on the file's."""
    specimen = table.find([specimen_column] if specimen_column else [])
    names = [name for name in table.names if name != specimen and not columns.is_bookkeeping(name)]
    return {
        name: numbers
        for name, numbers in table.numbers(sorted(names, key=_natural_order)).items()
        if not numbers.is_text and (numbers.faults or _has_a_number(numbers.values))
    }


def _has_a_number(values: NDArray[np.float64]) -> bool:
    return bool(len(values)) and (math.isfinite(values[0]) or bool(np.isfinite(values).any()))


def read_specimens(
    table: Table, specimen_column: str | None = None, *, named: bool = True, labelled: bool = False
) -> Iterator[Submission]:
    """A submission for each specimen. A cell that cannot be read damages only its own specimen.

    A table that was not `named` by the user must look like one of cells, with several rows to a
    specimen. Where the labels matter (`labelled`), a specimen may not have two.
    """
    facts = _Facts(table)
    keys, specimen_of = facts.specimens(specimen_column)
    features = feature_columns(table, specimen_column)
    if not len(table) or not features:
        raise Unrelated(table.path, "has no rows of measurements and lists no images.")
    is_vague = not (specimen_column or table.find(columns.SPECIMEN) or facts.is_export)
    rows_each = _ROWS_OF_A_VAGUE_TABLE if is_vague and len(features) < _MANY_FEATURES else 1
    if not named and len(table) <= rows_each * len(keys):
        raise Unrelated(table.path, "has too few rows a specimen to be taken for a table of cells.")
    if "" in keys:
        line = table.lines[np.argmax(specimen_of == keys.index(""))]
        raise Refused(table.path, f"line {line} names no specimen. Fill it in on every row.")

    groups = _Groups(table, specimen_of, len(keys))
    labels, two_labels = groups.one_each(facts.labels(), "diagnoses")
    if labelled and two_labels:
        raise Refused(table.path, next(iter(two_labels.values())))
    patients, damage = groups.one_each(facts.column(columns.PATIENT), "patients")
    devices, _ = groups.one_each(facts.column(columns.DEVICE), "devices")
    damage |= _unreadable_cells(table, features, specimen_of)
    is_real = ~table.flags(table.find(columns.SIMULATED), default=False)
    real_rows = np.bincount(specimen_of[is_real], minlength=len(keys))
    used = groups.order[table.flags(table.find(["used"]), default=True)[groups.order]]
    counts = np.bincount(specimen_of[used], minlength=len(keys))

    file_name, source = table.path.name, str(table.path)
    for index, packed in enumerate(_packed(features, used, counts)):
        cells = Input(
            file_name,
            Format.CELLS,
            packed,
            simulated=not real_rows[index],
            damage=damage.get(index),
        )
        yield Submission(
            Kind.CYTOLOGY,
            keys[index],
            cells,
            source,
            Patient(patients[index]),
            device=devices[index],
            label=None if index in two_labels else labels[index] or None,
        )


def lists_images(table: Table) -> bool:
    """Whether a table is a manifest. Cell tables may name an image on each row too."""
    name = table.find((*columns.PATH, *columns.IMAGE))
    if not name or table.find((*columns.OBJECT_NUMBER, "nucleus", "object_type")):
        return False
    if table.find(("radius_mm", "mm_x", "mask", *columns.VIEW)):
        return True
    # An age or a grade beside each image does not make it a table of cells.
    images, _ = table.distinct(name)
    enough = _MANY_FEATURES if 2 * len(images) > len(table) else 1
    names = [name for name in table.names if not columns.is_bookkeeping(name)]
    return len(names) < enough or len(feature_columns(table)) < enough


def cellprofiler_companion(table: Table, *, named: bool) -> str | None:
    """Why this part of a CellProfiler export adds no nuclei, if it does not."""
    if not table.find(columns.IMAGE_NUMBER):
        return None
    if any(name.startswith("executiontime_") for name in table.names) and not table.find(
        columns.OBJECT_NUMBER
    ):
        return "is CellProfiler's table of images, which is read with its table of nuclei."
    if not named and "parent_nuclei" in table.names and _sibling(table.path, "Nuclei"):
        return "holds CellProfiler's objects that derive from the table of nuclei beside it."
    return None


def _sibling(path: Path, objects: str) -> Path | None:
    """CellProfiler names its files <prefix><objects>.csv. The longest prefix wins."""
    stem = path.stem
    siblings = (path.with_stem(stem[:end] + objects) for end in reversed(range(len(stem))))
    return next((each for each in siblings if each != path and each.is_file()), None)


class _Facts:
    """What a table says about each row. CellProfiler keeps part of it in a table of images."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.is_qupath = any(name.startswith("centroid_x_") for name in table.names) and bool(
            table.find(["parent", "roi", "object_type"])
        )
        self.image_number = table.find(columns.IMAGE_NUMBER)
        self.is_export = bool(self.image_number or self.is_qupath)
        sibling = self.image_number and _sibling(table.path, "Image")
        self.images = read_table(sibling, columns.IMAGE_NUMBER) if sibling else None

    def specimens(self, specimen_column: str | None) -> Coded:
        if specimen_column:
            if found := self._find((specimen_column,)):
                return found
            raise Unrelated(self.table.path, f'has no column "{specimen_column}".')
        headers = (*self.table.names, *(self.images.names if self.images else ()))
        file_names = tuple(
            name for name in headers if name.startswith(("filename_", "image_filename_"))
        )
        for synonyms in (columns.SPECIMEN, columns.PATIENT, columns.IMAGE, file_names):
            if found := self._find(synonyms):
                return found
        if self.is_export:
            images, codes = self.table.distinct(self.image_number)
            if len(images) == 1:
                return [self.table.path.stem], codes
            raise Refused(
                self.table.path,
                "does not say which specimen each image is of. Keep CellProfiler's Image.csv beside"
                " it, or name a column with --specimen-column.",
            )
        cause = 'has no column "specimen". Add one, or name yours with --specimen-column.'
        raise Unrelated(self.table.path, cause)

    def labels(self) -> Coded:
        # QuPath's class is that of one cell, not the specimen's diagnosis.
        synonyms = tuple(name for name in columns.LABEL if not (self.is_qupath and name == "class"))
        name = self.table.find(synonyms)
        texts, codes = self.table.labels(name) if name else self.column(synonyms)
        # scikit-image and ImageJ number the objects of a mask in a column called "label".
        is_numbering = len(texts) > _MOST_DIAGNOSIS_CODES and all(map(str.isdigit, texts))
        return self.table.distinct(None) if is_numbering else (texts, codes)

    def column(self, synonyms: tuple[str, ...]) -> Coded:
        return self._find(synonyms) or self.table.distinct(None)

    def _find(self, synonyms: tuple[str, ...]) -> Coded | None:
        if name := self.table.find(synonyms):
            return self.table.distinct(name)
        if not self.images or not (name := self.images.find(synonyms)):
            return None
        numbers = self.images.text(self.images.find(columns.IMAGE_NUMBER))
        stated = dict(zip(numbers, self.images.text(name), strict=True))
        images, codes = self.table.distinct(self.image_number)
        if unknown := [number for number in images if number not in stated]:
            cause = f'has image "{unknown[0]}", which {self.images.path.name} lacks.'
            raise Refused(self.table.path, f"{cause} Export both tables again.")
        seen: dict[str, int] = {}
        recoded = [seen.setdefault(stated[number], len(seen)) for number in images]
        return list(seen), np.array(recoded, np.intp)[codes]


class _Groups:
    """The rows of each specimen."""

    def __init__(self, table: Table, specimen_of: NDArray[np.intp], count: int) -> None:
        self.lines = table.lines
        self.specimen_of = specimen_of
        self.count = count
        self.order = np.argsort(specimen_of, kind="stable")

    def one_each(self, column: Coded, what: str) -> tuple[list[str], dict[int, str]]:
        """Each specimen's first text in a column, and a message for those that have two."""
        texts, codes = column
        if not any(texts):
            return [""] * self.count, {}
        rows = np.flatnonzero(np.array([bool(text) for text in texts])[codes])
        first = np.full(self.count, len(codes))
        np.minimum.at(first, self.specimen_of[rows], rows)
        conflicts = {}
        for row in rows[codes[rows] != codes[first[self.specimen_of[rows]]]][::-1].tolist():
            specimen = int(self.specimen_of[row])
            lines = f"lines {self.lines[first[specimen]]} and {self.lines[row]}"
            conflicts[specimen] = f"{lines} give one specimen two {what}. Correct one of them."
        return [texts[codes[row]] if row < len(codes) else "" for row in first.tolist()], conflicts


def _unreadable_cells(
    table: Table, features: dict[str, Numbers], specimen_of: NDArray[np.intp]
) -> dict[int, str]:
    damage = {
        int(specimen_of[row]): f"line {table.lines[row]} ends early. Was the file cut off?"
        for row in table.rows_ending_before(features)
    }
    for name, numbers in features.items():
        for row, problem in numbers.faults.items():
            if (specimen := int(specimen_of[row])) not in damage:
                damage[specimen] = table.fault(row, name, problem)
    return damage


def _packed(
    features: dict[str, Numbers], rows: NDArray[np.intp], counts: NDArray[np.intp]
) -> Iterator[bytes]:
    """Each specimen's `counts` rows in turn, with one bit pattern for "none" and one for zero."""
    names, bounds = tuple(features), np.concatenate([[0], np.cumsum(counts)])
    for first in range(0, len(counts), _SPECIMENS_AT_ONCE):
        edges = bounds[first : first + _SPECIMENS_AT_ONCE + 1]
        block = rows[edges[0] : edges[-1]]
        values = np.array([numbers.values[block] for numbers in features.values()])
        values += 0.0
        values[~np.isfinite(values)] = np.nan
        for start, end in pairwise((edges - edges[0]).tolist()):
            yield pack_cells(Cells(names, values[:, start:end].T))


@lru_cache(maxsize=8192)
def _natural_order(name: str) -> str:
    """x2 comes before x10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(8), name) + " " + name
