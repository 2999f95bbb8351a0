"""`fisherline doctor`."""

import typer

from fisherline_services.cli.groups import app
from fisherline_services.cli.options import Config, open_site


@app.command()
def doctor(config: Config = None) -> None:
    """Try everything that the settings name, and list the concerns of the overview.

    Exits 1 if anything is wrong, or the overview is red. No report is sent.
    """
    import logging

    from fisherline_services.app.doctor import Grade, examine
    from fisherline_services.app.terminal_user import printable

    logging.disable()  # libraries would say the same again, less clearly
    wrong = 0
    for subject, grade, words in examine(open_site(config)):
        print(f"{grade:5} {subject}: {printable(words)}", flush=True)
        wrong += grade is Grade.WRONG
    print(f"\nProblems found: {wrong}." if wrong else "\nNo problems found.")
    if wrong:
        raise typer.Exit(1)
