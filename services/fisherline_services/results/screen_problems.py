"""What `screen` has to tell beside its verdicts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class Fate(StrEnum):
    """In the order in which they are listed."""

    HELD = "held"  # a case that has no verdict until someone chooses
    WAITING = "waiting"  # a case that has none for another reason
    REFUSED = "refused"  # a file that is in no case
    DAMAGED = "damaged"  # a refused file that counts against its case
    REPLACED = "replaced"  # a verdict from inputs that its case no longer has
    REUSED = "reused"  # an id that several cases have
    DUPLICATE = "duplicate"
    SKIPPED = "skipped"

    @property
    def is_failure(self) -> bool:
        return self in (Fate.HELD, Fate.WAITING, Fate.REFUSED, Fate.DAMAGED)


@dataclass(frozen=True, slots=True)
class Problem:
    source: str  # a file or a case
    cause: str
    fate: Fate
    is_earlier: bool = False  # it comes from an earlier run into the same folder
    described: Mapping[str, str] = field(default_factory=dict)  # a held case's accession and so on
