"""`fisherline screen`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from fisherline.domain.cases import Kind
from fisherline_services.cli.groups import app
from fisherline_services.cli.image_options import MmPerPx, Protocol
from fisherline_services.cli.options import Config


@app.command()
def screen(
    paths: Annotated[
        list[Path], typer.Argument(help="DICOM files, folders, cell tables or manifests.")
    ],
    out: Annotated[Path, typer.Option(help="Where to write the verdicts and report.")] = Path(
        "fisherline-results"
    ),
    model: Annotated[
        list[Path] | None,
        typer.Option(help="A model's file or `shipped`, in place of its kind's live ones."),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Processes.", show_default="one a core")
    ] = None,
    kind: Annotated[
        Kind | None, typer.Option(help="What PNG, JPEG, TIFF or stripped DICOM files show.")
    ] = None,
    mm_per_px: MmPerPx = None,
    protocol: Protocol = None,
    regions: Annotated[
        bool, typer.Option("--regions", help="Score the regions that a manifest marks.")
    ] = False,
    specimen_column: Annotated[
        str | None, typer.Option(help="The column of a table that names the specimen.")
    ] = None,
    preparation: Annotated[
        str, typer.Option(help="The stain of specimens that state none. It chooses their model.")
    ] = "",
    masks: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="A folder of your own nucleus labels."),
    ] = None,
    deliver: Annotated[
        bool,
        typer.Option(
            "--deliver",
            help="Join the site's cases: supersede their verdicts, and report to its destinations.",
        ),
    ] = False,
    config: Config = None,
) -> None:
    """Screen files, and write verdicts.jsonl, verdicts.csv and report.html.

    Run again, it resumes. Exits 1 if a case failed, a file was refused or nothing was screened.
    """
    from fisherline.importing import importing
    from fisherline_workers.pool_process import PoolProcess

    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads would spin on the workers' cores
    with PoolProcess() as standby:  # first, so that both processes import at the same time
        with importing():
            from fisherline.formats.sources import Options
            from fisherline.settings import load_settings
            from fisherline_services.app.screen import WrongUsage, screen_paths
            from fisherline_services.cli.output import screen_summary

        options = Options(
            kind=kind,
            mm_per_px=mm_per_px,
            regions=regions,
            specimen_column=specimen_column,
            preparation=preparation,
            masks=masks,
        )
        settings = load_settings(config).with_processes(workers).with_protocol(protocol)
        progress = screen_summary.progress()
        try:
            summary = screen_paths(
                paths,
                out,
                model or [],
                options,
                settings,
                progress,
                deliver=deliver,
                standby=standby,
            )
        except WrongUsage as error:
            raise typer.BadParameter(str(error)) from error
    screen_summary.show(summary, out, delivered=deliver)
    if not summary.succeeded:
        raise typer.Exit(1)
