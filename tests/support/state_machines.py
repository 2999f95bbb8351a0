"""Running a Hypothesis state machine, with a new site for each example."""

import itertools
import os

from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test


def run_machine(machine, request, database, examples, steps=30):
    """`machine` takes a folder and a database URL. Set MACHINE_EXAMPLES for a longer search."""
    postgres = request.getfixturevalue("postgres") if database == "postgresql" else None
    root, numbers = request.getfixturevalue("tmp_path"), itertools.count()

    def new_machine():
        folder = root / str(next(numbers))
        folder.mkdir()
        return machine(folder, postgres and postgres.new_ledger())

    examples = int(os.environ.get("MACHINE_EXAMPLES", examples))
    run_state_machine_as_test(
        new_machine, settings=settings(max_examples=examples, stateful_step_count=steps)
    )
