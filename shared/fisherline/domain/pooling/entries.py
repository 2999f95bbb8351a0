"""A case's entries, kept so that those like a new one are found without a search."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from fisherline.domain.arrivals import Entry, Standing
from fisherline.domain.cases import Format, Patient
from fisherline.domain.pooling.tables import Traits

ContentOf = Callable[[Entry], frozenset[Hashable]]
"""The rows of a table, or the fingerprint of a DICOM image. Empty if it cannot be read."""


class Entries:
    """Oldest first. Those that are `left_out` are like no new one, and are only counted."""

    def __init__(self, entries: Iterable[Entry], left_out: int = 0) -> None:
        self._left_out = left_out
        self.patients: Counter[Patient] = Counter()  # of the current entries
        self.studies: set[str] = set()
        self._by_age: dict[int, Entry] = {}
        self._ages: defaultdict[Hashable, list[int]] = defaultdict(list)
        self._added = 0
        self._unread_tables: list[int] = []
        self._earlier_tables: list[int] = []
        self._last_table = 0
        self._age_of_row: dict[Hashable, int] = {}  # of the last table that has it
        self._traits: dict[tuple[str, str], Traits] = {}
        for entry in entries:
            self.add(entry)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._by_age.values())

    def __len__(self) -> int:
        return len(self._by_age) + self._left_out

    def add(self, entry: Entry) -> None:
        age = self._added = self._added + 1
        self._by_age[age] = entry
        for mark in _marks(entry):
            self._ages[mark].append(age)
        is_table = entry.input.format is Format.CELLS
        if is_table:
            self._unread_tables.append(age)
        if entry.standing is not Standing.CURRENT:
            return
        self.patients[entry.patient] += 1
        if entry.input.study:
            self.studies.add(entry.input.study)
        if is_table and entry.is_sent_now:
            self._last_table = age
        elif is_table:
            self._earlier_tables.append(age)

    def remove(self, entry: Entry) -> None:
        ages = self._ages[entry.input.id]
        del self._by_age[next(age for age in ages if self._by_age.get(age) is entry)]
        if entry.standing is Standing.CURRENT:
            self.patients -= Counter([entry.patient])

    def free_id(self, wanted: str) -> str:
        """Tables of different images may all have one file name."""
        name, number = wanted, len(self)
        while any(old.standing is Standing.CURRENT for old in self._marked([name])):
            number += 1
            name = f"{wanted} ({number})"
        return name

    def like(self, new: Entry) -> list[Entry]:
        """Those with its id, file, bytes or pixels, and the masks of the same field."""
        return self._marked(_marks(new))

    def like_table(self, new: Entry, content_of: ContentOf) -> list[Entry]:
        """The tables that it must be compared with. One stands for the rest of its submission."""
        for age in self._unread_tables:
            if old := self._by_age.get(age):
                traits = self.traits_of(old, content_of)
                self._age_of_row.update(dict.fromkeys(traits.rows, age))
                for mark in traits.filed_under():
                    self._ages["table", mark].append(age)
        self._unread_tables.clear()
        if not self._traits:
            return []
        traits = self.traits_of(new, content_of)
        marks = [("table", mark) for mark in traits.versions_filed_under()]
        sharing = {self._age_of_row[row] for row in traits.rows if row in self._age_of_row}
        return self._marked(marks, *sharing, *self._earlier_tables, self._last_table)

    def traits_of(self, table: Entry, content_of: ContentOf) -> Traits:
        key = table.stored.sha256, table.source
        if table.input.damage or key not in self._traits:
            given, rows = table.input, content_of(table)
            self._traits[key] = Traits.of(table.source, given.images, given.image_numbers, rows)
        return self._traits[key]

    def _marked(self, marks: Iterable[Hashable], *others: int) -> list[Entry]:
        ages = {age for mark in marks for age in self._ages.get(mark, ())}.union(others)
        return [self._by_age[age] for age in sorted(ages) if age in self._by_age]


def _marks(entry: Entry) -> Iterator[Hashable]:
    given = entry.input
    mask = given.mask_of and ("mask", given.mask_of)
    file = given.format is not Format.CELLS and ("file", entry.source)
    return filter(None, (given.id, entry.stored.sha256, given.pixels, mask, file))
