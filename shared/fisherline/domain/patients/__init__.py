"""The one rule that says whether two records are of the same patient.

Id and issuer must agree. Where an issuer is missing, birth date and sex must not contradict.
Names play no part, since they are often corrected. A record with no id shows nothing either way,
so it is neither the same as another nor different from it.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from fisherline.domain.cases import Patient

# Systems that need a birth date, and have none, write one such as 19000101 or 99991231.
_REAL_YEARS = range(1901, 2200)
_KNOWN_PART_OF_DATE = re.compile(r"(\d{4})(?:(?!00)\d\d){0,2}")


class Correction(NamedTuple):
    """A patient's birth date and sex before and after a message that stated them."""

    former: Patient
    corrected: Patient

    @classmethod
    def of(cls, former: Patient, now: Patient) -> "Correction":
        former = replace(former, name="")
        return cls(former, replace(former, birth_date=now.birth_date, sex=now.sex))


def are_same(ours: Patient, theirs: Patient) -> bool:
    """Whether two records are shown to be of one patient."""
    if not ours.id.strip() or ours.id.strip() != theirs.id.strip():
        return False
    our_issuer, their_issuer = _code(ours.issuer), _code(theirs.issuer)
    if our_issuer and their_issuer:
        return our_issuer == their_issuer
    return not details_contradict(ours, theirs)


def are_different(ours: Patient, theirs: Patient) -> bool:
    """Whether both records name a patient, and must not be treated as one."""
    return bool(ours.id.strip() and theirs.id.strip()) and not are_same(ours, theirs)


def are_in_doubt(ours: Patient, theirs: Patient) -> bool:
    """Whether only birth date or sex parts them: two people with one id, or a correction."""
    return are_different(ours, theirs) and are_same(
        Patient(ours.id, ours.issuer), Patient(theirs.id, theirs.issuer)
    )


def details_contradict(ours: Patient, theirs: Patient) -> bool:
    """Whether birth date or sex differ. A placeholder, or a sex other than F or M, never does."""
    return bool(_contradictions(ours, theirs))


def with_corrections(patient: Patient, corrections: Iterable[Correction]) -> Patient:
    """A record that still bears a former birth date or sex gets the corrected one."""
    for former, corrected in corrections:
        if are_same(patient, former) and not details_contradict(patient, former):
            outdated = _contradictions(patient, corrected)
            if outdated <= _contradictions(former, corrected):
                patient = replace(patient, **{name: getattr(corrected, name) for name in outdated})
    return patient


def completed(patient: Patient, other: Patient) -> Patient:
    """With the issuer, birth date and sex that it lacks, from another record of its person."""
    return replace(
        patient,
        issuer=patient.issuer or other.issuer,
        birth_date=patient.birth_date or other.birth_date,
        sex=patient.sex or other.sex,
    )


def _contradictions(ours: Patient, theirs: Patient) -> set[str]:
    our_date, their_date = _known_birth_date(ours), _known_birth_date(theirs)
    differs = {
        "birth_date": not (our_date.startswith(their_date) or their_date.startswith(our_date)),
        "sex": {_code(ours.sex), _code(theirs.sex)} == {"F", "M"},
    }
    return {name for name in differs if differs[name]}


def _code(text: str) -> str:
    return text.strip().upper()


def _known_birth_date(patient: Patient) -> str:
    """YYYYMMDD, YYYYMM, YYYY or nothing."""
    match = _KNOWN_PART_OF_DATE.match(patient.birth_date.strip())
    return match[0] if match and int(match[1]) in _REAL_YEARS else ""
