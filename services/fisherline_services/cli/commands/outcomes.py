"""`fisherline outcomes`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fisherline.domain.cases import Kind
from fisherline_services.cli.groups import group
from fisherline_services.cli.options import (
    Config,
    FirstStudyDate,
    LastStudyDate,
    Results,
    open_results,
    study_dates,
)

MAX_ROWS_PRINTED = 50

outcomes = group("outcomes", "Measure verdicts against final diagnoses.")


@outcomes.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(help="A table of cases and their diagnoses.")],
    positive: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="A diagnosis that should be flagged.")
    ] = None,
    negative: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="A diagnosis that should not.")
    ] = None,
    key_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of keys or accession numbers.")
    ] = None,
    label_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of diagnoses, or of 1 and 0.")
    ] = None,
    kind: Annotated[Kind | None, typer.Option(help="Match only cases of this kind.")] = None,
    results: Results = None,
    config: Config = None,
) -> None:
    """Record final diagnoses, or correct earlier ones. Exits 1 if a row was left out."""
    from fisherline.formats.tables.diagnoses import read_registry
    from fisherline_services.app.terminal_user import command_line_actor, printable
    from fisherline_services.results.monitoring.diagnosis_import import import_diagnoses

    sheet = read_registry(file, key_column, label_column)
    site, one_off = open_results(config, results)
    labels = positive or (), negative or ()
    done = import_diagnoses(site, command_line_actor(), sheet.rows, *labels, kind, one_off)
    print(printable(f'Cases by "{sheet.key_column}", diagnoses from "{sheet.label_column}".'))
    print(f"Diagnoses recorded: {done.recorded:,}. Left out: {len(done.left_out):,}.")
    for count, words in (
        (done.positive, "Recorded with cancer"),
        (done.without_verdict, "Recorded with no verdict, which counts against the model"),
        (done.positive_left_out, "Left out with cancer, and so missing from the sensitivity"),
        (sheet.blank, "Rows with no diagnosis, which are not taken for negative"),
    ):
        if count:
            print(f"{words}: {count:,}.")
    for each in done.left_out[:MAX_ROWS_PRINTED]:
        print(printable(f"{file}: {each.key}: {each.cause}"), file=sys.stderr)
    if len(done.left_out) > MAX_ROWS_PRINTED:
        print(f"and {len(done.left_out) - MAX_ROWS_PRINTED:,} more.", file=sys.stderr)
    if done.left_out or not done.recorded:
        raise typer.Exit(1)


@outcomes.command()
def show(
    first: FirstStudyDate = None,
    last: LastStudyDate = None,
    kind: Annotated[Kind | None, typer.Option(help="Only cases of this kind.")] = None,
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="MODEL", help="Of this model's verdicts, live or shadow."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as the API gives it.")] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write it as a page.")
    ] = None,
    results: Results = None,
    config: Config = None,
) -> None:
    """Show AUC, sensitivity, specificity and recall rate, overall and by group.

    It reads stored verdicts, and screens nothing.
    """
    from fisherline.errors import disk_errors
    from fisherline.ledger.monitoring.performance import Selection
    from fisherline_services.app.terminal_user import command_line_actor
    from fisherline_services.results import json_form
    from fisherline_services.results.monitoring import outcome_report
    from fisherline_services.results.screen_outputs import replacing

    days = study_dates(first, last)
    site, one_off = open_results(config, results)
    if model:
        from fisherline_services.app import rollout

        chosen = rollout.named(site, model)
        kind, model = chosen.kind, chosen.sha256
    reports = outcome_report.read(
        site, command_line_actor(), Selection(*days, one_off), kind, model
    )
    if html:
        with disk_errors(html), replacing(html) as partial:
            partial.write_text(outcome_report.as_document(site, reports), "utf-8")
    if as_json:
        print(json_form.as_json({"items": reports}).decode())
    elif reports:
        print("\n\n".join(map(outcome_report.as_text, reports)))
    else:
        print("No case has a final diagnosis yet. Add some with `fisherline outcomes import FILE`.")
