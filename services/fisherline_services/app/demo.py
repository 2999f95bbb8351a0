"""The demo: simulated inputs of both kinds, through the real `screen`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.progress import Progress

from fisherline.domain.reasons import Code, Reason
from fisherline.errors import Refused, disk_errors
from fisherline.formats.sources import Options
from fisherline.settings import Settings
from fisherline_services.app.screen import Summary, screen_paths
from fisherline_services.app.screen_folder import OWN_LEDGER
from fisherline_workers.cytology.training import train_from
from fisherline_workers.simulate.mammograms import simulate_study
from fisherline_workers.simulate.smears import NUCLEUS_PX, simulate_smears

STUDIES = 6
SPECIMENS = 6
TRAINING_SPECIMENS = 16
FIELDS_A_SPECIMEN = 2

_SHAPE = (1150, 875)  # fine enough to show calcifications
_LABEL = "SIMULATED.txt"
SMEARS = "inputs/smears"
MODEL = "training/simulated-cytology.model"


def run_demo(out: Path, say: Callable[[str], None], progress: Progress) -> Summary:
    _claim(out)
    say(f"Simulating {STUDIES} four-view studies and {SPECIMENS} thyroid smears in {out}")
    with disk_errors(out):
        inputs = _simulate_inputs(out)
        say(f"Training a cytology model on {TRAINING_SPECIMENS} other simulated smears")
        diagnosed = simulate_smears(
            out / "training", 1, specimens=TRAINING_SPECIMENS, fields=FIELDS_A_SPECIMEN
        )
        train_from([diagnosed], "carcinoma", NUCLEUS_PX).model.write(out / MODEL)
        (out / MODEL).chmod(0o600)
    summary = screen_paths(inputs, out, [out / MODEL], Options(), demo_settings(out), progress)
    return replace(summary, is_one_off=False)  # its site has no other cases to tell it apart from


def _claim(out: Path) -> None:
    """Simulated cases must never join the results of a real `screen`, or replace them."""
    with disk_errors(out):
        taken = any((out / name).exists() for name in (OWN_LEDGER, "verdicts.jsonl", "inputs"))
        if taken and not (out / _LABEL).exists():
            raise Refused(
                out,
                Reason(
                    Code.WRONG_FOLDER,
                    "It holds inputs or results that are not the demo's.",
                    "Use another --out.",
                ),
            )
        out.mkdir(parents=True, exist_ok=True, mode=0o700)
        (out / _LABEL).write_text(
            "Everything here was simulated by `fisherline demo`. It comes from no patient, and"
            " says nothing about accuracy.\n"
        )


def _simulate_inputs(out: Path) -> list[Path]:
    for seed in range(1, STUDIES + 1):
        mass, cluster = seed in (1, 3), seed == 5
        simulate_study(out / "inputs/mammograms", seed, mass=mass, cluster=cluster, shape=_SHAPE)
    smears = simulate_smears(out / SMEARS, 2, specimens=SPECIMENS, fields=FIELDS_A_SPECIMEN)
    return [out / "inputs/mammograms", smears]


def demo_settings(out: Path, **more: Any) -> Settings:
    """Defaults only: simulated cases must never reach a site's ledger, broker or destinations."""
    return Settings.model_construct(data_dir=out.absolute() / OWN_LEDGER, **more)
