"""The demo: simulated inputs of both kinds, through the real `screen`."""

from pathlib import Path

from fisherline_workers.cytology.training import train_from

from fisherline.errors import disk_errors
from fisherline.formats.sources import Options
from fisherline.settings import Settings
from fisherline_services.cli.screening import screen_paths
from fisherline_workers.simulate.mammograms import simulate_study
from fisherline_workers.simulate.specimens import simulate_cell_table

STUDIES = 6
SPECIMENS = 8
TRAINING_SPECIMENS = 40


def run_demo(out: Path) -> bool:
    inputs, training = out / "inputs", out / "training"
    print(f"Simulating {STUDIES} four-view studies and {SPECIMENS} specimens in {inputs}")
    with disk_errors(out):
        training.mkdir(parents=True, exist_ok=True)
        for seed in range(1, STUDIES + 1):
            simulate_study(inputs / "mammograms", seed, mass=seed % 2 == 1)
        simulate_cell_table(inputs / "specimens.csv", 2, specimens=SPECIMENS, labelled=False)
        simulate_cell_table(training / "diagnosed.csv", 1, specimens=TRAINING_SPECIMENS)
    model_file = training / "simulated-cytology.model"
    train_from([training / "diagnosed.csv"], "carcinoma").model.write(model_file)
    # Defaults only: simulated cases must never reach a site's ledger, broker or destinations.
    settings = Settings.model_construct(data_dir=out.absolute() / "ledger")
    return screen_paths([inputs], out, [model_file], Options(), settings)
