"""Recording the signs of life of a process's tasks, for the overview."""

import secrets
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from fisherline.domain.services import Service
from fisherline.errors import RetryLater
from fisherline.ledger.monitoring import signs_of_life
from fisherline.pages.rendering import duration
from fisherline.site import Site
from fisherline_services.background import BackgroundTask, Progress, repeating

PULSES_A_SILENCE = 6

Services = Mapping[Service, Mapping[str, BackgroundTask]]


class Pulse:
    """`tasks` are those of the services, and one more that tells the ledger how they do."""

    def __init__(self, site: Site, services: Services) -> None:
        self._ledger = site.ledger
        self._settings = site.settings.monitoring
        self._every_seconds = self._settings.silence_seconds / PULSES_A_SILENCE
        self._process, self._started_at = secrets.token_hex(8), time.monotonic()
        self._has_failed = False
        self._progress: dict[tuple[Service, str], Progress | None] = {}
        self.tasks: dict[str, BackgroundTask] = {"signs of life": self._keep_recording}
        for service, tasks in services.items():
            for name, task in tasks.items():
                self._progress[service, name] = None
                self.tasks[name] = partial(self._run, service, name, task)

    def _run(
        self, service: Service, name: str, task: BackgroundTask, stop: threading.Event
    ) -> None:
        progress = self._progress[service, name] = Progress(stop)
        try:
            task(progress)
        finally:
            if not stop.is_set():  # it has ended by itself, so the process did not stop as asked
                self._has_failed = True

    def _keep_recording(self, stop: threading.Event) -> None:
        repeating(self._record, self._every_seconds)(stop)
        if not self._has_failed:
            with suppress(RetryLater):
                self._record(stopped=True)

    def _record(self, *, stopped: bool = False) -> None:
        troubles = {task: self._trouble(each) for task, each in self._progress.items()}
        with self._ledger.write() as tx:
            seconds = (time.monotonic() - self._started_at, self._settings.silence_seconds)
            signs_of_life.record(tx, self._process, troubles, *seconds, stopped=stopped)

    def _trouble(self, progress: Progress | None) -> str:
        if progress is None:
            return ""
        now = time.monotonic()
        if (late := now - progress.expected_at) > self._settings.grace_seconds:
            return f"It has made no progress for {duration(late)}. Restart its service."
        since, error = progress.failure or (now, None)
        if now - since < self._every_seconds:
            return ""
        if isinstance(error, RetryLater):  # any other error may quote a patient
            return str(error)
        return f"It keeps failing with {type(error).__name__}. The service's log has the stack."
