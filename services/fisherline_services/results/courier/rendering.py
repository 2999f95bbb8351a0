"""From a delivery that is due to the bytes of its report."""

import secrets
from collections.abc import Iterator, Sequence

from pydicom import Dataset, dcmread

from fisherline.blobs.entries import fetched
from fisherline.blobs.store import Blobs, MissingBlob
from fisherline.domain.arrivals import Entry
from fisherline.domain.cases import Format
from fisherline.domain.deliveries import Form, Occasion
from fisherline.domain.orders import Tie
from fisherline.errors import Refused
from fisherline.formats.dicom_writing import file_bytes
from fisherline.ledger import cases, couriers, inputs, orders, verdicts
from fisherline.ledger.couriers import Due, Parcel
from fisherline.settings.destinations import Destination
from fisherline.site import Site
from fisherline_services.results.renderers.fhir import render_fhir
from fisherline_services.results.renderers.json_report import render_json
from fisherline_services.results.renderers.oru import render_oru
from fisherline_services.results.renderers.report import Report


def render(site: Site, destination: Destination, due: Due) -> Parcel:
    """With the patient and orders as they are now. It has no parts if there is nothing to say."""
    with site.ledger.read() as tx:
        _, run_id, verdict = verdicts.by_id(tx, due.verdict_id)
        case = cases.find(tx, due.case_id)
        assert case is not None
        tie = Tie.ENDED if due.occasion is Occasion.WITHDRAWAL else Tie.JOINED
        report = Report(
            secrets.token_hex(10),  # the most that MSH-10 holds
            couriers.earlier_reports(tx, due),
            due.occasion,
            tx.now,
            verdict,
            cases.patient_of(case),
            case.accession,
            [each.order for each in orders.of_case(tx, case.id) if each.tie is tie],
        )
    if report.withdrawn and not report.supersedes:
        parts = []
    elif due.form is Form.ORU:
        parts = [render_oru(report, destination.application, destination.facility)]
    elif due.form is Form.FHIR:
        parts = [render_fhir(report)]
    elif due.form is Form.JSON:
        parts = [render_json(report)]
    else:
        parts = _dicom(site, due.form, report, run_id)
    return Parcel(report.id, report.supersedes, parts)


def _dicom(site: Site, form: Form, report: Report, run_id: int) -> list[bytes]:
    from fisherline_services.results.renderers.dicom import ReportedStudy, render_dicom

    with site.ledger.read() as tx:
        entries = inputs.of_runs(tx, [run_id])[run_id]
    headers = dict(_headers(site.blobs, entries))
    study = ReportedStudy(
        report.verdict, report.patient, headers, site.blobs.read, report.id, report.supersedes
    )
    if report.withdrawn:
        study = study.withdrawal()
    try:
        return [file_bytes(instance) for instance in render_dicom(form, study)]
    except MissingBlob as error:
        cause = "Its pictures are no longer stored. Screen the case again."
        raise Refused(f"verdict {report.verdict['id']}", cause) from error


def _headers(blobs: Blobs, entries: Sequence[Entry]) -> Iterator[tuple[str, Dataset]]:
    for entry in entries:
        if entry.input.format is Format.DICOM:
            with fetched(blobs, [entry]) as (image,):
                if not image.damage:
                    yield image.id, dcmread(image.path, stop_before_pixels=True, force=True)
