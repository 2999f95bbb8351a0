"""The few inputs of a specimen that decide about a new field. It may have thousands of others."""

from collections.abc import Sequence

from sqlalchemy import Text, and_, bindparam, cast, func, select, text

from fisherline.domain.arrivals import Entry
from fisherline.domain.cases import Format, Kind, Submission
from fisherline.ledger.schema.screening import inputs
from fisherline.ledger.screening.inputs import ENTRY_COLUMNS, grouped
from fisherline.ledger.transaction import Transaction

_PIXELS, _STUDY = (
    func.coalesce(inputs.c.stated[name].as_string(), "") for name in ("pixels", "study")
)
_PATIENT = cast(inputs.c.patient, Text)
_OF_CASE = inputs.c.case_id == bindparam("case")
_IS_ANOTHER_FIELD = and_(
    text("standing = 'current' AND format IN ('image', 'dicom') AND sha256 <> ''"),
    inputs.c.name.not_in(bindparam("names")),
    inputs.c.sha256.not_in(bindparam("hashes")),
    (inputs.c.format == Format.IMAGE.value) | _PIXELS.not_in(bindparam("pixels")),
)
_EXAMPLE = (
    select(inputs.c.id, _PATIENT, _STUDY)
    .where(_OF_CASE, _IS_ANOTHER_FIELD)
    .order_by(inputs.c.name)
    .limit(1)
)
_IS_AS_THE_EXAMPLE = and_(
    _IS_ANOTHER_FIELD,
    inputs.c.id != bindparam("example"),
    bindparam("whose", type_=Text) == _PATIENT,
    bindparam("study", type_=Text) == _STUDY,
)
_REST = select(inputs.c.case_id, *ENTRY_COLUMNS).where(_OF_CASE, ~_IS_AS_THE_EXAMPLE)
_COUNT = select(func.count()).where(_OF_CASE)


def suffice_for(arrivals: Sequence[tuple[Submission, Entry]]) -> bool:
    """Whether they are whole fields and masks of one specimen, and name no others as rivals."""
    return all(
        (submission.kind, submission.key) == (Kind.CYTOLOGY, arrivals[0][0].key)
        and new.input.format is not Format.CELLS
        and not (new.input.damage or new.input.rivals)
        for submission, new in arrivals
    )


def of_case(tx: Transaction, case_id: int, new: Sequence[Entry]) -> tuple[list[Entry], int]:
    """Its entries, oldest first, and how many of them are left out.

    Among the whole fields in use that share no name, bytes or pixels with a new one, an example
    stands for all that state the same patient and study.
    """
    unlike = {
        "case": case_id,
        "names": [each.input.id for each in new],
        "hashes": [each.stored.sha256 for each in new],
        "pixels": [each.input.pixels for each in new if each.input.pixels],
    }
    example, whose, study = next(iter(tx.run(_EXAMPLE, **unlike)), (0, "", ""))
    entries = grouped(tx.run(_REST, **unlike, example=example, whose=whose, study=study))[case_id]
    return entries, tx.run(_COUNT, case=case_id)[0][0] - len(entries)
