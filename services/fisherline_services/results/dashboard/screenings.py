"""The verdicts of a case that was screened more than once, as its page tells them apart."""

from dataclasses import dataclass

from fisherline.domain.verdicts import Verdict
from fisherline.ledger.browsing.case_details import CaseDetails


@dataclass(frozen=True, slots=True)
class Numbered:
    number: int  # from 1
    verdict: Verdict
    occasion: str  # what was new since the verdict before
    is_theirs: bool  # it is about the patient that the case has now


def numbered(details: CaseDetails) -> list[Numbered]:
    """Oldest first."""
    theirs = {each.revision for each in details.revisions if each.patient}
    pairs = zip([None, *details.verdicts], details.verdicts, strict=False)
    return [
        Numbered(number, verdict, _occasion(before, verdict), verdict["revision"] in theirs)
        for number, (before, verdict) in enumerate(pairs, 1)
    ]


def _occasion(before: Verdict | None, verdict: Verdict) -> str:
    if before is None:
        return "First screening"
    news = {
        "changed inputs": verdict["revision"] != before["revision"],
        "another model": verdict["model"] != before["model"],
    }
    what = " and ".join(filter(news.get, news)) or "the same inputs and model"
    return f"Screened again with {what}"
