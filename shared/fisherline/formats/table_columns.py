"""A table that has been read: its columns by name, as text or as numbers."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fisherline.errors import Refused
from fisherline.formats.columns import is_identifier, keyword, role_name
from fisherline.formats.table_layout import Grid
from fisherline.formats.table_numbers import Numbers, read_numbers
from fisherline.formats.table_rows import cell_text, data_rows

MAX_ID_CHARACTERS = 256

_YES = frozenset({"true", "yes", "y", "t", "x", "1", "1.0", "wahr", "vrai", "ja", "oui"})
_NO = frozenset({"false", "no", "n", "f", "0", "0.0", "falsch", "faux", "nein", "non"})


class Table:
    """Names are spelled as `column_name` gives them. Rows that hold no data are left out."""

    def __init__(self, path: Path, grid: Grid) -> None:
        self.path = path
        self._grid = grid
        rows = data_rows(grid)
        self.lines: NDArray[np.intp] = rows + grid.first_line
        self._columns: dict[str, pa.ChunkedArray] = {}
        self._conflicting: set[str] = set()
        self._rows = None if len(rows) == len(grid.cells[0]) else rows
        for name, cells in zip(grid.header, grid.cells, strict=True):
            first = self._columns.setdefault(name, cells)
            if first is not cells and not first.equals(cells):
                self._conflicting.add(name)
        self.names = tuple(name for name in self._columns if name)
        self._by_role = {role_name(name): name for name in reversed(self.names)}

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, synonyms: Iterable[str]) -> str | None:
        """The column that goes by the earliest of these names."""
        for synonym in synonyms:
            if name := self._by_role.get(role_name(synonym)):
                return name
        return None

    def distinct(self, name: str | None) -> tuple[list[str], NDArray[np.intp]]:
        """A column's different texts in order of appearance, and which one each row has."""
        if name is None:
            return [""], np.zeros(len(self), np.intp)
        encoded = self._column(name).combine_chunks().dictionary_encode(null_encoding="encode")
        seen: dict[str, int] = {}
        codes = [
            seen.setdefault(cell_text(cell), len(seen)) for cell in encoded.dictionary.to_pylist()
        ]
        if is_identifier(name) and max(map(len, seen), default=0) > MAX_ID_CHARACTERS:
            raise Refused(
                self.path, f'has an id of over {MAX_ID_CHARACTERS} characters in "{name}".'
            )
        return list(seen), np.array(codes, np.intp)[encoded.indices.to_numpy()]

    def text(self, name: str | None) -> list[str]:
        """A column's cells without padding; all empty if there is no such column."""
        texts, codes = self.distinct(name)
        return [texts[code] for code in codes.tolist()]

    def labels(self, name: str | None) -> tuple[list[str], NDArray[np.intp]]:
        """Like `distinct`, but texts that differ only in case or spacing count as the first."""
        texts, codes = self.distinct(name)
        first: dict[str, int] = {}
        same = [first.setdefault(keyword(text), code) for code, text in enumerate(texts)]
        return texts, np.array(same, np.intp)[codes]

    def flags(self, name: str | None, *, default: bool) -> NDArray[np.bool_]:
        """A column of yes and no."""
        texts, codes = self.distinct(name)
        for code, text in enumerate(texts):
            if name and text and text.lower() not in _YES | _NO:
                row = int(np.argmax(codes == code))
                raise Refused(self.path, self.fault(row, name, "is neither true nor false"))
        return np.array([text.lower() in _YES if text else default for text in texts], bool)[codes]

    def numbers(self, names: Sequence[str]) -> dict[str, Numbers]:
        columns = [self._column(name) for name in names]
        read = read_numbers(columns, comma_expected=self._grid.separator == ";")
        return dict(zip(names, read, strict=True))

    def rows_ending_before(self, names: Iterable[str]) -> list[int]:
        """Rows with too few cells to reach all these columns: cut off, or shifted to the left."""
        if not self._grid.short_rows:
            return []
        needed = max(map(self._grid.header.index, names))
        short = [line for line, cells in self._grid.short_rows if cells <= needed]
        return np.flatnonzero(np.isin(self.lines, short)).tolist()

    def fault(self, row: int, name: str, problem: str) -> str:
        """A sentence that points at one cell."""
        cell = cell_text(self._columns[name][int(self.lines[row]) - self._grid.first_line].as_py())
        shown = f'"{cell[:40]}"' if cell else "the empty cell"
        return f'line {self.lines[row]}: {shown} in column "{name}" {problem}.'

    def _column(self, name: str) -> pa.ChunkedArray:
        if name in self._conflicting:
            raise Refused(self.path, f'has two columns called "{name}". Rename or remove one.')
        column = self._columns[name]
        return column if self._rows is None else column.take(self._rows)
