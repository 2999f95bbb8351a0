"""The figures that docs/methods/cytology.md publishes for the reference cell tables."""

import numpy as np
import pytest

from fisherline_workers.cytology.diagnosed import Sources
from fisherline_workers.cytology.evaluation import evaluate
from fisherline_workers.cytology.gathering import gather
from fisherline_workers.cytology.method import Protocol, RuleName


@pytest.fixture(scope="module")
def tables(reference_data):
    positives = {"cnmc": "ALL", "buccal": "cancer", "buccal-with-duplicates": "cancer"}
    return {
        name: gather(Sources([reference_data / "cell-tables" / f"{name}.csv"], positive))
        for name, positive in positives.items()
    }


@pytest.mark.parametrize(
    ("table", "rule", "expected"),
    [
        ("cnmc", "two-level", [24, 2, 2, 0]),
        ("cnmc", "proportion", [22, 2, 4, 0]),
        ("cnmc", "proportion-reject", [22, 2, 4, 0]),
        ("cnmc", "mean", [22, 3, 3, 0]),
        ("buccal", "two-level", [5, 0, 71, 0]),
        ("buccal", "proportion", [29, 21, 26, 0]),
        ("buccal", "proportion-reject", [29, 20, 27, 0]),
        ("buccal", "mean", [33, 20, 23, 0]),
    ],
)
def test_nested_outcomes_are_as_published(tables, table, rule, expected):
    figures = evaluate(tables[table].cohort, RuleName(rule)).figures()
    assert [figures[name] for name in ("correct", "wrong", "unclear", "unsuitable")] == expected


@pytest.mark.parametrize("table", ["cnmc", "buccal"])
def test_with_shuffled_labels_the_default_rule_decides_at_most_a_fifth(tables, table):
    cohort = tables[table].cohort
    runs = [evaluate(cohort.shuffled(seed)) for seed in range(10)]
    assert np.mean([each.correct + each.wrong for each in runs]) <= 0.2 * len(cohort.specimens)


def test_the_papers_protocol_is_right_about_shuffled_labels(tables):
    def accuracy(protocol):
        cohorts = (tables["cnmc"].cohort.shuffled(seed) for seed in range(20))
        runs = [evaluate(each, RuleName.PROPORTION, protocol) for each in cohorts]
        return sum(each.correct for each in runs) / sum(each.correct + each.wrong for each in runs)

    assert accuracy(Protocol.PAPER) > 0.65
    assert accuracy(Protocol.NESTED) == pytest.approx(0.5, abs=0.07)


def test_cells_repeated_across_specimens_are_noticed_and_gain_nothing(tables):
    clean, repeated = tables["buccal"], tables["buccal-with-duplicates"]
    assert not clean.warnings
    assert any("Duplicated nuclei" in each for each in repeated.warnings)
    assert evaluate(repeated.cohort).auc == pytest.approx(evaluate(clean.cohort).auc, abs=0.03)
