"""One batch from paths to report: the same intake, ledger and workers as the services use."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path

from rich.progress import Progress

from fisherline.batching import batched
from fisherline.blobs.store import MissingBlob
from fisherline.domain.cases import Kind, Submission
from fisherline.domain.lifecycle import State
from fisherline.domain.verdicts import Outcome
from fisherline.errors import FisherlineError, RetryLater, disk_errors
from fisherline.formats.sources import Found, Options, discover
from fisherline.ledger.access import audit
from fisherline.ledger.reporting import outbox
from fisherline.ledger.screening import models, one_off, workers
from fisherline.ledger.screening.one_off import Status
from fisherline.logs import configure_logs, configure_own_logs
from fisherline.model_file import Model, read_model
from fisherline.settings import Settings
from fisherline.site import Site
from fisherline_services.app.screen_account import problems_of
from fisherline_services.app.screen_folder import OWN_LEDGER, claimed, names_a_site
from fisherline_services.app.screen_outlines import OutlinesFolder, unfit_masks
from fisherline_services.app.terminal_user import command_line_actor, printable
from fisherline_services.ingest.dispatch import Dispatcher
from fisherline_services.ingest.named_paths import NamedPaths
from fisherline_services.results.orientations import with_orientations
from fisherline_services.results.page_templates import page_templates
from fisherline_services.results.screen_outputs import ReportedCase, write_outputs
from fisherline_services.results.screen_problems import Fate, Problem
from fisherline_services.results.silent_mode import follow_silent_setting
from fisherline_workers.local_pool import LocalPool, Runner, ThisProcess
from fisherline_workers.pipeline import SHIPPED_MODELS, model_path
from fisherline_workers.pool_process import PoolProcess
from fisherline_workers.process import process_count

POLL_SECONDS = (0.005, 0.25)  # at first, and in a long wait or with many cases
MOVE_EVERY_SECONDS = 0.2
CASES_WATCHED = 2000
CASES_A_READ = 250
_REPORT_TEMPLATES = ("report.html", "document.html", "verdict.html")


@dataclass(frozen=True, slots=True)
class Summary:
    outcomes: Counter[tuple[Kind, Outcome]]
    problems: Sequence[Problem]
    earlier_cases: int  # in the outputs, though not named this time
    succeeded: bool  # something was screened, no case failed and no file was refused
    is_one_off: bool  # its cases are in a site's ledger, apart from the site's own


class WrongUsage(FisherlineError):
    """The options do not go together."""


def screen_paths(
    paths: Sequence[Path],
    out: Path,
    model_files: Sequence[Path],
    options: Options,
    settings: Settings,
    progress: Progress,
    *,
    deliver: bool = False,
    in_process: bool = False,
    standby: PoolProcess | None = None,
) -> Summary:
    """Screen, and write the outputs. `progress` must not have been started.

    On a site's ledger the cases are apart from the site's, unless told to `deliver`.
    `in_process` is for a user's program: no process is started, and its logging is left alone.
    `standby` is a process that was started earlier, to be the first worker.
    """
    (configure_own_logs if in_process else configure_logs)(logging.WARNING)
    given, shared = _read_models(model_files), names_a_site(settings)
    if deliver and not shared:
        raise WrongUsage("--deliver needs a site's settings: its data folder or database.")
    home = Site.open(settings)
    own_ledger = settings.model_copy(update={"data_dir": out.absolute() / OWN_LEDGER})
    site = home if shared else Site.open(own_ledger)
    if standby and settings.broker_url:
        standby.stop()
        standby = None
    if deliver:
        site.ledger.do_first(lambda tx: follow_silent_setting(tx, settings))

    def models_of(kind: Kind) -> list[Model]:
        return given.get(kind) or _usual_models(home, kind, shared)

    ours = (out, out / OWN_LEDGER, site.settings.data_dir)
    found = discover(paths, replace(options, leave_out=ours, scratch=site.spool))
    with claimed(out, lambda text: progress.console.print(printable(text))) as folder:
        own_name = folder.name if shared and not deliver else ""
        feed = NamedPaths(site, own_name)
        site.require_space()
        with site.ledger.read() as tx:
            verdicts_before = outbox.latest_verdict(tx)
        pool = (
            ThisProcess(site)
            if in_process
            else LocalPool(site, tuple(Kind), logging.WARNING, standby)
        )
        failed = _screen(site, feed, found, models_of, pool, progress)
        with site.ledger.read() as tx:
            reported = sorted(feed.cases) if deliver else one_off.every_case(tx, own_name)
        problems = problems_of(site, feed, folder, reported, verdicts_before)
        outcomes = write_results(site, paths, out, reported, feed.cases, problems)
    news = [each for each in problems if not each.is_earlier]
    succeeded = bool(feed.cases) and not failed and not any(each.fate.is_failure for each in news)
    return Summary(outcomes, news, len(reported) - len(feed.cases), succeeded, bool(own_name))


def _screen(
    site: Site,
    feed: NamedPaths,
    found: Iterator[Found],
    models_of: Callable[[Kind], list[Model]],
    pool: Runner,
    progress: Progress,
) -> bool:
    """Take the inputs in and wait for their verdicts. Returns whether a case failed."""
    with pool, progress:
        feed.take_in(progress.track(_announced(found, pool), description="Reading"))
        usable: dict[Kind, list[str]] = {}
        for model in chain.from_iterable(map(models_of, feed.kinds)):
            site.register_model(model)
            usable.setdefault(model.kind, []).append(model.sha256)
        hashes = " ".join(chain.from_iterable(usable.values()))
        with site.ledger.write() as tx:
            audit.record(tx, command_line_actor(), "screen", hashes, feed.cases)
        feed.queue(usable)
        return _wait(site, sorted(feed.cases), usable, pool, progress)


def _announced(found: Iterator[Found], pool: Runner) -> Iterator[Found]:
    """So that a worker gets ready while the inputs are read."""
    kinds = set()
    for each in found:
        if isinstance(each, Submission) and each.kind not in kinds:
            kinds.add(each.kind)
            pool.expect(each.kind)
        yield each


def _read_models(files: Sequence[Path]) -> dict[Kind, list[Model]]:
    by_kind: dict[Kind, list[Model]] = {}
    for model in {each.sha256: each for each in map(read_model, map(model_path, files))}.values():
        others = by_kind.setdefault(model.kind, [])
        if any(each.purpose.is_same_as(model.purpose) for each in others):
            use = f" for {purpose}" if (purpose := str(model.purpose)) else ""
            raise WrongUsage(f"give --model one {model.kind} model{use}, not two.")
        others.append(model)
    return by_kind


def _usual_models(home: Site, kind: Kind, shared: bool) -> list[Model]:
    """Those that `model activate` made live, or else the one that ships."""
    if shared or home.ledger.exists():
        with home.ledger.read() as tx:
            live = models.live_purposes(tx, kind)
        if live:
            return list(map(home.stored_model, live))
    return [read_model(SHIPPED_MODELS[kind])] if kind in SHIPPED_MODELS else []


def _wait(
    site: Site,
    case_ids: list[int],
    usable: Container[Kind],
    pool: Runner,
    progress: Progress,
) -> bool:
    """Keep work moving until no case has a run that could finish. Returns whether one failed."""
    task = progress.add_task("Screening", total=len(case_ids))
    keep_moving = _mover(site, pool, cache(progress.console.print))
    waiting, failed, started = case_ids, False, time.monotonic()
    move_at = started
    while waiting:
        try:
            with site.ledger.read() as tx:
                watched = one_off.statuses(tx, waiting[:CASES_WATCHED])
        except RetryLater:
            watched = None
        if watched is not None:
            busy = {each.id for each in watched if _is_busy(each, usable)}
            failed |= any(e.outcome == Outcome.FAILED and e.id not in busy for e in watched)
            waiting = sorted(busy) + waiting[CASES_WATCHED:]
            progress.update(task, completed=len(case_ids) - len(waiting))
            if not busy:
                continue
        if (now := time.monotonic()) >= move_at:
            move_at = now + MOVE_EVERY_SECONDS
            keep_moving(len(waiting))
            for name in _REPORT_TEMPLATES:  # compiled once, while the workers start
                page_templates().get_template(name)
        time.sleep(
            min(POLL_SECONDS[0] + (now - started) / 100 + len(waiting) / 2e4, POLL_SECONDS[1])
        )
    return failed


def _is_busy(status: Status, usable: Container[Kind]) -> bool:
    return status.state in (State.COLLECTING, State.SCREENING) and status.kind in usable


def _mover(site: Site, pool: Runner, say: Callable[[str], None]) -> Callable[[int], None]:
    dispatcher, started = Dispatcher(site), time.monotonic()

    def keep_moving(waiting: int) -> None:
        try:
            dispatcher.tick()
            if not site.settings.broker_url:
                pool.keep(min(process_count(site.settings.worker), waiting))
            elif time.monotonic() - started > workers.HEARTBEAT_SECONDS:
                with site.ledger.read() as tx:
                    if not workers.alive(tx):
                        say("No worker is running. Start `fisherline worker` with these settings.")
        except RetryLater as error:
            say(f"Waiting. {error}")

    return keep_moving


def write_results(
    site: Site,
    paths: Sequence[Path],
    out: Path,
    case_ids: Sequence[int],
    named: Container[int],
    problems: list[Problem],
) -> Counter[tuple[Kind, Outcome]]:
    """Adds to `problems` those that only the verdicts show."""
    outcomes, outlines = Counter[tuple[Kind, Outcome]](), OutlinesFolder(out, site.blobs)
    has_damage = {each.source for each in problems if each.fate is Fate.DAMAGED}

    def cases() -> Iterator[ReportedCase]:
        for batch in batched(case_ids, CASES_A_READ):
            with site.ledger.read() as tx:
                decided = one_off.decided(tx, batch)
            for verdict, sources, described in decided:
                outcomes[verdict["kind"], verdict["outcome"]] += 1
                outlines.add(verdict, sources)
                if has_damage.isdisjoint(sources.values()):
                    is_earlier = verdict["case"] not in named
                    problems.extend(unfit_masks(verdict, sources, is_earlier=is_earlier))
                yield ReportedCase(verdict, sources, described)

    def picture(name: str) -> bytes:
        try:
            return site.blobs.read(name)
        except MissingBlob as error:
            raise FileNotFoundError(name) from error

    with disk_errors(out):
        write_outputs(out, cases(), problems, picture, partial(with_orientations, site), paths)
        outlines.write()
    return outcomes
