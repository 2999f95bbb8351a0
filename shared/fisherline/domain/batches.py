"""A batch is the studies that the PACS has for one day, and what became of each."""

from enum import StrEnum

from fisherline.domain.lifecycle import State
from fisherline.domain.verdicts import Outcome

MAX_RETRIEVAL_ATTEMPTS = 3


class Stage(StrEnum):
    FINDING = "finding"
    RETRIEVING = "retrieving"
    PULLED = "pulled"  # nothing more is asked of the PACS


class Retrieval(StrEnum):
    WANTED = "wanted"
    WHOLE = "whole"
    GIVEN_UP = "given_up"


class Fate(StrEnum):
    """Every study found has exactly one."""

    SCREENED = "screened"
    UNSUITABLE = "unsuitable"
    FAILED = "failed"
    NOT_RETRIEVED = "not_retrieved"
    HELD = "held"
    WITHDRAWN = "withdrawn"
    PENDING = "pending"  # still to be retrieved or screened


_BY_STATE: dict[str, Fate] = {State.HELD: Fate.HELD, State.WITHDRAWN: Fate.WITHDRAWN}
_BY_OUTCOME: dict[str | None, Fate] = {
    Outcome.UNSUITABLE: Fate.UNSUITABLE,
    Outcome.FAILED: Fate.FAILED,
}


def fate_of(retrieval: str, state: str | None, outcome: str | None) -> Fate:
    """`state` and `outcome` are those of the study's case, if it has one."""
    if retrieval == Retrieval.WANTED:
        return Fate.PENDING
    if retrieval == Retrieval.GIVEN_UP or state is None:
        return Fate.NOT_RETRIEVED
    if state == State.DECIDED:
        return _BY_OUTCOME.get(outcome, Fate.SCREENED)
    return _BY_STATE.get(state, Fate.PENDING)
