"""Tables as people save them, and the one CSV writer. Importing this loads no numerical library."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from fisherline.errors import Refused

if TYPE_CHECKING:
    from fisherline.formats.table_columns import Table

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".xls", ".ods"})
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Unrelated(Refused):
    """The file is not meant for us: refused when it is named, skipped when found in a folder."""


def read_table(path: Path, expected: Sequence[str], scratch: Path | None = None) -> "Table":
    """Read a text table or a workbook. Its header is the row that names one of `expected`.

    A long one waits on disk, in the folder `scratch` or else the system's temporary one.
    Raises `RetryLater` if that is full.
    """
    from fisherline.formats.table_columns import Table
    from fisherline.formats.table_layout import read_grid

    return Table(path, read_grid(path, expected, scratch))


def write_csv(
    target: Path | TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]
) -> None:
    """Write UTF-8 CSV in which no text can run as a formula. Pass numbers as numbers.

    None is an empty cell. A stream must have been opened with `newline=""`.
    """
    if isinstance(target, Path):
        with target.open("w", encoding="utf-8", errors="replace", newline="") as stream:
            write_csv(stream, header, rows)
        return
    writer = csv.writer(target)
    writer.writerow(map(_inert, header))
    writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS):
        return f"'{cell}"
    return cell
