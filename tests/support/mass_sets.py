"""Small labelled sets of simulated mammograms."""

import csv

from fisherline.formats.dicom import read_submission
from fisherline_workers.simulate.mammograms import simulate_study

SMALL = (460, 350)


def inputs_of(study):
    return [read_submission(path).input for path in study.paths]


def labelled_rows(folder, patients):
    """Both views of one breast each. Every fourth patient has no mass."""
    rows = []
    for seed in range(patients):
        study = simulate_study(folder, seed, mass=seed % 4 != 3, shape=SMALL)
        masses = {mass.image_id: mass.region for mass in study.masses}
        side = study.masses[0].side if masses else "L"
        for input in inputs_of(study):
            row = {"path": input.path.name, "patient": f"P{seed}", "view": input.view}
            row |= {"label": "normal", "fold": seed % 3, "density": seed % 2 + 1}
            if region := masses.get(input.id):
                row |= {"x": region.x, "y": region.y, "radius_mm": region.radius_mm}
                row["label"] = "malignant" if seed % 2 else "benign"
            if input.side == side:
                rows.append(row)
    return rows


def write_manifest(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, dict.fromkeys(name for row in rows for name in row))
        writer.writeheader()
        writer.writerows(rows)
    return path
