"""What `screen` says on the terminal."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table

from fisherline import NOTICE
from fisherline.domain.cases import Kind
from fisherline.domain.lifecycle import State
from fisherline.domain.verdicts import Outcome
from fisherline.ledger.selections import Status
from fisherline_services.cli.terminal import printable
from fisherline_services.results.batch_report import Problem
from fisherline_services.results.presentation import OUTCOME_NAMES

MAX_REFUSALS_PRINTED = 50
MAX_SKIPS_PRINTED = 5

_TRAIN = (
    "No cytology model is active. Train one on your own diagnosed specimens with"
    " `fisherline train cytology TABLE_OR_MANIFEST --positive LABEL --out cytology.model`,"
    " then run this again with `--model cytology.model`."
)


def _console(*, stderr: bool = False) -> Console:
    """File names are text, not markup."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def progress() -> Progress:
    console = _console(stderr=True)
    columns = ("{task.description:9}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def once(console: Console) -> Callable[[str], None]:
    """Prints each different message one time."""
    return cache(console.print)


def undecided(statuses: Sequence[Status], data_dir: Path) -> Iterator[Problem]:
    """Why cases have no verdict."""
    for each in statuses:
        if each.state == State.HELD:
            resolve = f"fisherline case resolve {each.id} --keep first"
            cause = (
                f"Held, and not screened. {each.hold_reason} Choose with `FISHERLINE_DATA_DIR="
                f"{shlex.quote(str(data_dir))} {resolve}` (or `latest`), and run this again."
            )
            yield Problem(f"Case {each.key}", cause, refused=True)
        elif each.state == State.WITHDRAWN:
            yield Problem(
                f"Case {each.key}", "Not screened: its order was cancelled.", refused=True
            )
    if waiting := sum(each.state == State.SCREENING for each in statuses):
        yield Problem(f"Specimens waiting ({waiting:,})", _TRAIN, refused=True)


def show(
    outcomes: Counter[tuple[Kind, Outcome]], problems: Sequence[Problem], out: Path, earlier: int
) -> None:
    console, errors = _console(), _console(stderr=True)
    _list(errors, [each for each in problems if each.refused], "refused", MAX_REFUSALS_PRINTED)
    _list(console, [each for each in problems if not each.refused], "skipped", MAX_SKIPS_PRINTED)
    if outcomes:
        console.print(_table(outcomes))
    else:
        errors.print("Nothing was screened.")
    if earlier:
        console.print(f"The outputs include {earlier:,} earlier cases of this folder's ledger.")
    console.print(printable(f"Report: {out / 'report.html'}"))
    console.print(NOTICE, style="dim")


def _list(console: Console, problems: Sequence[Problem], verb: str, most: int) -> None:
    if problems:
        console.print(f"{len(problems):,} {verb}:", style="bold")
    for each in problems[:most]:
        console.print(printable(f"  {each.source}: {each.cause}"))
    if len(problems) > most:
        console.print(f"  and {len(problems) - most:,} more, which the report lists.")


def _table(outcomes: Counter[tuple[Kind, Outcome]]) -> Table:
    table = Table("Cases")
    for outcome in Outcome:
        table.add_column(OUTCOME_NAMES[outcome], justify="right")
    for kind in Kind:
        if any(counts := [outcomes[kind, outcome] for outcome in Outcome]):
            table.add_row(kind.capitalize(), *(f"{count:,}" for count in counts))
    return table
