"""Claim, screen, commit: the one function that both runners call."""

import os
import threading
import time
import traceback
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

from fisherline.blobs.entries import Loss, fetched
from fisherline.domain.cases import Kind
from fisherline.domain.reasons import Code, Reason
from fisherline.errors import FisherlineError, Refused, RetryLater
from fisherline.ledger.screening import runs, workers
from fisherline.ledger.screening.runs import Lease, Run
from fisherline.ledger.screening.verdicts import Result
from fisherline.ledger.transaction import Transaction
from fisherline.logs import log
from fisherline.site import Site
from fisherline.upkeep.deleting import delete_late_pictures
from fisherline.upkeep.ownership import require_own_store
from fisherline_workers import threads
from fisherline_workers.pipeline import Pipeline

COMMIT_TIMEOUT_SECONDS = 120

T = TypeVar("T")


class Worker:
    """One worker process. It keeps its models loaded, and its lease and heartbeat fresh."""

    def __init__(self, site: Site, name: str, kinds: Collection[Kind] = tuple(Kind)) -> None:
        self._site = site
        self._name = name
        self._kinds = kinds
        self._limits = site.settings.worker
        self._working: tuple[Lease, float] | None = None
        self.pipeline = lru_cache(maxsize=6)(self._load)
        self.is_troubled = False  # it gave its last runs back, so its runner should pause

    def execute(self, run_ids: Sequence[int]) -> int:
        """Screen those of the runs that are still to do, and return how many got a verdict.

        Safe to call twice, and to be killed at any point: the ledger brings back what is lost.
        """
        self.is_troubled = False
        try:
            with self._site.ledger.write() as tx:
                lease = runs.claim(tx, run_ids, self._name, self._limits.lease_seconds)
            if not lease.runs:
                return 0
            self._working = (lease, time.monotonic())
            return self._work(lease)
        except RetryLater as error:
            log.warning("runs left for later", runs=len(run_ids), error=error)
            return 0
        finally:
            self._working = None

    def screen(self, run: Run) -> Result:
        """Screen a run's frozen inputs and store its pictures. It records no verdict."""
        if isinstance(run.model, Reason):
            is_simulated = any(each.input.simulated for each in run.entries)
            return replace(runs.unfitted(run.model), simulated=is_simulated)
        pipeline = self.pipeline(run.model)
        started = time.perf_counter()
        with fetched(self._site.blobs, run.entries) as inputs:
            if missing := {
                entry.stored.blob
                for entry, each in zip(run.entries, inputs, strict=True)
                if each.damage == Loss.MISSING.value
            }:
                require_own_store(self._site, run.model, missing)
            screening = pipeline.screen(inputs, run.protocol)
        self._site.blobs.put_all(screening.pictures.values())
        simulated = any(each.simulated for each in inputs)
        return Result(screening, simulated, time.perf_counter() - started)

    def _load(self, sha256: str) -> Pipeline:
        try:
            model = self._site.stored_model(sha256)
        except FisherlineError as error:  # no case is at fault, so none may fail for it
            raise RetryLater(str(error)) from error
        return Pipeline(model)

    def _give_back(self, lease: Lease, cause: str) -> None:
        def give_back(tx: Transaction) -> None:
            runs.give_back(tx, lease)
            workers.note_trouble(tx, self._name, self._kinds, cause)

        self.is_troubled = True
        self._patiently(give_back)

    def _work(self, lease: Lease) -> int:
        results: dict[int, Result] = {}
        fault = None
        for run in lease.runs:
            try:
                results[run.id] = self.screen(run)
            except RetryLater as error:
                log.warning("run left for later", run=run.id, error=error)
                self._give_back(lease, str(error))
                return 0
            except Exception as error:  # noqa: BLE001 - even MemoryError must cost only this run
                traceback.clear_frames(error.__traceback__)  # they may hold all our memory
                log.error("run failed", run=run.id, error=error)
                fault = _describe(error)
                threads.cores.set(1)  # the next attempt holds one image at a time
        committed = self._patiently(lambda tx: _commit(tx, lease, results, fault))
        if committed < len(results):
            delete_late_pictures(self._site, results)
        log.info("runs screened", first_run=lease.runs[0].id, verdicts=committed)
        return committed

    def _patiently(self, change: Callable[[Transaction], T]) -> T:
        """Waits out a restart of the database, rather than have the work done again."""
        give_up_at = time.monotonic() + COMMIT_TIMEOUT_SECONDS
        while True:
            try:
                with self._site.ledger.write() as tx:
                    return change(tx)
            except RetryLater:
                if time.monotonic() > give_up_at:
                    raise
                time.sleep(0.5)

    def start_heartbeat(self) -> None:
        threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True).start()

    def _keep_beating(self) -> None:
        """Without this thread, each later run that outlasts a lease would fail."""
        pause = min(self._limits.lease_seconds / 3, workers.HEARTBEAT_SECONDS)
        while True:
            with suppress(MemoryError):  # a run may leave too little even to log with
                self._beat()
            time.sleep(pause)

    def _beat(self) -> None:
        working = self._working
        if working and time.monotonic() - working[1] > self._limits.run_limit_seconds:
            log.error("run took too long; ending this process", run=working[0].runs[0].id)
            os._exit(70)  # nothing gentler stops native code; the runner starts another
        try:
            with self._site.ledger.write() as tx:
                if working:
                    runs.renew(tx, working[0], self._limits.lease_seconds)
                workers.beat(tx, self._name, self._kinds)
        except Exception as error:  # noqa: BLE001
            log.warning("heartbeat missed", error=error)


def _commit(tx: Transaction, lease: Lease, results: dict[int, Result], fault: Reason | None) -> int:
    committed = runs.commit(tx, lease, results)
    if fault:
        runs.abandon(tx, lease, fault)
    return committed


def _describe(error: Exception) -> Reason:
    if isinstance(error, MemoryError):
        cause = "It needed more memory than a worker may use (the setting worker.memory_limit_mb)."
        return Reason(Code.OUT_OF_MEMORY, cause)
    if isinstance(error, Refused):
        return error.reason.after(error.source)
    if isinstance(error, FisherlineError):
        return Reason(Code.INTERNAL_ERROR, str(error))
    cause = f"Fisherline met an unexpected {type(error).__name__}."
    return Reason(Code.INTERNAL_ERROR, cause, "The worker's log has the stack.")
