"""A cluster that syncs to disk, and inputs for it that no model has seen."""

import tempfile
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil

from fisherline.formats.dicom.writing import stable_uid
from fisherline.ledger.monitoring import tallies
from fisherline_workers.cytology.training import train_from
from fisherline_workers.simulate.specimens import simulate_cell_table
from tests.support.pushing import peak_memory_mb
from tests.support.servers import Postgres, Redis
from tests.support.stack import Stack
from tests.support.waiting import wait_for

FULL_SIZE = (4096, 3328)

_numbers = count()


@contextmanager
def durable_cluster(**settings):
    """A `Stack` on its own `.postgres` and `.redis`, with a `.table_model` trained for it."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as running:
        folder = Path(name)
        postgres, redis = Postgres(durable=True).start(), Redis(folder).start()
        running.callback(postgres.remove)
        running.callback(redis.kill)
        where = {"database_url": postgres.new_database(), "broker_url": redis.url}
        stack = Stack(folder, monitoring__canary_every_seconds=0, **where, **settings)
        running.callback(stack.close)
        stack.postgres, stack.redis, stack.table_model = postgres, redis, table_model(folder)
        yield stack


def table_model(folder):
    simulate_cell_table(folder / "diagnosed.csv", 1, specimens=40)
    train_from([folder / "diagnosed.csv"], "carcinoma").model.write(folder / "table.model")
    return folder / "table.model"


def new_table(folder, specimens, labelled=False):
    """Specimens of 100 nuclei and 12 features, under ids not used before."""
    path, original = folder / "specimens.csv", folder / f"original-{specimens}-{labelled}.csv"
    if not original.exists():  # simulating takes longer than screening
        simulate_cell_table(original, 2, specimens=specimens, labelled=labelled)
    path.write_bytes(original.read_bytes().replace(b"SIM-2-", b"SIM-%d-" % next(_numbers)))
    return path


def upload(stack, table):
    """From the file, since httpx takes quadratic time to send a large body from memory."""
    with table.open("rb") as body:
        return stack.ingest.post("/api/v1/inputs?name=cells.csv", content=body).raise_for_status()


def new_studies(views, folder, studies):
    """The same four views under new UIDs, so that no receiver has seen them."""
    paths = []
    for _ in range(studies):
        study = stable_uid("benchmark", next(_numbers))
        for view in views:
            view.StudyInstanceUID = study
            view.SeriesInstanceUID = stable_uid(study)
            view.SOPInstanceUID = stable_uid(study, len(paths))
            paths.append(folder / f"sent-{len(paths)}.dcm")
            view.save_as(paths[-1], enforce_file_format=True)
    return paths


def verdict_count(site):
    with site.ledger.read() as tx:
        counts = tallies.named(tx, "verdicts")
    unscreened = [each for each in counts if each.labels["outcome"] in ("failed", "unsuitable")]
    assert not unscreened, unscreened
    return round(sum(each.value for each in counts))


def wait_for_verdicts(site, total, seconds=600):
    wait_for(lambda: verdict_count(site) >= total, f"{total} verdicts", seconds)


def cpu_seconds(server=None):
    """Of a server, or else of this process, and of all its children, living or not."""
    parent, total = psutil.Process(server and server.process.pid), 0
    for process in (parent, *parent.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def peak_mb(server):
    """Of the largest of a server's processes."""
    parent = psutil.Process(server.process.pid)
    return max(peak_memory_mb(each.pid) for each in (parent, *parent.children(recursive=True)))
