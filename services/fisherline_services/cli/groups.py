"""The command, and the groups that several command modules add to."""

import typer

from fisherline import NOTICE

app = typer.Typer(
    help=f"Batch screening of mammograms and cytology specimens.\n\n{NOTICE}",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which may name patients
)


def group(name: str, summary: str) -> typer.Typer:
    commands = typer.Typer(help=summary, no_args_is_help=True)
    app.add_typer(commands, name=name)
    return commands


train = group("train", "Train and validate a model on diagnosed cases.")
evaluate = group("evaluate", "Measure a method on diagnosed cases that it was not trained on.")
