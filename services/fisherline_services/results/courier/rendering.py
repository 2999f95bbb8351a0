"""From deliveries that are due to the bytes of their reports."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from pydicom import Dataset

from fisherline.blobs.store import MissingBlob
from fisherline.domain.deliveries import Form, Occasion
from fisherline.domain.kinds import KINDS
from fisherline.domain.orders import Tie
from fisherline.formats.dicom import valid_date
from fisherline.formats.hl7.time_stamps import valid_time_stamp
from fisherline.ledger.reporting import sending
from fisherline.ledger.reporting.sending import Due, RenderedReport, ReportSource
from fisherline.settings.destinations import Destination
from fisherline.site import Site
from fisherline_services.results.courier.source_headers import headers_of_run
from fisherline_services.results.renderers.fhir import render_fhir
from fisherline_services.results.renderers.json_report import render_json
from fisherline_services.results.renderers.oru import render_oru
from fisherline_services.results.renderers.report import Report

Headers = dict[str, Dataset]

_STUDY_TIME = ("StudyDate", "StudyTime", "TimezoneOffsetFromUTC")


def render(
    site: Site, to: Destination, batch: Sequence[Due]
) -> Iterator[tuple[Due, RenderedReport]]:
    """Each in turn, when it is asked for. A report has no parts if there is nothing to say."""
    with site.ledger.read() as tx:
        sources, now = sending.report_sources(tx, batch), tx.now
    # A study's forms follow one another, and its images are costly to fetch and check.
    headers: Callable[[int], Headers] = lru_cache(1)(partial(headers_of_run, site))
    for source in sources:
        report, form = _report(source, now), source.due.form
        if form in (Form.ORU, Form.FHIR):
            report = replace(report, study_time=_study_time(site, source))
        if report.withdrawn and not report.supersedes:
            parts = []
        elif form is Form.ORU:
            parts = [render_oru(report, site.settings.ingest.hl7.processing_id)]
        elif form is Form.FHIR:
            parts = [render_fhir(report, to.patient_id_systems, site.settings.batch.time_zone)]
        elif form is Form.JSON:
            parts = [render_json(report)]
        else:
            parts = _dicom(site, source.due, report, headers(source.run_id))
        yield source.due, RenderedReport(report.id, report.supersedes, parts)


def _report(source: ReportSource, now: float) -> Report:
    has_ended = any(each.tie is Tie.ENDED for each in source.orders)
    tie = Tie.ENDED if source.due.occasion is Occasion.WITHDRAWAL and has_ended else Tie.JOINED
    return Report(
        _new_id(),
        source.earlier,
        source.due.occasion,
        now,
        source.verdict,
        source.patient,
        source.accession,
        [each.order for each in source.orders if each.tie is tie],
    )


def _new_id() -> str:
    """As long as MSH-10 allows, and never all digits, which a FHIR server keeps for its own ids."""
    return secrets.choice("abcdef") + secrets.token_hex(10)[1:]


def _study_time(site: Site, source: ReportSource) -> str:
    """The Study Date, with the time and zone that a mammogram's header gives."""
    day = source.study_date
    if day and KINDS[source.verdict["kind"]].has_dicom_reports:
        for header in headers_of_run(site, source.run_id, most=1).values():
            date, time, zone = (str(header.get(each) or "") for each in _STUDY_TIME)
            if time and valid_date(date) == day:
                return valid_time_stamp(day + time.replace(":", "") + zone) or day
    return day


def _dicom(site: Site, due: Due, report: Report, headers: Headers) -> list[bytes]:
    from fisherline_services.results.renderers.dicom import (
        ReportedStudy,
        render_dicom,
        render_rejection,
    )

    study = ReportedStudy(
        report.verdict,
        report.patient,
        headers,
        partial(_picture, site),
        report.id,
        report.supersedes,
    )
    if due.rejects:
        return render_rejection(due.form, study, report.earlier[0])
    if report.withdrawn:
        study = study.withdrawal()
    return render_dicom(due.form, study)


def _picture(site: Site, name: str) -> bytes | None:
    try:
        return site.blobs.read(name)
    except MissingBlob:
        return None
