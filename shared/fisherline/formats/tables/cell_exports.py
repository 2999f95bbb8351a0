"""Groups the rows of a cell table into specimens: plain tables, CellProfiler's and QuPath's."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np

from fisherline.domain.cases import Format, Input, Kind, Naming, Patient, Submission
from fisherline.domain.purposes import column_set, preparations_in
from fisherline.domain.reasons import Code, Reason
from fisherline.errors import Refused, Unrelated
from fisherline.formats.specimen_names import image_specimen
from fisherline.formats.tables import columns
from fisherline.formats.tables.blocks import PerRow
from fisherline.formats.tables.cell_groups import MOST_TEXTS_KEPT, Groups
from fisherline.formats.tables.numbers import Notation
from fisherline.formats.tables.reading import read_table
from fisherline.formats.tables.table import Coded, Table
from fisherline.formats.unfinished import ends_early

_AS_STATED = Naming()
_MOST_DIAGNOSIS_CODES = 8
_PARENTS = frozenset({"parent_nuclei", "parent_cells", "parent_cytoplasm"})
_MANY_FEATURES = 8  # more numbers than a manifest or a clinical sheet has
_ROWS_OF_A_VAGUE_TABLE = 8  # a clinical sheet may have a row for each view or visit


def feature_columns(table: Table, *others: str | None) -> tuple[list[str], Notation]:
    """The measurements, in an order that does not depend on the file's, and how to read them."""
    taken = {table.find([each]) for each in others if each}
    names = [name for name in table.names if name not in taken and not columns.is_bookkeeping(name)]
    names.sort(key=_natural_order)
    notation = table.notation(names)
    names = empty = [name for name in names if not notation.is_text(name)]
    for block in table.blocks:
        numbers = notation.read(block, empty)
        filled = np.ravel(np.isfinite(numbers.values).any(axis=0)).tolist()
        empty = [
            name
            for name, has_a_number in zip(empty, filled, strict=True)
            if not (has_a_number or numbers.faults.get(name))
        ]
        if not empty:
            break
    return [name for name in names if name not in empty], notation


def read_specimens(
    table: Table,
    specimen_column: str | None = None,
    *,
    named: bool = True,
    labelled: bool = False,
    watched: bool = False,
    label_column: str | None = None,
) -> Iterator[Submission]:
    """A submission for each specimen. A cell that cannot be read damages only its own specimen.

    A table that was not `named` by the user must look like one of cells, with several rows to a
    specimen. Where the labels matter (`labelled`), a specimen may not have two. In a `watched`
    folder, a table is refused whole if anything shows that more of it is to come.
    """
    facts = _Facts(table)
    features, notation = feature_columns(table, specimen_column, label_column)
    if not len(table) or not features:
        raise Unrelated(
            table.path,
            Reason(Code.NOT_AN_INPUT, "It has no rows of measurements and lists no images."),
        )
    keys, specimen_of = facts.specimens(specimen_column, watched=watched)
    is_vague = not (specimen_column or table.find(columns.SPECIMEN) or facts.is_export)
    rows_each = _ROWS_OF_A_VAGUE_TABLE if is_vague and len(features) < _MANY_FEATURES else 1
    if not named and len(table) <= rows_each * len(keys):
        raise Unrelated(
            table.path,
            Reason(
                Code.NOT_AN_INPUT,
                "It has too few rows a specimen to be taken for a table of cells.",
            ),
        )
    if "" in keys:
        line = table.line(specimen_of.first_row(keys.index("")))
        raise Refused(
            table.path,
            Reason(
                Code.BAD_VALUE, f"Its line {line} names no specimen.", "Fill it in on every row."
            ),
        )

    namings, (keys, specimen_of) = _by_ids_of_images(keys, specimen_of)
    groups = Groups(table, specimen_of, len(keys))
    labels, two_labels = groups.one_each(facts.labels(label_column), "diagnoses")
    if labelled and two_labels:
        raise Refused(table.path, next(reversed(two_labels.values())))
    patients, damage = groups.one_each(facts.column(columns.PATIENT), "patients")
    devices, _ = groups.one_each(facts.column(columns.DEVICE), "devices")
    images = groups.all_of_each(facts.clue(facts.image_names))
    numbers = groups.all_of_each(facts.clue(columns.FIELD_NUMBER))
    # A column of numbers is a measurement, whatever it is called.
    stains = facts.clue(() if table.find(columns.PREPARATION) in features else columns.PREPARATION)
    first_stains, all_stains = groups.one_each(stains, "")[0], groups.all_of_each(stains)
    names = tuple(features)
    is_real = table.flags(table.find(columns.SIMULATED), default=False).mapped(np.logical_not)
    real_rows = groups.count(is_real).tolist()
    used = table.flags(table.find(["used"]), default=True)
    reasons, reason_of = facts.clue(("reason",))
    is_blurred = np.array([each == columns.BLURRED for each in reasons])
    blurred = groups.count(reason_of.mapped(is_blurred.take)).tolist()
    packed_cells, bad_cells = groups.cells(features, notation, used)
    damage |= bad_cells
    if watched:
        _check_whole(facts, damage.values())

    file_name, source, its_columns = table.path.name, str(table.path), column_set(names)
    for index, packed in enumerate(packed_cells):
        cells = Input(
            file_name,
            Format.CELLS,
            packed,
            images=images.get(index, ()),
            image_numbers=numbers.get(index, ()),
            preparations=preparations_in(all_stains.get(index) or [first_stains[index]]),
            column_set=its_columns,
            blurred=blurred[index],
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
            naming=namings.get(keys[index], _AS_STATED),
            columns=names,
        )


def _by_ids_of_images(texts: list[str], specimen_of: PerRow) -> tuple[dict[str, Naming], Coded]:
    """Rows that are named after an image file go by the specimen id in its name."""
    images = {text: found for text in texts if (found := image_specimen(text))}
    if not images:
        return {}, (texts, specimen_of)
    namings: dict[str, Naming] = {}
    for text, image in images.items():
        known = namings.get(image.name, _AS_STATED)
        if len(known.former_keys) < MOST_TEXTS_KEPT:
            ids = (each for each in (*known.ids, *image.ids) if each != image.name)
            former = known.former_keys + (text,) * (text != image.name)
            namings[image.name] = Naming(tuple(dict.fromkeys(ids)), image.outer_ids, former)
    seen: dict[str, int] = {}
    recoded = [seen.setdefault(images[t].name if t in images else t, len(seen)) for t in texts]
    return namings, (list(seen), specimen_of.mapped(np.array(recoded, np.intp).take))


def _check_whole(facts: "_Facts", damage: Iterable[Reason]) -> None:
    """The rows that are missing from a table may be those of any specimen."""
    table = facts.table
    cut = next((each for each in damage if each.code is Code.FILE_TRUNCATED), None)
    if cut and ends_early(table.path):
        raise Refused(table.path, cut)
    if len(table) < (counted := facts.nuclei_counted()):
        cause = f"It has {len(table):,} nuclei, but the table of images counts {counted:,.0f}."
        raise Refused(table.path, Reason(Code.FILE_TRUNCATED, cause, "Copy both tables again."))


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
    return len(names) < enough or len(feature_columns(table)[0]) < enough


def cellprofiler_companion(table: Table, named: Collection[Path]) -> str | None:
    """Why this part of a CellProfiler export adds no nuclei, if it does not.

    Objects that derive from the nuclei are read only if they are `named` without the nuclei.
    """
    if not table.find(columns.IMAGE_NUMBER):
        return None
    is_of_images = any(name.startswith(("executiontime_", "count_")) for name in table.names)
    if is_of_images and not table.find(columns.OBJECT_NUMBER):
        return "It is CellProfiler's table of images, which is read with its table of nuclei."
    nuclei = _sibling(table.path, "Nuclei")
    is_derived = not (_PARENTS.isdisjoint(table.names) or table.path.stem.endswith("Nuclei"))
    if not (is_derived or ("parent_nuclei" in table.names and nuclei)):
        return None
    if named and nuclei not in named:
        return None
    if nuclei:
        return "It holds CellProfiler's objects that derive from the table of nuclei beside it."
    raise Refused(
        table.path,
        Reason(
            Code.FILE_MISSING,
            "It holds CellProfiler's objects that derive from nuclei, and their table is missing.",
            "Keep Nuclei.csv beside it.",
        ),
    )


def _sibling(path: Path, objects: str) -> Path | None:
    """CellProfiler names its files <prefix><objects>.csv. The longest prefix wins."""
    stem = path.stem
    siblings = (path.with_stem(stem[:end] + objects) for end in reversed(range(len(stem))))
    return next((each for each in siblings if each != path and each.is_file()), None)


def _table_of_images(table: Table) -> Table | None:
    sibling = _sibling(table.path, "Image")
    try:
        return read_table(sibling, columns.IMAGE_NUMBER, table.scratch.folder) if sibling else None
    except Refused as refusal:
        raise Refused(table.path, refusal.reason.after("Its table of images is unusable")) from None


class _Facts:
    """What a table says about each row. CellProfiler keeps part of it in a table of images."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.is_qupath = any(name.startswith("centroid_x_") for name in table.names) and bool(
            table.find(["parent", "roi", "object_type"])
        )
        self.image_number = table.find(columns.IMAGE_NUMBER)
        self.is_export = bool(self.image_number or self.is_qupath)
        self.is_of_nuclei = table.path.stem.endswith("Nuclei")
        self.images = _table_of_images(table) if self.image_number else None
        headers = (*table.names, *(self.images.names if self.images else ()))
        files = (name for name in headers if name.startswith(("filename_", "image_filename_")))
        self.image_names = (*columns.IMAGE, *files)

    def nuclei_counted(self) -> float:
        if not (self.images and self.is_of_nuclei and "count_nuclei" in self.images.names):
            return 0
        return float(np.nansum(self.images.numbers(["count_nuclei"]).values))

    def specimens(self, specimen_column: str | None, *, watched: bool) -> Coded:
        if specimen_column:
            if found := self._find((specimen_column,)):
                return found
            raise Unrelated(
                self.table.path,
                Reason(Code.COLUMN_MISSING, f'It has no column "{specimen_column}".'),
            )
        for synonyms in (columns.SPECIMEN, columns.PATIENT, self.image_names):
            if found := self._find(synonyms):
                return found
        if self.is_export:
            images, codes = self.table.distinct(self.image_number)
            if len(images) == 1 and not (watched and self.is_of_nuclei):
                return [self.table.path.stem], codes
            raise Refused(
                self.table.path,
                Reason(
                    Code.COLUMN_MISSING,
                    "It does not say which specimen each image is of.",
                    "Keep CellProfiler's Image.csv beside it, or name a column with"
                    " --specimen-column.",
                ),
            )
        raise Unrelated(
            self.table.path,
            Reason(
                Code.COLUMN_MISSING,
                'It has no column "specimen".',
                "Add one, or name yours with --specimen-column.",
            ),
        )

    def labels(self, named: str | None) -> Coded:
        if named:
            is_of_images = not self.table.find([named]) and self._find((named,))
            return is_of_images or self.table.labels(self.table.require(named))
        # QuPath's class is that of one cell, not the specimen's diagnosis.
        synonyms = tuple(name for name in columns.LABEL if not (self.is_qupath and name == "class"))
        name = self.table.find(synonyms)
        texts, codes = self.table.labels(name) if name else self.column(synonyms)
        # scikit-image and ImageJ number the objects of a mask in a column called "label".
        is_numbering = len(texts) > _MOST_DIAGNOSIS_CODES and all(map(str.isdigit, texts))
        return self.table.distinct(None) if is_numbering else (texts, codes)

    def column(self, synonyms: tuple[str, ...]) -> Coded:
        return self._find(synonyms) or self.table.distinct(None)

    def clue(self, synonyms: tuple[str, ...]) -> Coded:
        """As `column`, for one that is no reason to refuse the table."""
        try:
            return self.column(synonyms)
        except Refused:
            return self.table.distinct(None)

    def _find(self, synonyms: tuple[str, ...]) -> Coded | None:
        if name := self.table.find(synonyms):
            return self.table.distinct(name)
        if not self.images or not (name := self.images.find(synonyms)):
            return None
        numbers = self.images.text(self.images.find(columns.IMAGE_NUMBER))
        stated = dict(zip(numbers, self.images.text(name), strict=True))
        images, codes = self.table.distinct(self.image_number)
        if unknown := [number for number in images if number not in stated]:
            raise Refused(
                self.table.path,
                Reason(
                    Code.CONFLICTING_ROWS,
                    f'It has image "{unknown[0]}", which {self.images.path.name} lacks.',
                    "Export both tables again.",
                ),
            )
        seen: dict[str, int] = {}
        recoded = [seen.setdefault(stated[number], len(seen)) for number in images]
        return list(seen), codes.mapped(np.array(recoded, np.intp).take)


@lru_cache(maxsize=8192)
def _natural_order(name: str) -> str:
    """x2 comes before x10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(8), name) + " " + name
