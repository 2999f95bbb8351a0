"""`fisherline delivery`."""

from collections.abc import Callable
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fisherline_services.cli.groups import group
from fisherline_services.cli.options import DAY_FORMATS, Config, open_site

if TYPE_CHECKING:
    from fisherline.ledger.reporting.deliveries import Status

MAX_LETTERS_LISTED = 10_000
_FIRST_DAY, _LAST_DAY = date(1900, 1, 1), date(9998, 12, 31)

delivery = group("delivery", "See and manage the reports on their way to destinations.")

_Name = Annotated[str, typer.Argument(help="The destination, as the settings name it.")]
_Numbers = Annotated[
    list[int] | None,
    typer.Argument(min=1, max=2**63 - 1, help="Dead letters, as `delivery list` numbers them."),
]
_Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]
_Of = Annotated[str | None, typer.Option(metavar="NAME", help="All of this destination's.")]


@delivery.command("list")
def list_deliveries(
    limit: Annotated[
        int, typer.Option(min=1, max=MAX_LETTERS_LISTED, help="How many dead letters.")
    ] = 50,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    config: Config = None,
) -> None:
    """Show how each destination is doing, what is held back from it, and the dead letters."""
    from fisherline.pages.rendering import duration
    from fisherline_services.app import earlier_verdicts, queries, routing
    from fisherline_services.cli.output.terminal import moment, print_table
    from fisherline_services.results import json_form, silent_mode

    site = open_site(config)
    statuses, letters = queries.destinations_and_dead_letters(site, limit)
    unsent, is_silent = earlier_verdicts.counts(site), routing.is_silent(site)
    waiting = queries.waiting_for_orders(site, limit)
    if as_json:
        listed = {"destinations": statuses, "dead_letters": letters, "unsent": unsent}
        print(json_form.as_json({**listed, "waiting": waiting, "silent": is_silent}).decode())
        return
    if is_silent:
        print(f"The site is in silent mode. {silent_mode.SILENT_MODE}")
    if not (statuses or unsent):
        print("No destination is known. Add one under `destinations` in the settings.")
    if statuses:
        print_table(
            ("Destination", "State", "Pending", "Oldest", "Dead", "Last delivered", "Trouble"),
            (
                (
                    each.name,
                    _state(each),
                    each.pending,
                    duration(each.oldest_wait_seconds) if each.pending else "",
                    each.dead,
                    moment(each.last_success_at) if each.last_success_at else "never",
                    each.last_error or "" if each.pending else "",
                )
                for each in statuses
            ),
        )
    for name in sorted(unsent.keys() - {each.name for each in statuses}):
        print(f"{name} will get the verdicts that are decided once a service has started with it.")
    for sentence in earlier_verdicts.in_words(unsent):
        print(f"{sentence}.")
    if waiting:
        total = sum(each.waiting_for_order for each in statuses)
        print(f"\nReports waiting for their order: {total:,}. The latest:")
        print_table(
            ("Report", "Destination", "Form", "Case", "Since"),
            ((d.id, d.destination, d.form, d.case_id, moment(d.created_at)) for d in waiting),
        )
    if letters:
        print()
        print_table(
            ("Dead letter", "Destination", "Form", "Case", "Attempts", "Cause"),
            ((d.id, d.destination, d.form, d.case_id, d.attempts, d.last_error) for d in letters),
        )


@delivery.command()
def send(
    destination: Annotated[str, typer.Option(metavar="NAME", help="As the settings name it.")],
    first: Annotated[
        datetime | None,
        typer.Option("--from", formats=DAY_FORMATS, metavar="DAY", help="As 2026-03-01."),
    ] = None,
    until: Annotated[
        datetime | None, typer.Option(formats=DAY_FORMATS, metavar="DAY", help="The last day.")
    ] = None,
    cases: Annotated[
        list[int] | None,
        typer.Option(
            "--case", min=1, max=2**63 - 1, metavar="NUMBER", help="Only this one, chosen or not."
        ),
    ] = None,
    yes: _Yes = False,
    config: Config = None,
) -> None:
    """Send a destination the verdicts that are held back from it, after showing how many.

    A case's day is its Study Date, or if it has none the day on which it was received.
    """
    if cases and (first or until):
        raise typer.BadParameter("give either cases or days", param_hint="--case")
    days = (first.date() if first else _FIRST_DAY, until.date() if until else _LAST_DAY)
    if not _FIRST_DAY <= days[0] <= days[1] <= _LAST_DAY:
        raise typer.BadParameter("must be --from or a later day", param_hint="--until")
    from fisherline.pages.rendering import count
    from fisherline_services.app import earlier_verdicts

    site = open_site(config)
    case_ids = earlier_verdicts.find(site, destination, *days, cases or [])
    print(f"Cases whose verdict has not been sent to {destination}: {len(case_ids):,}.")
    if case_ids:
        if not yes:
            typer.confirm("Send their reports?", abort=True)
        queued = earlier_verdicts.send(site, destination, case_ids)
        print(f"Queued: {count(queued, 'report')}. The results service sends them.")


@delivery.command()
def replay(numbers: _Numbers = None, destination: _Of = None, config: Config = None) -> None:
    """Send dead letters again, with the destination's settings as they are now."""
    _require_choice(numbers, destination)
    from fisherline_services.results import actions

    _act(config, actions.replay, numbers or None, destination)


@delivery.command()
def discard(numbers: _Numbers = None, destination: _Of = None, config: Config = None) -> None:
    """Give up dead letters, and reports for a destination that has left the settings."""
    _require_choice(numbers, destination)
    from fisherline_services.results import actions

    _act(config, actions.discard, numbers or None, destination)


@delivery.command()
def pause(name: _Name, config: Config = None) -> None:
    """Let a destination's reports wait."""
    from fisherline_services.results import actions

    _act(config, actions.pause, name)


@delivery.command()
def resume(name: _Name, config: Config = None) -> None:
    """Send to a destination again, at once."""
    from fisherline_services.results import actions

    _act(config, actions.resume, name)


@delivery.command()
def silence(config: Config = None) -> None:
    """Begin silent mode: screen everything, and deliver nothing."""
    from fisherline_services.results import silent_mode

    _act(config, silent_mode.begin_silence)


@delivery.command("go-live")
def go_live(yes: _Yes = False, config: Config = None) -> None:
    """End silent mode. Cases that come from now on are delivered, and earlier ones on request."""
    from fisherline_services.app import earlier_verdicts, routing

    site = open_site(config)
    if waiting := routing.waiting_to_go_live(site):
        print(f"Reports that wait, on cases from before silent mode: {waiting:,}. They go too.")
    if not yes:
        typer.confirm("Deliver the verdicts of new cases from now on?", abort=True)
    routing.go_live(site)
    print("Silent mode has ended.")
    for sentence in earlier_verdicts.in_words(earlier_verdicts.counts(site)):
        print(f"{sentence}.")


def _require_choice(numbers: list[int] | None, destination: str | None) -> None:
    if not (numbers or destination):
        raise typer.BadParameter("give the numbers of dead letters, or --destination NAME.")


def _act(config: Path | None, action: Callable[..., str], *arguments: object) -> None:
    from fisherline_services.app.operating import act, register_destinations

    site = open_site(config)
    register_destinations(site)
    print(act(site, action, *arguments))


def _state(status: "Status") -> str:
    if not status.configured:
        return "not in the settings"
    if status.silent:
        return "silent"
    if status.paused:
        return "paused"
    return "active" if status.reachable else "unreachable"
