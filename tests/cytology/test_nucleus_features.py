"""The features, against shapes with known answers and against scikit-image and SciPy."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage, spatial, stats
from skimage import feature, measure

from fisherline.formats.tables.columns import is_bookkeeping
from fisherline_workers.cytology.nuclei.features import COLUMNS, feature_names, measure_nuclei
from fisherline_workers.cytology.nuclei.pleomorphism import (
    COLOURLESS,
    PLEOMORPHISM_FEATURES,
    unlikeness,
)
from fisherline_workers.cytology.nuclei.texture import texture_steps
from tests.support.micrographs import smear

GLASS = 60_000
Y, X = np.mgrid[-80:81, -80:81]
DISC = np.hypot(X, Y) < 40


def features_of(mask, density=0.5, nucleus_px=64):
    pixels = np.where(mask, GLASS * 10.0 ** -np.asarray(density), GLASS).round().astype(np.uint16)
    found = measure_nuclei(pixels, mask.astype(np.int32), nucleus_px)
    return dict(zip(COLUMNS, found.features[0], strict=True))


def check(found, expected, **tolerance):
    assert {name: found[name] for name in expected} == pytest.approx(expected, **tolerance)


@pytest.fixture(scope="module", params=range(4))
def nucleus(request):
    """An irregular mask, its densities and its features."""
    rng = np.random.default_rng(request.param)
    wobble = ndimage.gaussian_filter(rng.normal(size=X.shape), 9) * 150
    mask = np.hypot(X + 0.4 * Y, 1.2 * Y) + wobble < 34
    density = 0.5 + ndimage.gaussian_filter(rng.exponential(size=X.shape), 1.5) / 3 + X / 900
    density = -np.log10((GLASS * 10**-density).round() / GLASS)
    return mask, density, features_of(mask, density)


def depth_of(mask):
    """Shortest paths from the outside, in straight steps of 1 and diagonal ones of 1.4."""
    depth = np.where(mask, np.inf, 0)
    steps = np.array([[1.4, 1, 1.4], [1, 0, 1], [1.4, 1, 1.4]])
    while np.isinf(depth).any():
        depth = ndimage.grey_erosion(depth, structure=-steps)
    return ndimage.grey_erosion(depth, structure=-steps).round(6)


def test_a_disc_has_the_shape_of_a_circle():
    found = features_of(DISC)
    lengths = ("equivalent_diameter", "major_axis", "minor_axis", "max_feret", "min_feret")
    ratios = ("circularity", "spread", "solidity", "convexity", "radius_ratio")
    check(found, {"area": np.pi * 1600, "perimeter": np.pi * 80}, rel=0.01)
    check(found, dict.fromkeys(lengths, 80) | dict.fromkeys(ratios, 1), rel=0.025)
    check(found, dict.fromkeys(("eccentricity", "asymmetry", "radius_variation"), 0), abs=0.01)


@pytest.mark.parametrize("angle", [0, 0.4, 0.8])
def test_an_ellipse_has_its_axes_at_any_angle(angle):
    turned = (X + 1j * Y) * np.exp(1j * angle)
    found = features_of(np.hypot(turned.real / 60, turned.imag / 30) < 1)
    expected = {"major_axis": 120, "minor_axis": 60, "max_feret": 120, "min_feret": 60}
    expected |= {
        "eccentricity": 0.75**0.5,
        "radius_ratio": 0.5,
        "spread": 1.25,
        "perimeter": 290.65,
    }
    check(found, expected, rel=0.02)


def test_a_notch_lowers_solidity_by_its_area():
    square = (abs(X) < 30) & (abs(Y) < 30)
    found = features_of(square & ~((abs(X) < 10) & (Y > 0)))
    assert found["solidity"] == pytest.approx(1 - 19 * 29 / 59**2, abs=1e-3)
    assert found["convexity"] < 0.9


def test_an_evenly_stained_nucleus_has_its_density_and_no_texture():
    found = features_of(DISC, 0.7)
    check(found, dict.fromkeys(("od_mean", "od_p10", "od_median", "od_p90"), 0.7), abs=1e-3)
    check(found, {"od_integrated": 0.7 * DISC.sum(), "od_rim_ratio": 1}, rel=1e-3)
    check(found, dict.fromkeys(("od_sd", "fine_sd", "contrast_near", "dark_share"), 0), abs=1e-6)
    assert np.isfinite(list(found.values())).all()


def test_a_dark_rim_and_a_dark_side_are_told_apart():
    rimmed = features_of(DISC, np.where(np.hypot(X, Y) > 25, 1.0, 0.5))
    assert rimmed["od_rim_ratio"] / rimmed["od_centre_ratio"] == pytest.approx(2, rel=0.01)
    assert rimmed["od_displacement"] == pytest.approx(0, abs=1e-4)
    # A slope s moves a disc's centre of mass by s r² / (4 × mean).
    sloped = features_of(DISC, 0.5 + X / 200)
    assert sloped["od_displacement"] == pytest.approx(40 / 200 / (4 * 0.5), rel=0.01)


def test_dark_clumps_are_counted():
    spots = sum((abs(X - x) < 3) & (abs(Y - y) < 3) for x, y in [(0, 0), (-20, 5), (12, 18)])
    check(features_of(DISC, 0.5 + 0.4 * spots), {"dark_clumps": 3, "dark_clump_width": 5})


def test_shape_agrees_with_scikit_image(nucleus):
    mask, _, found = nucleus
    (region,) = measure.regionprops(mask.astype(int))
    outline = np.concatenate(measure.find_contours(mask, 0.5))
    radii = np.hypot(*(np.unique(outline, axis=0) - region.centroid).T)
    hull = spatial.ConvexHull(outline)
    expected = {
        "area": region.area,
        "perimeter": region.perimeter_crofton,
        "equivalent_diameter": region.equivalent_diameter_area,
        "circularity": 4 * np.pi * region.area / region.perimeter_crofton**2,
        "major_axis": region.axis_major_length,
        "minor_axis": region.axis_minor_length,
        "eccentricity": region.eccentricity,
        "spread": 2 * np.pi * region.moments_hu[0],
        "asymmetry": region.moments_hu[2] ** 0.5,
        "radius_variation": stats.variation(radii),
        "radius_ratio": radii.min() / radii.max(),
        "convexity": hull.area / region.perimeter_crofton,
        "min_feret": np.ptp(outline @ hull.equations[:, :2].T, axis=0).min(),
    }
    check(found, expected, rel=1e-6)
    check(found, {"solidity": region.solidity, "max_feret": region.feret_diameter_max}, rel=0.01)


def test_density_agrees_with_scipy(nucleus):
    mask, density, found = nucleus
    values = density[mask]
    expected = {
        "od_integrated": values.sum(),
        "od_mean": values.mean(),
        "od_sd": values.std(),
        "od_cv": stats.variation(values),
        "od_skewness": stats.skew(values),
        "od_kurtosis": stats.kurtosis(values),
    }
    check(found, expected, rel=1e-3, abs=1e-4)
    quantiles = dict(
        zip(("od_p10", "od_median", "od_p90"), np.percentile(values, [10, 50, 90]), strict=True)
    )
    check(found, quantiles | {"od_iqr": stats.iqr(values)}, abs=0.02 * values.std())


def test_co_occurrence_and_compartments_agree_with_scikit_image(nucleus):
    mask, density, found = nucleus
    core = depth_of(mask) > 4
    scores = (density - density[core].mean()) / density[core].std()
    levels = (np.clip(np.floor(scores / 0.6) + 5, 1, 8) * core).astype(np.uint8)
    expected = {}
    for lag, name in ((1, "near"), (4, "far")):
        pairs = feature.graycomatrix(levels, [lag], [0, np.pi / 2], 9, symmetric=True)
        matrix = pairs[1:, 1:].sum(axis=3, keepdims=True)
        for each in ("contrast", "correlation", "homogeneity", "energy", "entropy"):
            expected[f"{each}_{name}"] = feature.graycoprops(matrix, each).item()
        sums = np.add.outer(range(8), range(8)).ravel()
        expected[f"shade_{name}"] = stats.moment(sums.repeat(matrix.ravel().astype(int)), 3)
    for name, part in (("dark", levels >= 6), ("pale", core & (levels <= 3))):
        expected[f"{name}_share"] = part.sum() / core.sum()
        expected[f"{name}_clumps"] = measure.euler_number(part, connectivity=1)
        chords = sum((np.diff(part.astype(int), axis=axis) == 1).sum() for axis in (0, 1))
        expected[f"{name}_clump_width"] = 2 * part.sum() / chords
    check(found, expected, rel=2e-3, abs=2e-3)


def test_wavelet_bands_agree_with_scipy(nucleus):
    mask, density, found = nucleus
    core = depth_of(mask) > 4
    bands, finer = {"chromatin": density[core]}, density * core
    for name, step in zip(("fine", "medium", "coarse", "broad"), texture_steps(64), strict=True):
        taps = np.zeros(2 * step + 1)
        taps[::step] = 1, 2, 1
        sums, weights = (
            ndimage.convolve(each, np.outer(taps, taps)) for each in (finer, 1.0 * core)
        )
        smooth = core * sums / np.maximum(weights, 1)
        bands[name], finer = (finer - smooth)[core], smooth
    expected = {"fine_share": bands["fine"].std() / bands["chromatin"].std()}
    for name, band in bands.items():
        expected[f"{name}_sd"], expected[f"{name}_skewness"] = band.std(), stats.skew(band)
        expected[f"{name}_evenness"] = np.abs(stats.zscore(band)).mean()
    check(found, expected, rel=1e-3, abs=1e-4)


def test_features_do_not_depend_on_the_lamp_or_on_which_way_up_the_field_is():
    pixels, labels = smear()
    deep = pixels.astype(np.uint16) * 200
    bright = measure_nuclei(deep, labels, 28).features
    dim = measure_nuclei(np.rot90(deep // 4).copy(), np.rot90(labels), 28).features
    spread = np.nanstd(bright, axis=0)
    assert np.nanmedian(np.abs(dim - bright) / spread, axis=0).max() < 0.02


def test_lengths_and_areas_are_given_in_micrometres_when_the_pixel_size_is_known():
    found = measure_nuclei(np.where(DISC, 20, 200).astype(np.uint8), DISC.astype(np.int32), 80)
    physical = dict(zip(feature_names(True), found.in_units(0.0001)[0], strict=True))
    expected = {"area_um2": 16 * np.pi, "od_integrated_um2": 16 * np.pi, "max_feret_um": 8}
    check(physical, expected | {"od_mean": 1, "circularity": 1}, rel=0.02)


@given(
    arrays(np.int32, st.tuples(st.integers(1, 9), st.integers(1, 9)), elements=st.integers(0, 3))
)
def test_any_labels_however_ragged_have_their_areas_and_centres(labels):
    found = measure_nuclei(np.full(labels.shape, 100, np.uint8), labels, 5)
    for region in measure.regionprops(labels):
        assert found.feature("area")[region.label - 1] == region.area
        assert found.centres[region.label - 1, ::-1] == pytest.approx(region.centroid)


@given(st.lists(st.tuples(st.floats(0.01, 100), st.booleans()), min_size=1, max_size=12))
def test_unlikeness_is_the_mean_log_ratio_to_the_other_nuclei_used(nuclei):
    values, used = map(np.array, zip(*nuclei, strict=True))
    found = unlikeness(np.outer(values, np.ones(len(COLUMNS))), np.outer(values, [1, 1]), used)
    for index, value in enumerate(values):
        others = values[used & (np.arange(len(values)) != index)]
        expected = np.abs(np.log(others / value)).sum() / max(len(others), 1)
        assert found[index] == pytest.approx([expected] * len(PLEOMORPHISM_FEATURES), abs=1e-9)


def test_a_grey_field_is_not_taken_for_one_of_even_colour():
    pixels, labels = smear()
    for field, grey in ((pixels, False), (pixels[..., [1, 1, 1]], True), (pixels[..., 1], True)):
        found = measure_nuclei(field, labels, 28)
        colour = unlikeness(found.features, found.hues, ~found.at_edge)[:, -2:]
        assert (colour == COLOURLESS).all() if grey else (colour > 0).all()


def test_every_feature_is_documented_and_none_is_mistaken_for_bookkeeping():
    page = (Path(__file__).parents[2] / "docs/methods/cytology.md").read_text(encoding="utf-8")
    assert [name for name in (*COLUMNS, *PLEOMORPHISM_FEATURES) if f"`{name}`" not in page] == []
    names = (*feature_names(True), *feature_names(False), *PLEOMORPHISM_FEATURES)
    assert [name for name in names if is_bookkeeping(name)] == []
