"""What is known of a specimen besides the table of its nuclei."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from fisherline.domain.reasons import Code, Reason
from fisherline.formats.tables.cell_tables import Cells
from fisherline_workers.cytology.evidence.appearance import Appearance, appearance_of
from fisherline_workers.stats.lda import Floats

if TYPE_CHECKING:
    from fisherline_workers.cytology.measurement import Measurement


@dataclass(frozen=True, slots=True)
class Conditions:
    faults: tuple[Reason, ...] = ()  # one for each part that could not be read
    flaws: tuple[Reason | None, ...] = ()  # for each field that was read, why none of it is used
    blurred: int = 0  # nuclei that were out of focus
    incomplete: int = 0  # nuclei that were already taken out of the table for an empty value
    appearance: Appearance = field(default_factory=dict)
    places: Sequence[Floats] | None = field(default=None, compare=False)  # as in `Measurement`

    @classmethod
    def of(
        cls,
        blocks: Sequence[Cells],
        faults: Sequence[Reason],
        blurred: int,
        measurement: "Measurement | None" = None,
    ) -> "Conditions":
        """`blocks` are all the specimen's nuclei, the measured ones included.

        `blurred` counts those that its tables leave out as out of focus.
        """
        faults = tuple(dict.fromkeys(faults))
        if measurement is None:
            return cls(faults, blurred=blurred, appearance=appearance_of(blocks))
        if measurement.unreadable:
            share = f"{measurement.unreadable} of {len(measurement.fields)}"
            faults += (Reason(Code.FIELDS_UNREADABLE, f"Images that could not be read: {share}."),)
        appearance = appearance_of(blocks, measurement.hues)
        flaws, places = measurement.flaws, measurement.places
        blurred += measurement.blurred
        return cls(faults, flaws, blurred, appearance=appearance, places=places)
