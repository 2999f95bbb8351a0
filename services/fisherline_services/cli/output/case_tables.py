"""Cases on the terminal."""

import sys
from collections.abc import Sequence

from fisherline.domain.cases import Patient
from fisherline.domain.patients import names
from fisherline.domain.verdicts import Verdict
from fisherline.ledger.browsing.case_details import Case, CaseDetails, Received
from fisherline.ledger.browsing.search import MAX_MATCHES
from fisherline.ledger.browsing.worklist import Page
from fisherline.pages.rendering import score
from fisherline_services.app.terminal_user import printable
from fisherline_services.cli.output.terminal import moment, print_table
from fisherline_services.results import json_form
from fisherline_services.results.presentation import gist

_HEADER = ("Case", "Kind", "State", "Outcome", "Score", "Key", "Accession", "Patient")


def print_page(page: Page, as_json: bool) -> None:
    if as_json:
        for case in page.cases:
            print(json_form.as_json(case).decode())
    else:
        print_table(_HEADER, map(_line, page.cases))
    if page.incomplete:
        print(
            f"Over {MAX_MATCHES} cases match, so some are left out. Use a longer search.",
            file=sys.stderr,
        )
    elif page.next:
        print("There are more. Raise --limit to see them.", file=sys.stderr)


def print_case(details: CaseDetails, as_json: bool) -> None:
    if as_json:
        print(json_form.as_json(details).decode())
        return
    print_table(_HEADER, [_line(details.case)])
    if details.case.hold_reason:
        print(printable(f"Held. {details.case.hold_reason}"))
    print(f"Version {details.version}")
    of_others = {each.revision for each in details.revisions if each.patient is None}
    _section(
        ("Revision", "Outcome", "Score", "Model", "Result"),
        [_verdict_line(each, each["revision"] in of_others) for each in details.verdicts],
    )
    _section(("Input", "File", "Feed", "Standing", "Remark"), [*map(_input_line, details.inputs)])
    _section(
        ("Order", "Standing", "Patient"),
        [
            (o.order.number, "cancelled" if o.cancelled else o.tie, _person(o.order.patient))
            for o in details.orders
        ],
    )
    _section(
        ("Delivery", "Destination", "Form", "State", "Cause"),
        [(d.id, d.destination, d.form, d.state, d.last_error or "") for d in details.deliveries]
        + [("", each.destination, "", "not sent", each.cause) for each in details.not_sent],
    )
    _section(("When", "What"), [(moment(each.at), each.what) for each in details.history])


def _line(case: Case) -> tuple[object, ...]:
    verdict = case.verdict
    result = (verdict["outcome"], score(verdict["score"])) if verdict else ("", "")
    patient = _person(case.patient)
    return (case.id, case.kind, case.state, *result, case.key, case.accession, patient)


def _verdict_line(verdict: Verdict, is_of_another: bool) -> tuple[object, ...]:
    whose = "Of another patient, who was not recorded. " if is_of_another else ""
    result = (verdict["outcome"], score(verdict["score"]), (verdict["model"] or "")[:12])
    return (verdict["revision"], *result, f"{whose}{gist(verdict)}")


def _input_line(each: Received) -> tuple[object, ...]:
    standing = f"in case {each.moved_to}" if each.moved_to else each.standing
    remark = each.damage or (_person(each.patient) if each.patient else "")
    return (each.number, each.source, each.feed, standing, remark)


def _person(patient: Patient) -> str:
    return f"{patient.id} {names.shown(patient.name)}".strip()


def _section(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        print()
        print_table(header, rows)
