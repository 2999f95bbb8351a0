"""Nested validation of 500 specimens × 200 nuclei × 43 features, and screening one specimen."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from fisherline.formats.sources import Options, discover
from fisherline_workers.cytology.evaluation import evaluate
from fisherline_workers.cytology.method import RuleName
from fisherline_workers.cytology.training import train_from
from fisherline_workers.pipeline import Pipeline
from fisherline_workers.simulate.specimens import simulate_cell_table
from tests.benchmarks.figure import Figure
from tests.support.cohorts import normal_cohort
from tests.support.plain_cytology import plain_score

SPECIMENS = 500


def figures() -> Iterator[Figure]:
    cohort = normal_cohort(0, SPECIMENS, cells=200, features=43, shift=0.3)
    evaluate(normal_cohort(0))  # compiles, or loads the compiled code
    with threadpool_limits(1):
        # The plain loop's folds all cost the same, and with an inner loop they would take minutes.
        yield _validation(cohort, RuleName.TWO_LEVEL, every=10)
        yield _validation(cohort, RuleName.PROPORTION, every=1)
        yield _screening()


def _validation(cohort, rule, every):
    started = time.process_time()
    assessments = evaluate(cohort, rule).assessments
    ours = time.process_time() - started
    started = time.process_time()
    plain = [plain_score(cohort, index, rule) for index in range(0, SPECIMENS, every)]
    theirs = (time.process_time() - started) * every
    answers = [(each.decision.score, each.rule.threshold) for each in assessments[::every]]
    np.testing.assert_allclose(answers, plain, rtol=0, atol=1e-7)
    peer = "refit everything" + (f" (1 fold in {every}, scaled)" if every > 1 else "")
    return Figure(f"Nested validation, {rule} rule", ours, "CPU s", peer, theirs)


def _screening():
    with tempfile.TemporaryDirectory() as folder:
        diagnosed, new = Path(folder, "diagnosed.csv"), Path(folder, "new.csv")
        simulate_cell_table(diagnosed, 1, specimens=40)
        simulate_cell_table(new, 2, specimens=2000, labelled=False)
        pipeline = Pipeline(train_from([diagnosed], "carcinoma").model)
        inputs = [each.input for each in discover([new], Options())]
    started = time.process_time()
    for each in inputs:
        pipeline.screen([each])
    taken = (time.process_time() - started) / len(inputs)
    return Figure("Deciding a specimen of 100 measured nuclei", taken * 1e6, "CPU µs")
