"""The `fisherline` command: wiring only."""

import pkgutil
import sys
from importlib import import_module

from fisherline.errors import FisherlineError
from fisherline_services.cli import commands
from fisherline_services.cli.groups import app


def main() -> None:
    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}")
    try:
        app(prog_name="fisherline")
    except FisherlineError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
