"""`fisherline train cytology`, `evaluate cytology` and `model adequacy`."""

import json
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fisherline.errors import FisherlineError, disk_errors
from fisherline_services.cli.commands.model import model as model_group
from fisherline_services.cli.groups import evaluate, train
from fisherline_services.cli.options import Config, open_site
from fisherline_workers.cytology.method import MIN_NUCLEI_RANGE, AdequacyRule, Protocol, RuleName

if TYPE_CHECKING:
    from fisherline_workers.cytology.diagnosed import Sources
    from fisherline_workers.cytology.gathering import Gathered, Progress

MAX_WARNINGS_SHOWN = 20
_EVALUATION = Path("cytology-evaluation")


def _above_zero(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("must be a number above 0.")
    return value


Paths = Annotated[
    list[Path],
    typer.Argument(
        metavar="PATH...", help="Cell tables, manifests, folders of specimens, or their sheet."
    ),
]
_POSITIVE = typer.Option(metavar="LABEL", help="A diagnosis to flag. Repeat it for several.")
Negative = Annotated[
    list[str] | None,
    typer.Option(
        metavar="LABEL",
        help="A diagnosis not to flag. Needed with over two labels; the rest are left out.",
    ),
]
LabelColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column that holds the diagnosis.")
]
Preparation = Annotated[
    str,
    typer.Option(metavar="NAME", help="The stain that the model is for. Others are left out."),
]
MinNuclei = Annotated[
    int | None,
    typer.Option(
        "--min-nuclei",
        "--min-cells",
        min=MIN_NUCLEI_RANGE[0],
        max=MIN_NUCLEI_RANGE[1],
        metavar="N",
        help="A specimen with fewer usable nuclei is inadequate.",
    ),
]
AdequacyOption = Annotated[
    AdequacyRule | None,
    typer.Option(
        case_sensitive=False, help="`bethesda` also needs six groups of ten cells, in images."
    ),
]
Diagnoses = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A sheet of specimen, diagnosis and, optionally, patient."),
]
SpecimenColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column that names the specimen.")
]
NucleusPx = Annotated[
    float | None,
    typer.Option(
        metavar="N",
        callback=_above_zero,
        help="A typical nucleus's width in pixels.",
        show_default="estimated",
    ),
]
MmPerPx = Annotated[
    float | None,
    typer.Option(metavar="X", callback=_above_zero, help="Pixel size, where images state none."),
]
Masks = Annotated[
    Path | None,
    typer.Option(
        exists=True, file_okay=False, metavar="DIR", help="Your own GeoJSON or label images."
    ),
]
Segmenter = Annotated[
    Path | None, typer.Option(metavar="FILE", help="One from `fisherline train segmenter`.")
]
Rule = Annotated[RuleName, typer.Option(help="How a specimen is decided from its nuclei.")]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Of folds and resampling.")]
Workers = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="Processes that measure images.", show_default="all cores"
    ),
]


@train.command("cytology")
def train_cytology(
    paths: Paths,
    positive: Annotated[list[str], _POSITIVE],
    negative: Negative = None,
    out: Annotated[
        Path, typer.Option(dir_okay=False, metavar="FILE", help="Its report goes beside it.")
    ] = Path("cytology.model"),
    diagnoses: Diagnoses = None,
    label_column: LabelColumn = None,
    preparation: Preparation = "",
    min_nuclei: MinNuclei = None,
    adequacy: AdequacyOption = None,
    specimen_column: SpecimenColumn = None,
    nucleus_px: NucleusPx = None,
    mm_per_px: MmPerPx = None,
    masks: Masks = None,
    segmenter: Segmenter = None,
    rule: Rule = RuleName.TWO_LEVEL,
    seed: Seed = 0,
    workers: Workers = None,
) -> None:
    """Train on diagnosed specimens. A model of no use on held-out ones is not written."""
    from shlex import quote

    from fisherline.pages.rendering import some_names
    from fisherline_workers.cytology import training
    from fisherline_workers.cytology.diagnosed import Sources
    from fisherline_workers.cytology.evidence.adequacy import Adequacy
    from fisherline_workers.cytology.reports.page import training_report
    from fisherline_workers.cytology.reports.summary import summary

    if out.resolve() in (each.resolve() for each in (*paths, diagnoses, segmenter) if each):
        raise typer.BadParameter("is one of the inputs.", param_hint="--out")
    sources = Sources(
        paths, positive, diagnoses, specimen_column, nucleus_px, mm_per_px, masks, segmenter,
        negative or (), label_column, preparation,
    )  # fmt: skip
    with _measuring(workers) as (processes, progress):
        gathered = _gather(sources, processes, progress)
    trained = training.train(gathered, rule, seed, Adequacy(min_nuclei, adequacy))
    _warn(trained.warnings)
    print(summary(trained.evaluation, gathered.classes))
    source = some_names(str(each.absolute()) for each in (*paths, diagnoses) if each)
    page, objection = training_report(trained, source), trained.objection
    reservations, stem = " ".join(trained.reservations), out.stem
    with disk_errors(out):
        if out.exists() and (objection := objection or reservations):
            stem += ".failed"  # the earlier model's files stay
        report, scores = (out.with_name(f"{stem}.{end}") for end in ("report.html", "scores.csv"))
        report.parent.mkdir(parents=True, exist_ok=True)
        if not objection:
            trained.model.write(out)
        report.write_text(page, encoding="utf-8", errors="replace")
        trained.evaluation.write_scores(scores)
    print(f"Scores: {scores}")
    print(f"Report: {report}")
    if objection:
        raise FisherlineError(f"{objection} Nothing was written to {out}.")
    print(f"Model:  {out} ({trained.model.sha256[:12]})")
    print(f"It is for {trained.model.purpose}.")
    print(f"An adequate specimen has {trained.adequacy}.")
    if reservations:
        print(f"Do not use this model. {reservations}")
    else:
        print(f"Read the report, then: fisherline model activate {quote(str(out))}")


@evaluate.command("cytology")
def evaluate_cytology(
    paths: Paths,
    positive: Annotated[list[str] | None, _POSITIVE] = None,
    negative: Negative = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Validate this model as it screens, and train none."),
    ] = None,
    out: Annotated[
        Path,
        typer.Option(metavar="FILE", help="Writes <stem>.scores.csv and <stem>.json. Or a folder."),
    ] = _EVALUATION,
    diagnoses: Diagnoses = None,
    label_column: LabelColumn = None,
    preparation: Preparation = "",
    min_nuclei: MinNuclei = None,
    adequacy: AdequacyOption = None,
    specimen_column: SpecimenColumn = None,
    nucleus_px: NucleusPx = None,
    mm_per_px: MmPerPx = None,
    masks: Masks = None,
    segmenter: Segmenter = None,
    rule: Rule = RuleName.TWO_LEVEL,
    seed: Seed = 0,
    workers: Workers = None,
    protocol: Annotated[
        Protocol, typer.Option(help="`paper` fits features before holding out, which flatters.")
    ] = Protocol.NESTED,
    shuffle_labels: Annotated[
        bool, typer.Option("--shuffle-labels", help="Deal the diagnoses at random, by --seed.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Decide each specimen with a model that was trained without its patient, or with --model."""
    from fisherline.model_file import read_model
    from fisherline_workers.cytology import evaluation
    from fisherline_workers.cytology.diagnosed import Sources
    from fisherline_workers.cytology.evidence.adequacy import Adequacy
    from fisherline_workers.cytology.reports.summary import summary
    from fisherline_workers.cytology.validation import frozen

    of_training = {
        "--segmenter": segmenter,
        "--rule": rule is not RuleName.TWO_LEVEL,
        "--protocol": protocol is not Protocol.NESTED,
        "--shuffle-labels": shuffle_labels,
        "--min-nuclei": min_nuclei,
        "--adequacy": adequacy,
    }
    if model and (given := [option for option, value in of_training.items() if value]):
        raise typer.BadParameter(
            f"is validated as it is, without {given[0]}.", param_hint="--model"
        )
    if not (model or positive):
        raise typer.BadParameter("is needed, unless --model is given.", param_hint="--positive")
    scores, json_file = _outputs(out, [*paths, *filter(None, (diagnoses, model))])
    sources = Sources(
        paths, positive or (), diagnoses, specimen_column, nucleus_px, mm_per_px, masks, segmenter,
        negative or (), label_column, preparation,
    )  # fmt: skip
    with _measuring(workers) as (processes, progress):
        if model:
            report = frozen.validate(read_model(model), sources, processes, progress, seed)
        else:
            report = evaluation.cross_validate(
                _gather(sources, processes, progress),
                rule,
                protocol,
                seed,
                Adequacy(min_nuclei, adequacy),
                shuffled=shuffle_labels,
            )
    _warn(report.warnings)
    figures = json.dumps(report.figures())
    print(figures if as_json else summary(report.results, report.classes))
    with disk_errors(scores):
        scores.parent.mkdir(parents=True, exist_ok=True)
        report.results.write_scores(scores)
        json_file.write_text(figures + "\n", encoding="utf-8")
    print(f"Scores: {scores}", file=sys.stderr if as_json else sys.stdout)


def _outputs(out: Path, inputs: Sequence[Path]) -> tuple[Path, Path]:
    """Only a CSV file is written under the name given: one copied from `train` is a model's."""
    out = out / _EVALUATION if out.is_dir() else out
    scores = out if out.suffix.lower() == ".csv" else out.with_name(f"{out.stem}.scores.csv")
    files = scores, out.with_suffix(".json")
    if {each.resolve() for each in files} & {each.resolve() for each in inputs}:
        raise typer.BadParameter("is one of the inputs.", param_hint="--out")
    return files


@model_group.command("adequacy")
def set_adequacy(
    name: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model's file, or a registered one's hash.")
    ],
    min_nuclei: MinNuclei = None,
    adequacy: AdequacyOption = None,
    out: Annotated[
        Path, typer.Option(metavar="FILE", dir_okay=False, help="The model file to write.")
    ] = Path("adequacy.model"),
    config: Config = None,
) -> None:
    """Write a copy of a cytology model with another minimum, or show its present one."""
    from fisherline.model_file import read_model
    from fisherline_services.app import rollout
    from fisherline_workers.cytology import stored
    from fisherline_workers.cytology.evidence.adequacy import Adequacy

    is_file = not name.isalnum() or Path(name).exists()
    old = read_model(Path(name)) if is_file else rollout.named(open_site(config), name)
    new = stored.with_adequacy(old, Adequacy(min_nuclei, adequacy))
    print(f"Model {old.sha256[:12]} needs {stored.adequacy_of(old)}.")
    if min_nuclei or adequacy:
        with disk_errors(out):
            new.write(out)
        print(f"Model {new.sha256[:12]} needs {stored.adequacy_of(new)}.")
        print(
            f"Wrote {out}. Check it with `fisherline evaluate cytology --model`, then activate it."
        )


@contextmanager
def _measuring(workers: int | None) -> Iterator[tuple[int, "Progress"]]:
    """How many processes to use, and a progress bar."""
    from rich.console import Console
    from rich.progress import Progress

    from fisherline.settings.worker import WorkerSettings
    from fisherline_workers.process import process_count

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Reading specimens", total=None)
        yield (
            process_count(WorkerSettings(processes=workers)),
            lambda done, of: bar.update(task, completed=done, total=of),
        )


def _gather(sources: "Sources", processes: int, progress: "Progress") -> "Gathered":
    from fisherline_workers.cytology.gathering import gather

    gathered = gather(sources, processes, progress)
    if gathered.image_method and sources.nucleus_px is None:
        print(gathered.image_method.recipe.estimate_in_words, file=sys.stderr)
    return gathered


def _warn(warnings: Sequence[str]) -> None:
    for warning in warnings[:MAX_WARNINGS_SHOWN]:
        print(f"Warning: {warning}", file=sys.stderr)
    if len(warnings) > MAX_WARNINGS_SHOWN:
        print(f"... and {len(warnings) - MAX_WARNINGS_SHOWN:,} more warnings.", file=sys.stderr)
