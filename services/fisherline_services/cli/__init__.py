"""The `fisherline` command: wiring only."""

import pkgutil
import sys
from importlib import import_module

from typer import Typer

from fisherline.errors import FisherlineError
from fisherline_services.cli import commands
from fisherline_services.cli.groups import app


def application() -> Typer:
    """With every command, each of which registers when its module is imported."""
    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}")
    return app


def main() -> None:
    try:
        application()(prog_name="fisherline")
    except FisherlineError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
