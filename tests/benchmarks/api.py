"""The HTTP API of the real services on PostgreSQL, each request at two sizes.

DICOM files are also sent to Orthanc's REST API, by the same curl. Both sync before they answer.
"""

import os
import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import orjson
from sqlalchemy import update

from fisherline.domain.cases import Kind, Patient
from fisherline.domain.deliveries import DeliveryState, Form, Route
from fisherline.domain.verdicts import Outcome, Screening
from fisherline.ledger.reporting import outbox
from fisherline.ledger.schema.reporting import deliveries
from fisherline.ledger.schema.screening import refusals
from tests.benchmarks import rig
from tests.benchmarks.figure import Figure
from tests.benchmarks.turns import Load, images_a_second, views_of
from tests.support import verdicts
from tests.support.orthanc import Orthanc
from tests.support.pushing import input_rows, peak_memory_mb
from tests.support.servers import program
from tests.support.sites import activate, decide_waiting, receive, specimen, weightless_model
from tests.support.stack import Stack

FEW_CASES, MANY_CASES = 2_000, 20_000
SPECIMENS = 200  # in the smaller table
IMAGES = {"2.7 MB": Load((1296, 1052), 10), "27 MB": Load(rig.FULL_SIZE, 2)}
ROUNDS, REPEATS = 3, 15

WHOLE_LISTS = {
    "Verdicts, paged to the end": "/api/v1/verdicts?limit=1000",
    "Cases, paged to the end": "/api/v1/cases?limit=1000",
    "Dead letters, paged to the end": "/api/v1/dead-letters?limit=1000",
    "Refusals, paged to the end": "/api/v1/refusals?limit=1000",
}
SINGLE_ANSWERS = {
    "One verdict by its key": "/api/v1/verdicts?key=S17",
    "A poll that finds no new verdict": f"/api/v1/verdicts?after={10 * MANY_CASES}",
    "A poll for an outcome that no case has": "/api/v1/verdicts?outcome=failed",
    "One case": "/api/v1/cases/17",
    "100 dead letters": "/api/v1/dead-letters",
    "100 audit entries": "/api/v1/audit",
    "The status": "/api/v1/status",
}


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def grow(site, numbers):
    """For each number a decided specimen, a dead letter and a refused file."""
    with site.ledger.write() as tx:
        outbox.open_routes(tx, [Route("lab", Kind.CYTOLOGY, Form.JSON)], close_others=True)
    receive(site, *(specimen(f"S{n}", patient=Patient(f"P{n}", name="Doe^Jane")) for n in numbers))
    made = verdicts.specimen("", 0.9)
    detail = {name: made[name] for name in ("threshold", "label", "cells", "interval", "histogram")}
    while decide_waiting(site, Screening(Outcome.FLAGGED, 0.9, (), detail)):
        pass
    with site.ledger.write() as tx:
        tx.execute(update(deliveries).values(state=DeliveryState.DEAD, last_error="Rejected."))
        refused = {"at": tx.now, "feed": "upload", "cause": "It is empty."}
        tx.insert_rows(refusals, [{"source": f"{n}.csv", **refused} for n in numbers])
        tx.connection.exec_driver_sql("ANALYZE")  # as its own daemon would have


def read_to_the_end(api, path, expected):
    items = 0
    while path:
        page = orjson.loads(api.get(path).raise_for_status().content)
        items, path = items + len(page["items"]), page["next"]
    assert items == expected


def export(api, expected):
    assert api.get("/worklist.csv").raise_for_status().content.count(b"\n") == expected + 1


def timings(api, count):
    """Milliseconds, by the name of what was asked."""
    whole = {name: partial(read_to_the_end, api, path, count) for name, path in WHOLE_LISTS.items()}
    whole["The worklist as CSV"] = partial(export, api, count)
    single = {
        name: lambda path=path: api.get(path).raise_for_status()
        for name, path in SINGLE_ANSWERS.items()
    }
    return {
        name: 1000 * statistics.median(seconds(work) for _ in range(times))
        for works, times in ((whole, ROUNDS), (single, REPEATS))
        for name, work in works.items()
    }


def reading(stack):
    activate(stack.site, weightless_model(Kind.CYTOLOGY))
    measured = []
    for had, count in ((0, FEW_CASES), (FEW_CASES, MANY_CASES)):
        grow(stack.site, range(had, count))
        results = stack.start("results")
        measured.append((timings(stack.results, count), peak_memory_mb(results.process.pid)))
        results.stop()
    (few, few_mb), (many, many_mb) = measured
    smaller = f"{FEW_CASES:,} cases"
    for name, milliseconds in many.items():
        yield Figure(f"{name}, {MANY_CASES:,} cases", milliseconds, "ms", smaller, few[name])
    yield Figure("The results service's peak memory", many_mb, "MB", smaller, few_mb)


def uploading_tables(stack):
    def milliseconds(count):
        table = rig.new_table(stack.folder, count)
        os.sync()
        started = time.perf_counter()
        answer = rig.upload(stack, table)
        taken = time.perf_counter() - started
        assert [each["disposition"] for each in answer.json()["receipts"]] == ["added"] * count
        return 1000 * taken

    few, many = (
        statistics.median(milliseconds(count) for _ in range(ROUNDS))
        for count in (SPECIMENS, 10 * SPECIMENS)
    )
    name = f"Upload a table of {10 * SPECIMENS:,} specimens"
    yield Figure(name, many, "ms", f"{SPECIMENS} specimens", few)


def curl(url, paths, *options):
    """A request for each file, on one connection."""
    each = ["--silent", "--fail", "--header", "Expect:", "--request", "POST", *options]
    return [program("curl"), "--fail-early", *each, *(x for p in paths for x in ("-T", p, url))]


def uploading_images(stack, orthanc, ledger):
    token = f"Authorization: {stack.ingest.headers['Authorization']}"
    ours = f"{stack.ingest.base_url}/api/v1/inputs?name=image.dcm"
    commands = {
        "ours": lambda paths: curl(ours, paths, "--header", token),
        "theirs": lambda paths: orthanc.inside(*curl(f"{orthanc.rest.base_url}/instances", paths)),
    }

    def stored():
        return len(input_rows(stack.site)), orthanc.rest.get("/statistics").json()["CountInstances"]

    for size, load in IMAGES.items():
        before = stored()
        rate = images_a_second(commands, load, views_of(load, stack.folder), stack.folder)
        assert stored() == tuple(each + load.images_in_all for each in before)
        name = f"Upload DICOM files of {size}, on {ledger}"
        yield Figure(name, rate["ours"], "images/s", "Orthanc, tuned", rate["theirs"])


def against_orthanc(cluster):
    """Orthanc's index is SQLite, so a site on SQLite is timed as well as the cluster."""
    folder = cluster.folder / "alone"
    orthanc = Orthanc(folder / "orthanc", StoreMD5ForAttachments=False).start()
    try:
        with closing(Stack(folder, monitoring__canary_every_seconds=0)) as alone:
            alone.start("ingest")
            yield from uploading_images(alone, orthanc, "SQLite")
        yield from uploading_images(cluster, orthanc, "PostgreSQL")
    finally:
        orthanc.kill()


def figures() -> Iterator[Figure]:
    with rig.durable_cluster() as stack:
        yield from reading(stack)
        stack.start("ingest")
        yield from uploading_tables(stack)
        yield from against_orthanc(stack)
