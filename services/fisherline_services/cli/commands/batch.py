"""`fisherline batch`."""

from datetime import datetime
from typing import Annotated

import typer

from fisherline.errors import FisherlineError
from fisherline_services.cli.groups import group
from fisherline_services.cli.options import DAY_FORMATS, Config, open_site

MAX_DAYS_A_RUN = 3660

batch = group("batch", "Pull a day's studies from the PACS, and account for each.")


@batch.command()
def run(
    day: Annotated[
        datetime, typer.Option("--date", formats=DAY_FORMATS, metavar="DAY", help="As 2026-03-29.")
    ],
    until: Annotated[
        datetime | None,
        typer.Option(formats=DAY_FORMATS, metavar="DAY", help="The last day of a backfill."),
    ] = None,
    wait_minutes: Annotated[
        float, typer.Option(min=0, help="How long to wait when nothing moves, as with a PACS down.")
    ] = 60,
    config: Config = None,
) -> None:
    """Pull and screen the studies of a day, skipping what is done, and print the reconciliation.

    Exits 1 if a study failed, is held or was not retrieved, or if the batch did not finish.
    """
    last = until or day
    if not 0 <= (last - day).days < MAX_DAYS_A_RUN:
        cause = f"must be --date or up to {MAX_DAYS_A_RUN - 1} days after it"
        raise typer.BadParameter(cause, param_hint="--until")
    from fisherline_services.app import batch_run
    from fisherline_services.cli.output import batch_tables
    from fisherline_services.ingest.batches.schedule import days_from

    site = open_site(config, create=True)
    ended = batch_run.run(site, days_from(day.date(), last.date()), wait_minutes * 60)
    for each in ended:
        batch_tables.print_batch(site, each)
    if any(each.needs_attention or not each.is_finished for each in ended):
        raise typer.Exit(1)


@batch.command("list")
def list_batches(
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="How many days.")] = 14,
    config: Config = None,
) -> None:
    """List the latest batches with their totals."""
    from fisherline_services.app import queries
    from fisherline_services.cli.output import batch_tables

    batch_tables.print_totals(queries.recent_batches(open_site(config), limit))


@batch.command()
def show(
    day: Annotated[
        datetime | None,
        typer.Option(
            "--date", formats=DAY_FORMATS, metavar="DAY", show_default="the latest", help="Its day."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    config: Config = None,
) -> None:
    """List every study of a batch, and what became of it."""
    from fisherline_services.app import queries
    from fisherline_services.cli.output import batch_tables

    site = open_site(config)
    found = queries.batch_of_day(site, day.date() if day else None)
    if found is None:
        raise FisherlineError("There is no such batch. Run it with `fisherline batch run --date`.")
    (batch_tables.print_json if as_json else batch_tables.print_batch)(site, found)
