"""What `screen` says on the terminal."""

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table

from fisherline import NOTICE
from fisherline.domain.cases import Kind
from fisherline.domain.verdicts import Outcome
from fisherline_services.app.screen import Summary
from fisherline_services.app.terminal_user import printable
from fisherline_services.results.presentation import OUTCOME_NAMES
from fisherline_services.results.screen_problems import Fate, Problem

MAX_REFUSALS_PRINTED = 50
MAX_SKIPS_PRINTED = 5

_NOTES = {
    Fate.SKIPPED: ("skipped", MAX_SKIPS_PRINTED),
    Fate.DUPLICATE: ("duplicate", MAX_SKIPS_PRINTED),
    Fate.REUSED: ("with a reused id", MAX_REFUSALS_PRINTED),
    Fate.REPLACED: ("with an earlier verdict replaced", MAX_REFUSALS_PRINTED),
}


def _console(*, stderr: bool = False) -> Console:
    """File names are text, not markup."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def progress() -> Progress:
    console = _console(stderr=True)
    columns = ("{task.description:9}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def show(summary: Summary, out: Path, *, delivered: bool = False) -> None:
    outcomes, problems, earlier = summary.outcomes, summary.problems, summary.earlier_cases
    console, errors = _console(), _console(stderr=True)
    failures = [each for each in problems if each.fate.is_failure]
    _list(errors, failures, "refused or not screened", MAX_REFUSALS_PRINTED)
    for fate, (heading, most) in _NOTES.items():
        _list(console, [each for each in problems if each.fate is fate], heading, most)
    if outcomes:
        console.print(_table(outcomes))
    else:
        errors.print("Nothing was screened.")
    if earlier:
        console.print(f"The outputs also include cases from earlier runs: {earlier:,}.")
    if summary.is_one_off:
        console.print("The site's own cases are unchanged, and nothing is sent. See --deliver.")
    console.print(printable(f"Report: {out / 'report.html'}"))
    if outcomes and not delivered:
        results = printable(shlex.quote(str(out)))
        console.print(f"To add diagnoses: fisherline outcomes import FILE --results {results}")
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
