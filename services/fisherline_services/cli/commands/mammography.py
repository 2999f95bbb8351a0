"""`fisherline train mammography` and `fisherline evaluate mammography`."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from fisherline.errors import disk_errors
from fisherline.model_file import SHIPPED
from fisherline_services.cli.groups import evaluate, train
from fisherline_services.cli.image_options import MmPerPx, Protocol
from fisherline_services.cli.options import (
    Config,
    FirstStudyDate,
    LastStudyDate,
    study_dates,
)
from fisherline_workers.mammography.method import FLAG_RATE, MARK_FALSE_MARKS, Method

if TYPE_CHECKING:
    from fisherline_services.app.archives.learning import Sets
    from fisherline_workers.mammography.training.results.evaluation import Evaluation

T = TypeVar("T")

MAX_NAMED = 30  # of what was left out; the report has all


def _share(value: float | None) -> float | None:
    if value is not None and not 0 < value < 1:
        raise typer.BadParameter("must be a share between 0 and 1, such as 0.1.")
    return value


def _false_marks(value: float | None) -> float | None:
    if value is not None and not 0 <= value <= MARK_FALSE_MARKS:
        raise typer.BadParameter(f"must be from 0 to {MARK_FALSE_MARKS}, the rate of marks.")
    return value


Paths = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[PATH]...",
        help="Manifests with labels or marked findings, or DICOM folders and a sheet of diagnoses.",
    ),
]
Labels = Annotated[
    Path | None,
    typer.Option(metavar="SHEET", help="Diagnoses by accession number or study UID: CSV or Excel."),
]
FromSite = Annotated[
    bool,
    typer.Option("--from-site", help="Use the site's stored studies and imported diagnoses."),
]
KeyColumn = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The sheet's column of accession numbers or study UIDs."),
]
LabelColumn = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The column of diagnoses, in a sheet or a manifest."),
]
Positive = Annotated[
    list[str] | None, typer.Option(metavar="LABEL", help="A diagnosis that means cancer.")
]
Negative = Annotated[
    list[str] | None, typer.Option(metavar="LABEL", help="A diagnosis that means no cancer.")
]
Tune = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", help="A further set, from which no network learns."),
]
MethodOption = Annotated[
    Method, typer.Option(case_sensitive=False, help="Ours, or one of the paper's three.")
]
Retrain = Annotated[
    bool,
    typer.Option(
        "--retrain-networks",
        help="Train new networks instead of keeping the shipped ones. Slow; needs PyTorch.",
    ),
]
FlagRate = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        callback=_share,
        help=f"Flag this share of healthy four-view studies. The default is {FLAG_RATE}.",
    ),
]
FlagFalseMarks = Annotated[
    float | None,
    typer.Option(
        metavar="X",
        callback=_false_marks,
        help="Instead, flag the likeliest mass, from the score with X false marks an image.",
    ),
]
Credit = Annotated[str, typer.Option(metavar="TEXT", help="Whose data it is; kept in the model.")]
Seed = Annotated[
    int, typer.Option(min=0, max=2**31, metavar="N", help="Of folds, networks and resampling.")
]


@train.command("mammography")
def train_mammography(
    paths: Paths = None,
    out: Annotated[
        Path,
        typer.Option(dir_okay=False, metavar="FILE", help="Its report and scores go beside it."),
    ] = Path("mammography.model"),
    labels: Labels = None,
    from_site: FromSite = False,
    key_column: KeyColumn = None,
    label_column: LabelColumn = None,
    positive: Positive = None,
    negative: Negative = None,
    first_day: FirstStudyDate = None,
    last_day: LastStudyDate = None,
    tune: Tune = None,
    method: MethodOption = Method.DEFAULT,
    retrain_networks: Retrain = False,
    flag_rate: FlagRate = None,
    flag_false_marks: FlagFalseMarks = None,
    credit: Credit = "",
    protocol: Protocol = None,
    mm_per_px: MmPerPx = None,
    seed: Seed = 0,
    config: Config = None,
) -> None:
    """Train on labelled mammograms, and show the held-out gain over the shipped model.

    Exits 1 if a file or a row was refused. The model is written all the same.
    """
    from fisherline.settings import load_settings
    from fisherline_services.app.archives import learning

    sets = learning.Sets(
        *(paths or (), tune or (), labels, from_site, key_column, label_column),
        *(positive or (), negative or (), study_dates(first_day, last_day)),
        *(protocol, mm_per_px, load_settings(config)),
    )
    _prepare(out, sets)
    training = learning.Training(method, retrain_networks, flag_rate, flag_false_marks, credit)
    with _usage_errors():
        trained = learning.train(sets, training, seed, _progress)
    with disk_errors(out):
        trained.model.write(out)
    print(learning.summary(trained))
    _write_report(trained, sets, out.with_name(f"{out.stem}.report.html"), out.stem)
    print(f"Model:  {out} ({trained.model.sha256[:12]})")
    if trained.refused_input:
        raise typer.Exit(1)


@evaluate.command("mammography")
def evaluate_mammography(
    paths: Paths = None,
    out: Annotated[
        Path,
        typer.Option(metavar="FILE", help="The HTML report, or its folder. Scores go beside it."),
    ] = Path("mammography-evaluation.html"),
    model: Annotated[
        str | None,
        typer.Option(metavar="FILE", help=f"Measure this model, or `{SHIPPED}`, and train none."),
    ] = None,
    labels: Labels = None,
    from_site: FromSite = False,
    key_column: KeyColumn = None,
    label_column: LabelColumn = None,
    positive: Positive = None,
    negative: Negative = None,
    first_day: FirstStudyDate = None,
    last_day: LastStudyDate = None,
    tune: Tune = None,
    method: MethodOption = Method.DEFAULT,
    retrain_networks: Retrain = False,
    flag_rate: FlagRate = None,
    flag_false_marks: FlagFalseMarks = None,
    credit: Credit = "",
    protocol: Protocol = None,
    mm_per_px: MmPerPx = None,
    seed: Seed = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    config: Config = None,
) -> None:
    """Measure a --model as it screens, or else one refitted without each patient in turn.

    Exits 1 if a file or a row was refused.
    """
    from fisherline.model_file import read_model
    from fisherline.settings import load_settings
    from fisherline_services.app.archives import learning
    from fisherline_workers.pipeline import model_path

    sets = learning.Sets(
        *(paths or (), tune or (), labels, from_site, key_column, label_column),
        *(positive or (), negative or (), study_dates(first_day, last_day)),
        *(protocol, mm_per_px, load_settings(config)),
    )
    training = learning.Training(method, retrain_networks, flag_rate, flag_false_marks, credit)
    if model and (tune or training != learning.Training()):
        raise typer.BadParameter("takes no options of training.", param_hint="--model")
    # Any other ending could be a model or a manifest, which a report must not replace.
    out = out if out.suffix.lower() in (".html", ".htm") else out / "report.html"
    _prepare(out, sets)
    with _usage_errors():
        if model:
            result = learning.validate(sets, read_model(model_path(model)), seed, _progress)
        else:
            result = learning.train(sets, training, seed, _progress)
    print(json.dumps(result.as_json()) if as_json else learning.summary(result))
    _write_report(result, sets, out, out.stem)
    if result.refused_input:
        raise typer.Exit(1)


def _prepare(out: Path, sets: "Sets") -> None:
    """It fails now rather than after the work."""
    if not (sets.paths or sets.from_site or sets.labels):
        raise typer.BadParameter("give a manifest, a folder or --from-site.", param_hint="PATH")
    if sets.from_site and sets.paths:
        raise typer.BadParameter("takes no PATH. Add a set with --tune.", param_hint="--from-site")
    columns = sets.key_column, sets.label_column, sets.positive, sets.negative
    if sets.from_site and any(columns) and not (sets.labels or sets.tune):
        raise typer.BadParameter("options for a sheet need --labels.", param_hint="--from-site")
    files = [each.resolve() for each in (*sets.paths, *sets.tune)]
    if len(set(files)) < len(files):
        raise typer.BadParameter("is named twice.", param_hint="PATH")
    written = {out.resolve(), _scores_file(out, out.stem).resolve()}
    if written & {*files, sets.labels and sets.labels.resolve()}:
        raise typer.BadParameter("would replace the manifest or sheet.", param_hint="--out")
    with disk_errors(out):
        out.parent.mkdir(parents=True, exist_ok=True)


@contextmanager
def _usage_errors() -> Iterator[None]:
    from fisherline_services.app.screen import WrongUsage

    try:
        yield
    except WrongUsage as error:
        raise typer.BadParameter(str(error)) from error


def _progress(items: Iterable[T], description: str) -> Iterable[T]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    quiet = not console.is_terminal
    return track(items, description, console=console, transient=True, disable=quiet)


def _scores_file(beside: Path, stem: str) -> Path:
    return beside.with_name(f"{stem}.scores.csv")


def _write_report(evaluation: "Evaluation", sets: "Sets", path: Path, stem: str) -> None:
    from fisherline.pages.rendering import some_names
    from fisherline_services.app.terminal_user import printable
    from fisherline_workers.mammography.training.report import report

    named = list(evaluation.left_out())
    if len(named) > MAX_NAMED:
        named[MAX_NAMED:] = [f"{len(named) - MAX_NAMED:,} more were left out. See the report."]
    for warning in (*named, *evaluation.warnings):
        print(f"Warning: {printable(warning)}", file=sys.stderr)
    scores = _scores_file(path, stem)
    files = [str(each.absolute()) for each in (*sets.paths, *sets.tune, sets.labels) if each]
    source = some_names(["this site's stored studies", *files] if sets.from_site else files)
    with disk_errors(path):
        path.write_text(report(evaluation, source), encoding="utf-8", errors="replace")
        evaluation.write_scores(scores)
    print(f"Report: {path}\nScores: {scores}", file=sys.stderr)
