"""What an operator can do. The pages, the API and the command line all come here.

Each action is audited in the transaction that does it, and returns a sentence on what happened.
Corrections of cases are in `fisherline.ledger.corrections`, since feeds make them too.
"""

from collections.abc import Collection

from fisherline.domain.lifecycle import State
from fisherline.errors import NotFound, NotNow
from fisherline.ledger.access import audit
from fisherline.ledger.access.audit import Actor
from fisherline.ledger.browsing import case_details, worklist
from fisherline.ledger.browsing.case_details import Case
from fisherline.ledger.corrections.edits import no_such_case
from fisherline.ledger.feeds import batches, pulls, refusals, schedule
from fisherline.ledger.monitoring import drift
from fisherline.ledger.readings import incoming
from fisherline.ledger.reporting import deliveries, silence
from fisherline.ledger.screening import cases, rescreen
from fisherline.ledger.transaction import Transaction
from fisherline.pages.rendering import count
from fisherline.settings.batch import BatchSettings

MAX_RETRIES_AT_ONCE = 10_000

_NO_RETRY = {
    State.COLLECTING: "is still collecting its inputs, and will be screened by itself",
    State.HELD: "is held. Resolve the hold instead",
    State.WITHDRAWN: "is withdrawn",
}


def retry(tx: Transaction, actor: Actor, case_id: int) -> str:
    case = _case(tx, case_id)
    if rescreen.has_expired(tx, case_id):  # its verdict would give way to one about nothing
        raise NotNow(f"Retention has deleted the inputs of case {case_id}. Send them again first.")
    if not cases.rescreen(tx, [case_id], _asked_by(actor)):
        raise NotNow(f"Case {case_id} {_NO_RETRY.get(case.state, 'has just changed')}.")
    audit.record(tx, actor, "retry", case_ids=[case_id])
    return f"Case {case_id} is queued to be screened again."


def retry_failed(tx: Transaction, actor: Actor) -> str:
    queued = cases.rescreen(tx, worklist.failed(tx, MAX_RETRIES_AT_ONCE), _asked_by(actor))
    if not queued:
        raise NotNow("There is no failed case, so nothing was changed.")
    audit.record(tx, actor, "retry", "all failed", queued)
    return (
        f"{count(len(queued), 'failed case is', 'failed cases are')} queued to be screened again."
    )


def replay(
    tx: Transaction,
    actor: Actor,
    delivery_ids: Collection[int] | None = None,
    destination: str | None = None,
) -> str:
    """The dead letters listed, or those of a destination, or else all."""
    replayed = deliveries.replay(tx, delivery_ids, destination=destination)
    if not replayed:
        raise NotNow("There is no such rejected report, so nothing was sent again.")
    audit.record(tx, actor, "replay", _which(delivery_ids, destination))
    return f"{count(replayed, 'rejected report')} will be sent again{_once_live(tx)}."


def _once_live(tx: Transaction) -> str:
    return "" if silence.since(tx) is None else " when silent mode ends"


def discard(
    tx: Transaction,
    actor: Actor,
    delivery_ids: Collection[int] | None = None,
    destination: str | None = None,
) -> str:
    """Chosen as for `replay`; also reports for a destination that has left the settings."""
    discarded = deliveries.discard(tx, delivery_ids, destination=destination)
    is_all = delivery_ids is None
    forgotten = is_all and destination and deliveries.forget_closed_routes(tx, destination)
    if not (discarded or forgotten):
        raise NotNow("There is no such rejected report, so nothing was discarded.")
    audit.record(tx, actor, "discard", _which(delivery_ids, destination))
    return f"{count(discarded, 'report')} will never be sent."


def pause(tx: Transaction, actor: Actor, destination: str) -> str:
    if not deliveries.pause(tx, destination):
        raise _no_such_destination(destination)
    audit.record(tx, actor, "pause", destination)
    return f"{destination} is paused. Its reports wait until it is resumed."


def resume(tx: Transaction, actor: Actor, destination: str) -> str:
    if not deliveries.resume(tx, destination):
        raise _no_such_destination(destination)
    audit.record(tx, actor, "resume", destination)
    return f"{destination} is resumed."


def acknowledge(tx: Transaction, actor: Actor, alarm_id: int, new_normal: bool = False) -> str:
    if not drift.acknowledge(tx, alarm_id, new_normal=new_normal):
        raise NotNow(f"No alarm {alarm_id} is open, so nothing was changed.")
    outcome = "accepted as the new normal" if new_normal else "acknowledged"
    audit.record(tx, actor, "acknowledge", f"alarm {alarm_id} {outcome}")
    return f"Alarm {alarm_id} is {outcome}."


def pull_again(tx: Transaction, actor: Actor, batch_id: int, settings: BatchSettings) -> str:
    batch = batches.find(tx, batch_id)
    if batch is None:
        raise NotFound(f"There is no batch {batch_id}.")
    recent = settings.first_recent_day(tx.now, schedule.followed_until(tx))
    pulls.request(tx, [batch.day], backfill_before=recent)
    audit.record(tx, actor, "pull", str(batch.day))
    old = " New cases of so old a day are reported only on request." if batch.day < recent else ""
    return f"The PACS will be asked again for the studies of {batch.day}.{old}"


def dismiss_batch(tx: Transaction, actor: Actor, batch_id: int) -> str:
    batch = batches.find(tx, batch_id)
    if batch is None or not pulls.settle(tx, batch_id):
        raise NotNow("No such batch has ended with missing studies, so nothing was changed.")
    audit.record(tx, actor, "dismiss batch", str(batch.day))
    return f"The missing studies of {batch.day} are marked as dealt with."


def dismiss_left_out_days(tx: Transaction, actor: Actor) -> str:
    if not schedule.dismiss_left_out(tx):
        raise NotNow("The schedule has skipped no day, so nothing was changed.")
    audit.record(tx, actor, "dismiss left-out days")
    return "The days that were skipped are marked as dealt with."


def dismiss_result(tx: Transaction, actor: Actor, result_id: int) -> str:
    if not incoming.dismiss(tx, result_id, f"Dismissed by {actor.name}."):
        raise NotNow(f"Result {result_id} is not waiting, so nothing was changed.")
    audit.record(tx, actor, "dismiss result", f"result {result_id}")
    return "The result is dismissed, and will not be applied."


def dismiss_refusals(tx: Transaction, actor: Actor, up_to: int) -> str:
    if not refusals.mark_seen(tx, up_to):
        raise NotFound(f"There is no refusal {up_to}.")
    audit.record(tx, actor, "dismiss refusals", f"up to {up_to}")
    return "The refused files are marked as seen."


def _case(tx: Transaction, case_id: int) -> Case:
    if found := case_details.summaries(tx, [case_id]):
        return found[0]
    raise no_such_case(case_id)


def _asked_by(actor: Actor) -> str:
    return f"{actor.name} asked for it to be screened again."


def _no_such_destination(name: str) -> NotFound:
    return NotFound(f"There is no destination {name!r}. `fisherline delivery list` names them.")


def _which(delivery_ids: Collection[int] | None, destination: str | None) -> str:
    listed = "all" if delivery_ids is None else " ".join(map(str, delivery_ids))
    return f"{listed} of {destination}" if destination else listed
