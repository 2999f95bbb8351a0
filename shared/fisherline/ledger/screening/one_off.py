"""Following a chosen set of cases to their verdicts, as a one-off `screen` does."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from sqlalchemy import case, exists, select

from fisherline.domain.arrivals import Standing
from fisherline.domain.cases import Format, Kind
from fisherline.domain.lifecycle import Move, State
from fisherline.domain.reasons import Code, Reason
from fisherline.domain.verdicts import Outcome, Verdict
from fisherline.ledger.orders import matching
from fisherline.ledger.schema.screening import cases, inputs, runs, verdicts
from fisherline.ledger.screening import cases as case_moves
from fisherline.ledger.screening import choosing
from fisherline.ledger.screening import inputs as case_inputs
from fisherline.ledger.screening import models as registered
from fisherline.ledger.screening import verdicts as case_verdicts
from fisherline.ledger.screening.runs import end_unfitted
from fisherline.ledger.transaction import Transaction


class Status(NamedTuple):
    id: int
    kind: str
    key: str
    state: str
    outcome: str | None
    hold_reason: str | None


class Outdated(NamedTuple):
    """A verdict whose case has lost some of the inputs behind it, or is held."""

    case_id: int
    key: str
    outcome: Outcome
    score: float | None
    sources: list[str]
    replaced_sources: list[str]
    superseded_by: int | None


def every_case(tx: Transaction, one_off: str) -> list[int]:
    query = select(cases.c.id).where(~cases.c.canary, cases.c.one_off == one_off)
    return list(tx.execute(query.order_by(cases.c.id)).scalars())


def files_in_use(tx: Transaction, case_ids: Collection[int]) -> dict[int, dict[str, str]]:
    """For each case, the file of each input by its id. A contested one goes by its row."""
    query = select(*inputs.c["case_id", "id", "name", "source", "standing"]).where(
        tx.among(inputs.c.case_id, case_ids), inputs.c.standing != Standing.RETIRED
    )
    files: dict[int, dict[str, str]] = {each: {} for each in case_ids}
    for case_id, row, name, source, standing in tx.execute(query.order_by(inputs.c.id)):
        files[case_id][name if standing == Standing.CURRENT else f"\0{row}"] = source
    return files


def outdated(tx: Transaction, case_ids: Collection[int]) -> list[Outdated]:
    is_held = (cases.c.state == State.HELD) & (cases.c.verdict_id == verdicts.c.id)
    was_last = exists().where(
        inputs.c.case_id == verdicts.c.case_id,
        case_inputs.in_revision(verdicts.c.revision),
        inputs.c.last_revision == verdicts.c.revision,
        inputs.c.sha256 != "",
    )
    later = verdicts.alias()
    successor = select(later.c.id).where(later.c.supersedes == verdicts.c.id).scalar_subquery()
    is_repeated = exists().where(
        later.c.supersedes == verdicts.c.id, later.c.revision == verdicts.c.revision
    )
    query = (
        select(*verdicts.c["run_id", "case_id", "outcome", "score"], cases.c.key, successor)
        .join_from(verdicts, cases, cases.c.id == verdicts.c.case_id)
        .where(tx.among(verdicts.c.case_id, case_ids), ~verdicts.c.shadow, is_held | was_last)
        .where(~is_repeated)
    )
    rows = tx.execute(query.order_by(verdicts.c.id)).all()
    entries = case_inputs.of_runs(tx, [row.run_id for row in rows])
    return [
        Outdated(
            case_id,
            key,
            Outcome(outcome),
            score,
            [each.source for each in entries[run_id]],
            [each.source for each in entries[run_id] if each.standing is Standing.RETIRED],
            superseded_by,
        )
        for run_id, case_id, outcome, score, key, superseded_by in rows
    ]


def statuses(tx: Transaction, case_ids: Collection[int]) -> list[Status]:
    query = select(*(cases.c[name] for name in Status._fields)).where(
        tx.among(cases.c.id, case_ids)
    )
    return [Status(*row) for row in tx.execute(query)]


def keep_only(tx: Transaction, names: Mapping[int, Collection[str]], feed: str) -> None:
    """Retire what `feed` once gave these cases and has now left out.

    DICOM stays unless another study has taken its place, since its header makes it part of its
    own. So does all of a closed case, and of one to which an operator has moved inputs.
    """
    is_open = case_moves.is_open(tx)
    still_open = select(cases.c.id).where(tx.among(cases.c.id, names), is_open).correlate(None)
    copy, origin = inputs.alias(), inputs.alias()
    moved_into = (
        select(copy.c.case_id)
        .join(origin, origin.c.id == copy.c.origin)
        .where(tx.among(copy.c.case_id, names), origin.c.case_id != copy.c.case_id)
    )
    study = inputs.c.stated["study"].as_string().label("study")
    earlier = select(*inputs.c["id", "case_id", "name", "format", "standing"], study).where(
        inputs.c.feed == feed,
        inputs.c.standing != Standing.RETIRED,
        inputs.c.case_id.in_(still_open),
        inputs.c.case_id.not_in(moved_into),
    )
    rows = tx.execute(earlier).all()
    named = [row for row in rows if row.name in names[row.case_id]]
    studies = {(row.case_id, row.study) for row in named}
    # Until a conflict is resolved, the earlier inputs may be another patient's only ones.
    in_conflict = {row.case_id for row in named if row.standing == Standing.CONTESTED}
    gone = {
        row.id: row.case_id
        for row in rows
        if row.name not in names[row.case_id]
        and row.case_id not in in_conflict
        and (row.format != Format.DICOM or (row.study and (row.case_id, row.study) not in studies))
    }
    if gone:
        changed = set(gone.values())
        reopened = case_moves.move(tx, changed, Move.RECEIVE, collecting_since=tx.now)
        case_inputs.retire(tx, tx.among(inputs.c.id, gone))
        for case_id in changed.difference(reopened):
            matching.follow(tx, case_id)  # what held it may have gone


def screen_with_fitting(
    tx: Transaction,
    case_ids: Collection[int],
    models: Mapping[Kind, Collection[str]],
    protocol: str,
) -> None:
    """As `screen_with`, each with the one of its kind's models that fits it."""
    groups = defaultdict(list)
    for each in statuses(tx, case_ids):
        groups[Kind(each.kind)].append(each.id)
    for kind, theirs in groups.items():
        if not models.get(kind):
            screen_with(tx, theirs, {}, protocol)
            continue
        given = registered.purposes(tx, models[kind])
        by_model, unfitted = defaultdict(list), {}
        for case_id, choice in choosing.among(tx, theirs, given).items():
            if isinstance(choice, str):
                by_model[choice].append(case_id)
            elif len(given) == 1 and choice.code is not Code.NO_MODEL_FITS:
                by_model[next(iter(given))].append(case_id)  # it says itself what it lacks
            else:
                unfitted[case_id] = choice
        for model, its in by_model.items():
            screen_with(tx, its, {kind: model}, protocol)
        if unfitted:
            _end_unfitted(tx, unfitted)


def _end_unfitted(tx: Transaction, reasons: Mapping[int, Reason]) -> None:
    case_moves.freeze(tx, reasons)
    current = select(cases.c.id, verdicts.c.reasons).where(
        tx.among(cases.c.id, reasons),
        cases.c.state == State.DECIDED,
        verdicts.c.id == cases.c.verdict_id,
    )
    outdated = [each for each, said in tx.execute(current) if said != [str(reasons[each])]]
    case_moves.rescreen(tx, outdated, "No model of this `screen` fits it.")
    end_unfitted(tx, reasons)


def screen_with(
    tx: Transaction, case_ids: Collection[int], models: Mapping[Kind, str], protocol: str
) -> None:
    """See that each case has, or will get, a verdict by these models and today's rules.

    A case that failed is tried again.
    """
    other_protocol = case_moves.set_protocol(tx, case_ids, protocol)
    rest = set(case_ids).difference(case_moves.freeze(tx, case_ids, models))
    if not rest or not models:
        return
    by_open_run = select(runs.c.model).where(
        runs.c.case_id == cases.c.id, case_moves.OPEN_RUN, ~runs.c.shadow
    )
    by_verdict = select(verdicts.c.model).where(
        verdicts.c.id == cases.c.verdict_id, case_verdicts.BY_TODAYS_RULES
    )
    model_used = case(
        (cases.c.state == State.SCREENING, by_open_run.scalar_subquery()),
        else_=by_verdict.scalar_subquery(),
    )
    due = select(cases.c.id).where(
        tx.among(cases.c.id, rest),
        cases.c.kind.in_(list(models)),
        model_used.is_distinct_from(case(dict(models), value=cases.c.kind))
        | tx.among(cases.c.id, other_protocol)
        | ((cases.c.state == State.DECIDED) & (cases.c.outcome == Outcome.FAILED)),
    )
    why = "Screened again with the model, protocol and rules of this `screen`."
    case_moves.rescreen(tx, tx.execute(due).scalars().all(), why, models)


def descriptions(tx: Transaction, case_ids: Collection[int]) -> dict[int, dict[str, str]]:
    query = select(cases.c.id, *cases.c[case_moves.DESCRIPTION])
    return {
        case_id: dict(zip(case_moves.DESCRIPTION, values, strict=True))
        for case_id, *values in tx.execute(query.where(tx.among(cases.c.id, case_ids)))
    }


def decided(
    tx: Transaction, case_ids: Collection[int]
) -> list[tuple[Verdict, dict[str, str], dict[str, str]]]:
    """Of each decided case: its verdict, the file name of each input, and its `DESCRIPTION`."""
    found = case_verdicts.find(
        tx,
        tx.among(cases.c.id, case_ids),
        cases.c.state == State.DECIDED,
        cases.c.verdict_id == verdicts.c.id,
    )
    entries = case_inputs.of_runs(tx, [each.run_id for each in found])
    described = descriptions(tx, case_ids)
    return [
        (
            each.verdict,
            {entry.input.id: entry.source for entry in entries[each.run_id]},
            described[each.case_id],
        )
        for each in found
    ]
