"""What a report to a laboratory or another system is made from, and what it says in words."""

from collections.abc import Sequence
from dataclasses import dataclass

from fisherline.domain.cases import Patient
from fisherline.domain.deliveries import Occasion
from fisherline.domain.kinds import KINDS
from fisherline.domain.orders import Order
from fisherline.domain.reasons import Code
from fisherline.domain.verdicts import Outcome, Verdict
from fisherline_services.results.presentation import DECISIONS, breast_scores, gist
from fisherline_services.results.renderers.headlines import (
    HEADLINES,
    SIMULATED,
    WITHDRAWAL_CAUSE,
    WITHDRAWN,
    opening,
)

_INADEQUATE = " (nondiagnostic/inadequate specimen)"
_AMENDED_FOR = {
    Occasion.VERDICT: "The case was screened again.",
    Occasion.PATIENT: "The patient's details changed.",
    Occasion.ORDER: "The order's details changed.",
    Occasion.WITHDRAWAL: "",
}


@dataclass(frozen=True, slots=True)
class Report:
    id: str
    earlier: Sequence[str]  # the ids of the case's reports that this destination has, oldest first
    occasion: Occasion
    issued_at: float
    verdict: Verdict
    patient: Patient
    accession: str
    orders: Sequence[Order]
    study_time: str = ""  # an HL7 time stamp, from the images or their manifest

    def exam_time(self, order: Order | None = None) -> str:
        """When the images were taken or the specimen collected. Empty if nothing says.

        A slide's Study Date may be that of scanning, and an exam may not be done as ordered.
        """
        orders, key = [order] if order else self.orders, self.verdict["key"]
        ordered = next(filter(None, (each.collection_time_of(key) for each in orders)), "")
        is_specimen = KINDS[self.verdict["kind"]].key_is_specimen_id
        return (is_specimen and ordered) or self.study_time or ordered

    @property
    def supersedes(self) -> str | None:
        return self.earlier[-1] if self.earlier else None

    @property
    def withdrawn(self) -> bool:
        return self.occasion is Occasion.WITHDRAWAL

    @property
    def outcome(self) -> str:
        return WITHDRAWN if self.withdrawn else self.verdict["outcome"]

    @property
    def score(self) -> float | None:
        """A score without a decision would read as one."""
        return self.verdict["score"] if self.outcome in DECISIONS else None

    @property
    def headline(self) -> str:
        codes = self.verdict["reason_codes"] if self.outcome == Outcome.UNSUITABLE else ()
        return f"{HEADLINES[self.outcome]}{_INADEQUATE if Code.INADEQUATE in codes else ''}"

    @property
    def title(self) -> str:
        return f"Fisherline {self.verdict['kind']} screening (research)"

    @property
    def account(self) -> list[str]:
        """Everything that a reader must know, a line each, ending in the notice."""
        amendment = f"Amendment: replaces report {self.supersedes}. {_AMENDED_FOR[self.occasion]}"
        lines = [
            f"{self.headline}. {opening(self.outcome, with_headline=False)}".strip(),
            WITHDRAWAL_CAUSE if self.withdrawn else gist(self.verdict, "; "),
            "" if self.withdrawn else breast_scores(self.verdict),
            amendment.strip() if self.supersedes else "",
            SIMULATED if self.verdict["simulated"] else "",
            self.verdict["notice"],
        ]
        return list(filter(None, lines))
