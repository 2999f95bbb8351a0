"""Rendering each form of report, and delivering a backlog through the real results service."""

import os
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from functools import partial
from io import BytesIO

import highdicom as hd
import numpy as np
from hl7apy.core import Message
from pydicom.sr.codedict import codes

from fisherline.domain.cases import Kind, Patient
from fisherline.domain.deliveries import Occasion
from fisherline.domain.orders import Order
from fisherline.domain.verdicts import Outcome, Screening
from fisherline.formats.dicom.writing import stable_uid
from fisherline.ledger.reporting import deliveries
from fisherline.ledger.screening import cases
from fisherline_services.results.renderers.dicom import FORMS, render_dicom
from fisherline_services.results.renderers.dicom.study import outline
from fisherline_services.results.renderers.dicom.wording import account, cautions
from fisherline_services.results.renderers.fhir import render_fhir
from fisherline_services.results.renderers.json_report import render_json
from fisherline_services.results.renderers.oru import render_oru
from fisherline_services.results.renderers.report import Report
from tests.benchmarks import rig
from tests.benchmarks.figure import Figure
from tests.support import verdicts
from tests.support.destinations import AT_ONCE, dicom_study, status, webhook
from tests.support.dicom_reports import reported
from tests.support.peers import Lab, Pacs, WebServer
from tests.support.pushing import peak_memory_mb
from tests.support.sites import (
    activate,
    case_row,
    decide_waiting,
    receive,
    specimen,
    weightless_model,
)
from tests.support.waiting import wait_for

REPEATS = 5
BACKLOGS = {Kind.CYTOLOGY: 300, Kind.MAMMOGRAPHY: 20}  # and ten times as many


def milliseconds(work):
    work()
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times)


def study_of(copies):
    """Four views with two marks, that many times over."""
    study, headers, images = reported("flagged"), {}, []
    for copy in range(copies):
        for image in study.verdict["images"]:
            header = deepcopy(study.headers[image["id"]])
            header.SOPInstanceUID = stable_uid(image["id"], copy)
            headers[header.SOPInstanceUID] = header
            images.append(image | {"id": header.SOPInstanceUID})
    return replace(study, headers=headers, verdict=study.verdict | {"images": images})


def report_for(orders):
    ordered = [Order((f"P{n}", "LIS"), (f"F{n}",), ("FNA", "Aspirate", "L")) for n in range(orders)]
    patient, verdict = Patient("P1", name="Doe^Jane"), verdicts.specimen("S1", 0.9)
    verdict["kind"] = Kind.CYTOLOGY
    return Report("report-1", [], Occasion.VERDICT, time.time(), verdict, patient, "A1", ordered)


def highdicom_report(study):
    """The same marks and measurements as TID 1500, without our image library."""
    sr, dcm = hd.sr, codes.DCM
    groups = [
        sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(identifier=f"Possible mass {mark.number}"),
            sr.ImageRegion(
                "POLYLINE",
                np.reshape(outline(mark), (-1, 2)),
                sr.SourceImageForRegion.from_source_image(study.headers[mark.image["id"]]),
            ),
            finding_type=codes.SCT.MammographicBreastMass,
            finding_sites=[sr.FindingSite(codes.SCT.Breast, codes.SCT.Left)],
            measurements=[
                sr.Measurement(
                    codes.SCT.Diameter, 2 * mark.finding["radius_mm"], codes.UCUM.Millimeter
                ),
                sr.Measurement(dcm.CertaintyOfFinding, mark.finding["score"], codes.UCUM.NoUnits),
            ],
        )
        for mark in study.marks
    ]
    device = sr.ObserverContext(dcm.Device, sr.DeviceObserverIdentifyingAttributes(hd.UID()))
    content = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=device), codes.SCT.Mammography, groups
    )
    content[0].ContentSequence.append(
        sr.TextContentItem(dcm.Impression, " ".join(account(study) + cautions(study)), "CONTAINS")
    )
    evidence = list(study.headers.values())
    sr.ComprehensiveSR(evidence, content[0], hd.UID(), 1, hd.UID(), 1).save_as(BytesIO())


def hl7apy_message(ours):
    """Our own fields, already worded and escaped, set one by one and encoded."""
    header, *others = (line.split("|") for line in ours.decode().split("\r") if line)
    message = Message(version="2.5.1")
    for name, *fields in (["MSH", "", "", *header[2:]], *others):
        segment = message.msh if name == "MSH" else message.add_segment(name)
        for number, field in enumerate(fields, 1):
            if field:
                setattr(segment, f"{name}_{number}", field)
    return message.to_er7().encode()


def rendering():
    for times in (1, 10):
        study, report = study_of(times), report_for(times)
        peers = {
            "tid1500": ("highdicom", partial(highdicom_report, study)),
            "oru": ("hl7apy", partial(hl7apy_message, render_oru(report))),
        }
        of_images, of_orders = f"{4 * times} images", f"{times} order{'s' * (times > 1)}"
        ours = [
            *((f, of_images, lambda f=f, s=study: render_dicom(f, replace(s))) for f in FORMS),
            ("oru", of_orders, partial(render_oru, report)),
            ("fhir", of_orders, partial(render_fhir, report)),
            ("json", of_orders, partial(render_json, report)),
        ]
        for form, size, work in ours:
            peer, theirs = peers.get(form, (None, None))
            name = f"Render `{form}`, {size}"
            yield Figure(name, milliseconds(work), "ms", peer, theirs and milliseconds(theirs))


def steer(stack, action, *arguments):
    with stack.site.ledger.write() as tx:
        return action(tx, *arguments)


def queue_reports(stack, views, times):
    for kind, count in BACKLOGS.items():
        keys = [stable_uid(kind, times, number) for number in range(times * count)]
        if kind is Kind.CYTOLOGY:
            receive(stack.site, *map(specimen, keys))
            detail = verdicts.specimen("", 0.9)
        else:
            receive(stack.site, *(replace(each, key=key) for key in keys for each in views))
            detail = verdicts.study("", 0.9)
            for image, view in zip(detail["images"], views, strict=True):
                image["id"] = view.input.id
        steer(stack, cases.freeze, [case_row(stack.site, key).id for key in keys])
        detail = {name: detail[name] for name in detail.keys() - verdicts.failed(kind, "").keys()}
        while decide_waiting(stack.site, Screening(Outcome.FLAGGED, 0.9, (), detail)):
            pass


def drain(stack, results, name):
    """Reports a second, and the milliseconds of CPU that each cost the service and the ledger."""
    count, servers = status(stack.site, name).pending, (results, stack.postgres)
    os.sync()
    spent = -sum(map(rig.cpu_seconds, servers))
    steer(stack, deliveries.resume, name)
    wait_for(lambda: status(stack.site, name).pending < count, name)  # after the courier's poll
    left, started = status(stack.site, name).pending, time.time()
    while (state := status(stack.site, name)).pending:
        assert not state.last_error, state.last_error
        time.sleep(0.2)
    assert not state.dead, state.last_error
    spent += sum(map(rig.cpu_seconds, servers))
    steer(stack, deliveries.pause, name)
    return count, left / (state.last_success_at - started), 1000 * spent / count


def delivering():
    with rig.durable_cluster() as stack, ExitStack() as running:
        lab, web, pacs = peers = [peer().start() for peer in (Lab, WebServer, Pacs)]
        for peer in peers:
            running.callback(peer.stop)
        specimens, folder = {"kinds": ["cytology"], **AT_ONCE}, (stack.folder / "out").as_uri()
        stack.settings["destinations"] = destinations = [
            {"name": "ORU to a folder", "url": folder, "send": ["oru"], **specimens},
            {"name": "ORU by MLLP", "url": lab.url, **specimens},
            webhook(web, "JSON to a webhook", **specimens),
            {"name": "CAD SR to a folder", "url": folder, "send": ["cad-sr"]},
            {"name": "CAD SR by C-STORE", "url": pacs.url},
        ]
        names = [each["name"] for each in destinations]
        for kind in Kind:
            activate(stack.site, weightless_model(kind))
        results, views = stack.start("results"), dicom_study(stack.folder)
        for name in names:
            wait_for(partial(steer, stack, deliveries.pause, name), name)
        memory = []
        for times in (1, 10):
            queue_reports(stack, views, times)
            for name in names:
                count, rate, cpu_ms = drain(stack, results, name)
                assert count in (times * each for each in BACKLOGS.values())
                yield Figure(f"Deliver {name}, a backlog of {count:,}", rate, "reports/s")
                if times == 10:
                    yield Figure("Its CPU, with PostgreSQL's", cpu_ms, "ms a report")
            memory.append(peak_memory_mb(results.process.pid))
        name = "The results service's peak memory, after the larger backlogs"
        yield Figure(name, memory[1], "MB", "after the smaller", memory[0])


def figures() -> Iterator[Figure]:
    yield from rendering()
    yield from delivering()
