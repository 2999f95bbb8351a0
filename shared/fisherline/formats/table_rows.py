"""Tells a table's data from what people put around it."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fisherline.formats.columns import column_name
from fisherline.formats.table_layout import Grid
from fisherline.formats.tables import FORMULA_STARTS

_TOTALS = frozenset({"total", "totals", "grand_total", "sum", "mean", "average", "median"})
_INVISIBLE = dict.fromkeys(map(ord, "\0\x1a\u200b\u200e\u200f\ufeff")) | {0xA0: " "}
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_UNIT = re.compile(r"[(\[].*[)\]]|([µμunmc]m|px|pixels?)(\^?2|²)?|a\.?u\.?|od|units?|[-%]", re.I)


def cell_text(cell: object) -> str:
    """Also undoes the two ways of telling a spreadsheet that a cell is text: '=x and ="007"."""
    text = "" if cell is None else str(cell)
    text = unicodedata.normalize("NFC", text.translate(_INVISIBLE)).strip()
    if text.startswith("'") and text[1:].lstrip(" ").startswith(FORMULA_STARTS):
        return text[1:]
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text


def data_rows(grid: Grid) -> NDArray[np.intp]:
    """All rows but blank ones, comments, repeats of the header, units, totals and footnotes."""
    is_data = np.ones(len(grid.cells[0]), bool)
    is_data[_notes(grid)] = False
    is_data[_header_repeats(grid)] = False
    rows = np.flatnonzero(is_data)
    while len(rows) > 1 and _is_total(grid, int(rows[-1]), int(rows[-2])):
        rows = rows[:-1]
    return rows[1:] if len(rows) > 1 and _is_units(grid, int(rows[0]), int(rows[1])) else rows


def _notes(grid: Grid) -> list[int]:
    """Of the rows with nothing beyond their first cell, those that are no data."""
    count = len(grid.cells[0])
    alone = np.arange(count)
    for column in grid.cells[:0:-1]:
        alone = alone[_is_blank(column if len(alone) == count else column.take(alone))]
        if not len(alone):
            return []
    full = np.setdiff1d(np.arange(count), alone, assume_unique=True)
    table_end = full[-1] if len(full) else count
    notes = []
    under_a_gap = False
    for row, cell in zip(alone.tolist(), grid.cells[0].take(alone).to_pylist(), strict=True):
        text = cell_text(cell)
        under_a_gap |= row > table_end and not text
        if under_a_gap or not text or text.startswith(("#", "```")):
            notes.append(row)
    return notes


def _is_blank(cells: pa.ChunkedArray) -> NDArray[np.bool_]:
    if cells.type == pa.string():
        cells = pc.if_else(pc.match_substring_regex(cells, r"^[\s\pZ]*$"), None, cells)
    blank: NDArray[np.bool_] = cells.is_null().to_numpy()
    return blank


def _header_repeats(grid: Grid) -> list[int]:
    """Where files were joined end to end."""
    named = [index for index, name in enumerate(grid.header) if name]
    if any(cells.type != pa.string() for cells in grid.cells):
        return []  # a repeat would have kept every column from being read as numbers
    column = grid.cells[named[-1]]
    words = pc.unique(column.filter(pc.match_substring_regex(column, r"[^-+.,\deE]"))).to_pylist()
    spellings = [word for word in words if column_name(word) == grid.header[named[-1]]]
    if not spellings:
        return []
    return [
        row
        for row in np.flatnonzero(pc.is_in(column, pa.array(spellings)).to_numpy()).tolist()
        if column_name(_cell(grid, row, named[0])) == grid.header[named[0]]
    ]


def _is_total(grid: Grid, row: int, above: int) -> bool:
    """Several rows called "Total" are a specimen of that name."""
    word = column_name(_cell(grid, row, 0))
    return word in _TOTALS and word != column_name(_cell(grid, above, 0))


def _is_units(grid: Grid, row: int, below: int) -> bool:
    """Units stand above numbers, in a row that holds nothing else."""
    above_numbers = False
    for column in range(len(grid.cells)):
        if text := _cell(grid, row, column):
            if not _UNIT.fullmatch(text):
                return False
            above_numbers |= bool(_NUMBER.fullmatch(_cell(grid, below, column)))
    return above_numbers


def _cell(grid: Grid, row: int, column: int) -> str:
    return cell_text(grid.cells[column][row].as_py())
