"""Whether each part is alive and working: services, their tasks, workers and models."""

from collections import Counter
from collections.abc import Iterator

from fisherline.domain.canary import Health
from fisherline.domain.drift import Signal
from fisherline.domain.services import Service
from fisherline.pages.rendering import count, duration
from fisherline.settings import Settings
from fisherline_services.results.overview.concerns import Concern, Problem, Severity, bad_if
from fisherline_services.results.overview.facts import Facts

_PAGE = "/#services"


def services(facts: Facts) -> Iterator[Concern]:
    for service in (Service.INGEST, Service.RESULTS):  # workers have their own heartbeat
        if facts.settings.monitoring.expects(service):
            yield from _absences(facts, service)
    failing = (each for each in facts.signs if each.alive and each.trouble)
    for (service, task), sign in {(each.service, each.task): each for each in failing}.items():
        what = f"The task “{task}” of the {service} service is failing"
        yield Concern(Problem.TASK_FAILING, Severity.BAD, what, sign.trouble, _PAGE)


def _absences(facts: Facts, service: Service) -> Iterator[Concern]:
    """To have died is bad at once. To be stopped is bad only for long, and if it is called for."""
    signs = [each for each in facts.signs if each.service is service]
    alive = {each.task for each in signs if each.alive}
    ended = [each for each in signs if each.task not in alive]
    wanted = _called_for(facts.settings, service)
    # Whatever was meant to start with the other services has had time to.
    is_late = any(each.alive and facts.is_overdue(each.started_at) for each in facts.signs)
    if alive:
        died = {each.task for each in ended if not each.stopped}
        for task in sorted(died | wanted - alive):
            what = f"The task “{task}” of the {service} service is not running"
            remedy = f"Restart `fisherline {service}`, with the settings that the others have."
            yield Concern(
                Problem.SERVICE_DOWN, bad_if(task in died or is_late), what, remedy, _PAGE
            )
        return
    is_needed = bool(wanted or facts.settings.monitoring.services)
    remedy = f"Start `fisherline {service}` or `fisherline serve`."
    if ended:
        last = max(ended, key=lambda each: each.seen_at)
        since = duration(facts.now - last.seen_at)
        how = f"was stopped {since} ago" if last.stopped else f"has not responded for {since}"
        tone = bad_if(not last.stopped or (is_needed and facts.is_overdue(last.seen_at)))
        yield Concern(Problem.SERVICE_DOWN, tone, f"The {service} service {how}", remedy, _PAGE)
    elif is_needed:
        what = f"The {service} service has not been started"
        yield Concern(Problem.SERVICE_DOWN, bad_if(is_late), what, remedy, _PAGE)


def _called_for(settings: Settings, service: Service) -> set[str]:
    """The tasks that only these settings give a service."""
    if service is Service.RESULTS:
        return {f"courier {each.name}" for each in settings.destinations}
    folders = {f"folder {number}" for number, _ in enumerate(settings.ingest.folders, 1)}
    return folders | ({"schedule", "batches"} if settings.batch.schedule else set())


def workers(facts: Facts) -> Iterator[Concern]:
    start = "Start `fisherline worker` or `fisherline serve`."
    if not (facts.workers or facts.ahead) and facts.settings.monitoring.expects(Service.WORKER):
        yield Concern(Problem.NO_WORKER, Severity.WARNING, "No worker is running", start, "/")
    if facts.ahead or any(each.background for each in facts.backlog):
        for cause, number in Counter(facts.worker_troubles).items():
            what = f"{count(number, 'worker')} cannot screen, so cases wait"
            yield Concern(Problem.WORKER_BLOCKED, Severity.BAD, what, cause, "/")
    for work in facts.backlog:
        page = f"/worklist?state=screening&kind={work.kind}"
        ahead = count(work.queued + work.running, f"{work.kind} case")
        if work.unfitted:
            what = f"No live model fits {count(work.unfitted, f'{work.kind} case')}"
            remedy = "Each says why. It is screened when a model that fits it is activated."
            link = f"/worklist?kind={work.kind}&state=decided&outcome=unsuitable"
            yield Concern(Problem.NO_MODEL, Severity.WARNING, what, remedy, link)
        if work.waiting_for_model:
            what = f"No {work.kind} model is live for {count(work.waiting_for_model, 'case')}"
            remedy = (
                f"Train one with `fisherline train {work.kind}`, and make it live with"
                " `fisherline model activate FILE`."
            )
            yield Concern(Problem.NO_MODEL, Severity.BAD, what, remedy, "/models")
        elif work.queued + work.running and not facts.workers_for(work.kind):
            what = f"No worker is running for {ahead}"
            yield Concern(Problem.NO_WORKER, Severity.BAD, what, start, page)
        elif not work.per_minute and facts.is_overdue(facts.now - work.oldest_wait_seconds):
            what = f"Screening has stalled on {ahead}"
            remedy = "None has finished lately. Check that ingest and the broker are running."
            yield Concern(Problem.QUEUE_STALLED, Severity.BAD, what, remedy, page)


def models(facts: Facts) -> Iterator[Concern]:
    for each in facts.canaries:
        if each.health is not Health.PASSING:
            what = f"The {each.kind} test case (canary) is failing"
            yield Concern(Problem.CANARY_FAILING, Severity.BAD, what, each.meaning, "/models")
    if drifted := {each.device for each in facts.alarms if each.signal is not Signal.NEW_DEVICE}:
        what = f"Results have changed on {count(len(drifted), 'device')} (drift)"
        remedy = "The model may work less well there now. Tell the clinical lead."
        yield Concern(Problem.DRIFT, Severity.BAD, what, remedy, "/models")
    if new := sum(each.signal is Signal.NEW_DEVICE for each in facts.alarms):
        what = f"{count(new, 'device is', 'devices are')} new"
        remedy = "The model may work less well on a new device. Check some cases, and acknowledge."
        yield Concern(Problem.NEW_DEVICE, Severity.WARNING, what, remedy, "/models")
