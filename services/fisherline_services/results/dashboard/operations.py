"""The overview, and the pages that it leads to."""

from datetime import datetime
from functools import partial

from fastapi import APIRouter, Request, Response

from fisherline.domain.batches import StudyStatus
from fisherline.domain.cases import Kind
from fisherline.domain.drift import Signal
from fisherline.ledger.browsing import case_details
from fisherline.ledger.browsing.case_details import Report
from fisherline.ledger.feeds import batches, refusals, schedule
from fisherline.ledger.monitoring import canaries, comparison, drift
from fisherline.ledger.orders import orders
from fisherline.ledger.reporting import deliveries
from fisherline.ledger.screening import models
from fisherline_services.http.server import CurrentSite
from fisherline_services.results import audited_reads, overview
from fisherline_services.results.dashboard.drawing import draw
from fisherline_services.results.dashboard.paging import paged, sliced
from fisherline_services.results.dashboard.visitors import Viewer
from fisherline_services.results.monitoring import outcome_report
from fisherline_services.results.monitoring.outcome_report import StudyDates
from fisherline_services.results.newer_models import newer_models
from fisherline_services.results.overview.facts import MAX_CASES_COUNTED, NIGHT_SECONDS
from fisherline_services.results.parameters import Id, time_zone

BATCHES_A_PAGE = 31

router = APIRouter()


@router.get("/")
def show_overview(request: Request, site: CurrentSite, _: Viewer) -> Response:
    with site.ledger.read() as tx:
        found = overview.assess(tx, site.settings)
        simulated = any(each.simulated and each.use == "live" for each in models.listing(tx))
        newer = newer_models(tx, request.app.state.shipped)
    began = datetime.fromtimestamp(tx.now - NIGHT_SECONDS, time_zone(site))
    return draw(
        request,
        "overview",
        overview=found,
        since=f"{began:%Y-%m-%dT%H:%M}",
        simulated=simulated,
        newer=newer,
        most=MAX_CASES_COUNTED,
    )


@router.get("/batches")
def list_batches(request: Request, site: CurrentSite, _: Viewer) -> Response:
    with site.ledger.read() as tx:
        recent = paged(request, partial(batches.recent, tx), size=BATCHES_A_PAGE)
        left_out = schedule.left_out(tx, site.settings.batch.day_behind(tx.now))
    return draw(request, "batches", batches=recent, left_out=left_out, fates=list(StudyStatus))


@router.get("/batches/{batch_id}")
def show_batch(
    request: Request,
    site: CurrentSite,
    visitor: Viewer,
    batch_id: Id,
    fate: StudyStatus | None = None,
) -> Response:
    batch, studies = audited_reads.reconciliation(site, visitor.actor, batch_id, fate)
    return draw(request, "batch", batch=batch, studies=sliced(request, studies), fate=fate)


@router.get("/deliveries")
def list_deliveries(request: Request, site: CurrentSite, visitor: Viewer) -> Response:
    def latest_waiting(limit: int, skip: int) -> list[Report]:
        return case_details.reports(tx, deliveries.waiting_for_orders(tx, limit, skip)[::-1])

    def oldest_dead(limit: int, skip: int) -> list[Report]:
        return case_details.reports(tx, deliveries.dead_letters(tx, limit=limit, skip=skip))

    with site.ledger.read() as tx:
        statuses = deliveries.statuses(tx)
        waiting = sum(each.waiting_for_order for each in statuses)
        lists = {
            "waiting": paged(request, latest_waiting, "waiting", total=waiting),
            "dead": paged(request, oldest_dead, total=sum(each.dead for each in statuses)),
        }
    shown = (report.case.id for each in lists.values() for report in each.rows)
    audited_reads.seen(site, visitor.actor, "read deliveries", case_ids=shown)
    return draw(request, "deliveries", 200, destinations=statuses, **lists)


@router.get("/refusals")
def list_refusals(request: Request, site: CurrentSite, visitor: Viewer) -> Response:
    read = partial(audited_reads.refused_files, site, visitor.actor)
    found = paged(request, lambda limit, skip: read(limit, None, skip))
    with site.ledger.read() as tx:
        last_seen = refusals.last_seen(tx)
    return draw(request, "refusals", refusals=found, last_seen=last_seen)


@router.get("/orders")
def list_overdue_orders(request: Request, site: CurrentSite, visitor: Viewer) -> Response:
    with site.ledger.read() as tx:
        total = orders.count_overdue(tx)
        overdue = paged(request, lambda n, skip: orders.overdue(tx, skip + n)[skip:], total=total)
    audited_reads.seen(site, visitor.actor, "read orders")
    return draw(request, "orders", overdue=overdue)


@router.get("/models")
def show_models(
    request: Request, site: CurrentSite, visitor: Viewer, selection: StudyDates
) -> Response:
    reports = outcome_report.read(site, visitor.actor, selection)
    with site.ledger.read() as tx:
        context = {
            "selection": selection,
            "performance": {each.kind: outcome_report.as_html(each) for each in reports},
            "models": models.listing(tx),
            "newer": newer_models(tx, request.app.state.shipped),
            "comparisons": [
                (kind, comparison.compare(tx, each)) for each, kind in models.shadows(tx).items()
            ],
            "devices": drift.report(tx),
            "alarms": sorted(drift.open_alarms(tx), key=lambda e: e.signal is Signal.NEW_DEVICE),
            "sliced": partial(sliced, request),
            "canaries": canaries.statuses(tx, site.settings.monitoring.canary),
        }
    return draw(request, "models", 200, kinds=list(Kind), **context)
