"""What `patient erase` takes, and which copies remain."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from fisherline.ledger.erasure.account import Account
from fisherline.ledger.erasure.people import described
from fisherline.pages.rendering import count
from fisherline.site import Site
from fisherline_services.app.terminal_user import printable
from fisherline_services.cli.output.terminal import moment


def print_account(
    account: Account, site: Site, *, is_done: bool, rewritten: Path | None = None
) -> None:
    print(printable(f"Patient {described(account.patient)}"))
    _print_list("Removed from the ledger" if is_done else "This would be erased", _taken(account))
    _print_list("Copies that Fisherline cannot erase", _copies(account, site, rewritten))
    _print_list("Left as it is, because it may be another patient's", _others(account))
    sys.stdout.flush()  # the ledger cannot say this again


def _print_list(title: str, items: Iterable[str]) -> None:
    if lines := [f"  {printable(each)}" for each in items]:
        print(f"\n{title}:", *lines, sep="\n")


def _taken(account: Account) -> Iterator[str]:
    for case in account.cases:
        numbers = ", ".join(filter(None, (case.key, case.accession, case.study_date)))
        yield f"Case {case.id}: {case.kind}, {numbers}, {case.state}"
    yield (
        f"{count(account.inputs, 'input')}, {count(account.verdicts, 'verdict')},"
        f" {count(account.orders, 'order')} and {count(account.results, 'incoming result')},"
        " with their pictures, readings and history"
    )
    if account.other_ids:
        yield f"The merged or former ids {', '.join(account.other_ids)}"
    for destination, number in sorted(account.unsent.items()):
        yield f"{count(number, 'unsent report')} for {destination}"
    for case_id in account.shared_cases:
        yield f"The patient's inputs in case {case_id}, which is another patient's and stays"


def _copies(account: Account, site: Site, rewritten: Path | None) -> Iterator[str]:
    for destination, number in sorted(account.sent.items()):
        yield f"The destination {destination} has {count(number, 'report')}. Ask it to delete them."
    if not account.sent:
        yield "No destination has been sent a report."
    for folder, at in account.backups.items():
        yield f"The backup {folder}, last made {moment(at)}. Back up into it again, or delete it."
    if not account.backups:
        yield "No backup made by `fisherline backup` has the patient."
    for path in account.watched_files:
        yield f"The watched file {path}. The patient is not taken from it again."
    for path in account.files_in_place:
        yield f"The file {path}, which `screen` read in place."
    if account.files_in_place or any(case.one_off for case in account.cases):
        but = f", except those in {rewritten}" if rewritten else ". Give --results to rewrite them"
        yield f"The outputs of `screen`{but}."
    if site.ledger.engine.name != "sqlite":
        yield "PostgreSQL's write-ahead log and its archive, and any replicas and dumps."
    if site.settings.storage.url:
        yield f"Earlier versions of objects in {site.settings.storage.url}, if it keeps versions."
    yield "The senders' own systems, exports, and copies or snapshots of the disks."


def _others(account: Account) -> Iterator[str]:
    if account.parted_inputs:
        yield f"{count(account.parted_inputs, 'input')} in these cases, given a case of their own"
    for case_id in account.refiled:
        yield f"Inputs that were given to case {case_id}. Their files may still name this patient."
    for case_id in account.same_key:
        yield f"Case {case_id}, whose key is this patient's id, study UID or specimen id"
    for patient in account.namesakes:
        yield f"Patient {described(patient)}"
