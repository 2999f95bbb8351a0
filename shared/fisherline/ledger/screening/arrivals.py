"""Recording inputs: the one transaction that every feed's acknowledgement waits for."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import bindparam, select, update

from fisherline.domain.arrivals import Disposition, Entry, Standing, is_complete
from fisherline.domain.cases import Format, Submission
from fisherline.domain.deliveries import Form, Occasion
from fisherline.domain.lifecycle import CollectionTimeouts, Move, State
from fisherline.domain.patients import are_same
from fisherline.domain.pooling.placement import WAITS, ArrivalDecision, Evidence, place
from fisherline.domain.reasons import Code, Reason
from fisherline.ledger.orders import case_names, matching, patients
from fisherline.ledger.reporting import held_back, outbox
from fisherline.ledger.schema.screening import cases, inputs, refusals
from fisherline.ledger.screening import candidates, choosing, former_keys, refitting
from fisherline.ledger.screening import cases as case_moves
from fisherline.ledger.screening import inputs as case_inputs
from fisherline.ledger.screening.candidates import Key, LockedCase
from fisherline.ledger.transaction import Transaction

MAX_INPUTS_A_CASE = 10_000

Arrival = tuple[Submission, Entry]

# Built once, since it runs for every image that a sender waits on.
_UPDATE_CASE = update(cases).where(cases.c.id == bindparam("case_id"))


@dataclass(frozen=True, slots=True)
class IntakeOptions:
    """How one feed's inputs are taken."""

    feed: str
    timeouts: CollectionTimeouts
    protocol: str
    urgent: bool
    canary: bool
    eager: bool  # freeze a case as soon as it is complete
    on_request: bool  # its verdict is delivered only if an operator asks
    one_off: str  # the inputs join only the own cases of this `screen`, or if empty the site's


@dataclass(frozen=True, slots=True)
class Receipt:
    """What became of one input."""

    source: str
    disposition: Disposition
    case_id: int | None = None
    input_id: str | None = None  # the name under which its case has it
    cause: str | None = None  # why it was refused or held
    reason_code: Code | None = None  # of a refusal

    @classmethod
    def refused(
        cls, source: str, reason: Reason, case_id: int | None = None, input_id: str | None = None
    ) -> "Receipt":
        return cls(source, Disposition.REFUSED, case_id, input_id, str(reason), reason.code)


@dataclass(slots=True)
class _Taken:
    """An input, and what was decided about it."""

    submission: Submission
    entry: Entry
    case: LockedCase
    decision: ArrivalDecision

    @property
    def name(self) -> str:
        return (self.decision.twin or self.entry).input.id

    @property
    def receipt(self) -> Receipt:
        source, case_id, decision = self.entry.source, self.case.row.id, self.decision
        if self.entry.input.damage:
            return Receipt.refused(source, self.entry.input.damage, case_id, self.name)
        case_id = (decision.twin and decision.twin.kept_in) or case_id
        return Receipt(source, decision.disposition, case_id, self.name, decision.conflict)


def record(
    tx: Transaction,
    offered: Sequence[Arrival | Receipt],
    options: IntakeOptions,
    evidence: Evidence,
    sent_now: Container[tuple[str, str]],
) -> list[Receipt]:
    """Add inputs, already stored, to their cases, and keep refusals. One receipt each, in order.

    What joins no case is offered as its receipt. `sent_now` has the key and SHA-256 of each table
    of the submission that they are part of.
    """
    tx.shared_advisory_lock(matching.LOCK)
    offered = _under_former_keys(tx, _after_merges(tx, offered), options.one_off)
    arrived = [each for each in offered if isinstance(each, tuple)]
    fresh = {
        "canary": options.canary,
        "one_off": options.one_off,
        "freeze_at": options.timeouts.freeze_at(tx.now, tx.now),
        "protocol": options.protocol,
    }
    by_key = candidates.lock(tx, arrived, sent_now, fresh) if arrived else {}
    outcomes = _place_all(offered, by_key, evidence, options.one_off)
    taken = [each for each in outcomes if isinstance(each, _Taken)]
    firsts = {each.case: each.submission for each in reversed(taken) if not each.case.stored}
    candidates.open_all(tx, dict(reversed(firsts.items())), fresh)
    news: defaultdict[LockedCase, list[_Taken]] = defaultdict(list)
    restated: set[int] = set()
    for each in taken:
        if twin := each.decision.twin:
            _relocate(tx, each.case, twin, each.entry)
            _correct_patient(tx, each.case, twin, each.entry)
            if _restate_preparation(tx, twin, each.entry):
                restated.add(twin.kept_in or each.case.row.id)
        else:
            news[each.case].append(each)
    changed = list(news)
    held_back.mark(tx, [case.row for case in changed], on_request=options.on_request)
    tx.insert_rows(inputs, [row for case in changed for row in _rows(tx, news[case], options.feed)])
    _await_more(tx, changed, options.timeouts)
    if other := [case.row.id for case in changed if case.row.protocol != options.protocol]:
        case_moves.set_protocol(tx, other, options.protocol)
    for case in changed:
        conflicts = (each.decision.conflict for each in news[case])
        if conflict := next((each for each in conflicts if each not in (None, WAITS)), None):
            case_moves.move(tx, [case.row.id], Move.HOLD, hold_reason=conflict)
            case_moves.note(tx, [case.row.id], f"Held. {conflict}")
    case_names.add(tx, {(c.row.id, each.submission.naming) for c in changed for each in news[c]})
    matching.join_orders(tx, [case.row for case in changed], options.feed)
    choosing.record_columns(tx, [submission for submission, _ in arrived])
    for case_id in sorted(restated):
        refitting.follow_preparation(tx, case_id)
    if options.urgent:
        case_moves.make_urgent(tx, {each.case.row.id for each in taken})
    if options.eager:
        whole = [
            c.row.id
            for c in changed
            if not c.was_complete and is_complete(c.entries, options.protocol)
        ]
        case_moves.freeze(tx, whole)
    receipts = [each.receipt if isinstance(each, _Taken) else each for each in outcomes]
    if not options.canary:
        account_for(tx, receipts, options.feed)
    return receipts


def account_for(tx: Transaction, receipts: Sequence[Receipt], feed: str) -> None:
    """Count what a feed took, and keep its refusals for operators to see."""
    refused = [
        {
            "at": tx.now,
            "feed": feed,
            "source": each.source,
            "cause": each.cause,
            "reason_code": each.reason_code,
        }
        for each in receipts
        if each.disposition is Disposition.REFUSED
    ]
    tx.insert_rows(refusals, refused)
    for receipt in receipts:
        tx.tally("inputs", feed=feed, disposition=receipt.disposition)


def _after_merges(
    tx: Transaction, offered: Sequence[Arrival | Receipt]
) -> Sequence[Arrival | Receipt]:
    """An image may still bear an id that has been merged into another."""
    named = {each[0].patient for each in offered if isinstance(each, tuple) and each[0].patient.id}
    merged = patients.current(tx, named)
    return [
        (replace(each[0], patient=merged[each[0].patient]), each[1])
        if merged and isinstance(each, tuple) and each[0].patient in merged
        else each
        for each in offered
    ]


def _under_former_keys(
    tx: Transaction, offered: Sequence[Arrival | Receipt], one_off: str
) -> Sequence[Arrival | Receipt]:
    """A case that an earlier release named differently keeps its key, and its files."""
    renamed = [each for each in offered if isinstance(each, tuple) and each[0].naming.former_keys]
    stored = former_keys.find(tx, renamed, one_off) if renamed else {}
    return [
        (replace(each[0], key=stored[each[0].naming]), each[1])
        if stored and isinstance(each, tuple) and each[0].naming in stored
        else each
        for each in offered
    ]


def _place_all(
    offered: Sequence[Arrival | Receipt],
    by_key: Mapping[Key, list[LockedCase]],
    evidence: Evidence,
    one_off: str,
) -> list[_Taken | Receipt]:
    """Decide about each input in turn. Nothing is written yet."""
    outcomes: list[_Taken | Receipt] = []
    fields: dict[tuple[str, str | None], _Taken] = {}  # by the key and id that they came with
    for each in offered:
        if isinstance(each, Receipt):
            outcomes.append(each)
            continue
        submission, entry = each
        known = by_key[submission.kind, submission.key]
        field = fields.get((submission.key, entry.input.mask_of))
        outcomes.append(outcome := _place(submission, entry, known, field, evidence, one_off))
        if isinstance(outcome, _Taken):
            fields[submission.key, entry.input.id] = outcome
    return outcomes


def _place(
    submission: Submission,
    new: Entry,
    known: list[LockedCase],
    field: _Taken | None,
    evidence: Evidence,
    one_off: str,
) -> _Taken | Receipt:
    """A mask follows its `field`, which the case may have under another name."""
    new = replace(new, patient=submission.patient) if new.patient != submission.patient else new
    if field:
        new = replace(new, input=replace(new.input, mask_of=field.name))
    ours = [field.case] if field else [each for each in known if each.one_off == one_off]
    case, decision = place(new, ours, evidence)
    if case is None:
        known.append(case := candidates.another(known, submission, one_off))
    if decision.twin:
        return _Taken(submission, new, case, decision)
    if len(case.entries) >= MAX_INPUTS_A_CASE:
        cause = f"Its case already has {MAX_INPUTS_A_CASE:,} inputs, the most that one may have."
        return Receipt.refused(new.source, Reason(Code.OVER_LIMIT, cause))
    if field and field.decision.conflict:
        decision = ArrivalDecision(Disposition.HELD, conflict=field.decision.conflict)
    for old in decision.replaces:
        case.entries.remove(old)
    if decision.conflict:
        rivals = tuple(old.input.id for old in decision.rivals)
        new = replace(new, standing=Standing.CONTESTED, input=replace(new.input, rivals=rivals))
    elif (name := case.entries.free_id(new.input.id)) != new.input.id:
        new = replace(new, input=replace(new.input, id=name))
    case.entries.add(new)
    return _Taken(submission, new, case, decision)


def _rows(tx: Transaction, news: Sequence[_Taken], feed: str) -> list[dict[str, Any]]:
    """Retire what the new inputs of one case replace, and give their rows."""
    case = news[0].case
    replaced = [old for each in news for old in each.decision.replaces]
    if stored := [old.row for old in replaced if old.row]:
        case_inputs.retire(tx, tx.among(inputs.c.id, stored))
    unrecorded = {id(old) for old in replaced}
    is_held = case.had_inputs and (
        case.row.state == State.HELD or any(each.decision.conflict for each in news)
    )
    rows = []
    for each in news:
        if id(each.entry) in unrecorded:
            continue
        if is_held and case.may_be_of_the_other_side(each.entry, each.decision):
            each.decision = ArrivalDecision(Disposition.HELD, conflict=WAITS)
            each.entry = replace(each.entry, standing=Standing.CONTESTED)
        described, is_contested = candidates.description(each.submission), each.decision.conflict
        if not is_contested:
            _fill_blanks(tx, case, described)
        rows.append(
            {
                "case_id": case.row.id,
                "first_revision": None if is_contested else case.row.revision + 1,
                "patient": described,
                "feed": feed,
                "received_at": tx.now,
                **case_inputs.entry_columns(each.entry),
            }
        )
    return rows


def _relocate(tx: Transaction, case: LockedCase, old: Entry, new: Entry) -> None:
    """The same bytes may have moved, or be back after retention deleted them."""
    if old.row is None or old.stored == new.stored:
        return
    if old.stored.sha256 == new.stored.sha256 and (new.stored.blob or not old.stored.blob):
        where = case_inputs.stored_columns(new.stored)
        tx.execute(update(inputs).where(inputs.c.id == old.row).values(source=new.source, **where))
        if not (old.stored.blob or old.stored.file_uri):  # the note restarts its retention period
            what = f"{new.source} came again, and is stored anew."
            case_moves.note(tx, [old.kept_in or case.row.id], what)


def _restate_preparation(tx: Transaction, old: Entry, new: Entry) -> bool:
    """An input may be sent again to say how it was prepared. Returns whether that is news."""
    stated = new.input.preparations
    if old.row is None or not stated or stated == old.input.preparations:
        return False
    this = inputs.c.id == old.row
    known = tx.execute(select(inputs.c.stated).where(this)).scalar_one()
    tx.execute(update(inputs).where(this).values(stated=known | {"preparations": stated}))
    return True


def _correct_patient(tx: Transaction, case: LockedCase, old: Entry, new: Entry) -> None:
    """An image may be sent again with a corrected name. What HL7 has changed since stays."""
    if new.input.format is not Format.DICOM or old.standing is not Standing.CURRENT:
        return
    patient = case_moves.patient_of(case.row)
    changes = {
        name: text
        for name in ("name", "birth_date", "sex")
        if (text := getattr(new.patient, name))
        and getattr(old.patient, name) == getattr(patient, name)
    }
    corrected = replace(patient, **changes)
    if patients.spelling(corrected) != patients.spelling(patient) and are_same(
        patient, new.patient
    ):
        _update(tx, case, case_moves.patient_columns(corrected))
        case_moves.note(tx, [case.row.id], "Patient updated: an image came again with new details.")
        outbox.amend(tx, case.row.id, Occasion.PATIENT, tuple(Form))


def _fill_blanks(tx: Transaction, case: LockedCase, described: Mapping[str, str]) -> None:
    """The first input of a case may have said less about it than this one."""
    known = case.row._mapping
    if news := {name: text for name, text in described.items() if text and not known[name]}:
        _update(tx, case, news)


def _update(tx: Transaction, case: LockedCase, values: Mapping[str, str]) -> None:
    case.stored = case_moves.describe(tx, case.row.id, values)


def _await_more(
    tx: Transaction, changed: Sequence[LockedCase], timeouts: CollectionTimeouts
) -> None:
    """Reopen frozen cases, and restart the quiet time of all that are not new."""
    rows = [case.row for case in changed]
    frozen = [row.id for row in rows if row.state != State.COLLECTING]
    case_moves.move(tx, frozen, Move.RECEIVE, collecting_since=tx.now)
    timers = []
    for row in rows:
        since = row.collecting_since if row.state == State.COLLECTING else tx.now
        freeze_at = timeouts.freeze_at(tx.now, since)
        if freeze_at != row.freeze_at:
            timers.append({"case_id": row.id, "freeze_at": freeze_at})
    tx.run_many(_UPDATE_CASE, timers)
