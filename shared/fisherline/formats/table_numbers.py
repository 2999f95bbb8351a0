"""Numbers as people write them: decimal points or commas, grouped thousands, marks for "none"."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_MISSING = (
    r"(?i)^(|[-–—.?]|--|na|n/a|n\.a\.|<na>|null|none|missing|[+-]?(nan|inf|infinity|∞)"
    r"|#(n/a|div/0!|value!|num!|nv))$"
)
_WITH_UNIT = r"^[+-]?[\d.,]+\pZ?(%|([µμunm]m|px)(\^?2|²)?)$"  # a measurement, but no plain number
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " '’\u00a0\u202f"
_NUMBER_WITH = {
    mark: rf"^[+-]?((\d+|[1-9]\d{{0,2}}([{other}{_SPACERS}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][+-]?\d+)?$"
    for mark, other in _OTHER_MARK.items()
}


@dataclass(frozen=True, slots=True)
class Numbers:
    """A column as numbers: NaN where a cell is empty, not finite or listed in `faults`."""

    values: NDArray[np.float64]
    faults: dict[int, str] = field(default_factory=dict)  # by row: what is wrong with the cell
    is_text: bool = False  # most cells are no numbers; `faults` then holds only the first


def read_numbers(columns: Sequence[pa.ChunkedArray], *, comma_expected: bool) -> list[Numbers]:
    """Read columns together, since one may show what "1,234" means in another."""
    plain = [_plain(column) for column in columns]
    written = {i: _Written(columns[i]) for i, numbers in enumerate(plain) if numbers is None}
    numeric = [column for column in written.values() if not column.is_text]
    if any(column.has[","].any() for column in numeric):
        texts = {i: column for i, column in enumerate(columns) if column.type == pa.string()}
        written = {i: written.get(i) or _Written(column) for i, column in texts.items()}
        numeric = [column for column in written.values() if not column.is_text]
    meanings = {mark: _decimal_mark(mark, numeric, comma_expected) for mark in _OTHER_MARK}
    return [
        numbers if numbers and i not in written else written[i].read(meanings)
        for i, numbers in enumerate(plain)
    ]


def _plain(column: pa.ChunkedArray) -> Numbers | None:
    if column.type == pa.float64():
        return Numbers(column.to_numpy())
    try:
        # A cast is slow to fail, so a few cells go first.
        if len(column) > 1000:
            _floats(column[:100])
        return Numbers(_floats(column))
    except pa.ArrowInvalid:
        return None


def _floats(column: pa.ChunkedArray) -> NDArray[np.float64]:
    values: NDArray[np.float64] = column.cast(pa.float64()).to_numpy()
    return values


def _matches(text: pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = pc.match_substring_regex(text, pattern).to_numpy()
    return found


class _Written:
    """A column that is more than plain numbers, and the ways each cell can be read."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        self.text = pc.replace_substring(pc.utf8_trim_whitespace(column.fill_null("")), "−", "-")
        self.fits = {mark: _matches(self.text, _NUMBER_WITH[mark]) for mark in _OTHER_MARK}
        number = self.fits["."] | self.fits[","]
        self.has = {mark: number & _matches(self.text, f"[{mark}]") for mark in _OTHER_MARK}
        self.words = ~number & ~_matches(self.text, _MISSING)
        dressed = _matches(self.text, _WITH_UNIT).sum() if self.words.any() else 0
        self.is_text = bool(self.words.sum() - dressed > number.sum() + dressed)

    def proves(self, mark: str, *, decimal: str) -> bool:
        """Whether a cell holding `mark` makes sense only if `decimal` is the decimal mark."""
        return bool((self.has[mark] & ~self.fits[_OTHER_MARK[decimal]]).any())

    def read(self, meanings: dict[str, str | None]) -> Numbers:
        values = np.full(len(self.text), np.nan)
        words = np.flatnonzero(self.words)[: 1 if self.is_text else None]
        faults = dict.fromkeys(words.tolist(), "is not a number. Write only digits, or nothing")
        either = self.fits["."] & self.fits[","]
        read_with = {mark: self.fits[mark] & ~either for mark in _OTHER_MARK}
        read_with["."] |= either & ~self.has["."] & ~self.has[","]
        for mark, decimal in meanings.items():
            if decimal:
                read_with[decimal] |= either & self.has[mark]
            else:
                doubt = "may have decimals or thousands. Save numbers without thousands separators"
                faults |= dict.fromkeys(np.flatnonzero(either & self.has[mark]).tolist(), doubt)
        for mark, rows in read_with.items():
            if rows.any():
                grouping = f"[{_OTHER_MARK[mark]}{_SPACERS}]"
                digits = pc.replace_substring_regex(self.text.filter(rows), grouping, "")
                values[rows] = _floats(pc.replace_substring(digits, mark, "."))
        return Numbers(values, faults, self.is_text)


def _decimal_mark(mark: str, columns: Sequence[_Written], comma_expected: bool) -> str | None:
    """The decimal mark with which to read "1<mark>234", or None if the table leaves it open."""
    other = _OTHER_MARK[mark]
    as_decimal = any(column.proves(mark, decimal=mark) for column in columns)
    as_grouping = any(column.proves(mark, decimal=other) for column in columns)
    if as_decimal != as_grouping:
        return mark if as_decimal else other
    if as_decimal or any(column.proves(other, decimal=other) for column in columns):
        return None
    return mark if mark == "." or comma_expected else None
