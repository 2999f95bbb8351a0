"""A specimen is `not_flagged` only on sufficient evidence, under every rule and model."""

import tarfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest

from fisherline.domain.cases import Format, Input, Kind
from fisherline.formats.sources import Options, discover
from fisherline.formats.tables.cell_tables import Cells, pack_cells
from fisherline.model_file import parse_model
from fisherline_workers.cytology.classifier import Canonical
from fisherline_workers.cytology.diagnosed import Sources
from fisherline_workers.cytology.evaluation import evaluate
from fisherline_workers.cytology.evidence.appearance import following_stain
from fisherline_workers.cytology.gathering import gather
from fisherline_workers.cytology.method import RuleName
from fisherline_workers.cytology.nuclei.export import export_measurements
from fisherline_workers.cytology.nuclei.optics import resized
from fisherline_workers.cytology.stored import arrays, describe, restore, self_test
from fisherline_workers.cytology.training import train
from fisherline_workers.pipeline import Pipeline
from fisherline_workers.simulate.canaries import simulate_canary
from fisherline_workers.simulate.smears import NUCLEUS_PX, simulate_smear, simulate_smears
from fisherline_workers.simulate.specimens import simulate_cell_table
from tests.support.cohorts import normal_cohort, write_table
from tests.support.micrographs import measured, restained, saved, with_hue_turned


def released(name):
    with tarfile.open(Path(__file__).parents[1] / "released/site-961434e.tar.xz") as archive:
        (member,) = (each for each in archive if each.name.endswith(f"models/{name}.model"))
        return parse_model(archive.extractfile(member).read(), name)


def screen_table(model, names, cells):
    table = Input("cells.csv", Format.CELLS, pack_cells(Cells(names, cells)), simulated=True)
    return Pipeline(model).screen([table])


def codes(screening):
    return [each.code for each in screening.reasons]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """Specimens to train on, the names of their features, and a new adenoma and carcinoma."""
    folder = tmp_path_factory.mktemp("tables")
    simulate_cell_table(folder / "known.csv", 1, specimens=30)
    simulate_cell_table(folder / "new.csv", 5, specimens=8, cells=200)
    known, new = (gather(Sources([folder / n], "carcinoma")) for n in ("known.csv", "new.csv"))
    return known, new.cohort.names, *(each.cells for each in new.cohort.specimens[:2])


@pytest.fixture(scope="module", params=[*RuleName, "released"])
def screen(request, tables):
    known, names, *_ = tables
    model = released("tables") if request.param == "released" else train(known, request.param).model
    return partial(screen_table, parse_model(model.content, "model"), names)


def emptied(cells, count):
    cells = cells.copy()
    cells[:count, 3] = np.nan
    return cells


def blurred_copies(cells, originals, noise):
    jitter = np.random.default_rng(0).normal(0, noise * cells.std(axis=0), cells.shape)
    return np.resize(originals, cells.shape) + jitter


def test_sound_specimens_are_decided_with_no_reason(screen, tables):
    *_, adenoma, carcinoma = tables
    results = [screen(each) for each in (adenoma, emptied(adenoma, 50), carcinoma)]
    assert [each.outcome for each in results] == ["not_flagged", "not_flagged", "flagged"]
    assert not any(each.reasons for each in results)


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda cells: emptied(cells, 51), "nuclei_unusable"),
        (
            lambda cells: np.vstack([cells, emptied(np.tile(cells, (5, 1)), 1000)]),
            "nuclei_unusable",
        ),
        (lambda cells: blurred_copies(cells, cells.mean(axis=0), 0), "nuclei_repeated"),
        (lambda cells: blurred_copies(cells, cells.mean(axis=0), 0.1), "nuclei_repeated"),
        (lambda cells: blurred_copies(cells, cells[:40], 0.001), "nuclei_repeated"),
        (lambda cells: np.tile(cells, (2, 1)), "nuclei_repeated"),
    ],
    ids=["a quarter empty", "most empty", "one", "one with noise", "forty with noise", "twice"],
)
def test_lost_or_repeated_nuclei_allow_a_flag_but_no_negative(screen, tables, spoil, code):
    results = [screen(spoil(cells)) for cells in tables[2:]]
    assert [each.outcome for each in results] == ["unclear", "flagged"]
    assert [codes(each) for each in results] == [[code], [code]]
    assert results[0].detail["label"] is None


def test_uniform_noise_within_each_columns_range_is_never_decided(screen, tables):
    nuclei = np.concatenate([each.cells for each in tables[0].cohort.specimens])
    random = np.random.default_rng(0)
    for _ in range(10):
        result = screen(random.uniform(nuclei.min(0), nuclei.max(0), (100, nuclei.shape[1])))
        assert result.outcome in ("unclear", "unsuitable")
        assert "unlike_training" in codes(result)


def test_real_columns_that_were_sorted_apart_are_never_decided(reference_data):
    gathered = gather(Sources([reference_data / "cell-tables/cnmc.csv"], "ALL"))
    model, random = train(gathered, RuleName.MEAN).model, np.random.default_rng(0)
    for specimen in gathered.cohort.specimens:
        result = screen_table(model, gathered.cohort.names, random.permuted(specimen.cells, axis=0))
        assert (result.outcome, codes(result)[0]) == ("unclear", "unlike_training")


def test_a_rare_class_whose_nuclei_vary_more_is_still_decided():
    cohort = normal_cohort(1, 60, cells=100, shift=2)
    specimens = [each for each in cohort.specimens if not each.positive] + [
        replace(each, cells=3 * each.cells - 2 * each.cells.mean(axis=0))
        for each in cohort.specimens[1:12:2]
    ]
    assert evaluate(replace(cohort, specimens=tuple(specimens))).correct >= 34


@pytest.mark.parametrize("features", [1, 3])
def test_nuclei_that_coarse_features_make_equal_are_no_copies(features):
    cohort = normal_cohort(1, cells=200, features=features, shift=3)
    assert evaluate(cohort.mapped(cohort.names, np.round)).correct == 24


def test_validation_asks_for_the_same_evidence_as_screening(tmp_path):
    cohort = normal_cohort(1, cells=60, shift=3)
    first, *rest = cohort.specimens
    cohort = replace(cohort, specimens=(replace(first, cells=emptied(first.cells, 25)), *rest))
    gathered = gather(Sources([write_table(tmp_path / "cells.csv", cohort)], "carcinoma"))
    held_out = evaluate(gathered.cohort).assessments[0]
    assert (held_out.outcome, codes(held_out)) == ("unclear", ["nuclei_unusable"])


@pytest.fixture(scope="module")
def image_models(tmp_path_factory):
    manifest = simulate_smears(tmp_path_factory.mktemp("smears"), 1, specimens=14, fields=2)
    training = train(gather(Sources([manifest], "carcinoma", nucleus_px=NUCLEUS_PX)))
    return {"new": training.model, "released": released("images")}


@pytest.fixture(scope="module")
def fields():
    """Three of an adenoma, and three of a carcinoma."""
    random = np.random.default_rng(7)
    return [[simulate_smear(random, atypia)[0] for _ in range(3)] for atypia in (0, 1)]


@pytest.fixture
def screen_fields(tmp_path):
    def run(model, fields):
        inputs = [
            saved(tmp_path / f"{n}.tif", each, simulated=True) for n, each in enumerate(fields)
        ]
        return Pipeline(model).screen(inputs)

    return run


def out_of_focus(pixels, px=4):
    return cv2.GaussianBlur(pixels, (0, 0), px)


def with_grain(pixels, sd):
    grain = np.random.default_rng(0).normal(0, sd, (*pixels.shape[:2], 1))
    return (pixels + grain).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("age", ["new", "released"])
def test_the_canary_of_an_image_model_is_flagged_with_no_reason(image_models, age, tmp_path):
    (canary,) = simulate_canary(image_models[age], "canary", tmp_path)
    result = Pipeline(image_models[age]).screen([canary.input])
    assert (result.outcome, result.reasons) == ("flagged", ())


@pytest.mark.parametrize("age", ["new", "released"])
@pytest.mark.parametrize("spoil", [out_of_focus, partial(out_of_focus, px=30)], ids=["4", "30"])
def test_many_unusable_fields_allow_a_flag_but_no_negative(
    image_models, fields, screen_fields, age, spoil
):
    few, many = (
        [screen_fields(image_models[age], [*each, *map(spoil, each[:bad])]) for each in fields]
        for bad in (1, 2)
    )
    assert [each.outcome for each in (*few, *many)] == [
        "not_flagged",
        "flagged",
        "unclear",
        "flagged",
    ]
    assert all("2 of 5 images could not be used" in str(each.reasons[0]) for each in many)


def test_nuclei_out_of_focus_count_even_where_no_whole_field_is(
    image_models, fields, screen_fields, tmp_path
):
    partly = [np.hstack([sharp, out_of_focus(sharp, 3)[:, :300]]) for sharp in fields[0]]
    result = screen_fields(image_models["new"], partly)
    assert (result.outcome, codes(result)) == ("unclear", ["nuclei_unusable"])

    # The same goes for the table that `measure` makes of them.
    recipe, out = image_models["new"].recipe["measurement"], tmp_path / "measured"
    options = Options(kind=Kind.CYTOLOGY, mm_per_px=recipe["mm_per_px"])
    manifest = tmp_path / "fields.csv"
    manifest.write_text("specimen,path,simulated\n" + "".join(f"S1,{n}.tif,1\n" for n in range(3)))
    export_measurements(
        [manifest], out, options, recipe["nucleus_px"], None, outlines=False, tell=print
    )
    (table,) = discover([out / "cells.csv"], Options())
    result = Pipeline(image_models["new"]).screen([table.input])
    assert (result.outcome, codes(result)) == ("unclear", ["nuclei_unusable"])


@pytest.mark.parametrize("factor", [0.8, 1.25])
def test_ordinary_variation_in_stain_changes_no_verdict(
    image_models, fields, screen_fields, factor
):
    specimens = ([restained(each, factor) for each in specimen] for specimen in fields)
    outcomes = [screen_fields(image_models["new"], each).outcome for each in specimens]
    assert outcomes == ["not_flagged", "flagged"]


@pytest.mark.parametrize(
    ("age", "change", "words"),
    [
        ("new", partial(restained, factor=0.55), "depth of stain"),
        ("new", partial(with_hue_turned, degrees=20), "hue"),
        ("new", partial(cv2.cvtColor, code=cv2.COLOR_RGB2GRAY), "hue|unlike_in"),
        ("new", partial(resized, scale=0.75), "nucleus diameter"),
        ("new", partial(with_grain, sd=12), "sharpness"),
        ("released", partial(resized, scale=0.75), "nucleus diameter"),
    ],
)
def test_a_smear_that_looks_unlike_the_training_set_is_not_decided(
    image_models, fields, screen_fields, age, change, words
):
    result = screen_fields(image_models[age], map(change, fields[1]))
    assert result.outcome in ("unclear", "unsuitable")
    assert "unlike_training" in codes(result)
    assert any(each in " ".join(map(str, result.reasons)) for each in words.split("|"))


def test_a_model_that_weighs_the_stain_withholds_a_negative_that_it_would_reverse(
    image_models, fields, screen_fields
):
    model = image_models["released"]
    names, means = model.recipe["features"], np.array(model.self_test["class_means"])
    classifier = restore(model)
    depth = names.index("od_mean")
    canonical = Canonical(np.array([depth]), np.array([20.0]), -20 * means[:, depth].mean(), 1.0)
    limits = replace(classifier.limits, mean=np.array([[0.0], [2.0]]))
    classifier = replace(classifier, canonical=canonical, limits=limits)
    by_stain = replace(
        model,
        recipe={**model.recipe, **describe(classifier)},
        parts={**model.parts, **arrays(classifier)},
        self_test=self_test(classifier, means),
    )
    result = screen_fields(by_stain, [restained(each, 0.85) for each in fields[1]])
    assert (result.outcome, codes(result)) == ("unclear", ["depends_on_stain"])
    assert result.score < 0.2


def test_a_table_from_measure_is_judged_as_its_images_are(image_models, fields, tmp_path):
    paler = [saved(tmp_path / f"{n}.tif", restained(f, 0.55)) for n, f in enumerate(fields[0])]
    cells, model = measured(*paler).cells, image_models["new"]
    assert len(following_stain(cells.names)) == 30
    assert set(model.recipe["features"]) == set(cells.names) - following_stain(cells.names)
    assert "depth of stain" in str(screen_table(model, cells.names, cells.values).reasons[0])
