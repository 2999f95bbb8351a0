"""Batches on the terminal."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from fisherline.domain.batches import StudyStatus
from fisherline.ledger.feeds.batches import Batch
from fisherline.site import Site
from fisherline_services.app import queries
from fisherline_services.app.terminal_user import printable

_ALWAYS_NAMED = (
    StudyStatus.SCREENED,
    StudyStatus.UNSUITABLE,
    StudyStatus.FAILED,
    StudyStatus.NOT_RETRIEVED,
)


def print_totals(latest: Sequence[Batch]) -> None:
    if not latest:
        print("There are no batches yet. Start one with `fisherline batch run --date DAY`.")
    for batch in latest:
        _print_total(batch)


def print_batch(site: Site, batch: Batch) -> None:
    _print_total(batch)
    if batch.backfill and batch.found:
        print("  Reports for this past day are sent only by `fisherline delivery send`.")
    studies = queries.batch_studies(site, batch)
    for fate in StudyStatus:
        if batch.counts[fate]:
            print(f"  {_words(fate).capitalize()}:")
        for study in (each for each in studies if each.fate is fate):
            detail = _words(study.outcome or "") if fate is StudyStatus.SCREENED else study.cause
            case = f"case {study.case_id}" if study.case_id else ""
            line = "  ".join(filter(None, (study.accession, study.uid, case, detail)))
            print("   ", printable(line))


def print_json(site: Site, batch: Batch) -> None:
    about = {"date": str(batch.day), "status": batch.status, "found": batch.found}
    notes = {"trouble": batch.trouble, "doubt": batch.doubt, "backfill": batch.backfill}
    studies = [asdict(study) for study in queries.batch_studies(site, batch)]
    totals = {fate.value: count for fate, count in batch.counts.items()}
    print(json.dumps({**about, **totals, **notes, "studies": studies}, indent=2))


def _print_total(batch: Batch) -> None:
    terms = (
        f"{count} {_words(fate)}"
        for fate, count in batch.counts.items()
        if count or fate in _ALWAYS_NAMED
    )
    print(f"{batch.day}  {batch.status}: {batch.found} found = {' + '.join(terms)}")
    for note in filter(None, (batch.trouble, batch.doubt)):
        print(f"  {note}")


def _words(name: str) -> str:
    return name.replace("_", " ")
