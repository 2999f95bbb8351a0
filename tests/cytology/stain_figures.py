"""`python -m tests.cytology.stain_figures LYMPHOCYTOSIS` prints what another stain changes.

Each fifth of the patients is screened by a model of the others, in every variant of its images.
It takes about eight minutes on one core.
"""

import csv
import json
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from fisherline.formats.tables.writing import write_csv
from fisherline_workers.cytology.nuclei.optics import resized
from fisherline_workers.stats.validation import auc
from tests.support.micrographs import restained, with_hue_turned
from tests.support.stack import fisherline

FOLDS = 5
CALLS = {"flagged": 1, "not_flagged": -1}
VARIANTS = {
    "As published": np.asarray,
    "Density × 0.8, from white": partial(restained, factor=0.8, white=True),
    "Density × 1.25, from white": partial(restained, factor=1.25, white=True),
    "Density × 0.8, from the background": partial(restained, factor=0.8),
    "Density × 1.25, from the background": partial(restained, factor=1.25),
    "Hue turned by 20°": partial(with_hue_turned, degrees=20),
    "Magnification × 0.8": partial(resized, scale=0.8),
    "Magnification × 1.25": partial(resized, scale=1.25),
}


def manifest(folder, source, rows, change):
    paths = [f"{number}.tif" for number in range(len(rows))]
    for path, row in zip(paths, rows, strict=True):
        Image.fromarray(change(np.asarray(Image.open(source / row["path"])))).save(folder / path)
    lines = ((path, row["specimen"], row["label"]) for path, row in zip(paths, rows, strict=True))
    write_csv(folder / "manifest.csv", ["path", "specimen", "label"], lines)
    return folder / "manifest.csv"


def held_out_verdicts(source, rows, held):
    with TemporaryDirectory() as name:
        folder, model = Path(name), Path(name, "model")
        known = manifest(folder, source, [r for r in rows if r["specimen"] not in held], np.asarray)
        options = "--positive", "tumoral", "--nucleus-px", 64, "--workers", 1
        fisherline("train", "cytology", known, *options, "--out", model)
        for number, (variant, change) in enumerate(VARIANTS.items()):
            new = manifest(folder, source, [r for r in rows if r["specimen"] in held], change)
            out = folder / f"results-{number}"
            fisherline("screen", new, "--model", model, "--workers", 1, "--out", out)
            for verdict in map(json.loads, (out / "verdicts.jsonl").read_text().splitlines()):
                yield variant, verdict


def main(source):
    rows = list(csv.DictReader((source / "manifest.csv").read_text().splitlines()))
    tumoral = {row["specimen"]: row["label"] == "tumoral" for row in rows}
    patients, verdicts = sorted(tumoral), defaultdict(dict)
    for fold in range(FOLDS):
        for variant, verdict in held_out_verdicts(source, rows, patients[fold::FOLDS]):
            verdicts[variant][verdict["key"]] = verdict
    truth = np.array([1 if tumoral[each] else -1 for each in patients])
    calls = {
        variant: np.array([CALLS.get(found[each]["outcome"], 0) for each in patients])
        for variant, found in verdicts.items()
    }
    before = calls["As published"]
    print("| Images | Correct / wrong / undecided | Same | Reversed | AUC |\n|---|---|---|---|---|")
    for variant, now in calls.items():
        scores = {k: v["score"] for k, v in verdicts[variant].items() if v["score"] is not None}
        area = auc(list(scores.values()), [tumoral[each] for each in scores])
        counts = f"{np.sum(now == truth)} / {np.sum(now == -truth)} / {np.sum(now == 0)}"
        same, turned = np.mean(now == before), np.sum(now * before < 0)
        print(f"| {variant} | {counts} | {same:.0%} | {turned} | {area:.2f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
