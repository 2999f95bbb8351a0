"""The audit of readings for some months: the same for the command, the API and the page."""

import re
from calendar import monthrange
from datetime import date, datetime, timedelta
from pathlib import Path

from fisherline.domain.cases import Kind
from fisherline.domain.kinds import KINDS
from fisherline.domain.rates import Rate
from fisherline.errors import FisherlineError, disk_errors
from fisherline.ledger.access.audit import Actor
from fisherline.ledger.readings import auditing
from fisherline.ledger.readings.auditing import PeriodAudit
from fisherline.pages.rendering import MISSING
from fisherline.site import Site
from fisherline_services.results import audited_reads
from fisherline_services.results.page_templates import page_templates
from fisherline_services.results.parameters import time_zone

MEASURES = {
    "recall_rate": "Recall rate",
    "cancer_detection_rate": "Cancers detected per 1,000",
    "ppv": "PPV",
    "sensitivity": "Sensitivity",
}
COUNTS = {
    "exams": "Exams in the period",
    "without_study_date": "With no study date, so placed by the day received",
    "without_reading": "Left out: no reading",
    "without_reading_or_verdict": "Of those, with no verdict either",
    "known_cancer": "Left out: BI-RADS 6, a known cancer",
    "audited": "Audited",
    "read_more_than_once": "Read by more than one reader",
    "without_verdict": "No verdict, counted as not flagged",
    "undecided": "Unclear, unsuitable or failed, counted as not flagged",
    "without_diagnosis": "No final diagnosis, counted as no cancer",
    "recalled_without_diagnosis": "Of those, recalled by the readers",
    "flagged_without_diagnosis": "Of those, flagged by the model",
    "cancers": "Cancers",
}
LISTS = {
    "only_readers": "Cancers that only the readers recalled",
    "only_model": "Cancers that only the model flagged",
    "neither": "Cancers that neither found",
    "unread": "Cancers with no reading, which are in no figure",
}
DEFINITIONS = (
    "Readers and model are measured on the same exams: those with a reading. Each reader is set"
    " beside the model on that reader's exams. Intervals are Wilson's, at 95%.",
    "An exam is recalled if its latest consensus reading says so or, if it has none, if any reader"
    " does. Where a reading states no recall, BI-RADS 0, 3, 4 and 5 and Bethesda III to VI are"
    " recalls. For the model, a recall is a flagged verdict: the one that stood at the exam's last"
    " reading, or the present one if there was none then.",
    "Recall rate is recalls of all exams. Cancer detection rate is recalled cancers per 1,000"
    " exams. PPV is cancers of all recalls. Sensitivity is recalled cancers of all cancers.",
    "A cancer is a positive final diagnosis. Until all diagnoses are in, detection rates and PPV"
    " are too low. An exam that only the model flagged is seldom worked up, so the model's figures"
    " may stay too low, and sensitivity is too high until interval cancers are known.",
)


class BadPeriod(FisherlineError):
    """The months must be given again."""


def audit_readings(site: Site, actor: Actor, month: str = "", until: str = "") -> PeriodAudit:
    """From one month to another, as YYYY-MM. By default it is the last whole month."""
    zone = time_zone(site)
    today = datetime.fromtimestamp(site.ledger.clock(), zone).date()
    first = _month(month) if month else (today.replace(day=1) - timedelta(1)).replace(day=1)
    last = _month(until) if until else first
    if last < first:
        raise BadPeriod(f"The period ends in {last:%Y-%m}, before it begins in {first:%Y-%m}.")
    last = last.replace(day=monthrange(last.year, last.month)[1])
    with site.ledger.read() as tx:
        found = auditing.of_period(tx, first, last, zone)
    audited_reads.seen(site, actor, "read audit of readings", period(found), sorted(found.cases))
    return found


def period(found: PeriodAudit) -> str:
    return " to ".join(dict.fromkeys(f"{day:%Y-%m}" for day in (found.first_day, found.last_day)))


def figure(share: Rate, measure: str = "") -> tuple[str, str]:
    """Its value and its interval, in percent or per 1,000 as its measure has them."""
    if share.value is None:
        return MISSING, ""
    scale, unit = (1000, "") if measure == "cancer_detection_rate" else (100, "%")
    value, low, high = (
        f"{scale * each:,.1f}{unit}" for each in (share.value, share.low, share.high)
    )
    return value, f"{low} to {high}"


def counts_shown(kind: Kind) -> dict[str, str]:
    has_known_cancers = KINDS[kind].scale.known_cancer
    return {
        name: words for name, words in COUNTS.items() if has_known_cancers or name != "known_cancer"
    }


def page_context(found: PeriodAudit) -> dict[str, object]:
    """What `reading_audit.html` needs."""
    words = {"MEASURES": MEASURES, "LISTS": LISTS, "DEFINITIONS": DEFINITIONS}
    return words | {
        "found": found,
        "period": period(found),
        "figure": figure,
        "counts_shown": counts_shown,
    }


def write_document(site: Site, found: PeriodAudit, file: Path, dashboard: str = "") -> None:
    """A page that needs nothing else. Its cases are linked to the dashboard at that address."""
    settings = site.settings.results
    host = "localhost" if settings.host in ("0.0.0.0", "::") else settings.host
    own = f"http{'s' if settings.tls else ''}://{f'[{host}]' if ':' in host else host}"
    address = dashboard.rstrip("/") or f"{own}:{settings.http_port}"
    page = (
        page_templates()
        .get_template("reading_audit_document.html")
        .render(
            page_context(found),
            source=f"the ledger {site.ledger.place}",
            today=datetime.fromtimestamp(site.ledger.clock(), time_zone(site)).date(),
            case_url=lambda case_id: f"{address}/cases/{case_id}",
        )
    )
    with disk_errors(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(page, "utf-8")


def _month(text: str) -> date:
    written = re.fullmatch(r"([12]\d{3})[-/]?(0?[1-9]|1[0-2])", text.strip())
    if not written:
        raise BadPeriod("Give a month as its year and number, such as 2026-03.")
    return date(int(written[1]), int(written[2]), 1)
