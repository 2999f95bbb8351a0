"""`fisherline demo`."""

from pathlib import Path
from typing import Annotated

import typer

from fisherline_services.cli.groups import app


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="Where to write inputs and results.")] = Path(
        "fisherline-demo"
    ),
    serve: Annotated[
        bool, typer.Option("--serve", help="Then open the dashboard on them, until Ctrl-C.")
    ] = False,
) -> None:
    """Simulate mammograms and smears, and screen them. Needs no server and no data."""
    from fisherline_services.cli.demonstration import run_demo

    if not run_demo(out):
        raise typer.Exit(1)
    if serve:
        from fisherline_services.cli.demo_dashboard import serve_demo

        serve_demo(out)
