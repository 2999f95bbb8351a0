"""`fisherline model import`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from fisherline.errors import disk_errors
from fisherline_services.cli.commands.model import model
from fisherline_workers.mammography.imported.options import (
    Activation,
    Description,
    Preparation,
    Stated,
)

_INPUT, _OUTPUT, _WORDS = "Input", "Output", "Description"


def _option(panel: str, words: str, *names: str, metavar: str | None = None) -> object:
    return typer.Option(*names, help=words, metavar=metavar, rich_help_panel=panel)


@model.command("import")
def import_model(
    network: Annotated[Path, typer.Argument(metavar="NET.onnx", help="An image classifier.")],
    threshold: Annotated[
        float, typer.Option(metavar="T", help="The probability from which a study is flagged.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="FILE", dir_okay=False, help="The model file to write.")
    ] = Path("imported.model"),
    size: Annotated[
        str | None, _option(_INPUT, "If the graph leaves it open.", metavar="ROWSxCOLUMNS")
    ] = None,
    channels: Annotated[int | None, _option(_INPUT, "1 or 3, if the graph leaves it open.")] = None,
    crop: Annotated[bool, _option(_INPUT, "Crop to the breast first.", "--crop")] = False,
    pad: Annotated[bool, _option(_INPUT, "Keep proportions, and pad with black.", "--pad")] = False,
    standardise: Annotated[
        bool, _option(_INPUT, "Give each image a mean of 0 and an SD of 1.", "--standardise")
    ] = False,
    mean: Annotated[str, _option(_INPUT, "To subtract.", metavar="M or R,G,B")] = "0",
    std: Annotated[str, _option(_INPUT, "To divide by.", metavar="S or R,G,B")] = "1",
    output: Annotated[str | None, _option(_OUTPUT, "Which of several.", metavar="NAME")] = None,
    classes: Annotated[
        list[int] | None,
        _option(_OUTPUT, "A suspicious class, from 0. Of two, it is 1.", "--class", metavar="N"),
    ] = None,
    activation: Annotated[
        Activation | None,
        _option(
            _OUTPUT, "By default sigmoid for one value, else softmax. For probabilities, none."
        ),
    ] = None,
    name: Annotated[str, _option(_WORDS, "For each verdict's notice.")] = "",
    looks_for: Annotated[
        list[str] | None, _option(_WORDS, 'For the notice, as "breast cancer".')
    ] = None,
    limits: Annotated[str, _option(_WORDS, "Sentences with which the notice ends.")] = "",
    credit: Annotated[str, _option(_WORDS, "Its authors, data and licence.")] = "",
) -> None:
    """Wrap an ONNX mammography classifier as a model file.

    It gets the whole displayed image, from 0 to 1, tissue bright and chest wall left.
    """
    if not 0 <= threshold <= 1:
        raise typer.BadParameter("must be a probability, from 0 to 1", param_hint="--threshold")
    if out.resolve() == network.resolve():
        raise typer.BadParameter("must not be the network's own file", param_hint="--out")
    preparation = Preparation(crop, pad, standardise, _numbers(mean, "mean"), _numbers(std, "std"))
    stated = Stated(_size(size), channels, output, classes or (), activation)
    description = Description(name, looks_for or (), limits, credit)
    from fisherline_workers.mammography.imported.importing import import_network

    result = import_network(network, threshold, preparation, stated, description)
    with disk_errors(out):
        result.model.write(out)
    used = result.classifier
    print(
        f"Input {[1, *used.shape]}. Output {used.output}, activation {used.activation}, class"
        f" {' and '.join(map(str, used.classes))}. Flagged from {threshold:g}."
    )
    if result.may_give_probabilities:
        print("Its outputs add up to 1. If they are probabilities, add --activation none.")
    print(f"Wrote {out}, model {result.model.sha256[:12]}. Try it with `fisherline model shadow`.")


def _numbers(text: str, option: str) -> list[float]:
    try:
        return [float(each) for each in re.split(r"\s*,\s*|\s+", text.strip("[]() "))]
    except ValueError:
        words = "must be a number, or three, as in 0.485,0.456,0.406"
        raise typer.BadParameter(words, param_hint=f"--{option}") from None


def _size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"([1-9]\d{0,5})(?:\s*[xX×, ]\s*([1-9]\d{0,5}))?", text.strip())):
        raise typer.BadParameter("must be rows and columns, as in 1024x768", param_hint="--size")
    return int(found[1]), int(found[2] or found[1])
