"""Sites for tests that stay in one process, and short ways to put cases through them."""

import time

import pytest
from sqlalchemy import select

from fisherline.domain.cases import STANDARD_VIEWS, Format, Input, Kind, Patient, Submission
from fisherline.domain.corrections import Action, Correction, Keep
from fisherline.domain.verdicts import Outcome, Screening
from fisherline.ledger.access import tokens
from fisherline.ledger.access.audit import Actor
from fisherline.ledger.corrections import applying
from fisherline.ledger.schema.screening import cases
from fisherline.ledger.screening import models, runs, verdicts
from fisherline.ledger.screening.verdicts import Result
from fisherline.model_file import Model, read_model
from fisherline.settings import Settings
from fisherline.site import Site
from fisherline_services.ingest.intake import FileHandling, Intake
from fisherline_workers.execute import Worker
from tests.support.servers import Postgres


class Clock:
    """Stands still until a test moves it."""

    def __init__(self):
        self.now = time.time()

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


def new_site(folder, **settings):
    site = Site.open(Settings(data_dir=folder, **settings))
    site.ledger.clock = Clock()
    return site


@pytest.fixture
def site(tmp_path):
    """A site on SQLite. `site.ledger.clock.advance(seconds)` makes time pass."""
    site = new_site(tmp_path / "site")
    yield site
    site.ledger.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def any_site(request, tmp_path):
    """The same, on each of the two databases."""
    yield from _site_on(request, tmp_path / "site", Postgres.new_ledger)


@pytest.fixture(params=["sqlite", "postgresql"])
def empty_site(request, tmp_path):
    """Another site on each database, where no ledger has been made yet."""
    yield from _site_on(request, tmp_path / "empty", Postgres.new_database)


def _site_on(request, folder, new_url):
    url = new_url(request.getfixturevalue("postgres")) if request.param == "postgresql" else None
    site = new_site(folder, database_url=url)
    yield site
    site.ledger.close()


@pytest.fixture(scope="session")
def table_model_file(tmp_path_factory):
    """A cytology model for the tables of `simulate_cell_table`."""
    from fisherline_workers.cytology.training import train_from
    from fisherline_workers.simulate.specimens import simulate_cell_table

    folder = tmp_path_factory.mktemp("table-model")
    simulate_cell_table(folder / "diagnosed.csv", 1, specimens=30)
    train_from([folder / "diagnosed.csv"], "carcinoma").model.write(folder / "table.model")
    return folder / "table.model"


def activate(site, model):
    """Make a `Model`, or the model in a file, live."""
    model = model if isinstance(model, Model) else read_model(model)
    site.register_model(model)
    with site.ledger.write() as tx:
        models.activate(tx, model.kind, model.sha256)
    return model.sha256


def weightless_model(kind, method="none"):
    """Enough for the ledger, in tests that play the worker's part themselves."""
    return Model(kind, method, {}, {"flag": 0.5}, {}, {})


def bearer(site, role):
    with site.ledger.write() as tx:
        return {"Authorization": f"Bearer {tokens.create(tx, role)}"}


def specimen(key, cells=b"cells", name="cells.csv", images=(), **more):
    table = Input(name, Format.CELLS, cells, images=images)
    return Submission(Kind.CYTOLOGY, key, table, name, **more)


def view(folder, key, number, content="pixels", patient="P1", **stated):
    """One image of a study. Numbers 0 to 3 are the standard views. The file is no real image."""
    side, name = STANDARD_VIEWS[number % 4]
    path = folder / f"{key}-{number}-{content}.png"
    path.write_text(path.name)
    image = Input(f"{key}.{number}", Format.IMAGE, path, side, name, **stated)
    return Submission(Kind.MAMMOGRAPHY, key, image, path.name, Patient(patient))


def receive(site, *submissions):
    return Intake(site, "test", FileHandling.COPY).receive(submissions)


def correct(site, case_id, action, keep=None, **terms):
    """Make a correction, and return the ids of the cases that it changed or opened."""
    correction = Correction.of(Action(action), keep=keep and Keep(keep), **terms)
    with site.ledger.write() as tx:
        return applying.apply(tx, Actor("test"), case_id, correction).case_ids


def waiting_runs(site):
    """The ids in each message that would be offered to workers now."""
    with site.ledger.read() as tx:
        return [each.run_ids for kind in Kind for each in runs.offer(tx, kind, 1000, 0)]


def claim(site, run_ids):
    with site.ledger.write() as tx:
        return runs.claim(tx, run_ids, "test", site.settings.worker.lease_seconds)


def finish(site, lease, screening=None):
    """Commit a made-up result for a lease's runs, and return how many were taken."""
    result = Result(screening or Screening(Outcome.NOT_FLAGGED, 0.1))
    with site.ledger.write() as tx:
        return runs.commit(tx, lease, {run.id: result for run in lease.runs})


def decide_waiting(site, screening=None):
    """Play the worker for every waiting run."""
    return sum(finish(site, claim(site, ids), screening) for ids in waiting_runs(site))


def screen_waiting(site):
    """Really screen every waiting run, in this process."""
    worker = Worker(site, "test")
    return sum(worker.execute(ids) for ids in waiting_runs(site))


def current_verdicts(site, **filters):
    with site.ledger.read() as tx:
        return verdicts.page(tx, after=0, limit=1_000_000, **filters)


def case_row(site, key):
    """The latest case of the key."""
    with site.ledger.read() as tx:
        return tx.execute(select(cases).where(cases.c.key == key).order_by(cases.c.id)).all()[-1]
