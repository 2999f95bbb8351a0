"""Safety checks and corrections at a size and at ten times that size.

A ratio near 10 is work in proportion, near 1 is work that the size does not touch, and near 100 is
a fault. Each function prepares a new site, and returns the part that is timed.
"""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path

from sqlalchemy import select, text

from fisherline.domain.cases import Format, Patient
from fisherline.domain.orders import Control, Instruction, Order
from fisherline.domain.rejections import Rejection, RejectionNote, StudyImage
from fisherline.domain.roles import Role
from fisherline.formats.sources import Options, discover
from fisherline.ledger.monitoring.slow_figures import KEEP_SECONDS
from fisherline.ledger.orders import placing
from fisherline.ledger.schema.screening import inputs
from fisherline.model_file import read_model
from fisherline_services.app import earlier_verdicts
from fisherline_workers.mammography.views import open_view
from fisherline_workers.pipeline import Pipeline
from fisherline_workers.simulate.mammograms import simulate_study
from fisherline_workers.simulate.specimens import simulate_cell_table
from tests.benchmarks import rig
from tests.benchmarks.figure import Figure
from tests.benchmarks.readings import DIAGNOSES
from tests.support import history, hl7
from tests.support.dashboard import client, with_models
from tests.support.destinations import with_destinations
from tests.support.servers import Postgres
from tests.support.sites import case_row, correct, decide_waiting, new_site, receive, specimen, view


def specimens(count, patient="P{}", **more):
    return [specimen(f"S{n}", patient=Patient(patient.format(n)), **more) for n in range(count)]


def tables(count, cells):
    return [specimen("S", cells + b"%d" % n, f"{n}.csv", (f"{n}.png",)) for n in range(count)]


def place_orders(site, count, patient="P{}"):
    for n in range(count):
        order = Order((f"PL{n}",), specimen_ids=(f"S{n}",), patient=Patient(patient.format(n)))
        with site.ledger.write() as tx:
            placing.follow(tx, [Instruction(Control.PLACE, order)], overdue_seconds=0)


def large_study(site, folder, count):
    """Returns the numbers of its inputs."""
    images = (view(folder, "M", n, study="M") for n in range(count))
    receive(site, *(replace(e, input=replace(e.input, format=Format.DICOM)) for e in images))
    with site.ledger.read() as tx:
        return tx.execute(select(inputs.c.id)).scalars().all()


def page(site, path, *, seconds_later=0):
    """Its second reading, as the first also compiles templates and statements."""
    reader = client(site, Role.READER)
    reader.get(path).raise_for_status()
    site.ledger.clock.advance(seconds_later)
    return lambda: reader.get(path).raise_for_status()


def cases_find_orders(site, folder, count):
    place_orders(site, count)
    return lambda: receive(site, *specimens(count))


def orders_find_cases(site, folder, count):
    receive(site, *specimens(count))
    decide_waiting(site)
    return lambda: place_orders(site, count)


def order_and_merge(site, folder, count):
    history.fill(site, count)
    return lambda: hl7.tell(site, hl7.order("K10000000"), hl7.merge("P10000001", into="P1"))


def new_name(site, folder, count):
    receive(site, *(specimen(f"S{n}", patient=Patient("P1", "HOSP")) for n in range(count)))
    decide_waiting(site)
    return lambda: hl7.tell(site, hl7.update("P1"))


def pooling(site, folder, count):
    return lambda: receive(site, *tables(count, b"cells"))


def reused_id(site, folder, count):
    def again(n):
        site.ledger.clock.advance(86_400 * (site.settings.ingest.close_after_days + 1))
        receive(site, specimen("S", b"%d" % n, patient=Patient(f"P{n}")))
        decide_waiting(site)

    for n in range(count):
        again(n)
    return lambda: again(count)


def split_and_undo(site, folder, count):
    half = large_study(site, folder, count)[::2]
    case = case_row(site, "M").id
    return lambda: (correct(site, case, "split", inputs=half), correct(site, case, "undo"))


def hold_and_resolve(site, folder, count):
    receive(site, *tables(count, b"first"))
    receive(site, *tables(count, b"second"))
    return lambda: correct(site, case_row(site, "S").id, "resolve", "latest")


def rejection_note(site, folder, count):
    large_study(site, folder, count)
    images = frozenset(StudyImage("M", f"M.{n}") for n in range(0, count, 2))
    note = replace(view(folder, "M", count), rejects=RejectionNote(Rejection.QUALITY, images))

    def follow():
        (receipt,) = receive(site, note)
        assert receipt.case_id, "it took no image out"

    return follow


def overview_of_holds(site, folder, count):
    receive(site, *specimens(count))
    receive(site, *specimens(count, "Q{}", cells=b"other cells"))
    return page(site, "/")


def overview_of_history(site, folder, count):
    history.fill(site, count)
    return page(site, "/")


def held_back(site, folder, count):
    history.fill(site, count)
    site = with_destinations(site, {"name": "new", "url": folder.as_uri(), "send": ["json"]})
    days = date(2000, 1, 1), date(2100, 1, 1)

    def send():
        found = earlier_verdicts.find(site, "new", *days, [])
        assert earlier_verdicts.send(site, "new", found) == len(found) > 0.9 * count

    return send


def diagnosed(path, seconds_later):
    def prepare(site, folder, count):
        history.fill(site, count)
        with site.ledger.write() as tx:
            tx.execute(text(DIAGNOSES))
        return page(site, path, seconds_later=seconds_later)

    return prepare


def evidence_check(site, folder, count):
    pipeline = Pipeline(read_model(rig.table_model(folder)))
    simulate_cell_table(folder / "one.csv", 2, specimens=1, cells=count, labelled=False)
    tables = [each.input for each in discover([folder / "one.csv"], Options())]
    return lambda: pipeline.screen(tables)


def image_check(site, folder, count):
    side = round(count**0.5)
    study = simulate_study(folder / "views", 1, mass=False, shape=(side * 8 // 7, side * 7 // 8))
    views = [each.input for each in discover(study.paths, Options())]
    open_view(views[0])
    return lambda: list(map(open_view, views))


ON_THE_LEDGER = (
    ("{} specimens find their orders", 100, cases_find_orders),
    ("{} orders find their specimens", 30, orders_find_cases),
    ("An order and a merge, among {} cases", 5000, order_and_merge),
    ("A new name for a patient with {} cases", 50, new_name),
    ("Pooling {} tables of one specimen", 300, pooling),
    ("An id that was used {} times before", 10, reused_id),
    ("Splitting a case of {} inputs, and undoing it", 200, split_and_undo),
    ("Resolving a hold on new versions of {} tables", 100, hold_and_resolve),
    ("A rejection note for half of {} images", 200, rejection_note),
    ("Overview with {} held cases", 200, overview_of_holds),
    ("Overview with {} decided cases", 5000, overview_of_history),
    ("Sending the held-back reports of {} cases", 1000, held_back),
    ("/metrics with {} diagnoses", 5000, diagnosed("/metrics", 15)),
    ("/metrics with {} diagnoses, counted anew", 5000, diagnosed("/metrics", KEEP_SECONDS)),
    ("Models page with {} diagnoses", 5000, diagnosed("/models", 15)),
    ("Models page with {} diagnoses, counted anew", 5000, diagnosed("/models", KEEP_SECONDS)),
)
ON_THE_INPUT = (
    ("Judging the evidence of {} nuclei", 10_000, evidence_check),
    ("Reading and checking four images of {} pixels", 1_300_000, image_check),
)


def milliseconds(prepare, count, url):
    with tempfile.TemporaryDirectory() as folder:
        site = new_site(Path(folder, "site"), database_url=url)
        with_models(site)
        timed = prepare(site, Path(folder), count)
        started = time.perf_counter()
        timed()
        elapsed = time.perf_counter() - started
        site.ledger.close()
    return 1000 * elapsed


def compare(rows, where="", new_database=lambda: None):
    for name, size, prepare in rows:
        # The first only warms this process up.
        _, small, large = (
            milliseconds(prepare, n, new_database()) for n in (size, size, 10 * size)
        )
        yield Figure(name.format(f"{10 * size:,}") + where, large, "ms", f"{size:,}", small)


def figures() -> Iterator[Figure]:
    yield from compare(ON_THE_INPUT)
    yield from compare(ON_THE_LEDGER, ", SQLite")
    postgres = Postgres().start()
    try:
        yield from compare(ON_THE_LEDGER, ", PostgreSQL", postgres.new_database)
    finally:
        postgres.remove()
