"""Whether all that came in has come out: as a verdict, as a report, or with a stated reason."""

from collections.abc import Iterator

from fisherline.domain.batches import StudyStatus
from fisherline.domain.cases import Kind
from fisherline.domain.kinds import KINDS
from fisherline.domain.verdicts import Outcome
from fisherline.pages.rendering import count, duration
from fisherline_services.results.overview.concerns import Concern, Problem, Severity, bad_if
from fisherline_services.results.overview.facts import MAX_PROBLEMS_COUNTED, NIGHT_SECONDS, Facts

MAX_SHARE_UNSCREENED = 0.2  # unsuitable, refused or held, beside the cases decided
MAX_SHARE_UNCLEAR = 0.5
FEW = 4  # cases or files, which no share makes many


def cases_on_their_way(facts: Facts) -> Iterator[Concern]:
    remedy = "Check that the ingest service is running, and read its log."
    for state, stuck in (
        ("collecting", facts.stuck_collecting),
        ("screening", facts.stuck_screening),
    ):
        if stuck:
            what = f"{_some(stuck, 'case is', 'cases are')} stuck in {state}"
            page = f"/worklist?state={state}"
            yield Concern(Problem.CASES_STUCK, Severity.BAD, what, remedy, page)


def batches(facts: Facts) -> Iterator[Concern]:
    settings, since = facts.settings.batch, facts.followed_until
    start = "Start `fisherline ingest`, which then catches up."
    if settings.schedule and since and facts.is_overdue(settings.next_run_at(since)):
        what = "The scheduled batch did not start"
        yield Concern(Problem.BATCH_MISSED, Severity.BAD, what, start, "/batches")
    if facts.batch_due_at and facts.is_overdue(facts.batch_due_at) and not facts.is_pulling:
        what = "A batch is unfinished, and nothing is retrieving it"
        yield Concern(Problem.BATCH_WAITING, Severity.BAD, what, start, "/batches")
    if gap := facts.left_out:
        what = f"The schedule skipped {count(gap.days, 'day')}"
        remedy = (
            f"It catches up on {count(settings.catch_up_days, 'day')} at most. Check the clock,"
            f" then run `fisherline batch run --date {gap.first} --until {gap.last}`."
        )
        yield Concern(Problem.DAYS_LEFT_OUT, Severity.BAD, what, remedy, "/batches")
    for batch in facts.unsettled_batches:
        page = f"/batches/{batch.id}"
        if batch.trouble:
            what = f"The batch of {batch.day} is waiting"
            yield Concern(Problem.BATCH_WAITING, Severity.BAD, what, batch.trouble, page)
        if batch.doubt:
            what = f"The batch of {batch.day} may be incomplete"
            yield Concern(Problem.BATCH_INCOMPLETE, Severity.BAD, what, batch.doubt, page)
        if missing := batch.counts[StudyStatus.NOT_RETRIEVED]:
            what = f"{count(missing, 'study', 'studies')} of {batch.day} could not be retrieved"
            remedy = "See why, and retrieve the batch again."
            page += f"?fate={StudyStatus.NOT_RETRIEVED}"
            yield Concern(Problem.BATCH_INCOMPLETE, Severity.BAD, what, remedy, page)


def outcomes(facts: Facts) -> Iterator[Concern]:
    if facts.failed:
        tone = bad_if(facts.decided(Outcome.FAILED) or _are_many(facts.failed, facts))
        what = f"{_some(facts.failed, 'case')} failed"
        remedy = "A failed case has no result. Fix the cause, and screen it again."
        page = "/worklist?outcome=failed&state=decided"
        yield Concern(Problem.CASES_FAILED, tone, what, remedy, page)
    for kind in Kind:  # apart, so that many specimens cannot hide a bad night of mammograms
        decided = sum(facts.outcomes[kind, outcome] for outcome in Outcome)
        of_all = count(decided, KINDS[kind].noun, KINDS[kind].plural)
        page, remedy = (
            f"/worklist?kind={kind}&state=decided",
            "This is more than usual. Look for a common cause.",
        )
        if (number := facts.outcomes[kind, Outcome.UNSUITABLE]) > MAX_SHARE_UNSCREENED * decided:
            what = f"{count(number)} of {of_all} could not be screened"
            link = f"{page}&outcome=unsuitable"
            yield Concern(Problem.MANY_UNSUITABLE, Severity.BAD, what, remedy, link)
        if (number := facts.outcomes[kind, Outcome.UNCLEAR]) > max(
            MAX_SHARE_UNCLEAR * decided, FEW
        ):
            what = f"{count(number)} of {of_all} are unclear"
            link = f"{page}&outcome=unclear"
            yield Concern(Problem.MANY_UNCLEAR, Severity.BAD, what, remedy, link)


def inputs(facts: Facts) -> Iterator[Concern]:
    if held := sum(each.held for each in facts.backlog):
        what = f"{count(held, 'case is', 'cases are')} held"
        remedy = "Inputs contradict each other. Choose which to keep."
        tone = bad_if(_are_many(held, facts))
        yield Concern(Problem.CASES_HELD, tone, what, remedy, "/worklist?state=held")
    if refused := len(facts.refusal_times):
        tonight = sum(at >= facts.now - NIGHT_SECONDS for at in facts.refusal_times)
        allowed = max(MAX_SHARE_UNSCREENED * facts.decided_beside_refusals, FEW)
        is_bad = _are_many(tonight, facts) or refused > allowed or refused == MAX_PROBLEMS_COUNTED
        what = f"{_some(refused, 'input was', 'inputs were')} refused"
        remedy = "See why, and have them sent again."
        yield Concern(Problem.FILES_REFUSED, bad_if(is_bad), what, remedy, "/refusals")
    if overdue := facts.overdue_orders:
        what = f"{count(overdue, 'order is', 'orders are')} overdue"
        remedy = "The images or the table of cells have not come."
        yield Concern(Problem.ORDERS_OVERDUE, Severity.WARNING, what, remedy, "/orders")
    if waiting := facts.overdue_results:
        what = f"{_some(waiting, 'reading or diagnosis has', 'readings or diagnoses have')} no case"
        remedy, page = (
            "They came by HL7, and are not counted until their case is found.",
            "/incoming-results?fate=waiting",
        )
        yield Concern(Problem.RESULTS_WAITING, Severity.WARNING, what, remedy, page)


def reports(facts: Facts) -> Iterator[Concern]:
    for kind, nameless, orders in facts.nameless:
        if orders:
            what = (
                f"{count(nameless, f'{kind} case was', f'{kind} cases were')} reported with no"
                f" patient, while {count(orders, 'order waits', 'orders wait')}"
            )
            remedy = "Their ids may differ from those in the orders. Link each case to its order."
            page = f"/worklist?kind={kind}&state=decided"
            yield Concern(Problem.REPORTS_WITHOUT_PATIENT, Severity.BAD, what, remedy, page)
    page = "/deliveries"
    for name, number in facts.unreported.items():
        what = f"{count(number, 'report')} for {name} could not be queued for delivery"
        remedy = "Run `fisherline verify`, and then `fisherline delivery send`."
        yield Concern(Problem.REPORTS_NOT_QUEUED, Severity.BAD, what, remedy, page)
    for each in facts.destinations:
        waiting = f"{count(each.pending, 'report is', 'reports are')} waiting."
        if each.waiting_for_order:
            reports = count(each.waiting_for_order, "report")
            verb = "waits for its order" if each.waiting_for_order == 1 else "wait for their orders"
            remedy = (
                "Have the orders sent, or link each case to its order. If you send no orders, set"
                " wait_for_order = false for the destination."
            )
            is_late = (
                each.oldest_order_wait_seconds > 3600 * facts.settings.ingest.hl7.overdue_hours
            )
            what = f"{reports} for {each.name} {verb}"
            yield Concern(Problem.REPORTS_WAIT_FOR_ORDER, bad_if(is_late), what, remedy, page)
        if each.dead:
            what = f"{each.name} rejected {count(each.dead, 'report')}"
            remedy = "Fix the cause, and send them again."
            yield Concern(Problem.DEAD_LETTERS, Severity.BAD, what, remedy, page)
        if each.silent:
            continue
        if each.paused:
            what = f"{each.name} is paused"
            yield Concern(Problem.DESTINATION_PAUSED, Severity.WARNING, what, waiting, page)
        elif each.pending and not each.configured:
            what, remedy = (
                f"{each.name} is no longer in the settings",
                f"{waiting} Put it back, or discard its reports.",
            )
            yield Concern(Problem.DESTINATION_REMOVED, Severity.BAD, what, remedy, page)
        elif each.pending and not each.reachable:
            what = f"{each.name} cannot be reached"
            yield Concern(Problem.REPORTS_LATE, Severity.BAD, what, waiting, page)
        elif facts.is_overdue(facts.now - each.oldest_wait_seconds):
            what = f"Reports to {each.name} are {duration(each.oldest_wait_seconds)} behind"
            yield Concern(Problem.REPORTS_LATE, Severity.BAD, what, waiting, page)


def _are_many(number: int, facts: Facts) -> bool:
    return number > max(MAX_SHARE_UNSCREENED * facts.outcomes.total(), FEW)


def _some(number: int, noun: str, plural: str = "") -> str:
    return f"{'At least ' if number == MAX_PROBLEMS_COUNTED else ''}{count(number, noun, plural)}"
