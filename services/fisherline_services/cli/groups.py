"""The command, and the groups that several command modules add to."""

import os
from typing import Annotated

import typer

from fisherline import NOTICE
from fisherline_services.cli.options import CONFIG_VARIABLE, Config

app = typer.Typer(
    help=f"Batch screening of mammograms and cytology specimens.\n\n{NOTICE}",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which may name patients
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"fisherline {version('fisherline')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    config: Config = None,
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    if config:
        os.environ[CONFIG_VARIABLE] = str(config)  # where the command's own --config looks


def group(name: str, summary: str) -> typer.Typer:
    commands = typer.Typer(help=summary, no_args_is_help=True)
    app.add_typer(commands, name=name)
    return commands


train = group("train", "Train and validate a model on diagnosed cases.")
evaluate = group("evaluate", "Measure a method on diagnosed cases that it was not trained on.")
