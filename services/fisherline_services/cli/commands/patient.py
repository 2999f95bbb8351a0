"""`fisherline patient`."""

from contextlib import nullcontext
from datetime import datetime
from typing import Annotated

import typer

from fisherline.errors import NotFound
from fisherline_services.cli.groups import group
from fisherline_services.cli.options import DAY_FORMATS, Config, Results, open_results

patient = group("patient", "Erase a patient's data.")

_SEVERAL = "if several patients have the id."


@patient.command()
def erase(
    patient_id: Annotated[
        str, typer.Argument(metavar="ID", help="The patient id, or one that was merged into it.")
    ],
    yes: Annotated[
        bool, typer.Option("--yes", help="Erase. Without it, only show what would go.")
    ] = False,
    issuer: Annotated[
        str | None, typer.Option(help=f'The issuer of the id, or "" for none, {_SEVERAL}')
    ] = None,
    birth_date: Annotated[
        datetime | None,
        typer.Option(formats=DAY_FORMATS, metavar="DAY", help=f"The birth date, {_SEVERAL}"),
    ] = None,
    sex: Annotated[str, typer.Option(metavar="F|M", help=f"The sex, {_SEVERAL}")] = "",
    results: Results = None,
    config: Config = None,
) -> None:
    """Erase a patient's cases, images, orders, names and ids. It cannot be undone.

    The services may keep running. If it is cut short, run it again.
    """
    from fisherline.ledger.erasure.people import Wanted
    from fisherline.upkeep import erasure
    from fisherline_services.app.screen_erasure import erasing_outputs
    from fisherline_services.app.screen_folder import out_of
    from fisherline_services.app.terminal_user import command_line_actor, printable
    from fisherline_services.cli.output.erasure import print_account

    if not (patient_id := printable(patient_id.strip())):
        raise typer.BadParameter("must not be empty.", param_hint="ID")
    born = f"{birth_date:%Y%m%d}" if birth_date else ""
    wanted = Wanted(patient_id, issuer, born, sex)
    site, one_off = open_results(config, results)
    if not yes:
        print_account(erasure.preview(site, wanted)[0], site, is_done=False)
        print("\nNothing was changed. To erase, run this again with --yes.")
        return
    out = out_of(site, results)
    with erasing_outputs(site, out, one_off, wanted) if out else nullcontext():
        try:
            erased = erasure.erase(site, wanted, command_line_actor())
        except NotFound:
            if not erasure.finish(site):
                raise
            print("The ledger has no such patient. An erasure that was cut short is now finished.")
            return
        print_account(erased, site, is_done=True, rewritten=out)
        erasure.finish(site)
    print("\nThe patient is erased.")
