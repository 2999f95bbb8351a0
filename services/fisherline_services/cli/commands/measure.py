"""`fisherline measure` and `fisherline train segmenter`."""

from pathlib import Path
from typing import Annotated

import typer

from fisherline.domain.cases import Kind
from fisherline.errors import FisherlineError, disk_errors
from fisherline_services.cli.groups import app, train

NUCLEUS_PX_HELP = "The usual diameter of a nucleus, in pixels."
Masks = Annotated[
    Path | None,
    typer.Option(
        exists=True,
        file_okay=False,
        help="A folder of GeoJSON or label images, named after their images.",
    ),
]


def _tell(message: str) -> None:
    typer.echo(message, err=True)


@app.command()
def measure(
    images: Annotated[
        list[Path],
        typer.Argument(metavar="IMAGE...", help="Fields, whole slides, folders or manifests."),
    ],
    nucleus_px: Annotated[
        float | None,
        typer.Option(min=5, max=500, help=f"{NUCLEUS_PX_HELP} By default, it is estimated."),
    ] = None,
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder to write to.")] = Path(
        "fisherline-nuclei"
    ),
    mm_per_px: Annotated[
        float | None, typer.Option(min=1e-6, max=0.005, help="The size of a pixel.")
    ] = None,
    masks: Masks = None,
    segmenter: Annotated[
        Path | None, typer.Option(help="A file made by `fisherline train segmenter`.")
    ] = None,
    outlines: Annotated[
        bool, typer.Option("--outlines", help="Also draw each field with its outlines.")
    ] = False,
) -> None:
    """Find and measure the nuclei in microscope images."""
    from fisherline.formats.sources import Options
    from fisherline_workers.cytology.nuclei.export import export_measurements
    from fisherline_workers.cytology.nuclei.selection import USED

    options = Options(kind=Kind.CYTOLOGY, mm_per_px=mm_per_px, masks=masks, leave_out=(out,))
    with disk_errors(out):
        tally = export_measurements(
            images, out, options, nucleus_px, segmenter, outlines=outlines, tell=_tell
        )
    if not tally.images:
        raise FisherlineError("No image was measured. Give PNG, JPEG, TIFF, DICOM or slide files.")
    typer.echo(f"Images: {tally.images} measured, {tally.refused} refused, {tally.skipped} skipped")
    typer.echo(f"Nuclei: {tally.nuclei.total()} found, {tally.nuclei.pop(USED, 0)} used")
    for reason, count in tally.nuclei.most_common():
        typer.echo(f"  {count} {reason}")
    typer.echo(f"Wrote {out / 'cells.csv'}")
    raise typer.Exit(1 if tally.refused else 0)


@train.command("segmenter")
def train_segmenter(
    fields: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", help="Fields, each with its mask; manifests."),
    ],
    nucleus_px: Annotated[float, typer.Option(min=5, max=500, help=NUCLEUS_PX_HELP)],
    out: Annotated[Path, typer.Option(dir_okay=False, help="The file to write.")] = Path(
        "segmenter.onnx"
    ),
    masks: Masks = None,
    steps: Annotated[int, typer.Option(min=1, help="Batches to train on.")] = 1000,
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Do not start from the shipped segmenter.")
    ] = False,
    adjust: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Start from this one, and keep it fit for every stain."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Of the random choices in training.")] = 0,
) -> None:
    """Teach the nucleus segmenter your own stain. Needs the `training` extra."""
    from rich.console import Console
    from rich.progress import Progress

    from fisherline_workers.cytology.nuclei.segmentation import read_segmenter
    from fisherline_workers.cytology.nuclei.training.retraining import outlined_fields, retrain

    if adjust and from_scratch:
        raise typer.BadParameter("does not go with --from-scratch.", param_hint="--adjust")
    start = read_segmenter(adjust) if adjust else None
    outlined = outlined_fields(fields, masks, nucleus_px, _tell)
    with disk_errors(out):
        out.parent.mkdir(parents=True, exist_ok=True)
    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=1) as progress:
        task = progress.add_task("Training", total=steps)
        result = retrain(
            outlined,
            steps,
            from_scratch=from_scratch,
            seed=seed,
            adjust=start,
            advance=lambda: progress.advance(task),
        )
    with disk_errors(out):
        out.write_bytes(result.segmenter.graph)
    typer.echo(f"Trained on {result.trained_on} fields and wrote {out}")
    typer.echo(
        f"F1 on {result.held_out} fields held out: {result.f1:.3f}"
        f" (the shipped segmenter: {result.f1_shipped:.3f})"
    )
    if result.f1 <= result.f1_shipped:
        _tell("It does no better than the shipped segmenter. Keep that, or outline more fields.")
