"""`fisherline drift`."""

from typing import Annotated

import typer

from fisherline_services.cli.groups import group
from fisherline_services.cli.options import Config, open_site

drift = group("drift", "See whether each device's verdicts have changed.")


@drift.command()
def show(config: Config = None) -> None:
    """Show each device's recent cases beside its reference, and the open alarms."""
    from fisherline.ledger.drift import open_alarms, report
    from fisherline_services.cli import model_tables
    from fisherline_services.results.monitoring.service import count_drift

    site = open_site(config)
    while count_drift(site):  # the results service may not be running
        pass
    with site.ledger.read() as tx:
        model_tables.print_drift(report(tx), open_alarms(tx))


@drift.command()
def acknowledge(
    alarm: Annotated[int, typer.Argument(min=1, max=2**63 - 1, help="Its number.")],
    new_normal: Annotated[
        bool, typer.Option("--new-normal", help="Accept the change, and learn a new reference.")
    ] = False,
    config: Config = None,
) -> None:
    """Close an alarm. Unless the change is accepted, it comes back if the change goes on."""
    from fisherline_services.cli.terminal import command_line_actor
    from fisherline_services.results import actions

    with open_site(config).ledger.write() as tx:
        done = actions.acknowledge(tx, command_line_actor(), alarm, new_normal)
    print(done)
