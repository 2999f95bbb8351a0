"""The `fisherline` command: parsing and printing. The work is done in `app`."""

import atexit
import gc
import os
import pkgutil
import shutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from fisherline.importing import importing

if TYPE_CHECKING:
    from typer import Typer


def application() -> "Typer":
    """With every command, each of which registers when its module is imported."""
    # Only now, since each worker process imports this module too.
    from fisherline_services.cli import commands
    from fisherline_services.cli.groups import app

    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}")
    return app


def _make_room_for_compiled_code() -> None:
    """Numba fails every case unless it can write somewhere, as a locked-down account may not."""
    places = (Path(__file__).parent, os.environ.get("XDG_CACHE_HOME") or os.environ.get("HOME", ""))
    if "NUMBA_CACHE_DIR" not in os.environ and not any(os.access(p, os.W_OK) for p in places):
        os.environ["NUMBA_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="fisherline-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)


def main() -> None:
    os.umask(0o077)  # nearly every file that a command writes may hold patient data
    _make_room_for_compiled_code()
    atexit.register(gc.freeze)  # or Python spends a fifth of a second on freeing the libraries
    with importing():
        from fisherline.errors import FisherlineError

        app = application()
    try:
        app(prog_name="fisherline")
    except FisherlineError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
